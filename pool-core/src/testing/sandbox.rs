//! Pools with no threads: their jobs wait until a test runs them.

use std::fmt;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::clock::ManualClock;
use crate::config::{KeyedPoolConfig, PoolConfig};
use crate::error::PoolError;
use crate::factory::{AsyncPooledObjectFactory, BoxError, PooledObjectFactory};
use crate::pool::{AsyncKeyedPool, AsyncPool, KeyedPool, Pool};
use crate::runtime::{Environment, Job, Key, Runner, Signal};

/// How much real time a future gets for its I/O before the sandbox calls it stuck.
const IO_TIMEOUT: Duration = Duration::from_secs(60);

/// Makes pools in which nothing happens by itself. They run on a [`ManualClock`], and each create,
/// validate, reset and destroy waits until the test runs it. A job that is withheld is a call that
/// hangs.
///
/// A call that blocks its thread, such as [`Pool::get`] on an empty pool, would wait for ever here:
/// use [`block_on`](Self::block_on) with [`Pool::get_async`].
#[derive(Default)]
pub struct Sandbox {
    clock: ManualClock,
    jobs: Arc<Mutex<Vec<PendingJob>>>,
}

struct PendingJob {
    job: Job,
    signal: Arc<Signal>,
}

impl Sandbox {
    /// An empty sandbox.
    pub fn new() -> Self {
        Self::default()
    }

    /// The clock of its pools.
    pub fn clock(&self) -> &ManualClock {
        &self.clock
    }

    /// Makes a pool as [`Pool::new`] does, and runs its warm-up unless `async_init` is set.
    pub fn pool<F: PooledObjectFactory>(
        &self,
        factory: F,
        config: PoolConfig,
    ) -> Result<Pool<F>, PoolError> {
        self.block_on(Pool::new_in(factory, &config, self.environment())?.init(&config))
    }

    /// Makes an async pool, as [`pool`](Self::pool) makes a blocking one.
    pub fn async_pool<F: AsyncPooledObjectFactory>(
        &self,
        factory: F,
        config: PoolConfig,
    ) -> Result<AsyncPool<F>, PoolError> {
        self.block_on(AsyncPool::new_in(factory, &config, true, self.environment())?.init(&config))
    }

    /// Makes a keyed pool, as [`KeyedPool::new`] does.
    pub fn keyed_pool<K: Key, F: PooledObjectFactory>(
        &self,
        factory: impl Fn(&K) -> Result<F, BoxError> + Send + Sync + 'static,
        config: KeyedPoolConfig<K>,
    ) -> Result<KeyedPool<K, F>, PoolError> {
        KeyedPool::new_in(factory, config, self.environment())
    }

    /// Makes an async keyed pool, with the arguments and errors of [`KeyedPool::new`].
    pub fn async_keyed_pool<K: Key, F: AsyncPooledObjectFactory>(
        &self,
        factory: impl Fn(&K) -> Result<F, BoxError> + Send + Sync + 'static,
        config: KeyedPoolConfig<K>,
    ) -> Result<AsyncKeyedPool<K, F>, PoolError> {
        AsyncKeyedPool::new_in(factory, config, true, self.environment())
    }

    /// How many jobs could run now.
    pub fn runnable_jobs(&self) -> usize {
        let jobs = self.jobs.lock();
        jobs.iter().filter(|job| job.signal.is_woken()).count()
    }

    /// Runs one of the runnable jobs, counting from the oldest, until it ends or has to wait.
    ///
    /// # Panics
    ///
    /// If there is no such job.
    pub fn run_job(&self, index: usize) {
        self.run_job_until(index, || true);
    }

    /// Runs jobs, oldest first, until none can run.
    pub fn run_jobs(&self) {
        while self.runnable_jobs() > 0 {
            self.run_job(0);
        }
    }

    /// Drops one of the runnable jobs, as an executor does when it shuts down.
    ///
    /// # Panics
    ///
    /// If there is no such job.
    pub fn drop_job(&self, index: usize) {
        drop(self.take_job(index));
    }

    /// Runs a future to its end, and the jobs whenever it has to wait. The clock stands still.
    ///
    /// # Panics
    ///
    /// If the future still waits when no job can run.
    #[track_caller]
    pub fn block_on<R>(&self, future: impl Future<Output = R>) -> R {
        let (mut future, signal) = (pin!(future), Signal::new());
        loop {
            if let Poll::Ready(output) = poll_until_asleep(future.as_mut(), &signal) {
                return output;
            }
            self.run_jobs();
            assert!(signal.is_woken(), "the future waits, but no job can run");
        }
    }

    /// Runs a job. If it is pending, this waits for its I/O unless `may_suspend` says so.
    pub(super) fn run_job_until(&self, index: usize, may_suspend: impl Fn() -> bool) {
        let mut job = self.take_job(index).job;
        let signal = Signal::new();
        while poll_until_asleep(job.as_mut(), &signal).is_pending() {
            if may_suspend() {
                return self.jobs.lock().push(PendingJob { job, signal });
            }
            let woken = signal.wait(Some(Instant::now() + IO_TIMEOUT));
            assert!(woken, "a factory call made no progress for {IO_TIMEOUT:?}");
        }
    }

    pub(super) fn environment(&self) -> Environment {
        let jobs = Arc::downgrade(&self.jobs);
        let enqueue = move |job| {
            let signal = Signal::new();
            signal.wake_by_ref();
            if let Some(jobs) = jobs.upgrade() {
                jobs.lock().push(PendingJob { job, signal });
            }
        };
        self.clock.environment(Runner::Spawner(Box::new(enqueue)))
    }

    fn take_job(&self, index: usize) -> PendingJob {
        let mut jobs = self.jobs.lock();
        let mut runnable = (0..jobs.len()).filter(|&place| jobs[place].signal.is_woken());
        let place = runnable.nth(index).expect("there is no such runnable job");
        jobs.remove(place)
    }
}

impl fmt::Debug for Sandbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sandbox")
            .field("clock", &self.clock)
            .field("runnable_jobs", &self.runnable_jobs())
            .finish()
    }
}

/// Polls a future for as long as it keeps waking itself.
pub(super) fn poll_until_asleep<F: Future + ?Sized>(
    mut future: std::pin::Pin<&mut F>,
    signal: &Arc<Signal>,
) -> Poll<F::Output> {
    let waker = Waker::from(Arc::clone(signal));
    signal.take();
    loop {
        let poll = future.as_mut().poll(&mut Context::from_waker(&waker));
        if poll.is_ready() || !signal.take() {
            return poll;
        }
    }
}
