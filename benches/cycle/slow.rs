//! Objects that take time as connections do: a millisecond to create, and a round trip to check.

use std::convert::Infallible;
use std::sync::Barrier;
use std::thread;
use std::time::{Duration, Instant};

use deadpool::managed::{Metrics, RecycleResult};
use pool_core::{AsyncPool, AsyncPooledObjectFactory, KeyedPool, KeyedPoolConfig};
use pool_core::{Pool, PoolConfig, PooledObjectFactory};

use crate::measure::{Report, Row};
use crate::peers::{Bb8, Deadpool, NoOp, Ours, OursAsync, R2d2};
use crate::tasks::runtime;
use crate::threads::{on_threads, repeat};

const CONNECT: Duration = Duration::from_millis(1);
const QUERY: Duration = Duration::from_micros(200);
const BURST: usize = 64;
const OBJECTS: usize = 16;

pub fn run(report: &Report) {
    let runtime = runtime();
    let in_a_task = |job: Job| runtime.block_on(runtime.spawn(job)).unwrap();
    report.times(
        "cold start: a new pool and its first borrow, blocking",
        &[
            ("pool-core", &|| {
                time(|| {
                    let pool = Ours::new(NoOp, PoolConfig::default()).unwrap();
                    (pool.get().unwrap(), pool)
                })
            }),
            ("r2d2", &|| {
                time(|| {
                    let pool = R2d2::builder().min_idle(Some(0)).build(NoOp).unwrap();
                    (pool.get().unwrap(), pool)
                })
            }),
        ],
    );
    report.times(
        "cold start: a new pool and its first borrow, async",
        &[
            ("pool-core", &|| {
                in_a_task(timed(async {
                    let pool = OursAsync::new(NoOp, PoolConfig::default()).await.unwrap();
                    (pool.get().await.unwrap(), pool)
                }))
            }),
            ("deadpool", &|| {
                in_a_task(timed(async {
                    let pool = Deadpool::builder(NoOp).max_size(8).build().unwrap();
                    (pool.get().await.unwrap(), pool)
                }))
            }),
            ("bb8", &|| {
                in_a_task(timed(async {
                    let pool = Bb8::builder().build(NoOp).await.unwrap();
                    (pool.get_owned().await.unwrap(), pool)
                }))
            }),
        ],
    );

    let config = || PoolConfig::default().max_active(OBJECTS);
    report.times(
        "burst: 64 threads on an empty pool of 16",
        &[
            ("pool-core", &|| {
                let pool = Pool::new(Slow, config()).unwrap();
                burst_of_threads(|| pool.get().unwrap())
            }),
            ("r2d2", &|| {
                let builder = r2d2::Pool::builder()
                    .max_size(OBJECTS as u32)
                    .min_idle(Some(0));
                let pool = builder.test_on_check_out(false).build(Slow).unwrap();
                burst_of_threads(|| pool.get().unwrap())
            }),
        ],
    );
    let ours = |config| {
        let pool = AsyncPool::new_lazy(Slow, config).unwrap();
        in_a_task(burst_of_tasks(pool, |pool| async move {
            pool.get().await.unwrap()
        }))
    };
    report.times(
        "burst: 64 tasks on an empty pool of 16",
        &[
            ("pool-core", &|| ours(config())),
            ("deadpool", &|| {
                let pool = deadpool::managed::Pool::<Slow>::builder(Slow).max_size(OBJECTS);
                let get =
                    |pool: deadpool::managed::Pool<_>| async move { pool.get().await.unwrap() };
                in_a_task(burst_of_tasks(pool.build().unwrap(), get))
            }),
            ("(16 creates)", &|| ours(config().max_create_tasks(OBJECTS))),
        ],
    );

    let r2d2 = || r2d2::Pool::builder().max_size(8).build(Slow).unwrap();
    let checked = || PoolConfig::default().initial_size(8);
    report.row(&Row {
        title: "round trips: test_on_borrow and a query, one thread".into(),
        has_waits: false,
        length: Duration::from_millis(100),
        contenders: &[
            ("pool-core", &|run| {
                let pool = Pool::new(Slow, checked().test_on_borrow(true)).unwrap();
                on_threads(run, 1, |_| repeat(run, || pool.get().unwrap(), round_trip))
            }),
            ("r2d2", &|run| {
                let pool = r2d2();
                on_threads(run, 1, |_| repeat(run, || pool.get().unwrap(), round_trip))
            }),
            ("(on return)", &|run| {
                let pool = Pool::new(Slow, checked().test_on_return(true)).unwrap();
                on_threads(run, 1, |_| repeat(run, || pool.get().unwrap(), round_trip))
            }),
        ],
    });
    report.row(&Row {
        title: "keyed contention: 16 threads on 2 keys under a cap of 8".into(),
        has_waits: true,
        length: Duration::from_millis(200),
        contenders: &[
            ("pool-core", &|run| {
                let pool = KeyedPool::new(|_: &usize| Ok(Slow), KeyedPoolConfig::new(8)).unwrap();
                on_threads(run, 16, |n| {
                    repeat(run, || pool.get(&(n % 2)).unwrap(), query)
                })
            }),
            ("(plain pool)", &|run| {
                let pool = Pool::new(Slow, PoolConfig::default()).unwrap();
                on_threads(run, 16, |_| repeat(run, || pool.get().unwrap(), query))
            }),
        ],
    });
}

