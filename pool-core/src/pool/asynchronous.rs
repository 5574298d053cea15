//! The pool for an async factory.

use std::panic::{Location, RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, slice};

use crate::config::PoolConfig;
use crate::engine::Engine;
use crate::error::PoolError;
use crate::factory::AsyncPooledObjectFactory;
use crate::runtime::{Borrow, Environment, LockedEngine, PoolInner, Pooled, Runner, Spawner};
use crate::stats::{IdleObject, Loan, PoolStats};
use crate::time::nanos;

/// A pool of the objects of an [`AsyncPooledObjectFactory`], with every setting, rule and statistic
/// of [`Pool`](crate::Pool).
///
/// Clones are handles to the same pool. Dropping the last one [closes](Self::close) it. Handles and
/// guards may be dropped anywhere, also outside a runtime.
pub struct AsyncPool<F: AsyncPooledObjectFactory> {
    pub(super) inner: Arc<PoolInner<F::Object>>,
    pub(super) owner: Arc<CloseOnDrop<F>>,
}

/// Only handles hold this, while objects and jobs hold `inner` too. So the last handle closes the pool.
pub(super) struct CloseOnDrop<F: AsyncPooledObjectFactory> {
    inner: Arc<PoolInner<F::Object>>,
    pub factory: Arc<F>,
}

impl<F: AsyncPooledObjectFactory> CloseOnDrop<F> {
    pub fn close(&self) {
        self.inner.close();
        PoolInner::wait_for_workers(slice::from_ref(&self.inner));
    }
}

impl<F: AsyncPooledObjectFactory> Drop for CloseOnDrop<F> {
    fn drop(&mut self) {
        self.close();
    }
}

impl<F: AsyncPooledObjectFactory> AsyncPool<F> {
    /// Makes a pool on tokio. Unless `async_init` is set, it waits for its `initial_size` objects.
    ///
    /// Jobs run on the runtime that asks for them, or else on the last one that did. When a runtime
    /// shuts down, the objects that were made on it are retired.
    ///
    /// # Errors
    ///
    /// [`PoolError::Config`] for a bad setting, and [`PoolError::Create`] if the warm-up fails.
    #[cfg(feature = "tokio")]
    pub async fn new(factory: F, config: PoolConfig) -> Result<Self, PoolError> {
        Self::new_lazy(factory, config.clone())?.init(&config).await
    }

    /// Makes a pool on tokio without needing a runtime yet, as for a `static`. The warm-up starts
    /// with the first borrow.
    ///
    /// # Errors
    ///
    /// [`PoolError::Config`] for a bad setting.
    #[cfg(feature = "tokio")]
    pub fn new_lazy(factory: F, config: PoolConfig) -> Result<Self, PoolError> {
        Self::new_in(factory, &config, true, Environment::new(Runner::tokio()))
    }

    /// Makes a pool on any executor. Unless `async_init` is set, it waits for its `initial_size`
    /// objects.
    ///
    /// # Errors
    ///
    /// [`PoolError::Config`] for a bad setting, and [`PoolError::Create`] if the warm-up fails.
    pub async fn with_spawner(
        factory: F,
        config: PoolConfig,
        spawner: impl Spawner,
    ) -> Result<Self, PoolError> {
        let pool = Self::with_spawner_lazy(factory, config.clone(), spawner)?;
        pool.init(&config).await
    }

    /// Makes a pool on any executor without waiting. The warm-up starts with the first borrow.
    ///
    /// # Errors
    ///
    /// [`PoolError::Config`] for a bad setting.
    pub fn with_spawner_lazy(
        factory: F,
        config: PoolConfig,
        spawner: impl Spawner,
    ) -> Result<Self, PoolError> {
        let runner = Runner::Spawner(Box::new(spawner));
        Self::new_in(factory, &config, true, Environment::new(runner))
    }

    pub(crate) fn new_in(
        factory: F,
        config: &PoolConfig,
        cancellable: bool,
        environment: Environment,
    ) -> Result<Self, PoolError> {
        let factory = Arc::new(factory);
        let inner = PoolInner::new(Arc::clone(&factory), config, cancellable, environment, None)?;
        Ok(Self {
            inner: Arc::clone(&inner),
            owner: Arc::new(CloseOnDrop { inner, factory }),
        })
    }

