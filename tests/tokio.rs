//! The async pool as tokio runtimes come and go.

use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::Poll;
use std::time::Duration;

use pool_core::testing::{Fault, Faults, Faulty, Method};
use pool_core::{
    AsyncKeyedPool, AsyncPool, AsyncPooledObjectFactory, Borrow, KeyedPoolConfig, Pool, PoolConfig,
    PoolError, Pooled,
};
use tokio::runtime::{Builder, Handle, Id, Runtime};
use tokio::task::yield_now;

/// An object is the identity of the runtime that made it, as a socket would be tied to it.
#[derive(Default)]
struct Sockets {
    destroyed: AtomicUsize,
}

impl AsyncPooledObjectFactory for Sockets {
    type Object = Id;
    type Error = Infallible;

    async fn create(&self) -> Result<Id, Infallible> {
        tokio::time::sleep(Duration::from_millis(1)).await;
        Ok(Handle::current().id())
    }

    async fn validate(&self, _: &mut Id) -> Result<(), Infallible> {
        Ok(())
    }

    async fn destroy(&self, _: Id) {
        yield_now().await;
        self.destroyed.fetch_add(1, SeqCst);
    }
}

fn max(max_active: usize) -> PoolConfig {
    PoolConfig::default().max_active(max_active)
}

fn runtime() -> Runtime {
    Builder::new_current_thread().enable_time().build().unwrap()
}

fn lazy(config: PoolConfig) -> AsyncPool<Sockets> {
    AsyncPool::new_lazy(Sockets::default(), config).unwrap()
}

fn with_a_create_that_hangs(config: PoolConfig) -> AsyncPool<Faulty<Sockets>> {
    let faults = Faults::new();
    faults.once(Method::Create, Fault::Hang);
    AsyncPool::new_lazy(faults.wrap(Sockets::default()), config).unwrap()
}

async fn start_a_create(pool: &AsyncPool<impl AsyncPooledObjectFactory>) {
    assert!(pool.try_get().unwrap().is_none());
    yield_now().await;
    assert_eq!(pool.stats().creating, 1);
}