type Job = std::pin::Pin<Box<dyn Future<Output = Duration> + Send>>;

/// The shortest sleep there is: about 60 µs, and a wake-up as for a reply.
fn round_trip<T>(_object: T) {
    thread::sleep(Duration::from_micros(1));
}

fn query<T>(_object: T) {
    thread::sleep(QUERY);
}

/// Leaves out the drop of the result.
pub fn time<T>(work: impl FnOnce() -> T) -> Duration {
    let start = Instant::now();
    let _result = work();
    start.elapsed()
}

fn timed<T>(work: impl Future<Output = T> + Send + 'static) -> Job {
    Box::pin(async {
        let start = Instant::now();
        let _result = work.await;
        start.elapsed()
    })
}

/// The time until each of the burst has held an object for as long as a connect takes.
fn burst_of_threads<T>(get: impl Fn() -> T + Sync) -> Duration {
    let line = Barrier::new(BURST + 1);
    let start = thread::scope(|scope| {
        for _ in 0..BURST {
            scope.spawn(|| {
                line.wait();
                let _object = get();
                thread::sleep(CONNECT);
            });
        }
        line.wait();
        Instant::now()
    });
    start.elapsed()
}

fn burst_of_tasks<P, W>(pool: P, get: fn(P) -> W) -> Job
where
    P: Clone + Send + 'static,
    W: Future<Output: Send> + Send + 'static,
{
    timed(async move {
        let mut tasks = tokio::task::JoinSet::new();
        for borrow in (0..BURST).map(|_| get(pool.clone())) {
            tasks.spawn(async {
                let _object = borrow.await;
                tokio::time::sleep(CONNECT).await;
            });
        }
        tasks.join_all().await;
        pool
    })
}

struct Slow;

impl PooledObjectFactory for Slow {
    type Object = ();
    type Error = Infallible;

    fn create(&self) -> Result<(), Infallible> {
        thread::sleep(CONNECT);
        Ok(())
    }

    fn validate(&self, (): &mut ()) -> Result<(), Infallible> {
        round_trip(());
        Ok(())
    }
}

impl r2d2::ManageConnection for Slow {
    type Connection = ();
    type Error = Infallible;

    fn connect(&self) -> Result<(), Infallible> {
        PooledObjectFactory::create(self)
    }

    fn is_valid(&self, (): &mut ()) -> Result<(), Infallible> {
        round_trip(());
        Ok(())
    }

    fn has_broken(&self, (): &mut ()) -> bool {
        false
    }
}

impl AsyncPooledObjectFactory for Slow {
    type Object = ();
    type Error = Infallible;

    async fn create(&self) -> Result<(), Infallible> {
        tokio::time::sleep(CONNECT).await;
        Ok(())
    }

    async fn validate(&self, (): &mut ()) -> Result<(), Infallible> {
        Ok(())
    }
}

impl deadpool::managed::Manager for Slow {
    type Type = ();
    type Error = Infallible;

    async fn create(&self) -> Result<(), Infallible> {
        AsyncPooledObjectFactory::create(self).await
    }

    async fn recycle(&self, (): &mut (), _: &Metrics) -> RecycleResult<Infallible> {
        Ok(())
    }
}
