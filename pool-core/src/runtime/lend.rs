//! The fast path of a borrow. A hit takes no lock, allocates nothing, makes no system call and
//! writes no cache line that another borrower uses.

use super::group::LockedEngine;
use super::inner::{BoxedEntry, DynFactory, PoolInner, PoolMember};
use super::pooled::Pooled;
use super::recycle::{put_back, recycle_locked};
use crate::engine::{CallFailure, CallSite, LaneControl, ReturnState};
use crate::error::PoolError;
use crate::stats::Reason;
use crate::time::{NEVER, Nanos};

impl<T: 'static> PoolInner<T> {
    /// Lends a ready object without waiting. A caller that knows the factory's type passes it, so
    /// that `activate` is inlined.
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

    /// Searches the other lanes and then the stack. It runs none of the user's code.
    #[inline(never)]
    pub(super) fn search(&self) -> Option<BoxedEntry<T>> {
        self.lanes.steal().or_else(|| {
            let wall = self.clock.wall();
            let is_uncontended = self.may_be_uncontended();
            is_uncontended.then(|| self.with_engine(|engine| engine.take_uncontended(wall)))?
        })
    }
}

/// Lends the object, or gives it to the engine if it is expired, stale or of an old generation.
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
    entry.begin_loan();
    entry.record.begin_loan(site, wall, tracked_since);
    Some(Pooled::new(entry))
}
