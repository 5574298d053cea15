//! A borrow that may have to wait. Threads and tasks both wait through this future.

use std::cell::Cell;
use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use super::{Loan, Shared, block_on};
use crate::engine::{Arrival, Claim, Request, Site, Ticket};
use crate::time::Nanos;
use crate::{PoolError, Pooled};

/// How many borrows in a row a thread's tasks may finish without giving way to other tasks.
const BUDGET: u32 = 256;

thread_local!(static SPENT: Cell<u32> = const { Cell::new(0) });

/// The future of an async borrow. Its deadline runs from its first poll.
///
/// It holds only a place in the queue, so it can be dropped at any point and nothing is lost.
#[must_use = "a borrow does nothing unless it is awaited"]
pub struct Borrow<'pool, T> {
    pool: &'pool Shared<T>,
    site: Site,
    request: Request,
    ticket: Option<Ticket>,
}

impl<'pool, T> Borrow<'pool, T> {
    #[inline]
    pub(crate) fn new(pool: &'pool Shared<T>, site: Site, timeout: Nanos) -> Self {
        let since = None;
        Self {
            pool,
            site,
            request: Request { since, timeout },
            ticket: None,
        }
    }

    /// Waits on this thread.
    #[inline]
    pub(crate) fn block(self) -> Result<Pooled<T>, PoolError> {
        match self.pool.lend_at_once(self.site) {
            Some(object) => Ok(object),
            None => self.block_in_queue(),
        }
    }

    #[inline(never)]
    fn block_in_queue(mut self) -> Result<Pooled<T>, PoolError> {
        let timeout = Duration::from_nanos(self.request.timeout);
        block_on(poll_fn(|context| self.poll_queue(context.waker())), timeout)
    }

    /// Goes from one object to the next until the factory accepts one, within the one deadline.
    #[inline(never)]
    fn poll_queue(&mut self, waker: &Waker) -> Poll<Result<Pooled<T>, PoolError>> {
        loop {
            let entry = std::task::ready!(match self.ticket {
                None => self.arrive(waker),
                Some(ticket) => self.claim(ticket, waker),
            })?;
            if let Some(object) = self.pool.lend(entry, self.site, self.pool.clock.wall()) {
                return Poll::Ready(Ok(object));
            }
        }
    }

    fn arrive(&mut self, waker: &Waker) -> Poll<Result<Loan<T>, PoolError>> {
        let mut waker = Some(waker.clone());
        let request = &mut self.request;
        match self.pool.update(|engine| engine.borrow(request, &mut waker)) {
            Arrival::Served(entry) => Poll::Ready(Ok(entry)),
            Arrival::Refused(error) => Poll::Ready(Err(error)),
            Arrival::Queued {
                ticket,
                needs_executor,
            } => {
                self.ticket = Some(ticket);
                if needs_executor {
                    self.pool.enlist_runtime();
                }
                Poll::Pending
            }
        }
    }

    fn claim(&mut self, ticket: Ticket, waker: &Waker) -> Poll<Result<Loan<T>, PoolError>> {
        // Cloning a waker is foreign code, so it happens outside the lock, and only if needed.
        let mut clone = None;
        let answer = loop {
            let pool = self.pool;
            match pool.update(|engine| engine.claim(ticket, waker, &mut clone)) {
                Claim::Pending => return Poll::Pending,
                Claim::NeedsWaker => clone = Some(waker.clone()),
                Claim::Served(entry) => break Some(Ok(entry)),
                Claim::Refused(error) => break Some(Err(error)),
                Claim::Spoiled => break None,
            }
        };
        self.ticket = None;
        answer.map_or_else(|| self.arrive(waker), Poll::Ready)
    }
}

impl<T> Future for Borrow<'_, T> {
    type Output = Result<Pooled<T>, PoolError>;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let borrow = self.get_mut();
        if borrow.ticket.is_none() {
            if SPENT.replace(SPENT.get() + 1) >= BUDGET {
                SPENT.set(0);
                context.waker().wake_by_ref();
                return Poll::Pending;
            }
            if let Some(object) = borrow.pool.lend_at_once(borrow.site) {
                return Poll::Ready(Ok(object));
            }
        }
        let poll = borrow.poll_queue(context.waker());
        if poll.is_pending() {
            SPENT.set(0);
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
fn cancel<T>(pool: &Shared<T>, ticket: Ticket) {
    pool.update(|engine| engine.cancel(ticket));
}

impl<T> fmt::Debug for Borrow<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Borrow")
            .field("pool", &self.pool.name())
            .field("site", &self.site)
            .finish_non_exhaustive()
    }
}
