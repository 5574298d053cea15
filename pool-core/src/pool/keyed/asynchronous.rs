//! The keyed pool for async factories.

use std::borrow::Borrow;
use std::cmp::Reverse;
use std::fmt;
use std::hash::Hash;
use std::panic::{Location, RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::time::Duration;

use crate::config::KeyedPoolConfig;
use crate::engine::Engine;
use crate::error::PoolError;
use crate::factory::{AsyncPooledObjectFactory, BoxError};
use crate::runtime::{Directory, Environment, Key, PoolInner, Pooled, Runner, Spawner};
use crate::stats::{IdleObject, Loan, PoolStats};
use crate::time::nanos;

/// A [`KeyedPool`](crate::KeyedPool) for [`AsyncPooledObjectFactory`]s, with the same rules.
///
/// Clones are handles to the same pool. Dropping the last one [closes](Self::close) it.
pub struct AsyncKeyedPool<K, F: AsyncPooledObjectFactory> {
    pub(super) directory: Arc<Directory<K, F::Object>>,
    owner: Arc<CloseOnDrop<K, F::Object>>,
}

/// Only handles hold this, so the last handle closes the pool.
struct CloseOnDrop<K, T>(Arc<Directory<K, T>>);

impl<K, T> Drop for CloseOnDrop<K, T> {
    fn drop(&mut self) {
        self.0.close();
        PoolInner::wait_for_workers(&self.0.members());
    }
}

impl<K: Key, F: AsyncPooledObjectFactory> AsyncKeyedPool<K, F> {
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

    /// Borrows an object that is ready now, as [`KeyedPool::try_get`](crate::KeyedPool::try_get) does.
    #[track_caller]
    pub fn try_get<Q>(&self, key: &Q) -> Result<Option<Pooled<F::Object>>, PoolError>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned: Into<K>> + ?Sized,
    {
        self.directory
            .find_or_open(key)?
            .try_get(Location::caller())
    }

    /// The statistics of all keys, summed as by [`KeyedPool::stats`](crate::KeyedPool::stats).
    pub fn stats(&self) -> PoolStats {
        self.directory.stats()
    }

    /// The statistics of one key, unless it is unknown or forgotten.
    pub fn key_stats<Q>(&self, key: &Q) -> Option<PoolStats>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        Some(self.directory.find(key)?.stats())
    }

    /// The keys that have been borrowed for and not forgotten, in no order.
    pub fn keys(&self) -> Vec<K> {
        self.directory.keys()
    }

    /// The current loans with their keys and call sites, the longest held first.
    pub fn loans(&self) -> Vec<(K, Loan)> {
        let mut loans = (self.directory).list(|key| key.update(|engine| engine.loans()));
        loans.sort_by_key(|(_, loan)| Reverse(loan.held));
        loans
    }

    /// The idle objects with their keys, the longest idle first.
    pub fn idle_objects(&self) -> Vec<(K, IdleObject)> {
        let mut idle = self.directory.list(|key| key.update(Engine::idle_objects));
        idle.sort_by_key(|(_, object)| Reverse(object.idle));
        idle
    }

    /// Destroys this key's idle objects. Lent ones are not affected.
    pub fn clear<Q>(&self, key: &Q)
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        if let Some(member) = self.directory.find(key) {
            member.update(|engine| engine.shrink_to(0));
        }
    }

    /// Replaces every object of this key, as [`KeyedPool::retire`](crate::KeyedPool::retire) does.
    pub fn retire<Q>(&self, key: &Q)
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        if let Some(member) = self.directory.find(key) {
            member.update(Engine::retire_all);
        }
    }

    /// Destroys each key's idle objects beyond its `min_idle`.
    pub fn shrink(&self) {
        for member in self.directory.members() {
            member.update(Engine::shrink);
        }
    }

    /// [Retires](Self::retire) every key.
    pub fn retire_all(&self) {
        for member in self.directory.members() {
            member.update(Engine::retire_all);
        }
    }
}

impl<K, F: AsyncPooledObjectFactory> Clone for AsyncKeyedPool<K, F> {
    fn clone(&self) -> Self {
        Self {
            directory: Arc::clone(&self.directory),
            owner: Arc::clone(&self.owner),
        }
    }
}

/// Shows no key, because a key may be a secret.
impl<K, F: AsyncPooledObjectFactory> fmt::Debug for AsyncKeyedPool<K, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AsyncKeyedPool")
            .field("name", &self.directory.name())
            .finish_non_exhaustive()
    }
}

impl<K, F: AsyncPooledObjectFactory> UnwindSafe for AsyncKeyedPool<K, F> {}
impl<K, F: AsyncPooledObjectFactory> RefUnwindSafe for AsyncKeyedPool<K, F> {}
