//! A borrow that may have to wait. Threads and tasks both wait through this future.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use super::block_on::{Signal, spin_until};
use super::budget;
use super::group::LockedEngine;
use super::inner::{BoxedEntry, DynFactory, PoolInner};
use super::pooled::Pooled;
use crate::engine::{BorrowStart, CallSite, Claim, Request, Ticket};
use crate::error::PoolError;
use crate::time::Nanos;

/// The future of an async borrow. Its deadline runs from its first poll.
///
/// It holds only a place in the queue, so it can be dropped at any point and nothing is lost.
#[must_use = "a borrow does nothing unless it is awaited"]
pub struct Borrow<'pool, T> {
    pool: &'pool PoolInner<T>,
    site: CallSite,
    request: Request,
    ticket: Option<Ticket>,
    is_short_wait: bool,
}

impl<'pool, T: 'static> Borrow<'pool, T> {
    #[inline]
    pub(crate) fn new(pool: &'pool PoolInner<T>, site: CallSite, timeout: Nanos) -> Self {
        let since = None;
        Self {
            pool,
            site,
            request: Request { since, timeout },
            ticket: None,
            is_short_wait: false,
        }
    }

    #[inline(always)]
    pub(crate) fn block(
        pool: &'pool PoolInner<T>,
        factory: &impl DynFactory<T>,
        site: CallSite,
        timeout: Nanos,
    ) -> Result<Pooled<T>, PoolError> {
        match pool.lend_at_once(factory, site) {
            Some(object) => Ok(object),
            None => Self::new(pool, site, timeout).block_in_queue(),
        }
    }

    #[cold]
    pub(super) fn block_in_queue(mut self) -> Result<Pooled<T>, PoolError> {
        let timeout = Duration::from_nanos(self.request.timeout);
        let signal = Signal::new();
        signal.drive(timeout, |waker| {
            let poll = self.poll_queue(waker);
            if poll.is_pending() && self.is_short_wait {
                spin_until(|| signal.is_woken());
            }
            poll
        })
    }

    /// Tries one object after another until `activate` accepts one, all within the one deadline.
    #[inline(never)]
    fn poll_queue(&mut self, waker: &Waker) -> Poll<Result<Pooled<T>, PoolError>> {
        self.pool.process.check()?;
        loop {
            let entry = std::task::ready!(match self.ticket {
                None => self.start(waker),
                Some(ticket) => self.claim(ticket, waker),
            })?;
            if let Some(object) = self.pool.lend(entry, self.site) {
                return Poll::Ready(Ok(object));
            }
        }
    }

    fn start(&mut self, waker: &Waker) -> Poll<Result<BoxedEntry<T>, PoolError>> {
        let mut waker = Some(waker.clone());
        let (pool, request) = (self.pool, &mut self.request);
        match pool.update(|engine| engine.borrow(request, &mut waker)) {
            BorrowStart::Answered(answer) => Poll::Ready(answer),
            BorrowStart::Queued {
                ticket,
                is_short_wait,
            } => {
                (self.ticket, self.is_short_wait) = (Some(ticket), is_short_wait);
                // Jobs that the timer starts for this waiter should run on the waiter's runtime.
                if is_short_wait {
                    self.pool.register_runtime();
                }
                Poll::Pending
            }
        }
    }

    fn claim(&mut self, ticket: Ticket, waker: &Waker) -> Poll<Result<BoxedEntry<T>, PoolError>> {
        let (pool, wall) = (self.pool, self.pool.clock.wall());
        if let Some(entry) = pool.with_engine(|engine| engine.claim_assigned(ticket, wall)) {
            self.ticket = None;
            return Poll::Ready(Ok(entry));
        }
        // Cloning a waker runs the executor's code, so it happens outside the lock, and only if
        // needed.
        let mut clone = None;
        let answer = loop {
            match pool.update(|engine| engine.claim(ticket, waker, &mut clone)) {
                Claim::Pending => {
                    pool.register_runtime();
                    return Poll::Pending;
                }
                Claim::NeedsWaker => clone = Some(waker.clone()),
                Claim::Answered(answer) => break Some(answer),
                Claim::Invalidated => break None,
            }
        };
        self.ticket = None;
        answer.map_or_else(|| self.start(waker), Poll::Ready)
    }
}

impl<T: 'static> Future for Borrow<'_, T> {
    type Output = Result<Pooled<T>, PoolError>;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let borrow = self.get_mut();
        if borrow.ticket.is_none() {
            if budget::is_spent() {
                context.waker().wake_by_ref();
                return Poll::Pending;
            }
            if let Some(object) = borrow.pool.lend_at_once(&*borrow.pool.factory, borrow.site) {
                return Poll::Ready(Ok(object));
            }
        }
        let poll = borrow.poll_queue(context.waker());
        if poll.is_pending() {
            budget::renew();
        }
        poll
    }
}

impl<T> Drop for Borrow<'_, T> {
    #[inline]
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket {
            cancel(self.pool, ticket);
        }
    }
}

#[cold]
fn cancel<T>(pool: &PoolInner<T>, ticket: Ticket) {
    pool.try_update(|engine| engine.cancel(ticket)).ok();
}

impl<T> fmt::Debug for Borrow<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Borrow")
            .field("pool", &self.pool.name())
            .field("site", &self.site)
            .finish_non_exhaustive()
    }
}

#[cfg(all(test, not(pool_loom)))]
mod tests {
    use std::panic::Location;
    use std::sync::{Arc, mpsc};
    use std::thread;

    use super::*;
    use crate::config::PoolConfig;
    use crate::factory::{BlockingAdapter, FnFactory};
    use crate::runtime::clock::Clock;
    use crate::runtime::environment::{Environment, Runner};
    use crate::time::{MILLISECOND, NEVER, Now};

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
