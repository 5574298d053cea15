//! Maps each key to its pool, which is made on the first borrow and forgotten when long unused.

use std::borrow::Borrow as Lookup;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::Hash;
use std::mem;
use std::ops::Deref;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, PoisonError, Weak};

use crossbeam_utils::sync::{ShardedLock, ShardedLockReadGuard, ShardedLockWriteGuard};

use super::borrow::Borrow;
use super::budget;
use super::environment::Environment;
use super::group::{Group, LockedEngine, Membership};
use super::inner::{PoolInner, PoolMember};
use super::lend::lend_if_ready;
use super::logger::name_or_number;
use super::pooled::Pooled;
use super::process::Process;
use crate::config::{KeyedPoolConfig, PoolConfig};
use crate::engine::CallSite;
use crate::error::{Cause, PoolError};
use crate::factory::{AsyncPooledObjectFactory, BoxError};
use crate::lanes::Lanes;
use crate::stats::PoolStats;
use crate::time::Nanos;

/// What a keyed pool needs of its keys. Every type that could key a `HashMap` shared between
/// threads, and can be cloned, has it.
pub trait Key: Hash + Eq + Clone + Send + Sync + 'static {}

impl<K: Hash + Eq + Clone + Send + Sync + 'static> Key for K {}

/// Makes the pool of a key. It is a closure so that the factory's type is erased.
type Open<K, T> =
    dyn Fn(&K, &PoolConfig, Environment, Membership<PoolInner<T>>) -> Opened<T> + Send + Sync;
type Opened<T> = Result<Arc<PoolInner<T>>, PoolError>;
type Lent<T> = Result<Pooled<T>, PoolError>;

/// Dropping the directory closes every key.
pub(crate) struct Directory<K, T> {
    /// This copy saves a hit from reading `group`.
    process: Process,
    /// A reader locks only its own thread's shard, so hits on different threads share no write.
    keys: ShardedLock<Keys<K, T>>,
    group: Arc<Group<PoolInner<T>>>,
    name: Arc<str>,
    config: KeyedPoolConfig<K>,
    open: Box<Open<K, T>>,
    opened: AtomicU64,
    this: Weak<Self>,
}

struct Keys<K, T> {
    members: HashMap<K, KeyHandle<T>, foldhash::fast::RandomState>,
    closed: bool,
}

/// One key's pool. The key is not forgotten while a clone of this handle exists.
pub(crate) struct KeyHandle<T> {
    /// This copy saves a hit from following `inner`, a cache miss among thousands of keys.
    lanes: Arc<Lanes<PoolMember<T>>>,
    inner: Arc<PoolInner<T>>,
    clones: Arc<()>,
}

