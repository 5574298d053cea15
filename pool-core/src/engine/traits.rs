//! What the engine needs from the parts of a pool that other threads change without the lock.

use smallvec::SmallVec;

use super::{CallSite, Entry};
use crate::stats::Histogram;
use crate::time::Nanos;

/// What an [`Entry`] holds.
pub(crate) trait Poolable: Sized {
    type Lanes: LaneControl<Self> + ?Sized;
    type Record: RecordView;

    /// Whether the async runtime that made the object has shut down.
    fn is_orphaned(&self) -> bool;
}

/// The lanes: idle objects that borrows and returns exchange without the lock.
pub(crate) trait LaneControl<T: Poolable> {
    /// The monotonic time until which returns may use the lanes, or `None` if they are shut.
    fn gate(&self) -> Option<Nanos>;
    fn open_until(&self, time: Nanos);
    /// Returns whether the lanes were open.
    fn shut(&self) -> bool;
    /// Takes every entry, each lane's oldest first.
    fn drain(&self) -> SmallVec<[Box<Entry<T>>; 8]>;
    /// Makes every entry of an older generation pass the lock before it is lent.
    fn set_generation(&self, generation: u64);
    /// Whether the pool has had no retirement, fatal error or close since it examined the entry.
    fn is_current(&self, entry: &Entry<T>) -> bool;
}

/// What the engine can read about an object even while a borrower holds its entry.
pub(crate) trait RecordView: Send + Sync + 'static {
    fn uses(&self) -> u64;
    /// The call site and wall time of the current loan.
    fn loan(&self) -> Option<(CallSite, Nanos)>;
    /// The monotonic start of the current loan, if it is tracked and not yet reclaimed.
    fn tracked_since(&self) -> Option<Nanos>;
    /// Reclaims the loan that began at `since`. Returns false if it has just ended.
    fn reclaim(&self, since: Nanos) -> bool;
    fn add_hold_times_to(&self, total: &mut Histogram);
}