    /// Creates the initial objects, here or in the background.
    pub(crate) async fn init(self, config: &PoolConfig) -> Result<Self, PoolError> {
        match config.initial_size {
            0 => {}
            _ if config.async_init => self.inner.update(Engine::warm_up),
            size => _ = self.fill(size).await?,
        }
        Ok(self)
    }

    /// Borrows an object, waiting up to `max_wait`. The future fails as
    /// [`Pool::get`](crate::Pool::get) does.
    #[track_caller]
    #[inline]
    pub fn get(&self) -> Borrow<'_, F::Object> {
        Borrow::new(&self.inner, Location::caller(), self.inner.config.max_wait)
    }

    /// Borrows an object, waiting up to `timeout` instead of `max_wait`.
    #[track_caller]
    #[inline]
    pub fn get_timeout(&self, timeout: Duration) -> Borrow<'_, F::Object> {
        Borrow::new(&self.inner, Location::caller(), nanos(timeout))
    }

    /// Creates objects until `total` exist, or `max_active` if that is less. Returns how many it
    /// created.
    ///
    /// # Errors
    ///
    /// [`PoolError::Create`] with the first failure, and [`PoolError::Closed`].
    pub async fn fill(&self, total: usize) -> Result<usize, PoolError> {
        self.inner.fill(total).await
    }

    /// Closes the pool without waiting. Waiters and later borrowers get [`PoolError::Closed`]. Lent
    /// objects stay usable, and are destroyed when they return.
    pub fn close(&self) {
        self.inner.close();
    }

    /// Closes the pool, and waits until every loan has returned and every object is destroyed. Await
    /// this before the runtime ends: after that, objects are just dropped.
    ///
    /// # Errors
    ///
    /// [`PoolError::CloseTimedOut`], which names the call sites that still hold objects.
    pub async fn close_gracefully(&self, timeout: Duration) -> Result<(), PoolError> {
        self.inner.close();
        PoolInner::drain(slice::from_ref(&self.inner), timeout).await
    }

    /// The factory that the pool was made with.
    pub fn factory(&self) -> &F {
        &self.owner.factory
    }

    /// Borrows an object that is ready now, as [`Pool::try_get`](crate::Pool::try_get) does.
    #[track_caller]
    pub fn try_get(&self) -> Result<Option<Pooled<F::Object>>, PoolError> {
        self.inner.try_get(Location::caller())
    }

    /// The pool's gauges, peaks, counters and histograms.
    pub fn stats(&self) -> PoolStats {
        self.inner.stats()
    }

    /// The current loans with their call sites, the longest held first.
    pub fn loans(&self) -> Vec<Loan> {
        let loans = self.inner.try_update(|engine| engine.loans());
        loans.unwrap_or_default()
    }

    /// The idle objects, the longest idle first.
    pub fn idle_objects(&self) -> Vec<IdleObject> {
        let idle = self.inner.try_update(Engine::idle_objects);
        idle.unwrap_or_default()
    }

    /// Changes `max_active`, as [`Pool::resize`](crate::Pool::resize) does.
    pub fn resize(&self, max_active: usize) -> Result<(), PoolError> {
        self.inner.try_update(|engine| engine.resize(max_active))?
    }

    /// Destroys the idle objects beyond `min_idle`, oldest first, whatever their age.
    pub fn shrink(&self) {
        self.inner.try_update(Engine::shrink).ok();
    }

    /// Replaces every object, as [`Pool::retire_all`](crate::Pool::retire_all) does.
    pub fn retire_all(&self) {
        self.inner.try_update(Engine::retire_all).ok();
    }
}

impl<F: AsyncPooledObjectFactory> Clone for AsyncPool<F> {
    fn clone(&self) -> Self {
        Self {
            inner: Arc::clone(&self.inner),
            owner: Arc::clone(&self.owner),
        }
    }
}

/// Leaves the factory out, because its own `Debug` may print a password.
impl<F: AsyncPooledObjectFactory> fmt::Debug for AsyncPool<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AsyncPool")
            .field("name", &self.inner.name())
            .finish_non_exhaustive()
    }
}

// A panic leaves the pool sound, and an object that it touched is not lent again.
impl<F: AsyncPooledObjectFactory> UnwindSafe for AsyncPool<F> {}
impl<F: AsyncPooledObjectFactory> RefUnwindSafe for AsyncPool<F> {}
