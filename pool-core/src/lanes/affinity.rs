//! A thread's seat picks its lane in every pool. A thread that keeps finding another's entries in its
//! lane takes a new seat.

use std::cell::Cell;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

const NONE: u32 = 0;

/// How many strangers in other pools it takes to stop watching one.
const MAX_IGNORED: u8 = u8::MAX;

/// The pool where a stranger was found, and the patience that is left.
type LastCollision = Cell<(usize, u8)>;

#[cfg(not(pool_loom))]
thread_local! {
    static LANE_ID: Cell<u32> = const { Cell::new(NONE) };
    static LAST_COLLISION: LastCollision = const { Cell::new((0, 0)) };
}
#[cfg(pool_loom)]
loom::thread_local! {
    static LANE_ID: Cell<u32> = Cell::new(NONE);
    static LAST_COLLISION: LastCollision = Cell::new((0, 0));
}

#[inline(always)]
pub(super) fn current() -> u32 {
    match LANE_ID.with(Cell::get) {
        NONE => change(),
        lane_id => lane_id,
    }
}

/// Only a second stranger in the same pool shows that a lane is shared. A thread that moved at every
/// first one would, among the many pools of a keyed pool, never stop moving.
#[cold]
pub(super) fn note_collision(pool: usize) {
    LAST_COLLISION.with(|last| match last.get() {
        (_, 0) => last.set((pool, MAX_IGNORED)),
        (recorded, left) if recorded != pool => last.set((recorded, left - 1)),
        _ => {
            last.take();
            change();
        }
    });
}

#[cold]
fn change() -> u32 {
    #[cfg(not(pool_loom))]
    static NEXT: AtomicU32 = AtomicU32::new(1);
    #[cfg(pool_loom)]
    loom::lazy_static!(static ref NEXT: AtomicU32 = AtomicU32::new(1););

    let lane_id = NEXT.fetch_add(1, Relaxed);
    LANE_ID.with(|cell| cell.set(lane_id));
    lane_id
}
