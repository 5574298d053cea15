//! Filling a pool and draining it, which wait for the engine rather than for an object.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use super::block_on::block_on;
use super::inner::{PoolEngine, PoolInner};
use crate::engine::Engine;
use crate::error::PoolError;
use crate::time::{NEVER, Nanos, nanos};

impl<T> PoolInner<T> {
    pub async fn fill(&self, target: usize) -> Result<usize, PoolError> {
        self.process.check()?;
        self.register_runtime();
        let fill = self.update(|engine| engine.begin_fill(target))?;
        let filled = self.watch(NEVER, |engine| engine.poll_fill(&fill));
        filled.await.unwrap_or(Err(PoolError::Forked))
    }

    /// Waits until every loan of these closed pools has returned and every object is destroyed.
    pub async fn drain(pools: &[Arc<Self>], timeout: Duration) -> Result<(), PoolError> {
        match Self::await_all(pools, nanos(timeout), Engine::is_drained).await {
            Some(late) if !late.process.is_forked() => Err(PoolError::CloseTimedOut {
                waited: timeout,
                usage: late.update(|engine| engine.usage()),
            }),
            _ => Ok(()),
        }
    }

    /// Blocks, up to `validation_timeout`, for the destroys that closed pools run on worker
    /// threads.
    pub fn wait_for_workers(pools: &[Arc<Self>]) {
        // An executor or a test's sandbox may need this very thread to run the destroys.
        let waited_for = pools.iter().filter(|pool| pool.has_workers());
        if let Some(limit) = waited_for.map(|pool| pool.config.validation_timeout).max() {
            let flushed = Self::await_all(pools, limit, Engine::has_finished_destroys);
            block_on(flushed, Duration::from_nanos(limit));
        }
    }

    /// Returns the first pool that is not done in time. The pools share a clock.
    async fn await_all(
        pools: &[Arc<Self>],
        timeout: Nanos,
        is_done: fn(&PoolEngine<T>) -> bool,
    ) -> Option<&Self> {
        let deadline = pools.first()?.clock.mono().saturating_add(timeout);
        for pool in pools {
            let done = pool.watch(deadline, |engine| is_done(engine).then_some(()));
            if done.await.is_none() {
                return Some(pool);
            }
        }
        None
    }

    /// Waits until `check` has an answer, or until `deadline`. A forked child does not wait.
    async fn watch<R>(
        &self,
        deadline: Nanos,
        mut check: impl FnMut(&mut PoolEngine<T>) -> Option<R>,
    ) -> Option<R> {
        poll_fn(|context| {
            if self.process.is_forked() {
                return Poll::Ready(None);
            }
            let (mut waker, now) = (Some(context.waker().clone()), self.clock.mono());
            self.update_at(now, |engine| match check(engine) {
                None if now < deadline => {
                    engine.watch(&mut waker, deadline);
                    Poll::Pending
                }
                answer => Poll::Ready(answer),
            })
        })
        .await
    }
}
