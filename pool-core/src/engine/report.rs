//! What the engine tells people: statistics, and the reason for a timeout.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::{Engine, Entry, JobKind, Poolable, RecordView};
use crate::error::{Cause, PoolError};
use crate::stats::{
    COARSE_BOUNDS, DurationCounts, Histogram, Holder, IdleObject, Loan, PoolStats, SharedLimit,
    Usage,
};
use crate::time::{MILLISECOND, Nanos, between};

#[derive(Default)]
#[repr(C)]
pub(super) struct Counters {
    pub wait_time: DurationCounts,
    /// Only the counters and peaks are kept up to date. [`Engine::stats`] fills in the rest.
    pub stats: PoolStats,
    pub create_time: DurationCounts,
    /// The hold times of the objects that are gone. Each live object keeps its own.
    hold_time: Histogram,

    /// A report, and the time until which it may be used again.
    usage: Option<(Nanos, Arc<Usage>)>,
}

impl Counters {
    /// Keeps the counts of an object that is leaving.
    pub fn absorb(&mut self, record: &impl RecordView) {
        self.stats.borrows += record.uses();
        record.add_hold_times_to(&mut self.hold_time);
    }
}

/// Why borrowers are not being served. Those that time out together share one diagnosis.
#[derive(Clone)]
pub(super) enum Diagnosis {
    Exhausted(Arc<Usage>),
    Stalled(Arc<Usage>),
    Unavailable(Cause),
}

impl Diagnosis {
    pub fn after(&self, waited: Duration) -> PoolError {
        match self.clone() {
            Self::Exhausted(usage) => PoolError::Exhausted { waited, usage },
            Self::Stalled(usage) => PoolError::Stalled { waited, usage },
            Self::Unavailable(source) => PoolError::Unavailable { waited, source },
        }
    }
}

impl<T: Poolable> Engine<T> {
    /// Leaves out the last create error, because formatting it runs the factory's code.
    pub fn stats(&mut self) -> PoolStats {
        let mut hold_time = self.counters.hold_time.clone();
        hold_time.init_buckets(COARSE_BOUNDS);
        let (mut borrows, mut lent) = (self.counters.stats.borrows, 0);
        for (_, registration) in &self.registry {
            registration.record.add_hold_times_to(&mut hold_time);
            borrows += registration.record.uses();
            lent += usize::from(!registration.reclaimed && registration.record.loan().is_some());
        }
        let (active, idle) = self.active_and_idle(lent);
        self.counters.stats.idle_peak.observe(idle, self.now.wall);
        PoolStats {
            name: self.name.to_string(),
            max_active: self.max_active,
            closed: self.closed,
            active,
            idle,
            borrows,
            assigned: self.waiters.assigned(),
            creating: self.jobs.count(JobKind::Create),
            validating: self.validating(),
            resetting: self.jobs.count(JobKind::Reset),
            destroying: self.jobs.count(JobKind::Destroy),
            written_off: self.written_off,
            waiting: self.waiters.len(),
            returns: hold_time.count,
            wait_time: self.counters.wait_time.histogram(),
            create_time: self.counters.create_time.histogram(),
            hold_time,
            ..self.counters.stats.clone()
        }
    }

    pub fn last_create_error(&self) -> Option<Cause> {
        self.creator.last_error.clone()
    }

    pub fn loans(&self) -> Vec<Loan> {
        let mut loans: Vec<_> = self.current_loans().collect();
        loans.sort_by_key(|loan| Reverse(loan.held));
        loans
    }

    pub fn idle_objects(&mut self) -> Vec<IdleObject> {
        self.sweep_lanes();
        self.balance();
        let describe = |entry: &Entry<T>| IdleObject {
            idle: between(entry.last_used, self.now.wall),
            age: between(self.registry[entry.index].created_at, self.now.mono),
            uses: entry.record.uses(),
        };
        self.idle.iter().map(describe).collect()
    }

