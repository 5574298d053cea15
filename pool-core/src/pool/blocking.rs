//! The pool for a blocking factory.

use std::panic::Location;
use std::slice;
use std::sync::Arc;
use std::time::Duration;

use super::{common_methods, common_traits};
use crate::config::PoolConfig;
use crate::error::PoolError;
use crate::factory::{BlockingAdapter, FnFactory, PooledObjectFactory};
use crate::runtime::{Borrow, Environment, LockedEngine, PoolInner, Pooled, Runner, block_on};
use crate::time::nanos;

/// A pool of the objects of a [`PooledObjectFactory`].
///
/// Clones are handles to the same pool. Dropping the last one [closes](Self::close) it.
pub struct Pool<F: PooledObjectFactory> {
    inner: Arc<PoolInner<F::Object>>,
    owner: Arc<CloseOnDrop<F>>,
}

/// What only handles hold, so that it is dropped with the last of them.
struct CloseOnDrop<F: PooledObjectFactory> {
    inner: Arc<PoolInner<F::Object>>,
    factory: Arc<BlockingAdapter<F>>,
}

impl<F: PooledObjectFactory> CloseOnDrop<F> {
    fn close(&self) {
        self.inner.close();
        PoolInner::flush(slice::from_ref(&self.inner));
    }
}

impl<F: PooledObjectFactory> Drop for CloseOnDrop<F> {
    fn drop(&mut self) {
        self.close();
    }
}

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
        let factory = Arc::new(BlockingAdapter(factory));
        let inner = PoolInner::new(Arc::clone(&factory), config, false, environment, None)?;
        Ok(Self {
            inner: Arc::clone(&inner),
            owner: Arc::new(CloseOnDrop { inner, factory }),
        })
    }

    pub(crate) async fn init(self, config: &PoolConfig) -> Result<Self, PoolError> {
        self.inner.init(config).await?;
        Ok(self)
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
        Borrow::block(
            &self.inner,
            &self.owner.factory,
            Location::caller(),
            self.inner.config.max_wait,
        )
    }

    /// Borrows an object, waiting up to `timeout` instead of `max_wait`.
    ///
    /// # Errors
    ///
    /// As for [`get`](Self::get).
    #[track_caller]
    #[inline]
    pub fn get_timeout(&self, timeout: Duration) -> Result<Pooled<F::Object>, PoolError> {
        Borrow::block(
            &self.inner,
            &self.owner.factory,
            Location::caller(),
            nanos(timeout),
        )
    }

    /// Borrows as [`get`](Self::get) does, in the same queue, but without blocking the thread. It
    /// works on any executor.
    #[track_caller]
    #[inline]
    pub fn get_async(&self) -> Borrow<'_, F::Object> {
        Borrow::new(&self.inner, Location::caller(), self.inner.config.max_wait)
    }

    /// Creates objects until `total` exist, or `max_active` if that is less. Returns how many it
    /// created.
    ///
    /// # Errors
    ///
    /// [`PoolError::Create`] with the first failure, and [`PoolError::Closed`].
    pub fn fill(&self, total: usize) -> Result<usize, PoolError> {
        block_on(self.inner.fill(total), Duration::MAX)
    }

    /// Closes the pool. Waiters and later borrowers get [`PoolError::Closed`]. Lent objects stay
    /// usable, and are destroyed when they return.
    ///
    /// This waits, up to `validation_timeout`, until the idle objects are destroyed.
    pub fn close(&self) {
        self.owner.close();
    }

    /// Closes the pool, and waits until every loan has returned and every object is destroyed.
    ///
    /// # Errors
    ///
    /// [`PoolError::CloseTimedOut`], which names the call sites that still hold objects.
    pub fn close_gracefully(&self, timeout: Duration) -> Result<(), PoolError> {
        self.inner.close();
        block_on(
            PoolInner::drain(slice::from_ref(&self.inner), timeout),
            timeout,
        )
    }

    /// The factory that the pool was made with.
    pub fn factory(&self) -> &F {
        &self.owner.factory.0
    }

    common_methods!();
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

common_traits!(Pool, PooledObjectFactory);
