//! Waiting on a thread, so that the blocking pool can run the async pool's futures.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// A waker for the thread that made it.
pub(crate) struct Signal {
    woken: AtomicBool,
    thread: Thread,
}

impl Signal {
    pub fn new() -> Arc<Self> {
        Arc::new(Self {
            woken: false.into(),
            thread: thread::current(),
        })
    }

    pub fn is_woken(&self) -> bool {
        self.woken.load(Relaxed)
    }

    /// Returns whether the signal was woken, and resets it.
    pub fn take(&self) -> bool {
        self.woken.swap(false, Acquire)
    }

    /// Sleeps until it is woken, or returns false at the deadline.
    pub fn wait(&self, deadline: Option<Instant>) -> bool {
        while !self.take() {
            match deadline.map(|at| at.saturating_duration_since(Instant::now())) {
                None => thread::park(),
                Some(Duration::ZERO) => return false,
                Some(left) => thread::park_timeout(left),
            }
        }
        true
    }

    /// Polls after each wake-up until there is a result. It also polls once when `timeout` passes,
    /// so that a deadline is noticed even if the timer thread is held up.
    pub fn drive<R>(
        self: &Arc<Self>,
        timeout: Duration,
        mut poll: impl FnMut(&Waker) -> Poll<R>,
    ) -> R {
        let waker = Waker::from(Arc::clone(self));
        let mut deadline = None;
        loop {
            if let Poll::Ready(output) = poll(&waker) {
                return output;
            }
            let deadline = deadline.get_or_insert_with(|| Instant::now().checked_add(timeout));
            if !self.wait(*deadline) {
                *deadline = None;
            }
        }
    }
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.woken.store(true, Release);
        self.thread.unpark();
    }
}

/// Runs a future on this thread, as [`Signal::drive`] does.
pub(crate) fn block_on<F: Future>(future: F, timeout: Duration) -> F::Output {
    let mut future = pin!(future);
    Signal::new().drive(timeout, |waker| {
        future.as_mut().poll(&mut Context::from_waker(waker))
    })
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
