//! The pool under test: plain or keyed, behind one set of calls.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use self::AnyPool::{Keyed, Plain};
use super::faults::Faulty;
use super::hooks::Hooks;
use super::ledger::{Audited, Ledger, Tagged};
use super::strategies::{Action, Step};
use crate::config::{KeyedPoolConfig, PoolConfig};
use crate::error::PoolError;
use crate::factory::AsyncPooledObjectFactory;
use crate::pool::{AsyncKeyedPool, AsyncPool};
use crate::runtime::{Environment, Pooled};
use crate::stats::PoolStats;

type Tested<F> = Audited<Faulty<F>>;
pub(super) type TestLoan<F> = Pooled<Tagged<<F as AsyncPooledObjectFactory>::Object>>;
pub(super) type Pending<'a, T> = Pin<Box<dyn Future<Output = Result<T, PoolError>> + 'a>>;

#[derive(Clone, Copy, Debug)]
pub(super) struct KeyedSize {
    pub keys: usize,
    pub max_total: usize,
}

/// The inputs of one generated case.
pub(super) struct Case<'a, T> {
    pub config: &'a PoolConfig,
    pub steps: &'a [Step],
    pub keyed: Option<KeyedSize>,
    pub hooks: &'a Hooks<T>,
}

pub(super) struct TestPool<'a, F: AsyncPooledObjectFactory> {
    pub case: &'a Case<'a, F::Object>,
    pool: AnyPool<F>,
    new_factory: &'a dyn Fn(&Ledger) -> Tested<F>,
    /// The user's function need not be `Send`, so the next key's factory is made ahead and left here.
    next_factory: Arc<Mutex<Option<Tested<F>>>>,
}

enum AnyPool<F: AsyncPooledObjectFactory> {
    Plain(AsyncPool<Tested<F>>),
    Keyed(AsyncKeyedPool<usize, Tested<F>>),
}

impl<'a, F: AsyncPooledObjectFactory> TestPool<'a, F> {
    /// `ledger` is for a plain pool, which needs its factory at once.
    pub fn new(
        case: &'a Case<'a, F::Object>,
        new_factory: &'a dyn Fn(&Ledger) -> Tested<F>,
        cancellable: bool,
        environment: Environment,
        ledger: &Ledger,
    ) -> Result<Self, PoolError> {
        let next_factory = Arc::new(Mutex::new(None));
        let pool = if let Some(KeyedSize { max_total, .. }) = case.keyed {
            let next = Arc::clone(&next_factory);
            let factory = move |_: &usize| Ok(next.lock().take().ok_or("a known key")?);
            let config = KeyedPoolConfig::new(max_total).each_key(case.config.clone());
            AsyncKeyedPool::new_in(factory, config, cancellable, environment).map(Keyed)?
        } else {
            AsyncPool::new_in(new_factory(ledger), case.config, cancellable, environment)
                .map(Plain)?
        };
        Ok(Self {
            case,
            pool,
            new_factory,
            next_factory,
        })
    }

    pub async fn warm_up(&self) -> Result<(), PoolError> {
        match &self.pool {
            Plain(pool) => pool.clone().init(self.case.config).await.map(drop),
            Keyed(_) => Ok(()),
        }
    }

    /// Makes the factory that a keyed pool will need if the next borrow finds the key unknown.
    pub fn prepare(&self, key: usize, ledger: &Ledger) {
        if self.stats(key).is_none() && !self.total().closed {
            *self.next_factory.lock() = Some((self.new_factory)(ledger));
        }
    }

    pub fn get(&self, key: usize, timeout: Option<Duration>) -> Pending<'_, TestLoan<F>> {
        Box::pin(async move {
            match (&self.pool, timeout) {
                (Plain(pool), None) => pool.get().await,
                (Plain(pool), Some(limit)) => pool.get_timeout(limit).await,
                (Keyed(pool), None) => pool.get(&key).await,
                (Keyed(pool), Some(limit)) => pool.get_timeout(&key, limit).await,
            }
        })
    }

    pub fn try_get(&self, key: usize) -> Result<Option<TestLoan<F>>, PoolError> {
        match &self.pool {
            Plain(pool) => pool.try_get(),
            Keyed(pool) => pool.try_get(&key),
        }
    }

    pub fn stats(&self, key: usize) -> Option<PoolStats> {
        match &self.pool {
            Plain(pool) => Some(pool.stats()),
            Keyed(pool) => pool.key_stats(&key),
        }
    }

    pub fn total(&self) -> PoolStats {
        match &self.pool {
            Plain(pool) => pool.stats(),
            Keyed(pool) => pool.stats(),
        }
    }

    /// Makes the administrative call that the action stands for.
    pub fn administer(&self, key: usize, action: Action) {
        match (action, &self.pool) {
            (Action::Shrink, Plain(pool)) => pool.shrink(),
            (Action::Shrink, Keyed(pool)) => pool.shrink(),
            (Action::Resize(size), Plain(pool)) => _ = pool.resize(size),
            // A keyed pool cannot be resized, so it clears the key instead.
            (Action::Resize(_), Keyed(pool)) => pool.clear(&key),
            (Action::Retire, Plain(pool)) => pool.retire_all(),
            (Action::Retire, Keyed(pool)) => pool.retire(&key),
            (Action::Close, Plain(pool)) => pool.close(),
            (Action::Close, Keyed(pool)) => pool.close(),
            _ => unreachable!("{action:?} is not an administrative call"),
        }
    }
}
