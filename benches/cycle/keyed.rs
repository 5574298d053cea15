//! Keyed pools, beside a map of pools behind a read-write lock. Keys are short strings, and each
//! worker goes round them in an order of its own.

use std::collections::HashMap;
use std::hint::black_box;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;
use pool_core::{AsyncKeyedPool, KeyedPool, KeyedPoolConfig};
use scheduled_thread_pool::ScheduledThreadPool;

use crate::measure::{Report, Results, Row, Run, Score};
use crate::peers::{BlockingPool, Deadpool, NoOp, Ours, OursAsync, R2d2, TaskPool, r2d2};
use crate::tasks::{on_tasks, worker};
use crate::threads::{empty_cycles, on_threads};

const OBJECTS: usize = 8;

#[derive(Clone, Copy)]
struct Load {
    keys: usize,
    /// How many of the keys the workers go round.
    in_use: usize,
    max_total: usize,
    workers: usize,
}

pub fn run(report: &Report) {
    let (has_waits, length) = (false, Duration::from_millis(100));
    for (keys, in_use) in [(10, 10), (10_000, 10), (10_000, 10_000)] {
        for workers in [1, 2] {
            let max_total = keys * OBJECTS;
            let load = Load {
                keys,
                in_use,
                max_total,
                workers,
            };
            let title = |what| format!("keyed: {in_use} of {keys} keys in use, {what}: {workers}");
            report.row(&Row {
                title: title("threads"),
                has_waits,
                length,
                contenders: &[
                    ("pool-core", &|run| load.ours(run)),
                    ("r2d2 map", &|run| load.r2d2(run)),
                    ("(plain pool)", &|run| {
                        let pool = Ours::with_size(OBJECTS);
                        on_threads(run, workers, |_| {
                            empty_cycles(run, || BlockingPool::get(&pool))
                        })
                    }),
                ],
            });
            report.row(&Row {
                title: title("tasks"),
                has_waits,
                length,
                contenders: &[
                    ("pool-core", &|run| load.ours_async(run)),
                    ("deadpool map", &|run| load.deadpool(run)),
                    ("(plain pool)", &|run| {
                        let work = |pool, _, score| worker(pool, run, false, score);
                        on_tasks(run, workers, OursAsync::with_size(OBJECTS), work)
                    }),
                ],
            });
        }
    }
    // No peer has a cap over all keys.
    let load = Load {
        keys: 1_000,
        in_use: 1_000,
        max_total: 32,
        workers: 2,
    };
    report.row(&Row {
        title: "keyed churn: 1000 keys under a cap of 32, workers: 2".into(),
        has_waits: true,
        length,
        contenders: &[
            ("threads", &|run| load.ours(run)),
            ("(tasks)", &|run| load.ours_async(run)),
        ],
    });
}

fn name(key: usize) -> String {
    format!("tenant-{key}")
}

/// One worker's endless round of keys.
struct Round {
    keys: Vec<String>,
    place: usize,
}

impl Round {
    #[inline]
    fn next(&mut self) -> &str {
        self.place = self.place.checked_sub(1).unwrap_or(self.keys.len() - 1);
        &self.keys[self.place]
    }
}

impl Load {
    fn round(self, worker: usize) -> Round {
        let mut keys: Vec<_> = (0..self.in_use).collect();
        fastrand::Rng::with_seed(worker as u64).shuffle(&mut keys);
        let keys = keys.into_iter().map(name).collect();
        Round { keys, place: 0 }
    }

    fn on_threads<T>(self, run: &Run, get: impl Fn(&str) -> T + Sync) -> Results {
        (0..self.keys).for_each(|key| drop(get(&name(key))));
        on_threads(run, self.workers, |worker| {
            let mut round = self.round(worker);
            empty_cycles(run, || get(round.next()))
        })
    }

    fn on_tasks<P: TaskMap>(self, run: &'static Run, pool: P) -> Results {
        let warm = async {
            for key in 0..self.keys {
                drop(pool.get(&name(key)).await);
            }
            pool
        };
        on_tasks(
            run,
            self.workers,
            warm,
            |pool: P, worker, mut score: Score| {
                let mut round = self.round(worker);
                async move {
                    while score.count(run) {
                        let asked = run.times_waits.then(std::time::Instant::now);
                        let object = pool.get(round.next()).await;
                        asked.inspect(|&asked| score.record_wait(run, asked));
                        black_box(&object);
                    }
                    score
                }
            },
        )
    }

    fn ours(self, run: &Run) -> Results {
        let config = KeyedPoolConfig::new(self.max_total);
        let pool = KeyedPool::new(|_: &String| Ok(NoOp), config).unwrap();
        self.on_threads(run, |key| pool.get(key).unwrap())
    }

    /// The pools share their threads, and lend under the map's lock, which saves a clone.
    fn r2d2(self, run: &Run) -> Results {
        let threads = Arc::new(ScheduledThreadPool::new(1));
        let builder = || r2d2(OBJECTS).min_idle(Some(0)).thread_pool(threads.clone());
        let pools = (0..self.keys).map(|key| (name(key), builder().build(NoOp).unwrap()));
        let pools = RwLock::new(pools.collect::<HashMap<String, R2d2>>());
        self.on_threads(run, |key| pools.read()[key].get().unwrap())
    }

    fn ours_async(self, run: &'static Run) -> Results {
        let config = KeyedPoolConfig::new(self.max_total);
        self.on_tasks(
            run,
            AsyncKeyedPool::new(|_: &String| Ok(NoOp), config).unwrap(),
        )
    }

    fn deadpool(self, run: &'static Run) -> Results {
        let pool = |key| (name(key), pollster::block_on(Deadpool::with_size(OBJECTS)));
        let pools: HashMap<_, _> = (0..self.keys).map(pool).collect();
        self.on_tasks(run, Arc::new(RwLock::new(pools)))
    }
}

trait TaskMap: Clone + Send + Sync + 'static {
    fn get(&self, key: &str) -> impl Future<Output = impl Send> + Send;
}

impl TaskMap for AsyncKeyedPool<String, NoOp> {
    async fn get(&self, key: &str) -> impl Send {
        AsyncKeyedPool::get(self, key).await.unwrap()
    }
}

impl TaskMap for Arc<RwLock<HashMap<String, Deadpool>>> {
    async fn get(&self, key: &str) -> impl Send {
        let pool = self.read()[key].clone();
        Deadpool::get(&pool).await.unwrap()
    }
}
