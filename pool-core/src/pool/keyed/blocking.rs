//! The keyed pool for blocking factories.

use std::borrow::Borrow;
use std::hash::Hash;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use super::{common_methods, common_traits};
use crate::config::KeyedPoolConfig;
use crate::error::PoolError;
use crate::factory::{BlockingAdapter, BoxError, PooledObjectFactory};
use crate::runtime::{Directory, Environment, Key, PoolInner, Pooled, Runner, block_on};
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
pub struct KeyedPool<K, F: PooledObjectFactory> {
    directory: Arc<Directory<K, F::Object>>,
    owner: Arc<CloseOnDrop<K, F>>,
}

/// What only handles hold, so that it is dropped with the last of them.
struct CloseOnDrop<K, F: PooledObjectFactory>(Arc<Directory<K, F::Object>>);

impl<K, F: PooledObjectFactory> CloseOnDrop<K, F> {
    fn close(&self) {
        self.0.close();
        PoolInner::flush(&self.0.members());
    }
}

impl<K, F: PooledObjectFactory> Drop for CloseOnDrop<K, F> {
    fn drop(&mut self) {
        self.close();
    }
}

impl<K, F> KeyedPool<K, F>
where
    K: Key,
    F: PooledObjectFactory,
{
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
        let directory = Directory::new(factory, config, false, environment)?;
        let owner = Arc::new(CloseOnDrop(Arc::clone(&directory)));
        Ok(Self { directory, owner })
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
        self.directory.block(key, Location::caller(), None)
    }

    /// Borrows an object for this key, waiting up to `timeout` instead of `max_wait`.
    ///
    /// # Errors
    ///
    /// As for [`get`](Self::get).
    #[track_caller]
    #[inline]
    pub fn get_timeout<Q>(&self, key: &Q, timeout: Duration) -> Result<Pooled<F::Object>, PoolError>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned: Into<K>> + ?Sized,
    {
        (self.directory).block(key, Location::caller(), Some(nanos(timeout)))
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
        self.directory.get(key, Location::caller(), None)
    }

    /// Closes every key, as [`Pool::close`](crate::Pool::close) does, and refuses new ones.
    pub fn close(&self) {
        self.owner.close();
    }

    /// Closes the pool, and waits until every loan has returned and every object is destroyed.
    ///
    /// # Errors
    ///
    /// [`PoolError::CloseTimedOut`], which describes one of the keys that still have objects.
    pub fn close_gracefully(&self, timeout: Duration) -> Result<(), PoolError> {
        self.directory.close();
        block_on(
            PoolInner::drain(&self.directory.members(), timeout),
            timeout,
        )
    }

    common_methods!();
}

impl<K, F: PooledObjectFactory> Clone for KeyedPool<K, F> {
    fn clone(&self) -> Self {
        Self {
            directory: Arc::clone(&self.directory),
            owner: Arc::clone(&self.owner),
        }
    }
}

common_traits!(KeyedPool, PooledObjectFactory);
