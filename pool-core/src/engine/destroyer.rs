//! The periodic run: evict, keep alive, and look for abandoned loans.

use std::sync::Arc;

use super::{CallSite, Engine, Entry, Event, JobKind, Poolable, RecordView, SideEffect};
use crate::stats::Reason;
use crate::time::{NEVER, Nanos, between};

/// A loan that has outlasted `remove_abandoned_timeout`.
pub(crate) struct OverdueLoan<R> {
    pub record: Arc<R>,
    index: usize,
    since: Nanos,
    site: CallSite,
}

impl<T: Poolable> Engine<T> {
    pub(super) fn run_destroyer(&mut self) {
        self.sweep_lanes();
        self.note_peaks();
        self.shrink_by_age();
        if self.config.abandoned_after != NEVER {
            self.remove_abandoned();
        }
        self.waiters.release_memory();
        self.forget_refusal();
        self.go_dormant();
    }

    /// Druid's `shrink()` with no argument: destroys all idle objects beyond `min_idle`.
    pub fn shrink(&mut self) {
        self.shrink_to(self.config.min_idle);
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
        // Expired objects go first, so that `min_idle` is compared with what will really be left.
        let mut survivors = Vec::with_capacity(self.idle.len());
        for entry in self.idle.take_all() {
            if self.is_past_lifetime(&entry) {
                self.destroy(entry, Reason::Expired);
            } else if wall.saturating_sub(entry.last_used) > self.config.max_evictable {
                self.destroy(entry, Reason::Idle);
            } else {
                survivors.push(entry);
            }
        }

        let mut surplus = survivors.len().saturating_sub(self.config.min_idle);
        for mut entry in survivors {
            let unused = wall.saturating_sub(entry.last_used);
            let unchecked = unused.min(wall.abs_diff(entry.last_checked));
            if surplus > 0 && unused >= self.config.min_evictable {
                surplus -= 1;
                self.destroy(entry, Reason::Idle);
            } else if entry.has_future_timestamp(wall) {
                // The object's real age is unknown, so its idle time restarts and it is validated.
                entry.last_used = wall;
                self.start_on(JobKind::Check, entry);
            } else if unchecked >= self.config.keep_alive_after {
                self.counters.stats.keep_alive_checks += 1;
                self.start_on(JobKind::Check, entry);
            } else {
                self.idle.insert(entry);
            }
        }
    }

    fn is_past_lifetime(&self, entry: &Entry<T>) -> bool {
        entry.is_expired(self.now.wall) || self.now.mono >= self.registry[entry.index].expires_at
    }

    fn remove_abandoned(&mut self) {
        let overdue = self.registry.iter().filter_map(|(index, registration)| {
            let record = &registration.record;
            let (since, (site, _)) = (record.tracked_since()?, record.loan()?);
            let is_overdue = self.now.mono.saturating_sub(since) >= self.config.abandoned_after;
            is_overdue.then(|| OverdueLoan {
                record: Arc::clone(record),
                index,
                since,
                site,
            })
        });
        for loan in overdue.collect::<Vec<_>>() {
            if self.config.remove_abandoned {
                self.effects
                    .push(SideEffect::ReclaimUnlessBusy(Box::new(loan)));
            } else {
                self.report_abandoned(&loan);
            }
        }
    }

    /// Takes back the slot of a loan that is not busy, unless the loan has ended meanwhile.
    pub fn reclaim(&mut self, loan: &OverdueLoan<T::Record>) {
        // An object leaves the registry only after its loan has ended, so `index` is valid below.
        if loan.record.tracked_since() != Some(loan.since) {
            return;
        }
        self.report_abandoned(loan);
        if self.may_write_off() && loan.record.reclaim(loan.since) {
            self.registry[loan.index].reclaimed = true;
            self.write_off_slot();
            self.effects
                .push(SideEffect::Interrupt(Arc::clone(&loan.record)));
            self.balance();
        }
    }

    fn report_abandoned(&mut self, loan: &OverdueLoan<T::Record>) {
        let (index, since, site) = (loan.index, loan.since, loan.site);
        if self.registry[index].reported.replace(since) != Some(since) {
            self.counters.stats.abandoned += 1;
            let held = between(since, self.now.mono);
            self.log(Event::Abandoned { site, held });
        }
    }
}
