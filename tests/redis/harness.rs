//! One blocking face for all four kinds of pool, so that each test is written once.

use std::sync::LazyLock;
use std::time::Duration;

use pool_core::testing::ManualClock;
use pool_core::{
    AsyncPool, AsyncPooledObjectFactory, Pool, PoolConfig, PoolError, PoolStats, Pooled,
    PooledObjectFactory,
};
use pool_redis::{
    AsyncRedisClusterConnection, AsyncRedisClusterFactory, AsyncRedisConnection, AsyncRedisFactory,
    RedisClusterConnection, RedisClusterFactory, RedisConfig, RedisConnection, RedisFactory,
};
use pool_tests::{PATIENCE, Proxy, redis_command, wait_until};
use redis::{Cmd, FromRedisValue, Msg, Pipeline, RedisResult};
use tokio::runtime::Runtime;

pub const PROTOCOLS: [&str; 2] = ["protocol=resp2", "protocol=resp3"];

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// Runs a future, and panics if it hangs.
pub fn finish<T>(future: impl Future<Output = T>) -> T {
    in_time(future).expect("the future finishes")
}

fn in_time<T>(future: impl Future<Output = T>) -> Option<T> {
    RUNTIME.block_on(async { tokio::time::timeout(PATIENCE, future).await.ok() })
}

/// Settings whose own timeouts are out of the way of a slow machine.
pub fn config(url: impl AsRef<str>) -> RedisConfig {
    RedisConfig::new(url).unwrap().connect_timeout(PATIENCE)
}

pub fn through(proxy: &Proxy) -> RedisConfig {
    config(format!("redis://{}", proxy.address()))
}

