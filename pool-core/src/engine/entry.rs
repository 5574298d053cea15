//! An object and what the pool knows about it.

use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{self, AtomicBool};

use crossbeam_utils::atomic::AtomicCell;

use super::Rules;
use crate::Interrupter;
use crate::stats::SharedTally;
use crate::sync::AtomicU64;
use crate::time::{MILLISECOND, NEVER, Nanos};

/// Where a borrow was made.
pub(crate) type Site = &'static Location<'static>;

/// True while the runtime that an object was made on still runs.
pub(crate) type Lifeline = Arc<AtomicBool>;

/// How far ahead a stamp may be because another thread read the clock a moment later.
const CLOCK_SKEW: Nanos = 50 * MILLISECOND;

/// Aligned so that two threads' entries never share a cache line. Times are on the wall clock.
#[repr(align(128))]
pub(crate) struct Entry<T> {
    pub object: T,
    pub record: Arc<Record>,
    /// The pool's generation when the object was last known to be sound.
    pub generation: u64,
    pub(super) expires_at: Nanos,
    /// When it was made, returned, or validated for a borrower.
    pub last_used: Nanos,
    /// When it last passed a check that no borrower had asked for.
    pub(super) last_checked: Nanos,
    /// The seat of the thread that last put it in a lane.
    pub seat: u32,
    /// How often it has been returned to a lane beside a waiter since it last came to the lock.
    pub laps: u32,
    /// On its way from the factory to its first borrower.
    pub(super) newborn: bool,
    /// Validated since its last loan.
    pub(super) vouched: bool,
    /// Its place in the registry.
    pub(super) key: usize,
    pub(super) lifeline: Option<Lifeline>,
}

impl<T> Entry<T> {
    #[inline]
    pub fn is_expired(&self, wall: Nanos) -> bool {
        wall >= self.expires_at
    }

    #[inline]
    pub fn is_worn_out(&self, rules: &Rules) -> bool {
        rules.max_uses != u64::MAX && self.record.uses() >= rules.max_uses
    }

    /// Whether the object has been unused for `limit`, or for a time that cannot be known.
    #[inline]
    pub fn is_stale(&self, wall: Nanos, limit: Nanos) -> bool {
        match wall.checked_sub(self.last_used) {
            Some(unused) => unused >= limit,
            None => {
                std::hint::cold_path();
                limit != NEVER && self.is_from_the_future(wall)
            }
        }
    }

    /// Whether the wall clock has stepped back since the object was used.
    pub(super) fn is_from_the_future(&self, wall: Nanos) -> bool {
        self.last_used.saturating_sub(wall) > CLOCK_SKEW
    }

    /// `watched_since` is the monotonic time, if the pool looks for abandoned loans.
    #[inline]
    pub fn begin_loan(&mut self, site: Site, wall: Nanos, watched_since: Option<Nanos>) {
        self.newborn = false;
        self.vouched = false;
        let record = &*self.record;
        record.uses.store(record.uses() + 1, Relaxed);
        record.lent_at.store(wall, Relaxed);
        record.site.store(Some(site));
        if let Some(mono) = watched_since {
            record.watch.store(mono, Release);
        }
    }

    /// Returns false if the destroyer has reclaimed the loan.
    #[inline]
    pub fn end_loan(&self, wall: Nanos, rules: &Rules) -> bool {
        let record = &*self.record;
        let held = wall.saturating_sub(record.lent_at.load(Relaxed));
        record.hold_time.record(held);
        record.site.store(None);
        rules.abandoned_after == NEVER || record.watch.swap(UNWATCHED, Relaxed) != UNWATCHED
    }
}

const UNWATCHED: u64 = NEVER;

/// The part of an entry that the pool can see while the entry is lent. Only the entry's owner
/// writes it, so a borrow shares no counter with other threads, and a short loan writes one line.
#[repr(C, align(128))]
pub(crate) struct Record {
    uses: atomic::AtomicU64,
    lent_at: atomic::AtomicU64,
    site: AtomicCell<Option<Site>>,
    /// The monotonic start of a watched loan. A return and a reclaim compete to clear it.
    watch: AtomicU64,
    pub(super) hold_time: SharedTally,
    pub interrupter: Option<Interrupter>,
}

impl Record {
    pub fn new(interrupter: Option<Interrupter>) -> Self {
        Self {
            uses: 0.into(),
            lent_at: 0.into(),
            site: AtomicCell::new(None),
            watch: AtomicU64::new(UNWATCHED),
            hold_time: SharedTally::default(),
            interrupter,
        }
    }

    #[inline]
    pub(super) fn uses(&self) -> u64 {
        self.uses.load(Relaxed)
    }

    /// The call site and wall time of the current loan.
    pub(super) fn loan(&self) -> Option<(Site, Nanos)> {
        Some((self.site.load()?, self.lent_at.load(Relaxed)))
    }

    /// The monotonic start of the current loan, if it is watched and not yet reclaimed.
    pub(super) fn watched_since(&self) -> Option<Nanos> {
        Some(self.watch.load(Acquire)).filter(|&since| since != UNWATCHED)
    }

    /// Reclaims the loan that began at `since`, unless it has just ended.
    pub(super) fn reclaim(&self, since: Nanos) -> bool {
        let swapped = self
            .watch
            .compare_exchange(since, UNWATCHED, Relaxed, Relaxed);
        swapped.is_ok()
    }
}

/// The engine's own line about an object.
pub(super) struct Registration {
    pub record: Arc<Record>,
    /// The monotonic time when it was made.
    pub born: Nanos,
    /// The monotonic end of its lifetime, which holds even if the wall clock steps back.
    pub expires_at: Nanos,
    /// The start of the last loan that was reported as abandoned.
    pub reported: Option<Nanos>,
    pub reclaimed: bool,
}
