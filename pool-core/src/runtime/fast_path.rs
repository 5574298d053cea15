//! Borrowing and returning without waiting. A hit takes no lock, allocates nothing, makes no system
//! call and writes no cache line that another borrower uses.

use std::hint::cold_path;
use std::sync::Arc;
use std::{mem, thread};

use super::inner::{PoolInner, PoolMember};
use super::job::DynFactory;
use super::lane_cache::with_lanes;
use crate::engine::{CallFailure, CallSite, Entry, ReturnState};
use crate::stats::Reason;
use crate::time::{NEVER, Nanos};
use crate::{Condition, PoolError, Pooled};

pub(crate) type BoxedEntry<T> = Box<Entry<PoolMember<T>>>;

/// How a borrower parts with an object.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ReturnKind {
    Return,
    Discard,
}

impl<T: 'static> PoolInner<T> {
    /// Lends a ready object, if one is at hand. A caller that knows the factory's type passes it,
    /// so that `activate` is inlined.
    #[inline(always)]
    pub(super) fn lend_at_once(
        &self,
        factory: &(impl DynFactory<T> + ?Sized),
        site: CallSite,
    ) -> Option<Pooled<T>> {
        if self.process.is_forked() {
            return None;
        }
        let entry = self.lanes.take().or_else(|| self.search())?;
        lend_if_ready(entry, site, |it| factory.activate(&mut it.object))
    }

    pub fn try_get(&self, site: CallSite) -> Result<Option<Pooled<T>>, PoolError> {
        let mut lent = self.lend_at_once(&*self.factory, site);
        while lent.is_none() {
            self.process.check()?;
            self.register_runtime();
            let Some(entry) = self.update(|engine| engine.try_borrow())? else {
                break;
            };
            lent = self.lend(entry, site);
        }
        Ok(lent)
    }

    /// Begins a loan, unless the factory finds the object unusable.
    pub(super) fn lend(&self, entry: BoxedEntry<T>, site: CallSite) -> Option<Pooled<T>> {
        begin_loan(entry, site, self.clock.wall(), PoolMember::activate)
    }

    /// Looks beyond this thread's lane. It runs no foreign code.
    #[inline(never)]
    pub(super) fn search(&self) -> Option<BoxedEntry<T>> {
        self.lanes.steal().or_else(|| {
            let wall = self.clock.wall();
            let is_uncontended = self.may_be_uncontended();
            is_uncontended.then(|| self.with_engine(|engine| engine.take_uncontended(wall)))?
        })
    }

    /// Whether it is worth a visit to the lock that works only if nobody waits.
    fn may_be_uncontended(&self) -> bool {
        !self.config.use_lanes || self.lanes.gate() == Some(NEVER)
    }
}

/// Lends an object that was at hand, or sends it to the lock if it needs a closer look.
#[inline(always)]
pub(super) fn lend_if_ready<T: 'static>(
    entry: BoxedEntry<T>,
    site: CallSite,
    activate: impl FnOnce(&mut PoolMember<T>) -> Result<(), Box<CallFailure>>,
) -> Option<Pooled<T>> {
    let pool = &entry.object.pool;
    let wall = pool.clock.wall();
    if pool.lanes.is_current(&entry)
        && !entry.is_expired(wall)
        && !entry.is_stale(wall, pool.config.stale_after)
    {
        return begin_loan(entry, site, wall, activate);
    }
    put_back(entry);
    None
}

#[inline(always)]
fn begin_loan<T: 'static>(
    mut entry: BoxedEntry<T>,
    site: CallSite,
    wall: Nanos,
    activate: impl FnOnce(&mut PoolMember<T>) -> Result<(), Box<CallFailure>>,
) -> Option<Pooled<T>> {
    if let Err(failure) = activate(&mut entry.object) {
        recycle_locked(entry, ReturnState::Unusable(Reason::Invalid, Some(failure)));
        return None;
    }
    let pool = &entry.object.pool;
    let tracked_since = (pool.config.abandoned_after != NEVER).then(|| pool.clock.mono());
    entry.begin_loan(site, wall, tracked_since);
    Some(Pooled::new(entry))
}

impl<T> PoolMember<T> {
    #[inline(always)]
    pub fn is_inherited(&self) -> bool {
        self.pool.process.is_forked()
    }

    #[inline(always)]
    pub(super) fn activate(&mut self) -> Result<(), Box<CallFailure>> {
        self.pool.factory.activate(&mut self.object)
    }
}

/// Ends a loan: Druid's `recycle`.
#[inline(always)]
pub(crate) fn recycle<T: 'static>(mut entry: BoxedEntry<T>, kind: ReturnKind) {
    if entry.object.is_inherited() {
        return mem::forget(entry);
    }
    let pool = &entry.object.pool;
    let wall = pool.clock.wall();
    entry.last_used = wall;
    if !entry.end_loan(wall, &pool.config) {
        return recycle_locked(entry, ReturnState::Reclaimed);
    }
    if kind == ReturnKind::Discard {
        return recycle_locked(entry, ReturnState::Unusable(Reason::Discarded, None));
    }
    if thread::panicking() {
        return recycle_locked(entry, ReturnState::Unusable(Reason::Panicked, None));
    }
    let state = match pool.factory.passivate(&mut entry.object.object) {
        Ok(Condition::Ready) if entry.is_expired(wall) || entry.is_worn_out(&pool.config) => {
            ReturnState::Clean
        }
        Ok(Condition::Ready) => return return_to_lane(entry),
        Ok(Condition::NeedsReset) => ReturnState::Dirty,
        Ok(Condition::NeedsValidation) => ReturnState::Unverified,
        Ok(Condition::Broken) => ReturnState::Unusable(Reason::Broken, None),
        Err(failure) => ReturnState::Unusable(Reason::Broken, Some(failure)),
    };
    recycle_locked(entry, state);
}