    pub fn usage(&self) -> Arc<Usage> {
        let (mut by_site, mut lent) = (BTreeMap::new(), 0);
        for loan in self.current_loans() {
            let holder = by_site.entry(loan.site).or_insert(Holder {
                site: loan.site,
                loans: 0,
                longest: Duration::ZERO,
            });
            holder.loans += 1;
            holder.longest = holder.longest.max(loan.held);
            lent += usize::from(!loan.reclaimed);
        }
        let mut holders: Vec<_> = by_site.into_values().collect();
        holders.sort_by_key(|holder| Reverse(holder.longest));
        Arc::new(Usage {
            name: self.name.to_string(),
            max_active: self.max_active,
            active: self.active_and_idle(lent).0,
            assigned: self.waiters.assigned(),
            creating: self.jobs.count(JobKind::Create),
            validating: self.validating(),
            resetting: self.jobs.count(JobKind::Reset),
            destroying: self.jobs.count(JobKind::Destroy),
            stuck: self.jobs.stuck(),
            written_off: self.written_off,
            waiting: self.waiters.len(),
            shared_limit: self.shared_limit(),
            holders,
        })
    }

    pub(super) fn diagnose(&mut self) -> Diagnosis {
        let has_stuck_jobs = self.jobs.stuck() > 0;
        if let Some(cause) = self.outage().filter(|_| !has_stuck_jobs) {
            return Diagnosis::Unavailable(cause.clone());
        }
        // An object that a working factory is making ready for its next loan is in use too.
        let checks = self.healthy_checks();
        let in_use = self.lent_or_assigned() + checks;
        let held_up = self.jobs.in_flight() - checks;
        let is_exhausted = !self.has_free_slot() && in_use > held_up;
        let is_at_max_total = matches!(self.shared_limit(), Some(SharedLimit::Total(_)));
        if (is_exhausted || is_at_max_total) && !has_stuck_jobs {
            Diagnosis::Exhausted(self.recent_usage())
        } else {
            Diagnosis::Stalled(self.recent_usage())
        }
    }

    /// A large pool reuses its report for 10 ms, or each refusal would read every record.
    fn recent_usage(&mut self) -> Arc<Usage> {
        match &self.counters.usage {
            Some((until, usage)) if self.now.mono < *until => Arc::clone(usage),
            _ => {
                let usage = self.usage();
                if self.registry.len() > 100 {
                    self.counters.usage = Some((self.after(10 * MILLISECOND), Arc::clone(&usage)));
                }
                usage
            }
        }
    }

    /// The fast path need not track the active peak. An object leaves the stack only when the lanes
    /// are empty, so whenever the number outside the stack reaches a new high, all of them are
    /// lent.
    pub(super) fn note_peaks(&mut self) {
        let (active, wall) = (self.lent_or_assigned(), self.now.wall);
        let stats = &mut self.counters.stats;
        stats.active_peak.observe(active, wall);
        stats.idle_peak.observe(self.idle.len(), wall);
        stats.waiting_peak.observe(self.waiters.len(), wall);
    }

    /// This count includes the idle objects in the lanes.
    fn lent_or_assigned(&self) -> usize {
        self.slots - self.idle.len() - self.jobs.in_flight()
    }

    /// Splits the objects outside the stack into lent ones and idle ones in the lanes. It uses the
    /// records' count, `lent`, because sweeping the lanes would slow the borrowers down.
    fn active_and_idle(&self, lent: usize) -> (usize, usize) {
        let outside = self.lent_or_assigned() - self.waiters.assigned();
        let active = lent.min(outside);
        (active, self.idle.len() + outside - active)
    }

    fn current_loans(&self) -> impl Iterator<Item = Loan> {
        self.registry.iter().filter_map(|(_, registration)| {
            let (site, lent_at) = registration.record.loan()?;
            Some(Loan {
                site,
                held: between(lent_at, self.now.wall),
                age: between(registration.created_at, self.now.mono),
                uses: registration.record.uses(),
                reclaimed: registration.reclaimed,
            })
        })
    }

    pub(super) fn validating(&self) -> usize {
        self.jobs.count(JobKind::Validate) + self.jobs.count(JobKind::Check)
    }
}
