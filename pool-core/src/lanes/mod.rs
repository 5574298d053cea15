//! The top of the idle stack, spread over a few cache lines so that a borrow and a return can skip
//! the lock. Ownership moves with the box that is swapped in or out.
//!
//! An entry that lands in a lane just after the engine has looked there would idle while somebody
//! waits. To prevent that, the engine writes the *gate* and then swaps every cell, and a return
//! swaps a cell and then reads the gate again. Both swaps are read-modify-writes of one cell, so
//! either the engine finds the entry or the return sees the new gate.

#![cfg_attr(
    pool_loom,
    expect(clippy::modulo_one, reason = "the models' lanes have one cell")
)]

mod affinity;
mod record;
mod recorder;

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use crossbeam_utils::CachePadded;
use smallvec::SmallVec;

use crate::engine::{Entry, LaneControl, Poolable};
use crate::sync::{AtomicCell, AtomicU64};
use crate::time::Nanos;

pub(crate) use record::LoanRecord;
pub use recorder::HistogramRecorder;

/// A lane has several cells, so that a thread that holds a few objects at a time still hits.
const DEPTH: usize = if cfg!(pool_loom) { 1 } else { 4 };

const SHUT: Nanos = 0;

/// The number of lanes is limited because a miss searches them all.
const MAX_LANES: usize = 16;

/// The lanes lie in the same allocation as the gate, so finding one reads no pointer.
pub(crate) type Lanes<T> = GatedLanes<[CachePadded<Lane<T>>]>;

/// The alignment keeps the `Arc`'s reference count off the line that every borrower reads.
#[repr(C, align(128))]
pub(crate) struct GatedLanes<L: ?Sized> {
    /// The gate: the monotonic time until which returns may use the lanes. Only the engine writes
    /// it.
    open_until: AtomicU64,
    /// An entry of an older generation must pass the lock before it is lent.
    generation: AtomicU64,
    /// The pool's number within the process.
    pub serial: usize,
    lanes: L,
}

impl<T: Poolable> Lanes<T> {
    /// Rounds `count` up to a power of two, or down to the maximum.
    pub fn new(count: usize) -> Arc<Self> {
        match count {
            ..=1 => Self::with::<1>(),
            2 => Self::with::<2>(),
            3..=4 => Self::with::<4>(),
            5..=8 => Self::with::<8>(),
            _ => Self::with::<MAX_LANES>(),
        }
    }

    fn with<const COUNT: usize>() -> Arc<Self> {
        static SERIAL: AtomicUsize = AtomicUsize::new(0);
        Arc::new(GatedLanes {
            open_until: AtomicU64::new(SHUT),
            generation: AtomicU64::new(0),
            serial: SERIAL.fetch_add(1, Relaxed),
            lanes: [(); COUNT].map(|()| CachePadded::new(Lane::new())),
        })
    }

    /// Takes the newest entry of this thread's lane.
    #[inline(always)]
    pub fn take(&self) -> Option<Box<Entry<T>>> {
        let lane_id = affinity::current();
        let entry = self.lane(lane_id).pop()?;
        if entry.lane_id != lane_id {
            affinity::note_collision(self.serial);
        }
        Some(entry)
    }

    /// Takes an entry from another lane. Without this, light traffic over many threads would keep
    /// an object warm in every lane, and the pool would never shrink.
    pub fn steal(&self) -> Option<Box<Entry<T>>> {
        self.gate()?;
        let lane_id = affinity::current();
        (1..self.lanes.len() as u32).find_map(|step| self.lane(lane_id.wrapping_add(step)).pop())
    }

    /// Puts an entry in this thread's lane and returns the one that no longer fits. The caller must
    /// read the gate again afterwards.
    #[inline(always)]
    pub fn put(&self, mut entry: Box<Entry<T>>) -> Option<Box<Entry<T>>> {
        let lane_id = affinity::current();
        entry.lane_id = lane_id;
        self.lane(lane_id).push(entry)
    }

    #[inline(always)]
    fn lane(&self, lane_id: u32) -> &Lane<T> {
        &self.lanes[lane_id as usize & (self.lanes.len() - 1)]
    }
}

impl<T: Poolable> LaneControl<T> for Lanes<T> {
    #[inline(always)]
    fn gate(&self) -> Option<Nanos> {
        Some(self.open_until.load(Acquire)).filter(|&until| until != SHUT)
    }

    fn open_until(&self, time: Nanos) {
        // Every borrower reads this line, so a needless write would cost each of them a miss.
        if self.open_until.load(Relaxed) != time {
            self.open_until.store(time, Release);
        }
    }

    fn shut(&self) -> bool {
        let was_open = self.gate().is_some();
        self.open_until(SHUT);
        was_open
    }

    fn drain(&self) -> SmallVec<[Box<Entry<T>>; 8]> {
        let mut entries = SmallVec::new();
        for lane in &self.lanes {
            lane.drain().for_each(|entry| entries.push(entry));
        }
        entries
    }

    fn set_generation(&self, generation: u64) {
        self.generation.store(generation, Release);
    }

    #[inline(always)]
    fn is_current(&self, entry: &Entry<T>) -> bool {
        entry.generation == self.generation.load(Acquire)
    }
}

/// A ring of cells that works as a short stack. `marked` and `top` are only hints, exact for one
/// thread, that save swapping an empty cell.
pub(crate) struct Lane<T: Poolable> {
    cells: [AtomicCell<Option<Box<Entry<T>>>>; DEPTH],
    /// A mark is set after filling and cleared before emptying, so a full cell always ends up
    /// marked.
    marked: [AtomicBool; DEPTH],
    /// The cell that was last filled or emptied. A thread with one object never moves it.
    top: AtomicUsize,
}

impl<T: Poolable> Lane<T> {
    fn new() -> Self {
        Self {
            cells: Default::default(),
            marked: Default::default(),
            top: 0.into(),
        }
    }

    #[inline(always)]
    fn push(&self, entry: Box<Entry<T>>) -> Option<Box<Entry<T>>> {
        let mut place = self.top.load(Relaxed) % DEPTH;
        if self.marked[place].load(Relaxed) {
            place = (place + 1) % DEPTH;
            self.top.store(place, Relaxed);
        }
        let oldest = self.cells[place].swap(Some(entry));
        self.marked[place].store(true, Relaxed);
        oldest
    }

    #[inline(always)]
    fn pop(&self) -> Option<Box<Entry<T>>> {
        let top = self.top.load(Relaxed) % DEPTH;
        self.pop_at(top).or_else(|| self.pop_below(top))
    }

    #[inline(never)]
    fn pop_below(&self, top: usize) -> Option<Box<Entry<T>>> {
        (1..DEPTH).find_map(|depth| {
            let place = (top + DEPTH - depth) % DEPTH;
            self.pop_at(place)
                .inspect(|_| self.top.store(place, Relaxed))
        })
    }

    #[inline(always)]
    fn pop_at(&self, place: usize) -> Option<Box<Entry<T>>> {
        let is_marked = self.marked[place].load(Relaxed);
        is_marked.then(|| self.empty(place))?
    }

    /// Swaps even the unmarked cells, because a racing return may not have marked its cell yet.
    fn drain(&self) -> impl Iterator<Item = Box<Entry<T>>> {
        let top = self.top.load(Relaxed);
        (1..=DEPTH).filter_map(move |step| self.empty((top + step) % DEPTH))
    }

    #[inline(always)]
    fn empty(&self, place: usize) -> Option<Box<Entry<T>>> {
        self.marked[place].store(false, Relaxed);
        self.cells[place].swap(None)
    }
}
