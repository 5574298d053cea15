//! Keyed pools. A number in a comment is that of the Commons Pool regression case.

mod capacity;
mod keys;
mod outages;

use std::collections::BTreeMap;
use std::ops::Deref;
use std::pin::Pin;
use std::sync::{Arc, Mutex};

use pool_core::testing::{Faults, Faulty, Sandbox};
use pool_core::{AsyncKeyedPool, BoxError, KeyedPool, KeyedPoolConfig, PoolStats};

use crate::rig::*;

type Config = KeyedPoolConfig<String>;
type Answer = Result<Pooled<Thing>, PoolError>;
type Waiter<'a> = Task<Pin<Box<dyn Future<Output = Answer> + 'a>>>;

fn caps(max_total: usize, each_key: usize) -> Config {
    Config::new(max_total).each_key(max(each_key))
}

/// What stands behind each key, whether or not the pool knows it.
#[derive(Clone, Default)]
struct Tenants(Arc<Mutex<BTreeMap<String, (Things, Faults)>>>);

impl Tenants {
    fn of(&self, key: &str) -> (Things, Faults) {
        let mut all = self.0.lock().unwrap();
        all.entry(key.into()).or_default().clone()
    }

    fn factory<F>(
        self,
        flavour: fn(Things) -> F,
    ) -> impl Fn(&String) -> Result<Faulty<F>, BoxError> {
        move |key| match self.of(key) {
            _ if key == "nobody" => Err("no such tenant".into()),
            (things, faults) => Ok(faults.wrap(flavour(things))),
        }
    }
}

enum Either {
    Blocking(KeyedPool<String, Faulty<Things>>),
    Async(AsyncKeyedPool<String, Faulty<AsyncThings>>),
}

macro_rules! either {
    ($rig:expr, $($call:tt)+) => {
        match &$rig.pool {
            Either::Blocking(pool) => pool.$($call)+,
            Either::Async(pool) => pool.$($call)+,
        }
    };
}
use either;

struct Keyed {
    pool: Either,
    sandbox: Sandbox,
    tenants: Tenants,
}

/// Runs a test on both kinds of keyed pool.
fn both(config: Config, test: impl Fn(&Keyed)) {
    run(config.clone(), false, &test);
    run(config, true, &test);
}

/// Afterwards, closing must destroy every object once.
fn run(config: Config, is_async: bool, test: impl Fn(&Keyed)) {
    println!("async: {is_async}");
    let (sandbox, tenants) = (Sandbox::new(), Tenants::default());
    let pool = match (is_async, tenants.clone()) {
        (false, all) => (sandbox.keyed_pool(all.factory(|it| it), config)).map(Either::Blocking),
        (true, all) => {
            (sandbox.async_keyed_pool(all.factory(AsyncThings), config)).map(Either::Async)
        }
    };
    let rig = Keyed {
        pool: pool.unwrap(),
        sandbox,
        tenants,
    };
    test(&rig);

    let all = rig.tenants.0.lock().unwrap().clone();
    for (_, faults) in all.values() {
        faults.heal();
        faults.release();
    }
    either!(rig, close());
    rig.run_jobs();
    let stats = rig.stats();
    assert_eq!((stats.total(), stats.written_off), (0, 0), "{stats}");
    for notes in all.values().map(|(things, _)| things.notes()) {
        let mut destroyed = notes.destroyed.clone();
        destroyed.sort_unstable();
        assert!(destroyed.into_iter().eq(0..notes.created));
    }
}

impl Deref for Keyed {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Keyed {
    #[track_caller]
    fn borrow<'a>(&'a self, key: &'a str) -> Pin<Box<dyn Future<Output = Answer> + 'a>> {
        match &self.pool {
            Either::Blocking(pool) => Box::pin(pool.get_async(key)),
            Either::Async(pool) => Box::pin(pool.get(key)),
        }
    }

    #[track_caller]
    fn get(&self, key: &str) -> Pooled<Thing> {
        self.block_on(self.borrow(key)).unwrap()
    }

    /// Starts a borrow that has to wait, and lets its turn come.
    #[track_caller]
    fn wait<'a>(&'a self, key: &'a str) -> Waiter<'a> {
        let waiter = Task::pending(self.borrow(key));
        self.clock().advance(ms(2));
        waiter
    }

    /// Runs the jobs, which must be all that the waiter needs.
    #[track_caller]
    fn serve(&self, waiter: &mut Waiter<'_>) -> Pooled<Thing> {
        self.run_jobs();
        waiter.answer().unwrap()
    }

    fn pass(&self, time: std::time::Duration) {
        self.clock().advance(time);
        self.run_jobs();
    }

    fn faults(&self, key: &str) -> Faults {
        self.tenants.of(key).1
    }

    fn stats(&self) -> PoolStats {
        either!(self, stats())
    }

    #[track_caller]
    fn of(&self, key: &str) -> PoolStats {
        either!(self, key_stats(key)).expect("the key is known")
    }

    fn keys(&self) -> Vec<String> {
        let mut keys = either!(self, keys());
        keys.sort();
        keys
    }

    fn totals<const N: usize>(&self, keys: [&str; N]) -> [usize; N] {
        keys.map(|key| self.of(key).total())
    }
}
