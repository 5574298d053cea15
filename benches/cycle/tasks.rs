//! Async pools under tasks, on tokio with two workers.

use std::hint::black_box;
use std::time::{Duration, Instant};

use tokio::runtime::Runtime;

use crate::measure::{Report, Results, Row, Run, Score};
use crate::peers::{Asyncband, Bb8, Deadpool, Mobc, OursAsync, TaskPool};

const OBJECTS: usize = 8;

pub fn run(report: &Report) {
    for (tasks, yields) in [(1, false), (2, false), (8, true), (64, true), (1024, true)] {
        let what = if yields { "yielding" } else { "empty cycle" };
        report.row(&Row {
            title: format!("tasks: {tasks}, objects: {OBJECTS}, {what}"),
            has_waits: yields,
            length: Duration::from_millis(200),
            contenders: &[
                ("pool-core", &|run| go::<OursAsync>(run, tasks, yields)),
                ("deadpool", &|run| go::<Deadpool>(run, tasks, yields)),
                ("bb8", &|run| go::<Bb8>(run, tasks, yields)),
                ("mobc", &|run| go::<Mobc>(run, tasks, yields)),
                ("asyncband", &|run| go::<Asyncband>(run, tasks, yields)),
            ],
        });
    }
}

fn go<P: TaskPool>(run: &'static Run, tasks: usize, yields: bool) -> Results {
    let work = |pool, _, score| worker(pool, run, yields, score);
    on_tasks(run, tasks, P::with_size(OBJECTS), work)
}

pub fn runtime() -> Runtime {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.worker_threads(2).enable_time().build().unwrap()
}

/// Makes a pool, and runs numbered workers on it for the length of a run.
pub fn on_tasks<P: Clone, W: Future<Output = Score> + Send + 'static>(
    run: &Run,
    tasks: usize,
    pool: impl Future<Output = P>,
    worker: impl Fn(P, usize, Score) -> W,
) -> Results {
    let runtime = runtime();
    let pool = runtime.block_on(pool);
    let scores: Vec<_> = (0..tasks).map(|_| Score::new(run)).collect();
    let spawn = |(number, score)| runtime.spawn(worker(pool.clone(), number, score));
    let workers: Vec<_> = scores.into_iter().enumerate().map(spawn).collect();
    let window = run.conduct();
    let join = |worker| Result::unwrap(runtime.block_on(worker));
    (window, workers.into_iter().map(join).collect())
}

pub async fn worker(
    pool: impl TaskPool,
    run: &'static Run,
    yields: bool,
    mut score: Score,
) -> Score {
    while score.count(run) {
        let asked = run.times_waits.then(Instant::now);
        let object = pool.get().await;
        if let Some(asked) = asked {
            score.record_wait(run, asked);
        }
        if yields {
            tokio::task::yield_now().await;
        }
        black_box(&object);
    }
    score
}
