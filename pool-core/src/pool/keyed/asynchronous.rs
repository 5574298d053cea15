//! The keyed pool for async factories.

use std::borrow::Borrow;
use std::hash::Hash;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use super::{common_methods, common_traits};
use crate::config::KeyedPoolConfig;
use crate::error::PoolError;
use crate::factory::{AsyncPooledObjectFactory, BoxError};
use crate::runtime::{Directory, Environment, Key, PoolInner, Pooled, Runner, Spawner};
use crate::time::nanos;

/// A [`KeyedPool`](crate::KeyedPool) for [`AsyncPooledObjectFactory`]s, with the same rules.
///
/// Clones are handles to the same pool. Dropping the last one [closes](Self::close) it.
pub struct AsyncKeyedPool<K, F: AsyncPooledObjectFactory> {
    directory: Arc<Directory<K, F::Object>>,
    owner: Arc<CloseOnDrop<K, F::Object>>,
}

/// What only handles hold, so that it is dropped with the last of them.
struct CloseOnDrop<K, T>(Arc<Directory<K, T>>);

impl<K, T> Drop for CloseOnDrop<K, T> {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl<K, F> AsyncKeyedPool<K, F>
where
    K: Key,
    F: AsyncPooledObjectFactory,
{
    /// Makes a pool on tokio, with no keys yet. It needs no runtime until the first borrow.
    /// `factory` is as for [`KeyedPool::new`](crate::KeyedPool::new).
    ///
    /// # Errors
    ///
    /// [`PoolError::Config`] for a bad setting.
    #[cfg(feature = "tokio")]
    pub fn new(
        factory: impl Fn(&K) -> Result<F, BoxError> + Send + Sync + 'static,
        config: KeyedPoolConfig<K>,
    ) -> Result<Self, PoolError> {
        Self::new_in(factory, config, true, Environment::new(Runner::tokio()))
    }

    /// Makes a pool on any executor, with no keys yet. `factory` is as for
    /// [`KeyedPool::new`](crate::KeyedPool::new).
    ///
    /// # Errors
    ///
    /// [`PoolError::Config`] for a bad setting.
    pub fn with_spawner(
        factory: impl Fn(&K) -> Result<F, BoxError> + Send + Sync + 'static,
        config: KeyedPoolConfig<K>,
        spawner: impl Spawner,
    ) -> Result<Self, PoolError> {
        let runner = Runner::Spawner(Box::new(spawner));
        Self::new_in(factory, config, true, Environment::new(runner))
    }

    pub(crate) fn new_in(
        factory: impl Fn(&K) -> Result<F, BoxError> + Send + Sync + 'static,
        config: KeyedPoolConfig<K>,
        cancellable: bool,
        environment: Environment,
    ) -> Result<Self, PoolError> {
        let directory = Directory::new(factory, config, cancellable, environment)?;
        let owner = Arc::new(CloseOnDrop(Arc::clone(&directory)));
        Ok(Self { directory, owner })
    }

    /// Borrows an object for this key, waiting up to its `max_wait`. The future can be dropped at
    /// any point, and fails as [`KeyedPool::get`](crate::KeyedPool::get) does.
    #[track_caller]
    #[inline]
    pub fn get<Q>(&self, key: &Q) -> impl Future<Output = Result<Pooled<F::Object>, PoolError>>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned: Into<K>> + ?Sized,
    {
        self.directory.get(key, Location::caller(), None)
    }

    /// Borrows an object for this key, waiting up to `timeout` instead of `max_wait`.
    #[track_caller]
    #[inline]
    pub fn get_timeout<Q>(
        &self,
        key: &Q,
        timeout: Duration,
    ) -> impl Future<Output = Result<Pooled<F::Object>, PoolError>>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned: Into<K>> + ?Sized,
    {
        (self.directory).get(key, Location::caller(), Some(nanos(timeout)))
    }

    /// Closes every key without waiting, as [`AsyncPool::close`](crate::AsyncPool::close) does, and
    /// refuses new ones.
    pub fn close(&self) {
        self.directory.close();
    }

    /// Closes the pool, and waits until every loan has returned and every object is destroyed. Await
    /// this before the runtime ends: after that, objects are just dropped.
    ///
    /// # Errors
    ///
    /// [`PoolError::CloseTimedOut`], which describes one of the keys that still have objects.
    pub async fn close_gracefully(&self, timeout: Duration) -> Result<(), PoolError> {
        self.directory.close();
        PoolInner::drain(&self.directory.members(), timeout).await
    }

    common_methods!();
}

impl<K, F: AsyncPooledObjectFactory> Clone for AsyncKeyedPool<K, F> {
    fn clone(&self) -> Self {
        Self {
            directory: Arc::clone(&self.directory),
            owner: Arc::clone(&self.owner),
        }
    }
}

common_traits!(AsyncKeyedPool, AsyncPooledObjectFactory);
