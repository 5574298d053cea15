//! A thread's lane id picks its lane in every pool. Finding another thread's entry in that lane is
//! a *collision*, and a thread that keeps colliding takes a new id.

use std::cell::Cell;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

const NONE: u32 = 0;

/// How many collisions in other pools are ignored while a thread waits for a second one in the same
/// pool. Without a limit, one collision in a pool that it never uses again would pin it for good.
const MAX_IGNORED: u8 = u8::MAX;

/// The pool of the remembered collision, and how many others may still be ignored.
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

/// The thread moves only at its second collision in one pool, which shows that the lane is shared.
/// If it moved at the first, it would never settle among the many pools of a keyed pool.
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
