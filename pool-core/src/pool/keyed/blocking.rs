//! The keyed pool for blocking factories.

use std::borrow::Borrow;
use std::fmt;
use std::hash::Hash;
use std::panic::Location;
use std::time::Duration;

use super::asynchronous::AsyncKeyedPool;
use crate::config::KeyedPoolConfig;
use crate::error::PoolError;
use crate::factory::{BlockingAdapter, BoxError, PooledObjectFactory};
use crate::runtime::{Environment, Key, PoolInner, Pooled, Runner, block_on};
use crate::stats::{IdleObject, Loan, PoolStats};
use crate::time::nanos;

/// A pool for each key, such as a tenant or a host, under one cap and on one set of threads.
///
/// Each key has its own factory and every rule of a [`Pool`](crate::Pool). At `max_total`, a key
/// that needs an object takes the slot of the longest-idle object of another, and with nothing
/// idle, freed slots go to the longest waiter of any key. A key that has had no objects or
/// borrowers for `min_evictable_idle_time` is forgotten.
///
/// Clones are handles to the same pool. Dropping the last one [closes](Self::close) it.
///
/// ```
/// # use std::{io, net::TcpStream};
/// # use pool_core::{KeyedPool, KeyedPoolConfig, PooledObjectFactory};
/// struct Host(String);
///
/// impl PooledObjectFactory for Host {
///     type Object = TcpStream;
///     type Error = io::Error;
///
///     fn create(&self) -> io::Result<TcpStream> {
///         TcpStream::connect(&self.0)
///     }
///
///     fn validate(&self, stream: &mut TcpStream) -> io::Result<()> {
///         stream.take_error()?.map_or(Ok(()), Err)
///     }
/// }
///
/// # let server = std::net::TcpListener::bind("127.0.0.1:0")?;
/// # let address = server.local_addr()?.to_string();
/// let pool = KeyedPool::new(|host: &String| Ok(Host(host.clone())), KeyedPoolConfig::new(64))?;
/// let stream = pool.get(address.as_str())?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct KeyedPool<K, F: PooledObjectFactory>(AsyncKeyedPool<K, BlockingAdapter<F>>);

impl<K: Key, F: PooledObjectFactory> KeyedPool<K, F> {
    /// Makes a pool with no keys yet.
    ///
    /// `factory` makes the factory of a key that is new or was forgotten. It runs on the borrower's
    /// thread, outside any deadline, so leave I/O to the factory's `create`. If a key's first
    /// borrowers come together, each may call it, and only one result is kept. A forgotten
    /// key's factory is dropped on the pool's timer thread, so its `Drop` should not block.
    ///
    /// # Errors
    ///
    /// [`PoolError::Config`] for a bad setting.
    pub fn new(
        factory: impl Fn(&K) -> Result<F, BoxError> + Send + Sync + 'static,
        config: KeyedPoolConfig<K>,
    ) -> Result<Self, PoolError> {
        Self::new_in(factory, config, Environment::new(Runner::threads()))
    }

    pub(crate) fn new_in(
        factory: impl Fn(&K) -> Result<F, BoxError> + Send + Sync + 'static,
        config: KeyedPoolConfig<K>,
        environment: Environment,
    ) -> Result<Self, PoolError> {
        let factory = move |key: &K| factory(key).map(BlockingAdapter);
        AsyncKeyedPool::new_in(factory, config, false, environment).map(Self)
    }

    /// Borrows an object for this key, waiting up to its `max_wait`.
    ///
    /// # Errors
    ///
    /// As for [`Pool::get`](crate::Pool::get). For a new key also [`PoolError::Key`] if it gets no
    /// factory, and [`PoolError::Config`] if it gets a bad setting.
    #[track_caller]
    #[inline]
    pub fn get<Q>(&self, key: &Q) -> Result<Pooled<F::Object>, PoolError>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned: Into<K>> + ?Sized,
    {
        self.0.directory.block(key, Location::caller(), None)
    }

