//! The pool for a blocking factory.

use std::fmt;
use std::panic::Location;
use std::time::Duration;

use super::asynchronous::AsyncPool;
use crate::config::PoolConfig;
use crate::error::PoolError;
use crate::factory::{BlockingAdapter, FnFactory, PooledObjectFactory};
use crate::runtime::{Borrow, Environment, Pooled, Runner, block_on};
use crate::stats::{IdleObject, Loan, PoolStats};
use crate::time::nanos;

/// A pool of the objects of a [`PooledObjectFactory`].
///
/// Clones are handles to the same pool. Dropping the last one [closes](Self::close) it.
pub struct Pool<F: PooledObjectFactory>(AsyncPool<BlockingAdapter<F>>);

impl<F: PooledObjectFactory> Pool<F> {
    /// Makes a pool. Unless `async_init` is set, it waits for its `initial_size` objects.
    ///
    /// # Errors
    ///
    /// [`PoolError::Config`] for a bad setting, and [`PoolError::Create`] if the warm-up fails.
    pub fn new(factory: F, config: PoolConfig) -> Result<Self, PoolError> {
        let pool = Self::new_in(factory, &config, Environment::new(Runner::threads()))?;
        block_on(pool.init(&config), Duration::MAX)
    }

    pub(crate) fn new_in(
        factory: F,
        config: &PoolConfig,
        environment: Environment,
    ) -> Result<Self, PoolError> {
        AsyncPool::new_in(BlockingAdapter(factory), config, false, environment).map(Self)
    }

    pub(crate) async fn init(self, config: &PoolConfig) -> Result<Self, PoolError> {
        self.0.init(config).await.map(Self)
    }

    /// Borrows an object, waiting up to `max_wait`.
    ///
    /// # Errors
    ///
    /// A timeout that says why: [`PoolError::Exhausted`], [`PoolError::Unavailable`] or
    /// [`PoolError::Stalled`]. Without waiting: [`PoolError::Create`],
    /// [`PoolError::TooManyWaiters`], [`PoolError::Closed`] or [`PoolError::Forked`].
    #[track_caller]
    #[inline]
    pub fn get(&self) -> Result<Pooled<F::Object>, PoolError> {
        let AsyncPool { inner, owner } = &self.0;
        let max_wait = inner.config.max_wait;
        Borrow::block(inner, &owner.factory, Location::caller(), max_wait)
    }

    /// Borrows as [`get`](Self::get) does, but waits up to `timeout` instead of `max_wait`.
    #[track_caller]
    #[inline]
    pub fn get_timeout(&self, timeout: Duration) -> Result<Pooled<F::Object>, PoolError> {
        let AsyncPool { inner, owner } = &self.0;
        Borrow::block(inner, &owner.factory, Location::caller(), nanos(timeout))
    }

    /// Borrows as [`get`](Self::get) does, in the same queue, but without blocking the thread. It
    /// works on any executor.
    #[track_caller]
    #[inline]
    pub fn get_async(&self) -> Borrow<'_, F::Object> {
        self.0.get()
    }

    /// Creates objects until `total` exist, or `max_active` if that is less. Returns how many it
    /// created.
    ///
    /// # Errors
    ///
    /// [`PoolError::Create`] with the first failure, and [`PoolError::Closed`].
    pub fn fill(&self, total: usize) -> Result<usize, PoolError> {
        block_on(self.0.fill(total), Duration::MAX)
    }

    /// Closes the pool. Waiters and later borrowers get [`PoolError::Closed`]. Lent objects stay
    /// usable, and are destroyed when they return.
    ///
    /// This waits, up to `validation_timeout`, until the idle objects are destroyed.
    pub fn close(&self) {
        self.0.owner.close();
    }

    /// Closes the pool, and waits until every loan has returned and every object is destroyed.
    ///
    /// # Errors
    ///
    /// [`PoolError::CloseTimedOut`], which names the call sites that still hold objects.
    pub fn close_gracefully(&self, timeout: Duration) -> Result<(), PoolError> {
        block_on(self.0.close_gracefully(timeout), timeout)
    }

    /// The factory that the pool was made with.
    pub fn factory(&self) -> &F {
        &self.0.factory().0
    }

    /// Borrows an object that is ready now, without waiting.
    ///
    /// If there is none, the pool starts to create or validate one. With `test_while_idle`,
    /// that one is ready only for `time_between_eviction_runs`, so call again within that time.
    ///
    /// # Errors
    ///
    /// [`PoolError::Closed`] and [`PoolError::Forked`].
    #[track_caller]
    pub fn try_get(&self) -> Result<Option<Pooled<F::Object>>, PoolError> {
        self.0.try_get()
    }

    /// The pool's gauges, peaks, counters and histograms.
    pub fn stats(&self) -> PoolStats {
        self.0.stats()
    }

    /// The current loans with their call sites, the longest held first.
    pub fn loans(&self) -> Vec<Loan> {
        self.0.loans()
    }

    /// The idle objects, the longest idle first.
    pub fn idle_objects(&self) -> Vec<IdleObject> {
        self.0.idle_objects()
    }

    /// Changes `max_active`. Idle objects over the new cap are destroyed now, and lent ones
    /// when they return. The cap also limits `min_idle`.
    ///
    /// # Errors
    ///
    /// [`PoolError::Config`] for zero, and [`PoolError::Closed`].
    pub fn resize(&self, max_active: usize) -> Result<(), PoolError> {
        self.0.resize(max_active)
    }

    /// Destroys the idle objects beyond `min_idle`, oldest first, whatever their age.
    pub fn shrink(&self) {
        self.0.shrink();
    }

    /// Replaces every object, for example after a failover. Idle ones are destroyed now. Lent
    /// ones stay usable, and are destroyed when they return.
    pub fn retire_all(&self) {
        self.0.retire_all();
    }
}

impl<T: Send + 'static> Pool<FnFactory<T>> {
    /// Makes a pool of objects that cannot fail and need no validation.
    ///
    /// ```
    /// # use pool_core::{Pool, PoolConfig};
    /// let scratch = Pool::from_fn(|| vec![0_u8; 1 << 20], PoolConfig::default())?;
    /// assert_eq!(scratch.get()?.len(), 1 << 20);
    /// # Ok::<(), pool_core::PoolError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`new`](Self::new).
    pub fn from_fn(
        create: impl Fn() -> T + Send + Sync + 'static,
        config: PoolConfig,
    ) -> Result<Self, PoolError> {
        Self::new(FnFactory(Box::new(create)), config.test_while_idle(false))
    }
}

impl<F: PooledObjectFactory> Clone for Pool<F> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<F: PooledObjectFactory> fmt::Debug for Pool<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool")
            .field("name", &self.0.inner.name())
            .finish_non_exhaustive()
    }
}
