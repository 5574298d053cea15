//! A child of `fork()` leaves its parent's pools and connections alone, and never waits for them.

#![cfg(unix)]

use std::convert::Infallible;
use std::io::{self, Write};
use std::panic::{self, AssertUnwindSafe};
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Barrier, Mutex, MutexGuard, PoisonError, mpsc};
use std::task::{Context, Poll, Waker};
use std::thread;
use std::time::Duration;

use pollster::block_on;
use pool_core::{
    AsyncKeyedPool, AsyncPool, AsyncPooledObjectFactory, BoxError, Condition, Job, KeyedPool,
    KeyedPoolConfig, Pool, PoolConfig, PoolError, Pooled, PooledObjectFactory,
};
use pool_jdbc_like::{AsyncDataSource, DataSource, DataSourceConfig};
use pool_redis::{AsyncRedisFactory, RedisFactory};
use pool_tests::{PATIENCE, Postgres, Proxy, Redis, SqlServer, redis_command};
use tokio::runtime::{Builder, Runtime};

/// A child would inherit the locks that other tests hold, so they run one at a time.
fn alone() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `child` on a copy of `state` in a child process, and gives the parent's state back. It fails
/// if the child panics or hangs.
#[expect(unsafe_code, reason = "the standard library cannot fork")]
#[track_caller]
fn in_a_child<S>(state: S, child: impl FnOnce(S)) -> S {
    // SAFETY: The child ends with `_exit`, so it never returns into the test harness.
    let status = unsafe {
        let id = libc::fork();
        assert!(id >= 0, "{}", io::Error::last_os_error());
        if id == 0 {
            libc::alarm(PATIENCE.as_secs() as u32);
            // The harness would capture the message in memory that the parent never sees.
            panic::set_hook(Box::new(|panic| _ = writeln!(io::stderr(), "{panic}")));
            let outcome = panic::catch_unwind(AssertUnwindSafe(|| child(state)));
            libc::_exit(outcome.is_err().into());
        }
        let mut status = 0;
        assert_eq!(libc::waitpid(id, &mut status, 0), id);
        status
    };
    assert_ne!(status, libc::SIGALRM, "the child hangs");
    assert_eq!(status, 0, "the child failed");
    state
}

#[track_caller]
fn assert_forked<T>(result: Result<T, PoolError>) {
    let error = result.err();
    assert!(matches!(error, Some(PoolError::Forked)), "{error:?}");
}

fn poll<F: Future + ?Sized>(future: Pin<&mut F>) -> Poll<F::Output> {
    future.poll(&mut Context::from_waker(Waker::noop()))
}

/// It has no threads. With tokio's `parking_lot` feature, those that sleep at the fork can hang the
/// child's own runtime.
fn new_runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

fn full(size: usize) -> PoolConfig {
    PoolConfig::default().max_active(size).initial_size(size)
}

/// A factory, and its object, that ends any other process in which it is called or dropped.
struct Tripwire(u32);

impl Tripwire {
    fn new() -> Self {
        Self(std::process::id())
    }

    fn pass<T>(&self, value: T) -> Result<T, Infallible> {
        if self.0 != std::process::id() {
            writeln!(io::stderr(), "the child touched what is its parent's").ok();
            std::process::abort();
        }
        Ok(value)
    }

    fn for_each_key() -> impl Fn(&u8) -> Result<Self, BoxError> {
        let tripwire = Self::new();
        move |_| Ok(tripwire.pass(Self::new())?)
    }
}

impl Drop for Tripwire {
    fn drop(&mut self) {
        let Ok(()) = self.pass(());
    }
}

macro_rules! tripwire_factory {
    ($factory:ident $(, $async:tt)?) => {
        impl $factory for Tripwire {
            type Object = Self;
            type Error = Infallible;

            $($async)? fn create(&self) -> Result<Self, Infallible> {
                self.pass(Self::new())
            }

            $($async)? fn validate(&self, _: &mut Self) -> Result<(), Infallible> {
                self.pass(())
            }

            fn activate(&self, _: &mut Self) -> Result<(), Infallible> {
                self.pass(())
            }

            fn passivate(&self, _: &mut Self) -> Result<Condition, Infallible> {
                self.pass(Condition::Ready)
            }
        }
    };
}

