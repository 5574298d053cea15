//! The part of an entry that the pool can read while the entry is lent.

use std::sync::atomic;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crossbeam_utils::atomic::AtomicCell;

use super::recorder::HistogramRecorder;
use crate::engine::{CallSite, EngineConfig, RecordView};
use crate::factory::Interrupter;
use crate::stats::{COARSE_BOUNDS, Histogram};
use crate::sync::AtomicU64;
use crate::time::{NEVER, Nanos};

const UNTRACKED: u64 = NEVER;

/// Only the entry's owner writes this, so a borrow shares no counter with other threads. The order
/// of the fields lets a short loan write one cache line.
#[repr(C, align(128))]
pub(crate) struct LoanRecord {
    uses: atomic::AtomicU64,
    lent_at: atomic::AtomicU64,
    site: AtomicCell<Option<CallSite>>,
    /// The monotonic start of a tracked loan. A return and a reclaim compete to clear it.
    tracked_since: AtomicU64,
    hold_time: HistogramRecorder<{ COARSE_BOUNDS.len() }>,
    pub interrupter: Option<Interrupter>,
}

impl LoanRecord {
    pub fn new(interrupter: Option<Interrupter>) -> Self {
        Self {
            uses: 0.into(),
            lent_at: 0.into(),
            site: AtomicCell::new(None),
            tracked_since: AtomicU64::new(UNTRACKED),
            hold_time: HistogramRecorder::new(COARSE_BOUNDS),
            interrupter,
        }
    }

    /// `tracked_since` is the monotonic time, if the pool looks for abandoned loans.
    #[inline]
    pub fn begin_loan(&self, site: CallSite, wall: Nanos, tracked_since: Option<Nanos>) {
        self.uses.store(self.uses() + 1, Relaxed);
        self.lent_at.store(wall, Relaxed);
        self.site.store(Some(site));
        if let Some(mono) = tracked_since {
            self.tracked_since.store(mono, Release);
        }
    }

    /// Returns false if the destroyer has reclaimed the loan.
    #[inline]
    pub fn end_loan(&self, wall: Nanos, config: &EngineConfig) -> bool {
        let held = wall.saturating_sub(self.lent_at.load(Relaxed));
        self.hold_time.record_coarse(held);
        self.site.store(None);
        config.abandoned_after == NEVER || self.tracked_since.swap(UNTRACKED, Relaxed) != UNTRACKED
    }
}

impl RecordView for LoanRecord {
    #[inline]
    fn uses(&self) -> u64 {
        self.uses.load(Relaxed)
    }

    fn loan(&self) -> Option<(CallSite, Nanos)> {
        Some((self.site.load()?, self.lent_at.load(Relaxed)))
    }

    fn tracked_since(&self) -> Option<Nanos> {
        Some(self.tracked_since.load(Acquire)).filter(|&since| since != UNTRACKED)
    }

    fn reclaim(&self, since: Nanos) -> bool {
        let cell = &self.tracked_since;
        (cell.compare_exchange(since, UNTRACKED, Relaxed, Relaxed)).is_ok()
    }

    fn add_hold_times_to(&self, total: &mut Histogram) {
        self.hold_time.add_to(total);
    }
}
