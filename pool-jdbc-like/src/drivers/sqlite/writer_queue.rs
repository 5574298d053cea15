//! A queue for the database's one write lock.
//!
//! SQLite's own waiters only look now and then, so a busy writer starves them until they fail with
//! "database is locked". A factory's connections therefore take turns before they ask SQLite.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// How long newcomers may overtake the first waiter. Waking a thread for every write would cost
/// more than the write.
const SLICE: Duration = Duration::from_millis(1);
/// How often a waiter looks whether it has been stopped.
const STOP_INTERVAL: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct Turnstile(Mutex<State>);

#[derive(Default)]
struct State {
    is_taken: bool,
    /// The first waiter has had enough, so the next turn is its.
    is_reserved: bool,
    waiters: VecDeque<Thread>,
}

impl Turnstile {
    /// Returns false if the turn did not come in time, or `is_stopped` was set first.
    #[inline]
    pub fn enter(&self, patience: Duration, is_stopped: &AtomicBool) -> bool {
        let mut state = self.0.lock();
        if !state.is_taken && !state.is_reserved {
            state.is_taken = true;
            return true;
        }
        state.waiters.push_back(thread::current());
        drop(state);
        self.wait(Instant::now() + patience, is_stopped)
    }

    #[inline]
    pub fn leave(&self) {
        let mut state = self.0.lock();
        state.is_taken = false;
        if state.is_reserved {
            state.waiters[0].unpark();
        }
    }

    #[cold]
    fn wait(&self, deadline: Instant, is_stopped: &AtomicBool) -> bool {
        let me = thread::current().id();
        let mut slice_end = None;
        loop {
            let now = Instant::now();
            let mut state = self.0.lock();
            let mut alarm = deadline.min(now + STOP_INTERVAL);
            let is_first = state.waiters[0].id() == me;
            if is_first {
                let slice_end = *slice_end.get_or_insert(now + SLICE);
                state.is_reserved = now >= slice_end.min(deadline);
                if !state.is_reserved {
                    alarm = alarm.min(slice_end);
                }
            }
            let has_turn = is_first && state.is_reserved && !state.is_taken;
            let is_stopped = is_stopped.load(Relaxed);
            if has_turn || is_stopped || now >= deadline {
                let has_turn = has_turn && !is_stopped;
                state.is_taken |= has_turn;
                state.waiters.retain(|waiter| waiter.id() != me);
                if is_first {
                    state.is_reserved = false;
                    state.waiters.front().inspect(|next| next.unpark());
                }
                return has_turn;
            }
            drop(state);
            thread::park_timeout(alarm - now);
        }
    }
}
