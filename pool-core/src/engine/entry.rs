//! An object and what the pool knows about it.

use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{self, AtomicBool};

use crossbeam_utils::atomic::AtomicCell;

use super::EngineConfig;
use crate::factory::Interrupter;
use crate::stats::SharedTally;
use crate::sync::AtomicU64;
use crate::time::{MILLISECOND, NEVER, Nanos};

/// Where a borrow was made.
pub(crate) type CallSite = &'static Location<'static>;

/// True while the runtime that an object was made on still runs.
pub(crate) type RuntimeAlive = Arc<AtomicBool>;

/// How far ahead a stamp may be because another thread read the clock a moment later.
const CLOCK_SKEW: Nanos = 50 * MILLISECOND;

/// Aligned so that two threads' entries never share a cache line. Times are on the wall clock.
#[repr(align(128))]
pub(crate) struct Entry<T> {
    pub object: T,
    pub record: Arc<LoanRecord>,
    /// The pool's generation when the object was last known to be sound.
    pub generation: u64,
    pub(super) expires_at: Nanos,
    /// When it was made, returned, or validated for a borrower.
    pub last_used: Nanos,
    /// When it last passed a check that no borrower had asked for.
    pub(super) last_checked: Nanos,
    /// The seat of the thread that last put it in a lane.
    pub lane_id: u32,
    /// How often it has been returned to a lane beside a waiter since it last came to the lock.
    pub bypasses: u32,
    /// On its way from the factory to its first borrower.
    pub(super) is_new: bool,
    /// Validated since its last loan.
    pub(super) is_validated: bool,
    /// Its place in the registry.
    pub(super) index: usize,
    pub(super) runtime_alive: Option<RuntimeAlive>,
}

impl<T> Entry<T> {
    #[inline]
    pub fn is_expired(&self, wall: Nanos) -> bool {
        wall >= self.expires_at
    }

    #[inline]
    pub fn is_worn_out(&self, config: &EngineConfig) -> bool {
        config.max_uses != u64::MAX && self.record.uses() >= config.max_uses
    }

    /// Whether the object has been unused for `limit`, or for a time that cannot be known.
    #[inline]
    pub fn is_stale(&self, wall: Nanos, limit: Nanos) -> bool {
        match wall.checked_sub(self.last_used) {
            Some(unused) => unused >= limit,
            None => {
                std::hint::cold_path();
                limit != NEVER && self.has_future_timestamp(wall)
            }
        }
    }

    /// Whether the wall clock has stepped back since the object was used.
    pub(super) fn has_future_timestamp(&self, wall: Nanos) -> bool {
        self.last_used.saturating_sub(wall) > CLOCK_SKEW
    }

    /// `tracked_since` is the monotonic time, if the pool looks for abandoned loans.
    #[inline]
    pub fn begin_loan(&mut self, site: CallSite, wall: Nanos, tracked_since: Option<Nanos>) {
        self.is_new = false;
        self.is_validated = false;
        let record = &*self.record;
        record.uses.store(record.uses() + 1, Relaxed);
        record.lent_at.store(wall, Relaxed);
        record.site.store(Some(site));
        if let Some(mono) = tracked_since {
            record.tracked_since.store(mono, Release);
        }
    }

    /// Returns false if the destroyer has reclaimed the loan.
    #[inline]
    pub fn end_loan(&self, wall: Nanos, config: &EngineConfig) -> bool {
        let record = &*self.record;
        let held = wall.saturating_sub(record.lent_at.load(Relaxed));
        record.hold_time.record(held);
        record.site.store(None);
        config.abandoned_after == NEVER
            || record.tracked_since.swap(UNTRACKED, Relaxed) != UNTRACKED
    }
}

const UNTRACKED: u64 = NEVER;

/// The part of an entry that the pool can see while the entry is lent. Only the entry's owner
/// writes it, so a borrow shares no counter with other threads, and a short loan writes one line.
#[repr(C, align(128))]
pub(crate) struct LoanRecord {
    uses: atomic::AtomicU64,
    lent_at: atomic::AtomicU64,
    site: AtomicCell<Option<CallSite>>,
    /// The monotonic start of a watched loan. A return and a reclaim compete to clear it.
    tracked_since: AtomicU64,
    pub(super) hold_time: SharedTally,
    pub interrupter: Option<Interrupter>,
}

impl LoanRecord {
    pub fn new(interrupter: Option<Interrupter>) -> Self {
        Self {
            uses: 0.into(),
            lent_at: 0.into(),
            site: AtomicCell::new(None),
            tracked_since: AtomicU64::new(UNTRACKED),
            hold_time: SharedTally::default(),
            interrupter,
        }
    }

    #[inline]
    pub(super) fn uses(&self) -> u64 {
        self.uses.load(Relaxed)
    }

    /// The call site and wall time of the current loan.
    pub(super) fn loan(&self) -> Option<(CallSite, Nanos)> {
        Some((self.site.load()?, self.lent_at.load(Relaxed)))
    }

    /// The monotonic start of the current loan, if it is watched and not yet reclaimed.
    pub(super) fn tracked_since(&self) -> Option<Nanos> {
        Some(self.tracked_since.load(Acquire)).filter(|&since| since != UNTRACKED)
    }

    /// Reclaims the loan that began at `since`, unless it has just ended.
    pub(super) fn reclaim(&self, since: Nanos) -> bool {
        let swapped = self
            .tracked_since
            .compare_exchange(since, UNTRACKED, Relaxed, Relaxed);
        swapped.is_ok()
    }
}

/// The engine's own line about an object.
pub(super) struct Registration {
    pub record: Arc<LoanRecord>,
    /// The monotonic time when it was made.
    pub created_at: Nanos,
    /// The monotonic end of its lifetime, which holds even if the wall clock steps back.
    pub expires_at: Nanos,
    /// The start of the last loan that was reported as abandoned.
    pub reported: Option<Nanos>,
    pub reclaimed: bool,
}
