//! The pool for an async factory.

use std::panic::Location;
use std::slice;
use std::sync::Arc;
use std::time::Duration;

use super::{common_methods, common_traits};
use crate::config::PoolConfig;
use crate::error::PoolError;
use crate::factory::AsyncPooledObjectFactory;
use crate::runtime::{Borrow, Environment, LockedEngine, PoolInner, Runner, Spawner};
use crate::time::nanos;

/// A pool of the objects of an [`AsyncPooledObjectFactory`], with every setting, rule and statistic
/// of [`Pool`](crate::Pool).
///
/// Clones are handles to the same pool. Dropping the last one [closes](Self::close) it. Handles and
/// guards may be dropped anywhere, also outside a runtime.
pub struct AsyncPool<F: AsyncPooledObjectFactory> {
    inner: Arc<PoolInner<F::Object>>,
    owner: Arc<CloseOnDrop<F>>,
}

/// What only handles hold, so that it is dropped with the last of them.
struct CloseOnDrop<F: AsyncPooledObjectFactory> {
    inner: Arc<PoolInner<F::Object>>,
    factory: Arc<F>,
}

impl<F: AsyncPooledObjectFactory> Drop for CloseOnDrop<F> {
    fn drop(&mut self) {
        self.inner.close();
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

    pub(crate) async fn init(self, config: &PoolConfig) -> Result<Self, PoolError> {
        self.inner.init(config).await?;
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

    common_methods!();
}

common_traits!(AsyncPool, AsyncPooledObjectFactory);
