//! The cost of a waiter in a long queue.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use crate::measure::{RUNS, Report, median};
use crate::peers::{BlockingPool, Ours};

pub fn run(report: &Report) {
    let title = "waiters: queued, every other one cancelled, the rest served";
    if !report.wants(title) {
        return;
    }
    println!("{title}");
    for waiters in [10_000, 100_000] {
        let nanos = median(&[(); RUNS], |()| nanos_per_waiter(waiters));
        println!("  {waiters:<14}{nanos:>12.0} ns each");
    }
}

fn nanos_per_waiter(waiters: usize) -> f64 {
    let pool = Ours::with_size(1);
    let held = pool.get().unwrap();
    let mut context = Context::from_waker(Waker::noop());
    let mut borrows: Vec<_> = (0..waiters).map(|_| pool.get_async()).collect();

    let start = Instant::now();
    for borrow in &mut borrows {
        assert!(Pin::new(borrow).poll(&mut context).is_pending());
    }
    let mut keep = [true, false].into_iter().cycle();
    borrows.retain(|_| keep.next().unwrap());
    drop(held);
    for borrow in &mut borrows {
        let served = Pin::new(borrow).poll(&mut context);
        assert!(matches!(served, Poll::Ready(Ok(_))));
    }
    start.elapsed().as_nanos() as f64 / waiters as f64
}