tripwire_factory!(PooledObjectFactory);
tripwire_factory!(AsyncPooledObjectFactory, async);

fn on_a_thread(job: Job) {
    thread::spawn(|| block_on(job));
}

/// Calls every method of a pool in a child. `$wait` turns a call that may wait into its result.
macro_rules! assert_inert {
    ($pool:expr, $wait:path $(, $key:expr)?) => {{
        let pool = $pool;
        let loans = [(); 4].map(|()| $wait(pool.get($($key)?)).unwrap());
        let [idle, loans @ ..] = loans;
        drop(idle);
        let (pool, loans) = in_a_child((pool, loans), |(pool, loans)| {
            assert_forked($wait(pool.get($($key)?)));
            assert_forked($wait(pool.get_timeout($($key,)? Duration::MAX)));
            assert_forked(pool.try_get($($key)?));
            pool.shrink();
            pool.retire_all();
            assert!(pool.loans().is_empty() && pool.idle_objects().is_empty());
            assert!(pool.stats().closed && pool.stats().total() == 0);

            assert!(loans.iter().all(Pooled::is_inherited));
            let [returned, discarded, detached] = loans;
            drop(returned);
            Pooled::discard(discarded);
            std::mem::forget(Pooled::detach(detached));
            assert_forked(pool.try_get($($key)?));

            in_a_child(&pool, |pool| assert_forked(pool.try_get($($key)?)));
            $wait(pool.close_gracefully(Duration::MAX)).unwrap();
            pool.close();
        });
        assert!(!loans.iter().any(Pooled::is_inherited));
        drop(loans);
        assert_eq!(pool.stats().idle, 4);
        in_a_child(pool, drop)
    }};
}

#[test]
fn an_inherited_pool_refuses_borrows_and_never_calls_its_factory() {
    use std::convert::identity;

    let _alone = alone();
    let pool = assert_inert!(Pool::new(Tripwire::new(), full(4)).unwrap(), identity);
    in_a_child(pool, |pool| {
        assert_forked(block_on(pool.get_async()));
        assert_forked(pool.fill(4));
        assert_forked(pool.resize(1));
    });
    let pool = AsyncPool::with_spawner(Tripwire::new(), full(4), on_a_thread);
    assert_inert!(block_on(pool).unwrap(), block_on);

    let keyed = || KeyedPoolConfig::new(4).each_key(PoolConfig::default().max_active(4));
    let pool = KeyedPool::new(Tripwire::for_each_key(), keyed());
    in_a_child(assert_inert!(pool.unwrap(), identity, &1), |pool| {
        assert_forked(block_on(pool.get_async(&1)));
        assert_forked(pool.get(&2));
        pool.clear(&1);
        pool.retire(&1);
        assert!(pool.keys().is_empty() && pool.key_stats(&1).is_none());
    });
    let pool = AsyncKeyedPool::with_spawner(Tripwire::for_each_key(), keyed(), on_a_thread);
    assert_inert!(pool.unwrap(), block_on, &1);
}

#[test]
fn an_inherited_pool_with_no_objects_keeps_its_factory() {
    let _alone = alone();
    let pool = Pool::new(Tripwire::new(), PoolConfig::default()).unwrap();
    assert!(in_a_child(pool, drop).get().is_ok());
    let pool = AsyncKeyedPool::new(Tripwire::for_each_key(), KeyedPoolConfig::new(1)).unwrap();
    assert!(!in_a_child(pool, drop).stats().closed);
}

#[test]
fn work_in_flight_at_the_fork_goes_on_only_in_the_parent() {
    let _alone = alone();
    let (sender, jobs) = mpsc::channel();
    let spawner = move |job| _ = sender.send(job);
    let config = full(1).test_on_borrow(true);
    let pool = AsyncPool::with_spawner_lazy(Tripwire::new(), config, spawner).unwrap();

    let mut fill = pin!(pool.fill(1));
    assert!(poll(fill.as_mut()).is_pending());
    block_on(in_a_child(jobs.try_recv().unwrap(), block_on));
    let fill = in_a_child(fill, |fill| assert_forked(block_on(fill)));
    assert_eq!(block_on(fill).unwrap(), 1);

    let mut borrow = pool.get();
    assert!(poll(Pin::new(&mut borrow)).is_pending());
    block_on(in_a_child(jobs.try_recv().unwrap(), drop));
    let borrow = in_a_child(borrow, |borrow| assert_forked(block_on(borrow)));
    assert!(block_on(borrow).is_ok());
}

