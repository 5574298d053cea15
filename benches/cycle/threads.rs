//! Blocking pools under threads.

use std::hint::black_box;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use crate::measure::{Report, Results, Row, Run, Score};
use crate::peers::{Bare, BlockingPool, NoOp, Ours, R2d2, config};

#[derive(Clone, Copy)]
enum Cycle {
    Empty,
    /// About 150 ns of arithmetic while holding.
    Work,
    Sleep,
    /// Borrow this many, then return them all.
    Hold(usize),
    ReturnElsewhere,
}

pub fn run(report: &Report) {
    let row = |what: &str, cycle, threads: usize, objects: usize| {
        report.row(&Row {
            title: format!("threads: {threads}, objects: {objects}, {what}"),
            has_waits: threads > objects,
            length: Duration::from_millis(match cycle {
                Cycle::Sleep => 500,
                _ => 200,
            }),
            contenders: &[
                ("pool-core", &|run| go::<Ours>(run, cycle, threads, objects)),
                ("r2d2", &|run| go::<R2d2>(run, cycle, threads, objects)),
                ("(no lanes)", &|run| {
                    let pool = Ours::new(NoOp, config(objects).lifo(false)).unwrap();
                    on_threads(run, threads, |_| worker(&pool, run, cycle))
                }),
                ("(bare mutex)", &|run| {
                    go::<Bare>(run, cycle, threads, objects)
                }),
            ],
        });
    };
    for (what, cycle) in [("empty cycle", Cycle::Empty), ("work", Cycle::Work)] {
        for threads in [1, 2, 8, 32] {
            row(what, cycle, threads, 8);
        }
    }
    row("two held", Cycle::Hold(2), 1, 8);
    row("two held", Cycle::Hold(2), 2, 8);
    row("returned on another thread", Cycle::ReturnElsewhere, 1, 8);
    row("held for 1 ms", Cycle::Sleep, 64, 8);
    row("empty cycle", Cycle::Empty, 1, 10_000);
    row("all held", Cycle::Hold(8), 1, 8);
    row("all held", Cycle::Hold(10_000), 1, 10_000);
}

fn go<P: BlockingPool>(run: &Run, cycle: Cycle, threads: usize, objects: usize) -> Results {
    let pool = P::with_size(objects);
    on_threads(run, threads, |_| worker(&pool, run, cycle))
}

/// Runs numbered workers for the length of a run.
pub fn on_threads(run: &Run, threads: usize, worker: impl Fn(usize) -> Score + Sync) -> Results {
    let worker = &worker;
    thread::scope(|scope| {
        let spawn = |number| scope.spawn(move || worker(number));
        let workers: Vec<_> = (0..threads).map(spawn).collect();
        let window = run.conduct();
        let scores = workers.into_iter().map(|worker| worker.join().unwrap());
        (window, scores.collect())
    })
}

pub fn empty_cycles<T>(run: &Run, borrow: impl FnMut() -> T) -> Score {
    repeat(run, borrow, |object| _ = black_box(&object))
}

fn worker(pool: &impl BlockingPool, run: &Run, cycle: Cycle) -> Score {
    let borrow = || pool.get();
    match cycle {
        Cycle::Empty => empty_cycles(run, borrow),
        Cycle::Work => repeat(run, borrow, |_object| {
            (0..250).fold(1_u64, |sum, n| black_box(sum.wrapping_mul(31) ^ n));
        }),
        Cycle::Sleep => repeat(run, borrow, |_object| {
            thread::sleep(Duration::from_millis(1));
        }),
        Cycle::Hold(count) => {
            let mut held = Vec::with_capacity(count);
            repeat(run, borrow, |object| {
                held.push(object);
                if held.len() == count {
                    held.clear();
                }
            })
        }
        Cycle::ReturnElsewhere => thread::scope(|scope| {
            let (send, receive) = mpsc::channel();
            scope.spawn(|| receive.into_iter().for_each(drop));
            repeat(run, borrow, move |object| send.send(object).unwrap())
        }),
    }
}

#[inline(never)]
pub fn repeat<T>(run: &Run, mut borrow: impl FnMut() -> T, mut use_it: impl FnMut(T)) -> Score {
    let mut score = Score::new(run);
    // Two loops, so that the one for throughput carries nothing but its count.
    if run.times_waits {
        while score.count(run) {
            let asked = Instant::now();
            let object = borrow();
            score.record_wait(run, asked);
            use_it(object);
        }
    } else {
        while score.count(run) {
            use_it(borrow());
        }
    }
    score
}
