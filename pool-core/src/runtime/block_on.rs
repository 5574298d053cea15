//! Waiting on a thread, so that the blocking pool can run the async pool's futures.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

struct Signal {
    woken: AtomicBool,
    thread: Thread,
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.woken.store(true, Release);
        self.thread.unpark();
    }
}

/// Runs a future on this thread. Once it has been pending for `timeout` it is polled unwoken, so
/// that it can notice its deadline even if the timer thread is held up.
pub(crate) fn block_on<F: Future>(future: F, timeout: Duration) -> F::Output {
    let signal = Arc::new(Signal {
        woken: false.into(),
        thread: thread::current(),
    });
    let waker = Waker::from(Arc::clone(&signal));
    let mut future = pin!(future);
    let mut deadline = None;
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return output;
        }
        let deadline = deadline.get_or_insert_with(|| Instant::now().checked_add(timeout));
        spin_until(|| signal.woken.load(Relaxed));
        while !signal.woken.swap(false, Acquire) {
            match deadline.map(|at| at.saturating_duration_since(Instant::now())) {
                None => thread::park(),
                Some(left) if !left.is_zero() => thread::park_timeout(left),
                Some(_) => {
                    *deadline = None;
                    break;
                }
            }
        }
    }
}

/// Spins for about as long as going to sleep and waking up would take.
pub(super) fn spin_until(done: impl Fn() -> bool) {
    for _ in 0..200 {
        if done() {
            return;
        }
        std::hint::spin_loop();
    }
}