/// Runs `test` while so many other threads keep calling `work`.
fn while_busy(threads: usize, work: impl Fn() + Sync, test: impl FnOnce()) {
    let (started, is_over) = (Barrier::new(threads + 1), AtomicBool::new(false));
    thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| {
                started.wait();
                while !is_over.load(SeqCst) {
                    work();
                }
            });
        }
        started.wait();
        let outcome = panic::catch_unwind(AssertUnwindSafe(test));
        is_over.store(true, SeqCst);
        outcome.unwrap();
    });
}

#[test]
fn a_lock_that_was_held_at_the_fork_holds_nobody_up() {
    let _alone = alone();
    let pool = Pool::new(Tripwire::new(), full(8)).unwrap();
    let keyed = KeyedPool::new(Tripwire::for_each_key(), KeyedPoolConfig::new(8)).unwrap();
    let take_locks = || drop((pool.stats(), keyed.stats()));
    while_busy(4, take_locks, || {
        for _ in 0..50 {
            let loans = [pool.get().unwrap(), keyed.get(&1).unwrap()];
            let _loans = in_a_child(loans, |loans| {
                assert_forked(pool.get());
                assert_forked(keyed.get(&1));
                take_locks();
                loans.into_iter().for_each(Pooled::discard);
                pool.close();
                keyed.close();
            });
        }
    });
}

/// The child's threads get the stacks of the parent's, which were asleep or waiting for a lock.
#[test]
fn a_child_can_make_a_pool_of_its_own() {
    let _alone = alone();
    let make_pools = || [(); 8].map(|()| Pool::new(Tripwire::new(), full(2)).unwrap());
    let child = |()| {
        let pools = make_pools();
        let replace_objects = || {
            for pool in &pools {
                Pooled::discard(pool.get().unwrap());
            }
        };
        while_busy(12, replace_objects, replace_objects);
        assert!(pools.iter().all(|pool| pool.get().is_ok()));
    };
    let pools = make_pools();
    let fork_often = || (0..20).for_each(|_| in_a_child((), child));
    while_busy(4, || drop(pools[0].stats()), fork_often);
}

#[test]
#[ignore = "needs redis-server"]
fn redis_connections_stay_with_the_parent() {
    let _alone = alone();
    let redis = Redis::start();
    let proxy = Proxy::new(redis.address());
    let make_pool = |url| Pool::new(RedisFactory::new(url).unwrap(), full(3)).unwrap();
    let pool = make_pool(format!("redis://{}", proxy.address()));

    // Returning the first would send a DISCARD, and the second would shut its socket.
    let (mut queuing, mut listening) = (pool.get().unwrap(), pool.get().unwrap());
    redis_command("MULTI").exec(&mut queuing).unwrap();
    redis_command("INCR n").exec(&mut queuing).unwrap();
    listening.subscribe("news").unwrap();
    let sent = proxy.round_trips();

    let (pool, mut queuing, mut listening) = in_a_child((pool, queuing, listening), |inherited| {
        assert_forked(inherited.0.get());
        drop(inherited);
        let own = make_pool(redis.url());
        let publish = redis_command("PUBLISH news born");
        assert_eq!(publish.query(&mut own.get().unwrap()), Ok(1));
    });

    assert_eq!(proxy.round_trips(), sent);
    assert_eq!(redis_command("EXEC").query(&mut queuing), Ok([1]));
    let message = listening.next_message(PATIENCE).unwrap().unwrap();
    assert_eq!(message.get_payload_bytes(), b"born");
    assert_eq!(
        redis_command("GET n").query(&mut pool.get().unwrap()),
        Ok(1)
    );
    assert_eq!(proxy.connections(), 3);
}

