//! What the engine tells people: statistics, and the reason for a timeout.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::{Engine, Kind, Record};
use crate::stats::Tally;
use crate::time::{MILLISECOND, Nanos, between};
use crate::{Cause, Holder, PoolError, PoolStats, Usage};

#[derive(Default)]
#[repr(C)]
pub(super) struct Counters {
    pub wait_time: Tally,
    /// The counters and peaks. The rest is filled in when somebody asks.
    pub stats: PoolStats,
    pub create_time: Tally,
    /// Of the objects that are gone. Each of the others keeps its own.
    hold_time: Tally,
    /// A report, and the time until which it may be used again.
    usage: Option<(Nanos, Arc<Usage>)>,
}

impl Counters {
    /// Keeps the counts of an object that is leaving.
    pub fn absorb(&mut self, record: &Record) {
        self.stats.borrows += record.uses();
        self.hold_time.add(&record.hold_time);
    }
}

/// Why borrowers are not being served. One serves all that time out together.
pub(super) enum Diagnosis {
    Exhausted(Arc<Usage>),
    Stalled(Arc<Usage>),
    Unavailable(Cause),
}

impl Diagnosis {
    pub fn after(&self, waited: Duration) -> PoolError {
        match self {
            Self::Exhausted(usage) => PoolError::Exhausted {
                waited,
                usage: Arc::clone(usage),
            },
            Self::Stalled(usage) => PoolError::Stalled {
                waited,
                usage: Arc::clone(usage),
            },
            Self::Unavailable(cause) => PoolError::Unavailable {
                waited,
                source: cause.clone(),
            },
        }
    }
}

impl<T> Engine<T> {
    /// The last create error comes apart, because formatting it runs the factory's code.
    pub fn stats(&mut self) -> (PoolStats, Option<Cause>) {
        let mut hold_time = self.counters.hold_time.clone();
        let mut borrows = self.counters.stats.borrows;
        for (_, registration) in &self.registry {
            hold_time.add(&registration.record.hold_time);
            borrows += registration.record.uses();
        }
        let (active, idle) = self.active_and_idle();
        self.counters.stats.idle_peak.observe(idle, self.now.wall);
        let hold_time = hold_time.coarse_histogram();
        let stats = PoolStats {
            name: self.name.to_string(),
            max_active: self.max_active,
            closed: self.closed,
            active,
            idle,
            borrows,
            assigned: self.waiters.assigned(),
            creating: self.jobs.count(Kind::Create),
            validating: self.validating(),
            resetting: self.jobs.count(Kind::Reset),
            destroying: self.jobs.count(Kind::Destroy),
            written_off: self.written_off,
            waiting: self.waiters.len(),
            returns: hold_time.count,
            wait_time: self.counters.wait_time.histogram(),
            create_time: self.counters.create_time.histogram(),
            hold_time,
            ..self.counters.stats.clone()
        };
        (stats, self.creator.last_error.clone())
    }

    pub fn usage(&self) -> Arc<Usage> {
        let mut by_site = BTreeMap::new();
        let records = self.registry.iter().map(|(_, line)| &line.record);
        for (site, lent_at) in records.filter_map(|record| record.loan()) {
            let holder = by_site.entry(site).or_insert(Holder {
                site,
                loans: 0,
                longest: Duration::ZERO,
            });
            holder.loans += 1;
            holder.longest = holder.longest.max(between(lent_at, self.now.wall));
        }
        let mut holders: Vec<_> = by_site.into_values().collect();
        holders.sort_by_key(|holder| std::cmp::Reverse(holder.longest));
        Arc::new(Usage {
            name: self.name.to_string(),
            max_active: self.max_active,
            active: self.active_and_idle().0,
            assigned: self.waiters.assigned(),
            creating: self.jobs.count(Kind::Create),
            validating: self.validating(),
            resetting: self.jobs.count(Kind::Reset),
            destroying: self.jobs.count(Kind::Destroy),
            stuck: self.jobs.stuck(),
            written_off: self.written_off,
            waiting: self.waiters.len(),
            holders,
        })
    }

    pub(super) fn diagnose(&mut self) -> Diagnosis {
        let has_stuck_jobs = self.jobs.stuck() > 0;
        if let Some(outage) = self.outage().filter(|_| !has_stuck_jobs) {
            return Diagnosis::Unavailable(outage.cause.clone());
        }
        // A busy pool always has a few resets in flight, and they are not the reason.
        let is_exhausted = !self.has_free_slot() && self.lent_or_assigned() > self.jobs.in_flight();
        if is_exhausted && !has_stuck_jobs {
            Diagnosis::Exhausted(self.recent_usage())
        } else {
            Diagnosis::Stalled(self.recent_usage())
        }
    }

    /// A large pool that sheds load must not read every record for each refusal.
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

    /// An object leaves the stack only when the lanes are empty, so whenever the number outside the
    /// stack reaches a new high, all of them are lent. That keeps this peak off the fast path.
    pub(super) fn note_peaks(&mut self) {
        let (active, wall) = (self.lent_or_assigned(), self.now.wall);
        let stats = &mut self.counters.stats;
        stats.active_peak.observe(active, wall);
        stats.idle_peak.observe(self.idle.len(), wall);
        stats.waiting_peak.observe(self.waiters.len(), wall);
    }

    /// This includes what lies in the lanes.
    fn lent_or_assigned(&self) -> usize {
        self.slots - self.idle.len() - self.jobs.in_flight()
    }

    /// Tells loans from what lies in the lanes by their records, so that looking disturbs nothing.
    fn active_and_idle(&self) -> (usize, usize) {
        let outside = self.lent_or_assigned() - self.waiters.assigned();
        let lent = self
            .registry
            .iter()
            .filter(|(_, line)| !line.reclaimed && line.record.loan().is_some());
        let active = lent.count().min(outside);
        (active, self.idle.len() + outside - active)
    }

    fn validating(&self) -> usize {
        self.jobs.count(Kind::Validate) + self.jobs.count(Kind::Check)
    }
}