impl<K, T> Directory<K, T>
where
    K: Key,
    T: Send + 'static,
{
    /// `cancellable` is as for [`PoolInner::new`].
    pub fn new<F: AsyncPooledObjectFactory<Object = T>>(
        factory: impl Fn(&K) -> Result<F, BoxError> + Send + Sync + 'static,
        config: KeyedPoolConfig<K>,
        cancellable: bool,
        environment: Environment,
    ) -> Result<Arc<Self>, PoolError> {
        config.check()?;
        let open = move |key: &K, config: &PoolConfig, environment, membership| {
            let factory = factory(key).map_err(|error| PoolError::Key {
                source: Cause::new(error),
            })?;
            let (factory, membership) = (Arc::new(factory), Some(membership));
            PoolInner::new(factory, config, cancellable, environment, membership)
        };
        let name = name_or_number(&config.each_key.name);
        Ok(Arc::new_cyclic(|this| Self {
            process: Process::current(),
            keys: ShardedLock::new(Keys {
                members: HashMap::default(),
                closed: false,
            }),
            group: Group::new(&name, config.max_total, environment),
            name,
            config,
            open: Box::new(open),
            opened: 0.into(),
            this: this.clone(),
        }))
    }

    /// Borrows on this thread. `timeout` replaces the key's `max_wait`.
    #[inline(always)]
    pub fn block<Q>(&self, key: &Q, site: CallSite, timeout: Option<Nanos>) -> Lent<T>
    where
        K: Lookup<Q>,
        Q: Hash + Eq + ToOwned<Owned: Into<K>> + ?Sized,
    {
        if let Some(object) = self.lend_at_once(key, site) {
            return Ok(object);
        }
        let member = self.find_or_open(key)?;
        member.queue(site, timeout).block_in_queue()
    }

    #[inline(always)]
    pub async fn get<Q>(&self, key: &Q, site: CallSite, timeout: Option<Nanos>) -> Lent<T>
    where
        K: Lookup<Q>,
        Q: Hash + Eq + ToOwned<Owned: Into<K>> + ?Sized,
    {
        if budget::is_spent() {
            budget::yield_now().await;
        }
        if let Some(object) = self.lend_at_once(key, site) {
            return Ok(object);
        }
        let member = self.find_or_open(key)?;
        member.queue(site, timeout).await
    }

    pub fn find<Q>(&self, key: &Q) -> Option<KeyHandle<T>>
    where
        K: Lookup<Q>,
        Q: Hash + Eq + ?Sized,
    {
        self.read()?.members.get(key).cloned()
    }

    pub fn find_or_open<Q>(&self, key: &Q) -> Result<KeyHandle<T>, PoolError>
    where
        K: Lookup<Q>,
        Q: Hash + Eq + ToOwned<Owned: Into<K>> + ?Sized,
    {
        self.find(key)
            .map_or_else(|| self.open(key.to_owned().into()), Ok)
    }

    pub fn keys(&self) -> Vec<K> {
        (self.read()).map_or_else(Vec::new, |keys| keys.members.keys().cloned().collect())
    }

    /// Asks each key for a list, and joins the lists.
    pub fn list<I>(&self, ask: impl Fn(&PoolInner<T>) -> Vec<I>) -> Vec<(K, I)> {
        let items_of = |key: K| {
            let items = self.find(&key).map(|member| ask(&member));
            items.into_iter().flatten().map(move |it| (key.clone(), it))
        };
        self.keys().into_iter().flat_map(items_of).collect()
    }

    /// The object is taken under the read lock, which saves cloning the key's handle.
    #[inline(always)]
    fn lend_at_once<Q>(&self, key: &Q, site: CallSite) -> Option<Pooled<T>>
    where
        K: Lookup<Q>,
        Q: Hash + Eq + ?Sized,
    {
        let take = |member: &KeyHandle<T>| member.lanes.take().or_else(|| member.search());
        let entry = self.read()?.members.get(key).and_then(take)?;
        lend_if_ready(entry, site, PoolMember::activate)
    }

    /// Runs the user's functions outside the lock, so two first borrowers may both get here.
    #[cold]
    fn open(&self, key: K) -> Result<KeyHandle<T>, PoolError> {
        if self.read().ok_or(PoolError::Forked)?.closed {
            return Err(PoolError::Closed);
        }
        let number = self.opened.fetch_add(1, Relaxed) + 1;
        let config = self.config.for_key(&key, format!("{}#{number}", self.name));
        let (this, own_key) = (self.this.clone(), key.clone());
        let forget = move || _ = this.upgrade().map(|this| this.forget(&own_key));
        let mut environment = self.group.environment.clone();
        environment.seed = environment.seed.wrapping_add(number);
        let inner = (self.open)(&key, &config, environment, self.group.membership(forget))?;
        self.group.join(&inner);

        let mut keys = self.write();
        let closed = keys.closed;
        let found = match keys.members.entry(key) {
            Entry::Occupied(existing) => Ok(existing.get().clone()),
            Entry::Vacant(_) if closed => Err(PoolError::Closed),
            Entry::Vacant(place) => {
                let handle = KeyHandle {
                    lanes: Arc::clone(&inner.lanes),
                    inner,
                    clones: Arc::default(),
                };
                return Ok(place.insert(handle).clone());
            }
        };
        drop(keys);
        self.group.remove(&inner);
        found
    }

    /// Borrowers reach a key only through the map, so an unused key stays unused under its lock.
    fn forget(&self, key: &K) {
        let mut keys = self.write();
        let is_unused = |member: &KeyHandle<T>| {
            Arc::strong_count(&member.clones) == 1 && member.with_engine(|it| it.may_be_forgotten())
        };
        if !keys.members.get(key).is_some_and(is_unused) {
            return;
        }
        let forgotten = keys.members.remove_entry(key);
        if keys.members.len() < keys.members.capacity() / 8 {
            keys.members.shrink_to_fit();
        }
        drop(keys);
        if let Some((_, member)) = forgotten {
            self.group.remove(&member);
        }
    }
}

impl<K, T> Directory<K, T> {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn stats(&self) -> PoolStats {
        match self.process.is_forked() {
            true => PoolStats::inherited(&self.name),
            false => self.group.stats(),
        }
    }

    pub fn members(&self) -> Vec<Arc<PoolInner<T>>> {
        self.group.members()
    }

    pub fn close(&self) {
        if self.process.is_forked() {
            return mem::forget(self.this.upgrade());
        }
        self.write().closed = true;
        self.group.close();
    }

    /// Returns `None` in a forked child.
    #[inline(always)]
    fn read(&self) -> Option<ShardedLockReadGuard<'_, Keys<K, T>>> {
        if self.process.is_forked() {
            return None;
        }
        // Only a key's own `Hash` or `Eq` can panic under the lock, and that leaves the map sound.
        Some(self.keys.read().unwrap_or_else(PoisonError::into_inner))
    }

    fn write(&self) -> ShardedLockWriteGuard<'_, Keys<K, T>> {
        self.keys.write().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<K, T> Drop for Directory<K, T> {
    fn drop(&mut self) {
        self.close();
        for member in self.members() {
            self.group.remove(&member);
        }
    }
}

impl<T: 'static> KeyHandle<T> {
    fn queue(&self, site: CallSite, timeout: Option<Nanos>) -> Borrow<'_, T> {
        Borrow::new(self, site, timeout.unwrap_or(self.config.max_wait))
    }
}

impl<T> Clone for KeyHandle<T> {
    fn clone(&self) -> Self {
        Self {
            lanes: Arc::clone(&self.lanes),
            inner: Arc::clone(&self.inner),
            clones: Arc::clone(&self.clones),
        }
    }
}

impl<T> Deref for KeyHandle<T> {
    type Target = PoolInner<T>;

    fn deref(&self) -> &PoolInner<T> {
        &self.inner
    }
}