/// A pool that opens all its connections at once, and no more.
pub fn full(size: usize) -> PoolConfig {
    PoolConfig::default().max_active(size).initial_size(size)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Flavour {
    Blocking,
    Async,
}

impl Flavour {
    /// A pool of one, on a clock that stands still: nothing is validated for being idle.
    pub fn pool(self, redis: RedisConfig) -> TestPool {
        self.pool_with(redis, PoolConfig::default().max_active(1))
    }

    pub fn pool_with(self, redis: RedisConfig, pool: PoolConfig) -> TestPool {
        self.build(redis, pool, Some(ManualClock::new()))
    }

    /// A pool on the real clock, for tests in which it must retry until a server is back.
    pub fn live_pool(self, redis: RedisConfig, pool: PoolConfig) -> TestPool {
        self.build(redis, pool, None)
    }

    pub fn cluster_pool(self, redis: RedisConfig, pool: PoolConfig) -> TestPool {
        let clock = Some(ManualClock::new());
        match self {
            Self::Blocking => {
                let factory = RedisClusterFactory::with_config(redis).unwrap();
                blocking(factory, pool, clock, Loan::Cluster)
            }
            Self::Async => {
                let factory = AsyncRedisClusterFactory::with_config(redis).unwrap();
                asynchronous(factory, pool, clock, Loan::AsyncCluster)
            }
        }
    }

    fn build(self, redis: RedisConfig, pool: PoolConfig, clock: Option<ManualClock>) -> TestPool {
        match self {
            Self::Blocking => {
                let factory = RedisFactory::with_config(redis).unwrap();
                blocking(factory, pool, clock, Loan::Blocking)
            }
            Self::Async => {
                let factory = AsyncRedisFactory::with_config(redis).unwrap();
                asynchronous(factory, pool, clock, Loan::Async)
            }
        }
    }
}

fn blocking<F: PooledObjectFactory>(
    factory: F,
    config: PoolConfig,
    clock: Option<ManualClock>,
    wrap: fn(Pooled<F::Object>) -> Loan,
) -> TestPool {
    let pool = match &clock {
        Some(clock) => clock.pool(factory, config).unwrap(),
        None => Pool::new(factory, config).unwrap(),
    };
    let other = pool.clone();
    TestPool {
        borrow: Box::new(move || in_time(pool.get_async()).map(|loan| loan.map(wrap))),
        stats: Box::new(move || other.stats()),
        clock,
    }
}

fn asynchronous<F: AsyncPooledObjectFactory>(
    factory: F,
    config: PoolConfig,
    clock: Option<ManualClock>,
    wrap: fn(Pooled<F::Object>) -> Loan,
) -> TestPool {
    let pool = match &clock {
        Some(clock) => finish(clock.async_pool(factory, config, RUNTIME.handle().clone())),
        None => finish(AsyncPool::new(factory, config)),
    };
    let pool = pool.unwrap();
    let other = pool.clone();
    TestPool {
        borrow: Box::new(move || in_time(pool.get()).map(|loan| loan.map(wrap))),
        stats: Box::new(move || other.stats()),
        clock,
    }
}

pub struct TestPool {
    borrow: Box<dyn Fn() -> Option<Result<Loan, PoolError>> + Send + Sync>,
    stats: Box<dyn Fn() -> PoolStats + Send + Sync>,
    clock: Option<ManualClock>,
}

impl TestPool {
    pub fn try_borrow(&self) -> Result<Loan, PoolError> {
        (self.borrow)().unwrap_or_else(|| panic!("the borrow hangs: {:#?}", self.stats()))
    }

    #[track_caller]
    pub fn borrow(&self) -> Loan {
        self.try_borrow().unwrap()
    }

    /// Borrows, runs one command and returns.
    #[track_caller]
    pub fn ask<T: FromRedisValue>(&self, command: &str) -> T {
        self.borrow().ask(command)
    }

    pub fn stats(&self) -> PoolStats {
        (self.stats)()
    }

    pub fn advance(&self, by: Duration) {
        self.clock.as_ref().expect("a manual clock").advance(by);
    }

    pub fn wait_until_quiet(&self) {
        wait_until("the pool has no work in hand", || {
            let stats = self.stats();
            stats.total() == stats.idle + stats.active
        });
    }
}

pub enum Loan {
    Blocking(Pooled<RedisConnection>),
    Async(Pooled<AsyncRedisConnection>),
    Cluster(Pooled<RedisClusterConnection>),
    AsyncCluster(Pooled<AsyncRedisClusterConnection>),
}

macro_rules! query {
    ($loan:expr, $request:expr) => {
        match $loan {
            Loan::Blocking(connection) => $request.query(connection),
            Loan::Cluster(connection) => $request.query(connection),
            Loan::Async(connection) => finish($request.query_async(&mut **connection)),
            Loan::AsyncCluster(connection) => finish($request.query_async(&mut **connection)),
        }
    };
}

macro_rules! pubsub_methods {
    ($($name:ident($argument:ty) -> $output:ty;)+) => {
        $(pub fn $name(&mut self, argument: $argument) -> RedisResult<$output> {
            match self {
                Self::Blocking(connection) => connection.$name(argument),
                Self::Async(connection) => finish(connection.$name(argument)),
                _ => panic!("a cluster connection does not subscribe"),
            }
        })+
    };
}

impl Loan {
    pub fn query<T: FromRedisValue>(&mut self, command: &Cmd) -> RedisResult<T> {
        query!(self, command)
    }

    pub fn pipeline<T: FromRedisValue>(&mut self, pipeline: &Pipeline) -> RedisResult<T> {
        query!(self, pipeline)
    }

    pub fn try_ask<T: FromRedisValue>(&mut self, command: &str) -> RedisResult<T> {
        self.query(&redis_command(command))
    }

    #[track_caller]
    pub fn ask<T: FromRedisValue>(&mut self, command: &str) -> T {
        self.try_ask(command).expect(command)
    }

    /// Sends a command and leaves its reply unread.
    pub fn fire(&mut self, command: &str) {
        let mut command = redis_command(command);
        self.query(command.set_no_response(true)).unwrap()
    }

    pubsub_methods! {
        subscribe(&[&str]) -> ();
        psubscribe(&[&str]) -> ();
        unsubscribe(&[&str]) -> ();
        punsubscribe(&[&str]) -> ();
        next_message(Duration) -> Option<Msg>;
    }
}

/// Makes a pipeline of commands that are separated by semicolons.
pub fn pipeline(commands: &str) -> Pipeline {
    let mut pipeline = redis::pipe();
    for command in commands.split("; ") {
        pipeline.add_command(redis_command(command));
    }
    pipeline
}

/// All that the server says about a connection's state, from its reply to CLIENT INFO.
/// An open transaction shows as the flag `x`.
pub fn fingerprint(client_info: &str) -> String {
    const FIELDS: [&str; 9] = [
        "name", "flags", "db", "sub", "psub", "ssub", "user", "redir", "resp",
    ];
    let is_state = |pair: &&str| FIELDS.contains(&pair.split('=').next().unwrap_or_default());
    let state: Vec<_> = client_info.split_whitespace().filter(is_state).collect();
    assert_eq!(state.len(), FIELDS.len(), "{client_info}");
    state.join(" ")
}

/// Everything that printing an error and its causes can show.
pub fn full_text(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    Vec::from_iter(chain.map(|error| format!("{error} / {error:?}"))).join("\n")
}
