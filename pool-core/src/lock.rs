//! The standard mutex, without poisoning.
//!
//! parking_lot is unsafe to use after a fork. It lists all sleeping threads in one table for the
//! process, and the child inherits the entries of threads that are gone, so even a new pool can
//! hang.

use std::sync::{self, Condvar, MutexGuard, PoisonError};
use std::time::Duration;

#[derive(Default)]
pub(crate) struct Mutex<T>(sync::Mutex<T>);

impl<T> Mutex<T> {
    pub fn new(value: T) -> Self {
        Self(sync::Mutex::new(value))
    }

    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Sleeps until `signal` is notified, and says whether the timeout passed first.
pub(crate) fn wait<'a, T>(
    signal: &Condvar,
    guard: MutexGuard<'a, T>,
    timeout: Duration,
) -> (MutexGuard<'a, T>, bool) {
    let woken = signal.wait_timeout(guard, timeout);
    let (guard, outcome) = woken.unwrap_or_else(PoisonError::into_inner);
    (guard, outcome.timed_out())
}
