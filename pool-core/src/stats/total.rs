//! Summing the keys of a keyed pool. A peak or a maximum is the highest of any key.

use std::time::Duration;

use super::histogram::{Bucket, Histogram};
use super::pool::PoolStats;

#[derive(Clone, Copy)]
enum Sign {
    Plus,
    Minus,
}

impl Sign {
    fn apply(self, total: &mut u64, part: u64) {
        match self {
            Self::Plus => *total += part,
            Self::Minus => *total -= part,
        }
    }
}

impl PoolStats {
    pub(crate) fn add_key(&mut self, key: &Self) {
        self.active += key.active;
        self.idle += key.idle;
        self.assigned += key.assigned;
        self.creating += key.creating;
        self.validating += key.validating;
        self.resetting += key.resetting;
        self.destroying += key.destroying;
        self.written_off += key.written_off;
        self.waiting += key.waiting;
        self.add_counts(key);
    }

    /// Adds a key's counters, peaks and histograms, but not its gauges.
    pub(crate) fn add_counts(&mut self, key: &Self) {
        self.merge_counts(key, Sign::Plus);
    }

    /// Takes back what [`add_counts`](Self::add_counts) has added.
    pub(crate) fn remove_counts(&mut self, key: &Self) {
        self.merge_counts(key, Sign::Minus);
    }

    fn merge_counts(&mut self, key: &Self, sign: Sign) {
        for (total, part) in [
            (&mut self.borrows, key.borrows),
            (&mut self.returns, key.returns),
            (&mut self.timeouts, key.timeouts),
            (&mut self.refusals, key.refusals),
            (&mut self.created, key.created),
            (&mut self.create_errors, key.create_errors),
            (&mut self.detached, key.detached),
            (&mut self.validations, key.validations),
            (&mut self.keep_alive_checks, key.keep_alive_checks),
            (&mut self.requested_validations, key.requested_validations),
            (&mut self.resets, key.resets),
            (&mut self.fatal_errors, key.fatal_errors),
            (&mut self.overdue_calls, key.overdue_calls),
            (&mut self.abandoned, key.abandoned),
        ] {
            sign.apply(total, part);
        }
        let totals = self.destroyed.counters().into_iter();
        for ((.., total), (_, part)) in totals.zip(key.destroyed.iter()) {
            sign.apply(total, part);
        }
        self.wait_time.merge(&key.wait_time, sign);
        self.hold_time.merge(&key.hold_time, sign);
        self.create_time.merge(&key.create_time, sign);
        for (highest, peak) in [
            (&mut self.active_peak, key.active_peak),
            (&mut self.idle_peak, key.idle_peak),
            (&mut self.waiting_peak, key.waiting_peak),
        ] {
            if peak.value > highest.value {
                *highest = peak;
            }
        }
    }
}

impl Histogram {
    fn merge(&mut self, part: &Self, sign: Sign) {
        if self.buckets.is_empty() {
            let empty = |&bucket| Bucket { count: 0, ..bucket };
            self.buckets = part.buckets.iter().map(empty).collect();
        }
        for (total, part) in self.buckets.iter_mut().zip(&part.buckets) {
            sign.apply(&mut total.count, part.count);
        }
        sign.apply(&mut self.count, part.count);
        let merge_sums = match sign {
            Sign::Plus => Duration::saturating_add,
            Sign::Minus => Duration::saturating_sub,
        };
        self.sum = merge_sums(self.sum, part.sum);
        self.max = self.max.max(part.max);
    }
}
