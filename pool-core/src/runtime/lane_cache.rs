//! Each thread's references to the lanes that it returns objects to.
//!
//! Once an entry is in a lane, another thread may destroy it and the pool with it, so a return
//! needs its own reference to the lanes. Cloning and dropping an `Arc` would double the cost of a
//! cycle, so the thread keeps one. A closed pool's lanes are empty, so only a few cache lines
//! outlive it.

use std::any::Any;
use std::cell::RefCell;
use std::sync::Arc;

use super::inner::{BoxedEntry, PoolMember};
use crate::engine::Poolable;
use crate::lanes::Lanes;

/// How many pools a thread can use in turn at full speed. A pool's slot follows from its serial
/// number, so pools that are made together never share one.
const CACHE_SLOTS: usize = 32;

/// A slot changes pools only on every 16th miss. Replacing writes to a cold cache line, which is
/// wasted if the thread cycles through more pools than it has slots.
const MISSES_TO_REPLACE: u8 = 16;

struct CacheSlot {
    /// The address of some lanes, and an `Arc` of them.
    kept: Option<(usize, Box<dyn Any>)>,
    misses: u8,
}

type Cache = RefCell<[CacheSlot; CACHE_SLOTS]>;

const VACANT: CacheSlot = CacheSlot {
    kept: None,
    misses: 0,
};

#[cfg(not(pool_loom))]
thread_local!(static CACHE: Cache = const { RefCell::new([VACANT; CACHE_SLOTS]) });
#[cfg(pool_loom)]
loom::thread_local!(static CACHE: Cache = RefCell::new([VACANT; CACHE_SLOTS]));

/// Calls `put` with the entry and its lanes. `put` must not run user code: the cache is borrowed.
#[inline(always)]
pub(super) fn with_lanes<T: 'static, R>(
    entry: BoxedEntry<T>,
    put: impl Fn(&Lanes<PoolMember<T>>, BoxedEntry<T>) -> R,
) -> R {
    let mut entry = Some(entry);
    let hit = CACHE.try_with(|cache| {
        let wanted = &entry.as_ref()?.object.pool.lanes;
        let cache = cache.borrow();
        let kept = cache[wanted.serial % CACHE_SLOTS].kept.as_ref();
        let (_, kept) = kept.filter(|kept| kept.0 == Arc::as_ptr(wanted).addr())?;
        let lanes: &Arc<_> = kept.downcast_ref()?;
        Some(put(lanes, entry.take()?))
    });
    match (hit, entry) {
        (Ok(Some(result)), None) => result,
        (_, entry) => {
            let entry = entry.expect("only a hit takes the entry");
            put(&miss(&entry.object.pool.lanes), entry)
        }
    }
}

#[inline(never)]
fn miss<T: Poolable + 'static>(lanes: &Arc<Lanes<T>>) -> Arc<Lanes<T>> {
    let keep = |cache: &Cache| {
        let slot = &mut cache.borrow_mut()[lanes.serial % CACHE_SLOTS];
        slot.misses = (slot.misses + 1) % MISSES_TO_REPLACE;
        if slot.kept.is_none() || slot.misses == 0 {
            slot.kept = Some((Arc::as_ptr(lanes).addr(), Box::new(Arc::clone(lanes))));
        }
    };
    // The cache is gone only while its thread is ending.
    CACHE.try_with(keep).ok();
    Arc::clone(lanes)
}
