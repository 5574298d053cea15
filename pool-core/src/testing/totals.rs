//! The invariants over all keys. A plain pool is the case of one key that nothing holds back.

use std::time::Duration;

use super::invariants::{Waiter, require};
use crate::stats::PoolStats;

/// The most that a waiter can lose in rank because its key already has objects.
pub(super) const MAX_PENALTY: Duration = Duration::from_millis(100);

/// One key after a step.
#[derive(Default)]
pub(super) struct KeyReport {
    /// `None` unless the pool knows the key.
    pub stats: Option<PoolStats>,
    /// A waiter that no job works for, although its key has room and is not backing off.
    pub uncovered: Option<Waiter>,
    /// The loans that have been reclaimed and not returned.
    pub reclaimed: usize,
    /// Loans begun, objects created and objects destroyed, also before the key was last forgotten.
    pub counts: [u64; 3],
}

pub(super) struct Totals {
    /// `None` for a plain pool.
    max_total: Option<usize>,
    /// For each key, the arrival of a waiter that only the end of a loan can serve.
    starving: Vec<Option<Duration>>,
}

impl Totals {
    pub fn new(max_total: Option<usize>) -> Self {
        Self {
            max_total,
            starving: Vec::new(),
        }
    }

    /// When the longest starving waiter of another key came.
    pub fn starving_besides(&self, key: usize) -> Option<Duration> {
        let others = self.starving.iter().enumerate().filter(|it| it.0 != key);
        others.filter_map(|(_, since)| *since).min()
    }

    pub fn check(&mut self, total: &PoolStats, reports: &[KeyReport]) -> Result<(), String> {
        self.check_waiters(total, reports)
            .and_then(|()| self.check_sums(total, reports))
            .map_err(|rule| format!("{rule}\n{total}"))
    }

    fn check_waiters(&mut self, total: &PoolStats, reports: &[KeyReport]) -> Result<(), String> {
        let half = self.max_total.map(|max_total| (max_total / 2).max(1));
        let may_be_held_back = half.is_some_and(|half| total.creating >= half - half / 3);
        let is_full = half.is_some() && total.total() >= total.max_active;
        let mut stats = reports.iter().filter_map(|report| report.stats.as_ref());
        let has_spare = stats.any(|key| key.idle > 0 && key.waiting == 0);

        self.starving.clear();
        for report in reports {
            let is_exempt = may_be_held_back || self.is_out_of_write_offs(total, report);
            let waiter = report.uncovered.filter(|_| !is_exempt);
            let starving = waiter.filter(|_| total.destroying == 0);
            if let Some(Waiter { number, .. }) = waiter {
                require!(
                    is_full,
                    "invariant 3: there is room, but no job works for borrower {number}"
                );
                require!(
                    starving.is_none() || !has_spare,
                    "invariant 3: another key's object lies idle while borrower {number} waits"
                );
            }
            self.starving.push(starving.map(|waiter| waiter.since));
        }
        Ok(())
    }

    /// Whether the key must leave the remaining room for creates to others, because its calls hang
    /// and the next could not be written off.
    fn is_out_of_write_offs(&self, total: &PoolStats, report: &KeyReport) -> bool {
        let (Some(max_total), Some(key)) = (self.max_total, &report.stats) else {
            return false;
        };
        let (half, of_all) = ((max_total / 2).max(1), max_total.max(8));
        let of_one = (of_all / 2).min(key.max_active.max(8));
        let is_spent = key.written_off >= of_one || total.written_off >= of_all;
        key.written_off > report.reclaimed
            && is_spent
            && total.creating >= half.div_ceil(2).min(half - 1)
    }

    fn check_sums(&self, total: &PoolStats, reports: &[KeyReport]) -> Result<(), String> {
        let Some(max_total) = self.max_total else {
            return Ok(());
        };
        let stats = || reports.iter().filter_map(|report| report.stats.as_ref());
        let sum = |of: fn(&PoolStats) -> usize| stats().map(of).sum::<usize>();
        let (objects, written_off) = (sum(PoolStats::total), sum(|key| key.written_off));
        require!(
            objects <= max_total,
            "invariant 2: {objects} objects exist under a max_total of {max_total}"
        );
        require!(
            written_off <= max_total.max(8),
            "invariant 2: too many slots are written off over all keys"
        );
        let waiting = sum(|key| key.waiting);
        let counted = |place: usize| reports.iter().map(|report| report.counts[place]).sum();
        for (name, reported, counted) in [
            ("objects", total.total() as u64, objects as u64),
            ("waiting", total.waiting as u64, waiting as u64),
            ("borrows", total.borrows, counted(0)),
            ("created", total.created, counted(1)),
            ("destroyed", total.destroyed.total(), counted(2)),
        ] {
            require!(
                reported == counted,
                "statistics: the total of {name} is {reported}, but the keys have {counted}"
            );
        }
        Ok(())
    }
}
