//! The top of the idle stack, spread over a few cache lines so that a borrow and a return can skip
//! the lock. Ownership moves with the box that is swapped in or out.
//!
//! The danger is an entry that lands in a lane just after the engine has looked there, and then
//! idles beside a waiter. So the engine writes the gate and then swaps every cell, and a return
//! swaps a cell and then reads the gate again. Both swaps are read-modify-writes of one cell, so
//! either the engine finds the entry or the return sees the new gate.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crossbeam_utils::CachePadded;

use super::Entry;
use crate::sync::{AtomicCell, AtomicU64};
use crate::time::Nanos;

/// Entries in a lane, newest first. More than one, so that a thread can hold a few at a time.
const DEPTH: usize = 2;

const SHUT: Nanos = 0;

type Lane<T> = [AtomicCell<Option<Box<Entry<T>>>>; DEPTH];

/// Written only under the pool's lock.
struct Gate {
    /// The monotonic time until which returns may use the lanes.
    open_until: AtomicU64,
    /// An entry of an older generation must pass the lock before it is lent.
    generation: AtomicU64,
}

/// A handle: the engine and the fast path each have one.
pub(crate) struct Lanes<T> {
    gate: Arc<CachePadded<Gate>>,
    lanes: Arc<[CachePadded<Lane<T>>]>,
}

impl<T> Clone for Lanes<T> {
    fn clone(&self) -> Self {
        Self {
            gate: Arc::clone(&self.gate),
            lanes: Arc::clone(&self.lanes),
        }
    }
}

impl<T> Lanes<T> {
    pub fn new(count: usize) -> Self {
        let gate = Gate {
            open_until: AtomicU64::new(SHUT),
            generation: AtomicU64::new(0),
        };
        let lanes = (0..count.next_power_of_two()).map(|_| CachePadded::default());
        Self {
            gate: Arc::new(CachePadded::new(gate)),
            lanes: lanes.collect(),
        }
    }

    /// The monotonic time until which returns may use the lanes, or `None` if they are shut.
    #[inline]
    pub fn gate(&self) -> Option<Nanos> {
        Some(self.gate.open_until.load(Acquire)).filter(|&until| until != SHUT)
    }

    /// Whether nothing has been retired, suspected or closed since the entry was last examined.
    #[inline]
    pub fn is_current(&self, entry: &Entry<T>) -> bool {
        entry.generation == self.gate.generation.load(Acquire)
    }

    /// Takes the newest entry of this thread's lane.
    #[inline]
    pub fn take(&self) -> Option<Box<Entry<T>>> {
        let seat = seat::current();
        let entry = Self::pop(self.lane(seat))?;
        if entry.seat != seat {
            seat::change();
        }
        Some(entry)
    }

    /// Takes an entry from another lane. Without this, light traffic over many threads would keep
    /// an object warm in every lane, and the pool would never shrink.
    pub fn steal(&self) -> Option<Box<Entry<T>>> {
        self.gate()?;
        let seat = seat::current();
        (1..self.lanes.len() as u32).find_map(|step| Self::pop(self.lane(seat.wrapping_add(step))))
    }

    /// Puts an entry in this thread's lane and returns the one that no longer fits. The caller must
    /// read the gate again afterwards.
    #[inline]
    pub fn put(&self, mut entry: Box<Entry<T>>) -> Option<Box<Entry<T>>> {
        let seat = seat::current();
        entry.seat = seat;
        let lane = self.lane(seat);
        lane.iter()
            .try_fold(entry, |entry, cell| cell.swap(Some(entry)))
    }

    pub(super) fn open_until(&self, time: Nanos) {
        // Every borrower reads this line, so a needless write would cost each of them a miss.
        if self.gate.open_until.load(Relaxed) != time {
            self.gate.open_until.store(time, Release);
        }
    }

    /// Returns whether they were open.
    pub(super) fn shut(&self) -> bool {
        let was_open = self.gate().is_some();
        self.open_until(SHUT);
        was_open
    }

    pub(super) fn set_generation(&self, generation: u64) {
        self.gate.generation.store(generation, Release);
    }

    /// Takes every entry, each lane's oldest first.
    pub(super) fn drain(&self) -> smallvec::SmallVec<[Box<Entry<T>>; 8]> {
        let cells = self.lanes.iter().flat_map(|lane| lane.iter().rev());
        cells.filter_map(|cell| cell.swap(None)).collect()
    }

    #[inline]
    fn lane(&self, seat: u32) -> &Lane<T> {
        &self.lanes[seat as usize & (self.lanes.len() - 1)]
    }

    #[inline]
    fn pop(lane: &Lane<T>) -> Option<Box<Entry<T>>> {
        lane.iter().find_map(|cell| cell.swap(None))
    }
}

/// A thread's seat picks its lane. A thread that finds another's entry there takes a new seat.
mod seat {
    use super::Cell;

    const NONE: u32 = 0;

    #[cfg(not(pool_loom))]
    thread_local!(static SEAT: Cell<u32> = const { Cell::new(NONE) });
    #[cfg(pool_loom)]
    loom::thread_local!(static SEAT: Cell<u32> = Cell::new(NONE));

    #[inline]
    pub fn current() -> u32 {
        match SEAT.with(Cell::get) {
            NONE => change(),
            seat => seat,
        }
    }

    #[cold]
    pub fn change() -> u32 {
        use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

        #[cfg(not(pool_loom))]
        static NEXT: AtomicU32 = AtomicU32::new(1);
        #[cfg(pool_loom)]
        loom::lazy_static!(static ref NEXT: AtomicU32 = AtomicU32::new(1););

        let seat = NEXT.fetch_add(1, Relaxed);
        SEAT.with(|cell| cell.set(seat));
        seat
    }
}
