//! An object and what the pool knows about it.

use std::panic::Location;
use std::sync::Arc;

use super::{EngineConfig, Poolable, RecordView};
use crate::time::{MILLISECOND, NEVER, Nanos};

/// Where a borrow was made.
pub(crate) type CallSite = &'static Location<'static>;

/// How far ahead a timestamp may be only because another thread read the clock a moment later.
const CLOCK_SKEW: Nanos = 50 * MILLISECOND;

/// The alignment keeps two threads' entries off one cache line. Times are on the wall clock.
#[repr(align(128))]
pub(crate) struct Entry<T: Poolable> {
    pub object: T,
    pub record: Arc<T::Record>,
    /// The pool's generation when the object was last known to be usable.
    pub generation: u64,
    pub(super) expires_at: Nanos,
    /// When it was made, returned, or validated for a borrower.
    pub last_used: Nanos,
    /// When it last passed a check that no borrower had asked for.
    pub(super) last_checked: Nanos,
    /// The lane id of the thread that last put it in a lane.
    pub lane_id: u32,
    /// How many of its returns have bypassed a waiter since it last came to the lock.
    pub bypasses: u32,
    /// Whether it is on its way from the factory to its first borrower.
    pub(super) is_new: bool,
    /// Whether it has been validated since its last loan.
    pub(super) is_validated: bool,
    /// Its place in the registry.
    pub(super) index: usize,
}

impl<T: Poolable> Entry<T> {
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

    #[inline]
    pub fn begin_loan(&mut self) {
        self.is_new = false;
        self.is_validated = false;
    }
}

/// What the engine keeps about an object, wherever the object's entry is.
pub(super) struct Registration<R> {
    pub record: Arc<R>,
    /// The monotonic time when it was made.
    pub created_at: Nanos,
    /// The monotonic end of its lifetime, which holds even if the wall clock steps back.
    pub expires_at: Nanos,
    /// The start of the last loan that was reported as abandoned.
    pub reported: Option<Nanos>,
    pub reclaimed: bool,
}
