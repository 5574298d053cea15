//! Long queues and large pools.

use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Waker};
use std::thread;
use std::time::{Duration, Instant};

use pool_core::{KeyedPool, KeyedPoolConfig};

use crate::measure::Report;
use crate::peers::{Asyncband, Bb8, BlockingPool, Deadpool, NoOp, Ours, OursAsync, R2d2, TaskPool};
use crate::slow::time;
use crate::tasks::runtime;

const LARGE: usize = 10_000;

pub fn run(report: &Report) {
    for count in [10_000, 100_000] {
        let title = format!("waiters: {count} queued, half cancelled, half served, each");
        report.times(
            &title,
            &[
                ("pool-core", &|| per_waiter::<OursAsync>(count)),
                ("deadpool", &|| per_waiter::<Deadpool>(count)),
                ("bb8", &|| per_waiter::<Bb8>(count)),
                ("asyncband", &|| per_waiter::<Asyncband>(count)),
            ],
        );
    }
    report.times(
        "large: statistics of 10000 objects under load",
        &[
            ("pool-core", &|| {
                under_load::<Ours, _>(|pool| pool.stats()).0
            }),
            ("r2d2", &|| under_load::<R2d2, _>(R2d2::state).0),
            ("(longest wait)", &|| {
                under_load::<Ours, _>(|pool| pool.stats()).1
            }),
        ],
    );
    report.times(
        "large: shrink of 10000 objects under load",
        &[
            ("pool-core", &|| {
                under_load::<Ours, _>(|pool| pool.shrink()).0
            }),
            ("(longest wait)", &|| {
                under_load::<Ours, _>(|pool| pool.shrink()).1
            }),
        ],
    );
    let keyed = || KeyedPool::new(|_: &usize| Ok(NoOp), KeyedPoolConfig::new(32)).unwrap();
    let visit = |pool: &KeyedPool<_, _>| (0..LARGE).for_each(|key| drop(pool.get(&key).unwrap()));
    report.times(
        "large: 10000 new keys under a cap of 32",
        &[
            ("each key", &|| {
                let pool = keyed();
                time(|| visit(&pool)) / LARGE as u32
            }),
            ("(statistics)", &|| {
                let pool = keyed();
                visit(&pool);
                time(|| pool.stats())
            }),
        ],
    );
}

fn per_waiter<P: TaskPool>(count: u32) -> Duration {
    let runtime = runtime();
    let (pool, _inside) = (runtime.block_on(P::with_size(1)), runtime.enter());
    let held = runtime.block_on(pool.get());
    let mut context = Context::from_waker(Waker::noop());
    let mut borrows: Vec<_> = (0..count).map(|_| Box::pin(pool.get())).collect();

    let start = Instant::now();
    for borrow in &mut borrows {
        assert!(pin!(borrow).poll(&mut context).is_pending());
    }
    let mut keep = [true, false].into_iter().cycle();
    borrows.retain(|_| keep.next().unwrap());
    drop(held);
    for borrow in &mut borrows {
        while borrow.as_mut().poll(&mut context).is_pending() {}
    }
    start.elapsed() / count
}

/// How long the call takes while another thread borrows and returns, and that thread's longest cycle
/// from then until a little after.
fn under_load<P: BlockingPool, R>(call: impl FnOnce(&P) -> R) -> (Duration, Duration) {
    let (pool, is_over) = (P::with_size(LARGE), AtomicBool::new(false));
    let settle = || thread::sleep(Duration::from_millis(10));
    thread::scope(|scope| {
        let borrower = scope.spawn(|| {
            let mut longest = Duration::ZERO;
            while !is_over.load(Relaxed) {
                longest = longest.max(time(|| drop(pool.get())));
            }
            longest
        });
        settle();
        let took = time(|| call(&pool));
        settle();
        is_over.store(true, Relaxed);
        (took, borrower.join().unwrap())
    })
}