pub(crate) fn detach<T>(entry: BoxedEntry<T>) -> T {
    let pool = &entry.object.pool;
    let reclaimed = !entry.end_loan(pool.clock.wall(), &pool.config);
    let detached = pool.try_update(|engine| engine.detach(&entry, reclaimed));
    if detached.is_err() {
        pool.leak();
    }
    entry.object.object
}

/// Leaves a clean object where the next borrower will find it.
#[inline(always)]
fn return_to_lane<T: 'static>(mut entry: BoxedEntry<T>) {
    let gate = entry.object.pool.lanes.gate();
    let is_open = gate.is_some_and(|until| until == NEVER || may_bypass(&mut entry, until));
    if !is_open || !entry.object.pool.lanes.is_current(&entry) {
        return return_to_stack(entry);
    }
    let (leftover, gate_changed) = with_lanes(
        entry,
        #[inline(always)]
        move |lanes, entry| {
            let displaced = lanes.put(entry);
            if lanes.gate() == gate {
                return (displaced, false);
            }
            // The engine may have missed the entry. Any entry will lead the way back to its pool.
            cold_path();
            (displaced.or_else(|| lanes.take()), true)
        },
    );
    match leftover {
        None => {}
        Some(entry) if gate_changed => put_back(entry),
        Some(entry) => return_to_stack(entry),
    }
}

/// Whether a return may still pass the waiters by. The precise clock costs more than a whole cycle,
/// so an object that keeps being taken straight back reads it only now and then. The timer shuts
/// the lanes at the waiter's turn in any case.
#[inline(never)]
fn may_bypass<T>(entry: &mut BoxedEntry<T>, until: Nanos) -> bool {
    const STRIDE: u32 = 8;
    let skips_clock = entry.bypasses > STRIDE && !entry.bypasses.is_multiple_of(STRIDE);
    let may_bypass = skips_clock || entry.object.pool.clock.mono() < until;
    entry.bypasses = entry.bypasses.wrapping_add(may_bypass.into());
    may_bypass
}

#[inline(never)]
fn return_to_stack<T: 'static>(entry: BoxedEntry<T>) {
    let pool = Arc::clone(&entry.object.pool_handle);
    let contended = match pool.may_be_uncontended() {
        true => pool.with_engine(|engine| engine.put_idle_uncontended(entry)),
        false => Some(entry),
    };
    if let Some(entry) = contended {
        pool.update(|engine| engine.recycle(entry, ReturnState::Clean));
    }
}

#[cold]
fn recycle_locked<T>(entry: BoxedEntry<T>, state: ReturnState) {
    let pool = Arc::clone(&entry.object.pool_handle);
    pool.update(|engine| engine.recycle(entry, state));
}

#[cold]
fn put_back<T>(entry: BoxedEntry<T>) {
    let pool = Arc::clone(&entry.object.pool_handle);
    pool.update(|engine| engine.put_back(entry));
}

#[cfg(all(test, not(pool_loom)))]
mod tests {
    use std::panic::Location;
    use std::pin::Pin;
    use std::sync::mpsc;
    use std::task::{Context, Waker};
    use std::time::Duration;

    use super::super::{Borrow, Clock, Environment, Runner};
    use super::*;
    use crate::factory::BlockingAdapter;
    use crate::time::{MILLISECOND, Now};
    use crate::{FnFactory, PoolConfig};

    /// Another thread borrows and returns while this one holds the lock.
    fn assert_needs_no_lock(pool: &Arc<PoolInner<()>>) {
        let (other, (done, finished)) = (Arc::clone(pool), mpsc::channel());
        let cycle = move || other.try_get(Location::caller()).unwrap().is_some();
        assert!(cycle());
        pool.with_engine(|_| {
            thread::spawn(move || done.send(cycle()));
            assert_eq!(finished.recv_timeout(Duration::from_secs(5)), Ok(true));
        });
    }

    #[test]
    fn a_hit_takes_no_lock_also_after_a_queue_has_come_and_gone() {
        let factory = Arc::new(BlockingAdapter(FnFactory(Box::new(|| ()))));
        let mut environment = Environment::new(Runner::threads());
        environment.clock = Clock::manual(0);
        let config = PoolConfig::default().max_active(1);
        let pool = PoolInner::new(factory.clone(), &config, false, environment, None).unwrap();
        let get = || Borrow::block(&pool, &factory, Location::caller(), NEVER).unwrap();
        drop(get());
        assert_needs_no_lock(&pool);

        let (held, mut waiter) = (get(), Borrow::new(&pool, Location::caller(), NEVER));
        let mut poll = || Pin::new(&mut waiter).poll(&mut Context::from_waker(Waker::noop()));
        assert!(poll().is_pending());
        let mono = 2 * MILLISECOND;
        pool.clock.set(Now { mono, wall: 0 });
        drop(held);
        assert!(poll().is_ready());
        assert_needs_no_lock(&pool);
        pool.close();
    }
}