async fn join_the_queue(borrow: &mut Borrow<'_, Id>) {
    let poll = poll_fn(|context| Poll::Ready(Pin::new(&mut *borrow).poll(context)));
    assert!(poll.await.is_pending());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn it_warms_up_serves_many_tasks_and_closes() {
    let pool = AsyncPool::new(Sockets::default(), max(3).initial_size(3));
    let pool = pool.await.unwrap();
    assert_eq!(pool.stats().idle, 3);
    let task = |pool: AsyncPool<Sockets>| async move {
        for _ in 0..100 {
            let _object = pool.get().await.unwrap();
            yield_now().await;
        }
    };
    let tasks: tokio::task::JoinSet<_> = (0..50).map(|_| task(pool.clone())).collect();
    tasks.join_all().await;
    pool.close_gracefully(Duration::MAX).await.unwrap();
    let destroyed = pool.factory().destroyed.load(SeqCst);
    assert_eq!((pool.stats().borrows, destroyed), (5_000, 3));
}

static SHARED: LazyLock<AsyncPool<Sockets>> = LazyLock::new(|| lazy(max(2).min_idle(1)));

async fn use_the_static_pool() {
    for _ in 0..20 {
        let object = SHARED.get().await.unwrap();
        yield_now().await;
        Pooled::discard(object);
    }
}

#[tokio::test]
async fn a_static_pool_works_in_one_test() {
    use_the_static_pool().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_static_pool_works_in_another() {
    use_the_static_pool().await;
}

#[tokio::test(start_paused = true)]
async fn a_static_pool_works_under_paused_time() {
    use_the_static_pool().await;
}

#[tokio::test(start_paused = true)]
async fn paused_time_fires_no_timeout_before_a_return() {
    let pool = lazy(max(1));
    let held = pool.get().await.unwrap();
    tokio::spawn(async move {
        tokio::time::sleep(Duration::from_secs(3_600)).await;
        Pooled::discard(held);
    });
    drop(pool.get().await.unwrap());
}

#[test]
fn only_the_objects_of_a_runtime_that_has_shut_down_are_retired() {
    let (pool, first, second) = (lazy(max(3)), runtime(), runtime());
    let [idle, lent] = [(); 2].map(|()| first.block_on(pool.get()).unwrap());
    drop((second.block_on(pool.get()).unwrap(), idle));
    drop(first);
    drop(lent);

    let objects = [(); 3].map(|()| second.block_on(pool.get()).unwrap());
    assert!(objects.iter().all(|id| **id == second.handle().id()));
    let destroyed = pool.factory().destroyed.load(SeqCst);
    assert_eq!((pool.stats().destroyed.retired, destroyed), (2, 2));
}

#[test]
fn a_runtime_that_ends_in_the_middle_of_a_create_costs_nothing() {
    let pool = with_a_create_that_hangs(max(1).min_idle(1).fail_fast(true));
    runtime().block_on(start_a_create(&pool));
    let second = runtime();
    assert_eq!(*second.block_on(pool.get()).unwrap(), second.handle().id());
}

#[test]
fn a_runtime_that_is_alive_but_not_driven_holds_nobody_up() {
    let pool = with_a_create_that_hangs(max(1).create_timeout(Duration::from_millis(200)));
    let (first, second) = (runtime(), runtime());
    first.block_on(start_a_create(&pool));
    assert_eq!(*second.block_on(pool.get()).unwrap(), second.handle().id());
}

#[test]
fn a_waiter_behind_others_outlives_the_only_runtime_that_the_pool_knew() {
    let (pool, first, second) = (lazy(max(1)), runtime(), runtime());
    let guard = first.block_on(pool.get()).unwrap();
    let (mut ahead, mut behind) = (pool.get(), pool.get());
    first.block_on(join_the_queue(&mut ahead));
    second.block_on(async {
        join_the_queue(&mut behind).await;
        let ending = move || drop((ahead, first, guard));
        std::thread::scope(|scope| _ = scope.spawn(ending));
        assert_eq!(*behind.await.unwrap(), second.handle().id());
    });
}

#[test]
fn a_runtime_that_only_drops_a_guard_does_not_get_the_jobs_that_follow() {
    let config = max(1).validation_timeout(Duration::from_millis(1));
    let (pool, idle, driven) = (lazy(config), runtime(), runtime());
    let (guard, mut waiter) = (driven.block_on(pool.get()).unwrap(), pool.get());
    driven.block_on(join_the_queue(&mut waiter));
    idle.block_on(async { Pooled::discard(guard) });
    assert_eq!(*driven.block_on(waiter).unwrap(), driven.handle().id());
    assert_eq!(pool.stats().create_errors, 0);
}

#[test]
fn upkeep_moves_to_the_last_runtime_that_used_the_pool() {
    let period = Duration::from_millis(1);
    let config = max(1).time_between_eviction_runs(period).keep_alive(true);
    let pool = lazy(config.keep_alive_between_time(2 * period));
    drop(runtime().block_on(pool.get()).unwrap());
    runtime().block_on(async {
        drop(pool.get().await.unwrap());
        let goal = pool.stats().keep_alive_checks + 3;
        let kept_alive = async {
            while pool.stats().keep_alive_checks < goal {
                yield_now().await;
            }
        };
        let patience = Duration::from_secs(30);
        tokio::time::timeout(patience, kept_alive).await.unwrap();
    });
}

#[test]
fn a_handle_pins_the_objects_to_one_runtime() {
    let mut builder = Builder::new_multi_thread();
    let home = builder.worker_threads(1).enable_time().build().unwrap();
    let pool = AsyncPool::with_spawner_lazy(Sockets::default(), max(1), home.handle().clone());
    let pool = pool.unwrap();
    for _ in 0..2 {
        assert_eq!(*runtime().block_on(pool.get()).unwrap(), home.handle().id());
    }
    assert_eq!(pool.stats().created, 1);
}

#[test]
fn guards_and_pools_can_be_dropped_anywhere() {
    type Place = fn(Box<dyn FnOnce() + Send>);
    let places: [Place; 3] = [
        |drop_it| std::thread::spawn(drop_it).join().unwrap(),
        |drop_it| runtime().block_on(async { drop_it() }),
        |drop_it| {
            let unwinding = std::thread::spawn(move || {
                let _held = drop_it;
                std::panic::resume_unwind(Box::new(()));
            });
            assert!(unwinding.join().is_err());
        },
    ];
    for (place, is_shut_down) in places.into_iter().flat_map(|p| [(p, true), (p, false)]) {
        let (pool, home) = (lazy(max(1)), runtime());
        let guard = home.block_on(pool.get()).unwrap();
        let home = (!is_shut_down).then_some(home);
        place(Box::new(move || Pooled::discard(guard)));

        let next = home.unwrap_or_else(runtime);
        let guard = next.block_on(pool.get()).unwrap();
        place(Box::new(move || drop((pool, guard))));
    }
}

#[test]
fn a_task_that_holds_a_guard_can_be_dropped_with_its_runtime() {
    let (pool, first) = (lazy(max(1)), runtime());
    let guard = first.block_on(pool.get()).unwrap();
    first.spawn(async move {
        let _guard = guard;
        std::future::pending::<()>().await;
    });
    drop(first);
    drop(runtime().block_on(pool.get()).unwrap());
    assert_eq!(pool.stats().created, 2);
}

#[tokio::test]
async fn a_blocking_pool_is_awaited_without_blocking_the_runtime() {
    let pool = Pool::from_fn(|| 7, max(1)).unwrap();
    let held = pool.get_async().await.unwrap();
    let returner = async {
        yield_now().await;
        drop(held);
    };
    let (borrowed, ()) = tokio::join!(pool.get_async(), returner);
    assert_eq!(*borrowed.unwrap(), 7);
}

#[tokio::test]
async fn a_timeout_names_the_async_holder() {
    let pool = lazy(max(1));
    let (_held, line) = (pool.get().await.unwrap(), line!());
    let error = pool.get_timeout(Duration::from_millis(5)).await;
    let Err(PoolError::Exhausted { usage, .. }) = error else {
        panic!("{error:?}");
    };
    let site = usage.holders[0].site;
    assert_eq!((site.file(), site.line()), (file!(), line));
}

#[tokio::test]
async fn a_loop_of_borrows_that_never_wait_lets_timers_fire() {
    let pool = lazy(max(1).test_while_idle(false));
    drop(pool.get().await.unwrap());
    let busy = async {
        for _ in 0..100_000_000 {
            drop(pool.get().await.unwrap());
        }
    };
    let cut_short = tokio::time::timeout(Duration::from_millis(5), busy).await;
    assert!(cut_short.is_err());
}

#[test]
fn the_kit_waits_for_a_factory_that_needs_the_runtime() {
    pool_core::testing::check_async(Sockets::default);
}

#[test]
fn a_keyed_pool_retires_the_objects_of_a_runtime_that_has_ended_under_every_key() {
    let factory = |_: &String| Ok(Sockets::default());
    let pool = AsyncKeyedPool::new(factory, KeyedPoolConfig::new(2)).unwrap();
    for _ in 0..3 {
        let runtime = runtime();
        for key in ["a", "b", "c", "b"] {
            let pool = pool.clone();
            let borrow = runtime.spawn(async move { *pool.get(key).await.unwrap() });
            assert_eq!(runtime.block_on(borrow).unwrap(), runtime.handle().id());
        }
    }
}
