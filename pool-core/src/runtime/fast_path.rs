//! Borrowing and returning without waiting. A hit takes no lock, allocates nothing, makes no system
//! call and writes no cache line that another borrower uses.

use std::sync::Arc;
use std::thread;

use super::shared::{Resident, Shared};
use crate::engine::{Engine, Entry, Site, Verdict};
use crate::stats::Reason;
use crate::time::{NEVER, Nanos};
use crate::{PoolError, Pooled};

pub(crate) type Loan<T> = Box<Entry<Resident<T>>>;

/// How a borrower parts with an object.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Parting {
    Return,
    Discard,
}

impl<T> Shared<T> {
    /// Lends a ready object, if one is at hand.
    #[inline]
    pub fn lend_at_once(&self, site: Site) -> Option<Pooled<T>> {
        let entry = self.lanes.take().or_else(|| self.search())?;
        let wall = self.clock.wall();
        if self.lanes.is_current(&entry)
            && !entry.is_expired(wall)
            && !entry.is_stale(wall, self.rules.stale_after)
        {
            return self.lend(entry, site, wall);
        }
        self.put_back(entry);
        None
    }

    pub fn try_get(&self, site: Site) -> Result<Option<Pooled<T>>, PoolError> {
        let mut lent = self.lend_at_once(site);
        while lent.is_none() {
            self.enlist_runtime();
            let Some(entry) = self.update(Engine::try_borrow)? else {
                break;
            };
            lent = self.lend(entry, site, self.clock.wall());
        }
        Ok(lent)
    }

    /// Begins a loan, unless the factory finds the object unusable.
    #[inline]
    pub(super) fn lend(&self, mut entry: Loan<T>, site: Site, wall: Nanos) -> Option<Pooled<T>> {
        if let Err(fault) = self.factory.activate(&mut entry.object.object) {
            self.recycle_locked(entry, Verdict::Unfit(Reason::Invalid, Some(fault)));
            return None;
        }
        let is_watched = self.rules.abandoned_after != NEVER;
        entry.begin_loan(site, wall, is_watched.then(|| self.clock.mono()));
        Some(Pooled::new(entry))
    }

    /// Ends a loan: Druid's `recycle`.
    #[inline]
    pub fn recycle(mut entry: Loan<T>, parting: Parting) {
        // Once the entry is in a lane, another thread may destroy it, and the pool with it.
        let pool = Arc::clone(&entry.object.pool);
        let wall = pool.clock.wall();
        let verdict = if !entry.end_loan(wall, &pool.rules) {
            Verdict::Reclaimed
        } else if parting == Parting::Discard {
            Verdict::Unfit(Reason::Discarded, None)
        } else if thread::panicking() {
            Verdict::Unfit(Reason::Panicked, None)
        } else {
            pool.factory.passivate(&mut entry.object.object)
        };
        match verdict {
            Verdict::Clean if !entry.is_expired(wall) && !entry.is_worn_out(&pool.rules) => {
                pool.park(entry);
            }
            verdict => pool.recycle_locked(entry, verdict),
        }
    }

    pub fn detach(mut entry: Loan<T>) -> T {
        let pool = Arc::clone(&entry.object.pool);
        let reclaimed = !entry.end_loan(pool.clock.wall(), &pool.rules);
        pool.update(|engine| engine.detach(&entry, reclaimed));
        entry.object.object
    }

    /// Leaves a clean object where the next borrower will find it.
    #[inline]
    fn park(&self, entry: Loan<T>) {
        let gate = self.lanes.gate();
        let is_open = gate.is_some_and(|until| until == NEVER || self.clock.mono() < until);
        if !is_open || !self.lanes.is_current(&entry) {
            return self.shelve(entry);
        }
        if let Some(displaced) = self.lanes.put(entry) {
            self.shelve(displaced);
        }
        if self.lanes.gate() != gate {
            self.collect_lanes();
        }
    }

    #[inline(never)]
    fn search(&self) -> Option<Loan<T>> {
        self.lanes.steal().or_else(|| {
            let wall = self.clock.wall();
            let is_calm = self.may_be_calm();
            is_calm.then(|| self.peek(|engine| engine.take_uncontended(wall)))?
        })
    }

    #[inline(never)]
    fn shelve(&self, entry: Loan<T>) {
        let contended = match self.may_be_calm() {
            true => self.peek(|engine| engine.shelve_uncontended(entry)),
            false => Some(entry),
        };
        if let Some(entry) = contended {
            self.update(|engine| engine.recycle(entry, Verdict::Clean));
        }
    }

    /// Whether it is worth a visit to the lock that works only if nobody waits.
    fn may_be_calm(&self) -> bool {
        !self.rules.use_lanes || self.lanes.gate() == Some(NEVER)
    }

    #[cold]
    fn recycle_locked(&self, entry: Loan<T>, verdict: Verdict) {
        self.update(|engine| engine.recycle(entry, verdict));
    }

    #[cold]
    fn put_back(&self, entry: Loan<T>) {
        self.update(|engine| engine.put_back(entry));
    }

    #[cold]
    fn collect_lanes(&self) {
        self.update(Engine::collect_lanes);
    }
}
