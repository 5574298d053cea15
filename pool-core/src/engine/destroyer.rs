//! The periodic run: evict, keep alive, and look for abandoned loans.

use std::sync::Arc;

use super::{Effect, Engine, Entry, Event, Kind};
use crate::stats::Reason;
use crate::time::{NEVER, between};

impl<T> Engine<T> {
    pub(super) fn run_destroyer(&mut self) {
        self.sweep_lanes();
        self.note_peaks();
        self.shrink_by_age();
        if self.rules.abandoned_after != NEVER {
            self.remove_abandoned();
        }
        self.waiters.release_memory();
        self.forget_refusal();
        self.rest();
    }

    /// Druid's `shrink()` with no argument: destroys all idle objects beyond `min_idle`.
    pub fn shrink(&mut self) {
        self.shrink_to(self.rules.min_idle);
    }

    pub fn shrink_to(&mut self, idle: usize) {
        self.sweep_lanes();
        self.serve_waiters();
        while self.idle.len() > idle
            && let Some(entry) = self.idle.pop_oldest()
        {
            self.destroy(entry, Reason::Idle);
        }
        self.balance();
    }

    fn shrink_by_age(&mut self) {
        let wall = self.now.wall;
        // Those that must go come first, so that the rest are measured against what will be left.
        let mut survivors = Vec::with_capacity(self.idle.len());
        for entry in self.idle.take_all() {
            if self.has_outlived(&entry) {
                self.destroy(entry, Reason::Expired);
            } else if wall.saturating_sub(entry.last_used) > self.rules.max_evictable {
                self.destroy(entry, Reason::Idle);
            } else {
                survivors.push(entry);
            }
        }

        let mut surplus = survivors.len().saturating_sub(self.rules.min_idle);
        for mut entry in survivors {
            let unused = wall.saturating_sub(entry.last_used);
            let unchecked = unused.min(wall.abs_diff(entry.last_checked));
            if surplus > 0 && unused >= self.rules.min_evictable {
                surplus -= 1;
                self.destroy(entry, Reason::Idle);
            } else if entry.is_from_the_future(wall) {
                // Its real age is unknown: start its idle time again, and make sure that it works.
                entry.last_used = wall;
                self.start_on(Kind::Check, entry);
            } else if unchecked >= self.rules.keep_alive_after {
                self.counters.stats.keep_alive_checks += 1;
                self.start_on(Kind::Check, entry);
            } else {
                self.idle.insert(entry);
            }
        }
    }

    fn has_outlived(&self, entry: &Entry<T>) -> bool {
        entry.is_expired(self.now.wall) || self.now.mono >= self.registry[entry.key].expires_at
    }

    fn remove_abandoned(&mut self) {
        let now = self.now.mono;
        let overdue = self.registry.iter().filter_map(|(key, registration)| {
            let since = registration.record.watched_since()?;
            let (site, _) = registration.record.loan()?;
            (now.saturating_sub(since) >= self.rules.abandoned_after).then_some((key, since, site))
        });
        for (key, since, site) in overdue.collect::<Vec<_>>() {
            if self.registry[key].reported.replace(since) != Some(since) {
                self.counters.stats.abandoned += 1;
                let held = between(since, now);
                self.log(Event::Abandoned { site, held });
            }
            let record = Arc::clone(&self.registry[key].record);
            if self.rules.remove_abandoned && self.may_write_off() && record.reclaim(since) {
                self.registry[key].reclaimed = true;
                self.write_off_slot();
                self.effects.push(Effect::Interrupt(record));
            }
        }
    }
}
