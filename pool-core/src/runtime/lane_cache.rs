//! Each thread's references to the lanes that it returns objects to.
//!
//! Once an entry is in a lane, another thread may destroy it and the pool with it, so a return needs
//! a reference of its own to the lanes. Counting one up and down would take as long as the rest of
//! the cycle, so the thread keeps it. A closed pool's lanes are empty: all that outlives the pool is
//! a few cache lines.

use std::any::Any;
use std::cell::RefCell;
use std::sync::Arc;

use super::Loan;
use super::shared::Resident;
use crate::engine::Lanes;

/// How many pools a thread can use in turn at full speed.
const POOLS: usize = 8;

/// The address of some lanes, and an `Arc` of them. The most recently added comes first.
type Kept = (usize, Box<dyn Any>);
type Cache = RefCell<[Option<Kept>; POOLS]>;

#[cfg(not(pool_loom))]
thread_local!(static CACHE: Cache = const { RefCell::new([const { None }; POOLS]) });
#[cfg(pool_loom)]
loom::thread_local!(static CACHE: Cache = Cache::default());

/// Calls `put` with the entry and its lanes. `put` must run no foreign code.
#[inline(always)]
pub(super) fn with_lanes<T: 'static, R>(
    entry: Loan<T>,
    put: impl Fn(&Lanes<Resident<T>>, Loan<T>) -> R,
) -> R {
    let mut entry = Some(entry);
    let hit = CACHE.try_with(|cache| {
        let wanted = Arc::as_ptr(&entry.as_ref()?.object.pool.lanes).addr();
        let cache = cache.borrow();
        let (_, kept) = cache.iter().flatten().find(|kept| kept.0 == wanted)?;
        let lanes: &Arc<_> = kept.downcast_ref()?;
        Some(put(lanes, entry.take()?))
    });
    match (hit, entry) {
        (Ok(Some(result)), None) => result,
        (_, entry) => {
            let entry = entry.expect("only a hit takes the entry");
            put(&remember(&entry), entry)
        }
    }
}

#[cold]
fn remember<T: 'static>(entry: &Loan<T>) -> Arc<Lanes<Resident<T>>> {
    let lanes = &entry.object.pool.lanes;
    let keep = |cache: &Cache| {
        let mut cache = cache.borrow_mut();
        cache.rotate_right(1);
        cache[0] = Some((Arc::as_ptr(lanes).addr(), Box::new(Arc::clone(lanes))));
    };
    // The cache is gone only while its thread is ending.
    CACHE.try_with(keep).ok();
    Arc::clone(lanes)
}