#[test]
#[ignore = "needs redis-server"]
fn async_redis_connections_stay_with_the_parent() {
    async fn increment(pool: &AsyncPool<AsyncRedisFactory>) -> u32 {
        let (command, mut loan) = (redis_command("INCR n"), pool.get().await.unwrap());
        command.query_async(&mut *loan).await.unwrap()
    }

    let _alone = alone();
    let (redis, runtime) = (Redis::start(), new_runtime());
    let make_pool = || AsyncPool::new(AsyncRedisFactory::new(redis.url()).unwrap(), full(2));
    let pool = runtime.block_on(make_pool()).unwrap();
    let mut listening = runtime.block_on(pool.get()).unwrap();
    runtime.block_on(listening.subscribe("news")).unwrap();

    let (pool, mut listening) = in_a_child((pool, listening), |inherited| {
        new_runtime().block_on(async {
            assert_forked(inherited.0.get().await);
            drop(inherited);
            assert_eq!(increment(&make_pool().await.unwrap()).await, 1);
        });
    });

    assert_eq!(redis.ask::<u32>("PUBLISH news alive"), 1);
    let message = runtime.block_on(listening.next_message(PATIENCE));
    assert_eq!(message.unwrap().unwrap().get_payload_bytes(), b"alive");
    assert_eq!(runtime.block_on(increment(&pool)), 2);
    assert_eq!(pool.stats().created, 2);
}

/// `$wait` turns a call into its result, on a runtime of the process that makes the call.
macro_rules! assert_postgres_stays {
    ($source:ident, $wait:ident) => {{
        let postgres = Postgres::start(None);
        let config = || DataSourceConfig::new(postgres.url()).pool(full(2));
        let runtime = new_runtime();
        let source = $wait!(runtime, $source::new(config())).unwrap();
        let mut loan = $wait!(runtime, source.get_connection()).unwrap();
        let begin = "BEGIN; CREATE TEMPORARY TABLE mine (n INT)";
        $wait!(runtime, loan.execute_batch(begin)).unwrap();

        let mut guarded = $wait!(runtime, source.get_connection()).unwrap();
        let mut guard = $wait!(runtime, guarded.transaction()).unwrap();
        $wait!(runtime, guard.execute_batch("CREATE TABLE kept (n INT)")).unwrap();
        let guard = in_a_child(guard, |guard| new_runtime().block_on(async { drop(guard) }));
        $wait!(runtime, guard.commit()).unwrap();
        $wait!(runtime, guarded.execute("INSERT INTO kept VALUES (1)", ())).unwrap();
        drop(guarded);

        let (source, mut loan) = in_a_child((source, loan), |inherited| {
            let runtime = new_runtime();
            let error = $wait!(runtime, inherited.0.get_connection()).err().unwrap();
            assert!(error.to_string().contains("after fork()"), "{error}");
            drop(inherited);
            let own = $wait!(runtime, $source::new(config())).unwrap();
            let mut loan = $wait!(runtime, own.get_connection()).unwrap();
            $wait!(runtime, loan.execute_batch("CREATE TABLE theirs (n INT)")).unwrap();
        });

        let insert = "INSERT INTO mine VALUES (1)";
        assert_eq!($wait!(runtime, loan.execute(insert, ())).unwrap(), 1);
        let mut other = $wait!(runtime, source.get_connection()).unwrap();
        let insert = "INSERT INTO theirs VALUES (1)";
        assert_eq!($wait!(runtime, other.execute(insert, ())).unwrap(), 1);
        assert_eq!(source.stats().created, 2);
    }};
}

#[test]
#[ignore = "needs PostgreSQL"]
fn postgres_connections_stay_with_the_parent() {
    macro_rules! blocking {
        ($runtime:ident, $call:expr) => {{
            let _ = &$runtime;
            $call
        }};
    }
    let _alone = alone();
    assert_postgres_stays!(DataSource, blocking);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn async_postgres_connections_stay_with_the_parent() {
    macro_rules! awaiting {
        ($runtime:ident, $call:expr) => {
            $runtime.block_on($call)
        };
    }
    let _alone = alone();
    assert_postgres_stays!(AsyncDataSource, awaiting);
}
