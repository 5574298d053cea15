//! The empty cycle under each setting that changes its path, beside a peer's nearest setting.

use std::convert::Infallible;
use std::time::Duration;

use deadpool::managed::QueueMode;
use pool_core::{
    AsyncPool, AsyncPooledObjectFactory, Condition, Pool, PoolConfig, PooledObjectFactory,
};

use crate::measure::{Contender, Report, Results, Row, Run};
use crate::peers::{
    Bb8, BlockingPool, Deadpool, NoOp, Ours, OursAsync, R2d2, TaskPool, bb8, config, r2d2,
};
use crate::tasks::{on_tasks, worker};
use crate::threads::{empty_cycles, on_threads};

const OBJECTS: usize = 8;
const HOUR: Duration = Duration::from_secs(3_600);

struct Setting {
    name: &'static str,
    ours: fn(PoolConfig) -> PoolConfig,
    /// The peers check on borrow where we check or reset on return: they have no other place.
    peers_check: bool,
}

const SETTINGS: [Setting; 6] = [
    Setting {
        name: "test_on_borrow",
        ours: |it| it.test_on_borrow(true),
        peers_check: true,
    },
    Setting {
        name: "test_on_return",
        ours: |it| it.test_on_return(true),
        peers_check: true,
    },
    Setting {
        name: "no test_while_idle",
        ours: |it| it.test_while_idle(false),
        peers_check: false,
    },
    Setting {
        name: "FIFO",
        ours: |it| it.lifo(false),
        peers_check: false,
    },
    Setting {
        name: "max_lifetime",
        ours: |it| it.max_lifetime(HOUR),
        peers_check: false,
    },
    Setting {
        name: "remove_abandoned",
        ours: |it| it.remove_abandoned(true),
        peers_check: false,
    },
];

pub fn run(report: &Report) {
    let row = |title: String, contenders: &[Contender<'_>]| {
        let (has_waits, length) = (false, Duration::from_millis(100));
        report.row(&Row {
            title,
            has_waits,
            length,
            contenders,
        });
    };
    for Setting {
        name,
        ours,
        peers_check,
    } in SETTINGS
    {
        let ours = ours(config(OBJECTS));
        let (lifetime, lifo) = (ours.max_lifetime, ours.lifo);
        let r2d2 = || {
            r2d2(OBJECTS)
                .test_on_check_out(peers_check)
                .max_lifetime(lifetime)
        };
        row(
            format!("setting: {name}, one thread"),
            &[
                ("pool-core", &|run| {
                    one_thread(run, Ours::new(NoOp, ours.clone()).unwrap())
                }),
                ("r2d2", &|run| one_thread(run, r2d2().build(NoOp).unwrap())),
            ],
        );
        let order = if lifo {
            QueueMode::Lifo
        } else {
            QueueMode::Fifo
        };
        let deadpool = || Deadpool::builder(NoOp).max_size(OBJECTS).queue_mode(order);
        let bb8 = || {
            bb8(OBJECTS)
                .test_on_check_out(peers_check)
                .max_lifetime(lifetime)
        };
        row(
            format!("setting: {name}, one task"),
            &[
                ("pool-core", &|run| {
                    one_task(run, async {
                        OursAsync::new(NoOp, ours.clone()).await.unwrap()
                    })
                }),
                ("deadpool", &|run| {
                    one_task(run, async { deadpool().build().unwrap() })
                }),
                ("bb8", &|run| {
                    one_task::<Bb8>(run, async { bb8().build(NoOp).await.unwrap() })
                }),
            ],
        );
    }
    row(
        "setting: every return dirty, one thread".into(),
        &[
            ("pool-core", &|run| {
                let pool = Pool::new(Dirty, config(OBJECTS)).unwrap();
                on_threads(run, 1, |_| empty_cycles(run, || pool.get().unwrap()))
            }),
            ("r2d2", &|run| {
                one_thread::<R2d2>(
                    run,
                    r2d2(OBJECTS).test_on_check_out(true).build(NoOp).unwrap(),
                )
            }),
        ],
    );
    row(
        "setting: every return dirty, one task".into(),
        &[
            ("pool-core", &|run| {
                one_task(run, AsyncPool::<Dirty>::with_size(OBJECTS))
            }),
            ("deadpool", &|run| {
                one_task(run, Deadpool::with_size(OBJECTS))
            }),
        ],
    );
}

fn one_thread<P: BlockingPool>(run: &Run, pool: P) -> Results {
    on_threads(run, 1, |_| empty_cycles(run, || pool.get()))
}

fn one_task<P: TaskPool>(run: &'static Run, pool: impl Future<Output = P>) -> Results {
    on_tasks(run, 1, pool, |pool, _, score| {
        worker(pool, run, false, score)
    })
}

/// Asks for a reset, which does nothing, after every loan.
pub struct Dirty;

impl PooledObjectFactory for Dirty {
    type Object = ();
    type Error = Infallible;

    fn create(&self) -> Result<(), Infallible> {
        Ok(())
    }

    fn validate(&self, (): &mut ()) -> Result<(), Infallible> {
        Ok(())
    }

    fn passivate(&self, (): &mut ()) -> Result<Condition, Infallible> {
        Ok(Condition::NeedsReset)
    }

    fn reset(&self, (): &mut ()) -> Result<Condition, Infallible> {
        Ok(Condition::Ready)
    }
}

impl AsyncPooledObjectFactory for Dirty {
    type Object = ();
    type Error = Infallible;

    async fn create(&self) -> Result<(), Infallible> {
        Ok(())
    }

    async fn validate(&self, (): &mut ()) -> Result<(), Infallible> {
        Ok(())
    }

    fn passivate(&self, (): &mut ()) -> Result<Condition, Infallible> {
        Ok(Condition::NeedsReset)
    }

    async fn reset(&self, (): &mut ()) -> Result<Condition, Infallible> {
        Ok(Condition::Ready)
    }
}

impl TaskPool for AsyncPool<Dirty> {
    async fn with_size(size: usize) -> Self {
        AsyncPool::new(Dirty, config(size)).await.unwrap()
    }

    async fn get(&self) -> impl Send {
        AsyncPool::get(self).await.unwrap()
    }
}
