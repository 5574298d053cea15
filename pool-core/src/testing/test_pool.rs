//! The pool under test: plain or keyed, behind one set of calls.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::faults::{Faults, Faulty};
use super::ledger::{Audited, Ledger, Tagged};
use super::sandbox::Sandbox;
use crate::config::{KeyedPoolConfig, PoolConfig};
use crate::error::PoolError;
use crate::factory::AsyncPooledObjectFactory;
use crate::pool::{AsyncKeyedPool, AsyncPool};
use crate::runtime::Pooled;
use crate::stats::PoolStats;

type Tested<F> = Audited<Faulty<F>>;
pub(super) type TestLoan<F> = Pooled<Tagged<<F as AsyncPooledObjectFactory>::Object>>;
pub(super) type Pending<'a, T> = Pin<Box<dyn Future<Output = Result<T, PoolError>> + 'a>>;

#[derive(Clone, Copy, Debug)]
pub(super) struct KeyedSize {
    pub count: usize,
    pub max_total: usize,
}

pub(super) struct PoolSpec<'a, F> {
    pub factory: &'a dyn Fn() -> F,
    pub cancellable: bool,
    pub config: &'a PoolConfig,
    pub keys: Option<KeyedSize>,
    pub faults: Faults,
}

impl<F> PoolSpec<'_, F> {
    fn factory(&self, ledger: &Ledger) -> Tested<F> {
        Audited {
            factory: self.faults.wrap((self.factory)()),
            ledger: ledger.clone(),
        }
    }
}

pub(super) struct TestPool<'a, F: AsyncPooledObjectFactory> {
    pub spec: PoolSpec<'a, F>,
    pool: AnyPool<F>,
}

enum AnyPool<F: AsyncPooledObjectFactory> {
    Plain(AsyncPool<Tested<F>>),
    /// The user's function need not be `Send`, so the next key's factory is made ahead and left here.
    Keyed(
        AsyncKeyedPool<usize, Tested<F>>,
        Arc<Mutex<Option<Tested<F>>>>,
    ),
}

impl<'a, F: AsyncPooledObjectFactory> TestPool<'a, F> {
    /// `ledger` is for a plain pool, which needs its factory at once.
    pub fn new(
        spec: PoolSpec<'a, F>,
        sandbox: &Sandbox,
        ledger: &Ledger,
    ) -> Result<Self, PoolError> {
        let (config, cancellable) = (spec.config, spec.cancellable);
        let environment = sandbox.environment();
        let pool = match spec.keys {
            None => {
                let factory = spec.factory(ledger);
                let pool = AsyncPool::new_in(factory, config, cancellable, environment)?;
                AnyPool::Plain(pool)
            }
            Some(keys) => {
                let next = Arc::new(Mutex::new(None));
                let supply = Arc::clone(&next);
                let factory = move |_: &usize| Ok(supply.lock().take().ok_or("a known key")?);
                let config = KeyedPoolConfig::new(keys.max_total).each_key(config.clone());
                let pool = AsyncKeyedPool::new_in(factory, config, cancellable, environment)?;
                AnyPool::Keyed(pool, next)
            }
        };
        Ok(Self { spec, pool })
    }

    pub fn warm_up(&self) -> Pending<'_, ()> {
        Box::pin(async {
            match &self.pool {
                AnyPool::Plain(pool) => pool.clone().init(self.spec.config).await.map(drop),
                AnyPool::Keyed(..) => Ok(()),
            }
        })
    }

    /// Makes the factory that a keyed pool will need if the next borrow finds the key unknown.
    pub fn prepare(&self, key: usize, ledger: &Ledger) {
        if let AnyPool::Keyed(pool, next) = &self.pool
            && !self.total().closed
            && pool.key_stats(&key).is_none()
        {
            *next.lock() = Some(self.spec.factory(ledger));
        }
    }

    pub fn get(&self, key: usize, timeout: Option<Duration>) -> Pending<'_, TestLoan<F>> {
        Box::pin(async move {
            match (&self.pool, timeout) {
                (AnyPool::Plain(pool), None) => pool.get().await,
                (AnyPool::Plain(pool), Some(limit)) => pool.get_timeout(limit).await,
                (AnyPool::Keyed(pool, _), None) => pool.get(&key).await,
                (AnyPool::Keyed(pool, _), Some(limit)) => pool.get_timeout(&key, limit).await,
            }
        })
    }

    pub fn try_get(&self, key: usize) -> Result<Option<TestLoan<F>>, PoolError> {
        match &self.pool {
            AnyPool::Plain(pool) => pool.try_get(),
            AnyPool::Keyed(pool, _) => pool.try_get(&key),
        }
    }

    pub fn stats(&self, key: usize) -> Option<PoolStats> {
        match &self.pool {
            AnyPool::Plain(pool) => Some(pool.stats()),
            AnyPool::Keyed(pool, _) => pool.key_stats(&key),
        }
    }

    pub fn total(&self) -> PoolStats {
        match &self.pool {
            AnyPool::Plain(pool) => pool.stats(),
            AnyPool::Keyed(pool, _) => pool.stats(),
        }
    }

    pub fn shrink(&self) {
        match &self.pool {
            AnyPool::Plain(pool) => pool.shrink(),
            AnyPool::Keyed(pool, _) => pool.shrink(),
        }
    }

    /// A keyed pool cannot be resized, so it clears the key instead.
    pub fn resize(&self, key: usize, size: usize) {
        match &self.pool {
            AnyPool::Plain(pool) => _ = pool.resize(size),
            AnyPool::Keyed(pool, _) => pool.clear(&key),
        }
    }

    pub fn retire(&self, key: usize) {
        match &self.pool {
            AnyPool::Plain(pool) => pool.retire_all(),
            AnyPool::Keyed(pool, _) => pool.retire(&key),
        }
    }

    pub fn close(&self) {
        match &self.pool {
            AnyPool::Plain(pool) => pool.close(),
            AnyPool::Keyed(pool, _) => pool.close(),
        }
    }
}