    /// Borrows as [`get`](Self::get) does, but waits up to `timeout` instead of `max_wait`.
    #[track_caller]
    #[inline]
    pub fn get_timeout<Q>(&self, key: &Q, timeout: Duration) -> Result<Pooled<F::Object>, PoolError>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned: Into<K>> + ?Sized,
    {
        (self.0.directory).block(key, Location::caller(), Some(nanos(timeout)))
    }

    /// Borrows as [`get`](Self::get) does, in the same queue, but without blocking the thread. It
    /// works on any executor, and can be dropped at any point.
    #[track_caller]
    #[inline]
    pub fn get_async<Q>(
        &self,
        key: &Q,
    ) -> impl Future<Output = Result<Pooled<F::Object>, PoolError>>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned: Into<K>> + ?Sized,
    {
        self.0.get(key)
    }

    /// Closes every key, as [`Pool::close`](crate::Pool::close) does, and refuses new ones.
    pub fn close(&self) {
        self.0.close();
        PoolInner::wait_for_workers(&self.0.directory.members());
    }

    /// Closes the pool, and waits until every loan has returned and every object is destroyed.
    ///
    /// # Errors
    ///
    /// [`PoolError::CloseTimedOut`], which describes one of the keys that still have objects.
    pub fn close_gracefully(&self, timeout: Duration) -> Result<(), PoolError> {
        block_on(self.0.close_gracefully(timeout), timeout)
    }

    /// Borrows an object for this key if one is ready now, as
    /// [`Pool::try_get`](crate::Pool::try_get) does.
    ///
    /// # Errors
    ///
    /// [`PoolError::Key`], [`PoolError::Config`], [`PoolError::Closed`] and
    /// [`PoolError::Forked`].
    #[track_caller]
    pub fn try_get<Q>(&self, key: &Q) -> Result<Option<Pooled<F::Object>>, PoolError>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned: Into<K>> + ?Sized,
    {
        self.0.try_get(key)
    }

    /// The statistics of all keys together, forgotten ones too.
    ///
    /// `max_active` is `max_total`, each peak is the highest of any one key, and
    /// `last_create_error` is that of a key whose creates are failing now.
    pub fn stats(&self) -> PoolStats {
        self.0.stats()
    }

    /// The statistics of one key, unless it is unknown or forgotten.
    pub fn key_stats<Q>(&self, key: &Q) -> Option<PoolStats>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        self.0.key_stats(key)
    }

    /// The keys that have been borrowed for and not forgotten, in no order.
    pub fn keys(&self) -> Vec<K> {
        self.0.keys()
    }

    /// The current loans with their keys and call sites, the longest held first.
    pub fn loans(&self) -> Vec<(K, Loan)> {
        self.0.loans()
    }

    /// The idle objects with their keys, the longest idle first.
    pub fn idle_objects(&self) -> Vec<(K, IdleObject)> {
        self.0.idle_objects()
    }

    /// Destroys this key's idle objects. Lent ones are not affected.
    pub fn clear<Q>(&self, key: &Q)
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        self.0.clear(key);
    }

    /// Replaces every object of this key, for example after its server has failed over. Idle
    /// ones are destroyed now. Lent ones stay usable, and are destroyed when they return.
    pub fn retire<Q>(&self, key: &Q)
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        self.0.retire(key);
    }

    /// Destroys each key's idle objects beyond its `min_idle`.
    pub fn shrink(&self) {
        self.0.shrink();
    }

    /// [Retires](Self::retire) every key.
    pub fn retire_all(&self) {
        self.0.retire_all();
    }
}

impl<K, F: PooledObjectFactory> Clone for KeyedPool<K, F> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K, F: PooledObjectFactory> fmt::Debug for KeyedPool<K, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyedPool")
            .field("name", &self.0.directory.name())
            .finish_non_exhaustive()
    }
}
