//! A queue for the database's one write lock.
//!
//! SQLite's own waiters only poll, so a busy writer starves them until they fail with "database is
//! locked". A factory's connections therefore queue here before they ask SQLite.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// How long newcomers may overtake the first waiter. Waking a thread for every write would cost
/// more than the write.
const OVERTAKE_WINDOW: Duration = Duration::from_millis(1);
/// How often a waiter checks whether it has been interrupted.
const STOP_INTERVAL: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct WriterQueue(Mutex<State>);

#[derive(Default)]
struct State {
    is_held: bool,
    /// The first waiter has waited for [`OVERTAKE_WINDOW`], so newcomers must now queue behind it.
    is_reserved: bool,
    waiters: VecDeque<Thread>,
}

impl WriterQueue {
    /// Returns false if the timeout passes or `is_stopped` is set before the lock is free.
    #[inline]
    pub fn acquire(&self, timeout: Duration, is_stopped: &AtomicBool) -> bool {
        let mut state = self.0.lock();
        if !state.is_held && !state.is_reserved {
            state.is_held = true;
            return true;
        }
        state.waiters.push_back(thread::current());
        drop(state);
        self.wait(Instant::now() + timeout, is_stopped)
    }

    #[inline]
    pub fn release(&self) {
        let mut state = self.0.lock();
        state.is_held = false;
        if state.is_reserved {
            state.waiters[0].unpark();
        }
    }

    #[cold]
    fn wait(&self, deadline: Instant, is_stopped: &AtomicBool) -> bool {
        let me = thread::current().id();
        let mut window_end = None;
        loop {
            let now = Instant::now();
            let mut state = self.0.lock();
            let mut wake_at = deadline.min(now + STOP_INTERVAL);
            let is_first = state.waiters[0].id() == me;
            if is_first {
                let window_end = *window_end.get_or_insert(now + OVERTAKE_WINDOW);
                state.is_reserved = now >= window_end.min(deadline);
                if !state.is_reserved {
                    wake_at = wake_at.min(window_end);
                }
            }
            let is_granted = is_first && state.is_reserved && !state.is_held;
            let is_stopped = is_stopped.load(Relaxed);
            if is_granted || is_stopped || now >= deadline {
                let is_granted = is_granted && !is_stopped;
                state.is_held |= is_granted;
                state.waiters.retain(|waiter| waiter.id() != me);
                if is_first {
                    state.is_reserved = false;
                    state.waiters.front().inspect(|next| next.unpark());
                }
                return is_granted;
            }
            drop(state);
            thread::park_timeout(wake_at - now);
        }
    }
}
