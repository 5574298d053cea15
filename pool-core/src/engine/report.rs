//! What the engine tells people: statistics, and the reason for a timeout.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use super::{Engine, Kind, Record};
use crate::stats::Tally;
use crate::time::between;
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
        // The lanes cannot be counted without being emptied.
        self.sweep_lanes();
        self.balance();
        let mut stats = self.counters.stats.clone();
        let mut hold_time = self.counters.hold_time.clone();
        for (_, registration) in &self.registry {
            hold_time.add(&registration.record.hold_time);
            stats.borrows += registration.record.uses();
        }
        let hold_time = hold_time.coarse_histogram();
        let stats = PoolStats {
            name: self.name.to_string(),
            max_active: self.max_active,
            closed: self.closed,
            active: self.lent(),
            idle: self.idle.len(),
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
            ..stats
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
            active: self.lent(),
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

    pub(super) fn diagnose(&self) -> Diagnosis {
        if let Some(outage) = self.outage() {
            return Diagnosis::Unavailable(outage.cause.clone());
        }
        // A busy pool always has a few resets in flight, and they are not the reason.
        let is_exhausted = !self.has_free_slot() && self.lent_or_assigned() > self.jobs.in_flight();
        if is_exhausted && self.jobs.stuck() == 0 {
            Diagnosis::Exhausted(self.usage())
        } else {
            Diagnosis::Stalled(self.usage())
        }
    }

    /// An object leaves the stack only when the lanes are empty, so whenever the number outside the
    /// stack reaches a new high, all of them are lent. That keeps this peak off the fast path.
    pub(super) fn note_peaks(&mut self) {
        let (active, wall) = (self.lent_or_assigned(), self.now.wall);
        let stats = &mut self.counters.stats;
        for (peak, value) in [
            (&mut stats.active_peak, active),
            (&mut stats.idle_peak, self.idle.len()),
            (&mut stats.waiting_peak, self.waiters.len()),
        ] {
            if value > peak.value {
                peak.value = value;
                peak.at = UNIX_EPOCH.checked_add(Duration::from_nanos(wall));
            }
        }
    }

    /// This includes what lies in the lanes, so it is exact only after a sweep.
    fn lent_or_assigned(&self) -> usize {
        self.slots - self.idle.len() - self.jobs.in_flight()
    }

    fn lent(&self) -> usize {
        self.lent_or_assigned() - self.waiters.assigned()
    }

    fn validating(&self) -> usize {
        self.jobs.count(Kind::Validate) + self.jobs.count(Kind::Check)
    }
}
