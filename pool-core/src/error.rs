//! The pool's errors. Each carries the facts needed to diagnose it.

use std::error::Error;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use crate::factory::BoxError;
use crate::stats::Usage;

/// Why a pool could not do what was asked.
///
/// Where the factory failed, [`source`](Error::source) is the factory's own error, so it downcasts.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PoolError {
    /// A setting breaks a rule.
    #[error("invalid pool setting: {setting} {rule}")]
    #[non_exhaustive]
    Config {
        /// The setting's name.
        setting: &'static str,
        /// The rule that it breaks.
        rule: String,
    },

    /// The borrow timed out because every object was lent, or was being reset or validated
    /// between loans by a factory that works.
    #[error("timed out after {waited:.1?}: the pool is exhausted; {usage}")]
    #[non_exhaustive]
    Exhausted {
        /// How long the borrower waited.
        waited: Duration,
        /// Who held the objects.
        usage: Arc<Usage>,
    },

    /// The borrow timed out because the factory's creates were failing.
    #[error("timed out after {waited:.1?}: creating objects is failing: {source}")]
    #[non_exhaustive]
    Unavailable {
        /// How long the borrower waited.
        waited: Duration,
        /// The latest failure.
        source: Cause,
    },

    /// The borrow timed out while the factory was still creating or destroying, while its
    /// validations or resets were failing or unusually slow, or because the borrower's task was not
    /// polled in time.
    #[error("timed out after {waited:.1?}: no object got through in time; {usage}")]
    #[non_exhaustive]
    Stalled {
        /// How long the borrower waited.
        waited: Duration,
        /// The calls in flight.
        usage: Arc<Usage>,
    },

    /// A create failed and the pool did not wait for another: during warm-up or `fill`, with
    /// `fail_fast`, or because the factory calls the error permanent.
    #[error("could not create an object: {source}")]
    #[non_exhaustive]
    Create {
        /// The failure.
        source: Cause,
    },

    /// A keyed pool's function made no factory for the key.
    #[error("no factory for this key: {source}")]
    #[non_exhaustive]
    Key {
        /// The function's error.
        source: Cause,
    },

    /// The borrow would have had to wait, and `max_waiters` already do.
    #[error("no object is ready and the wait queue is full (max_waiters is {max_waiters})")]
    #[non_exhaustive]
    TooManyWaiters {
        /// The limit.
        max_waiters: usize,
    },

    /// The pool is closed.
    #[error("the pool is closed")]
    Closed,

    /// The pool was made before a `fork()`, and the caller is in the child.
    #[error("the pool belongs to the parent process: make a new one after fork()")]
    Forked,

    /// The pool is closed, but some objects were not destroyed in time. They still will be.
    #[error("timed out after {waited:.1?} waiting for the pool to close; {usage}")]
    #[non_exhaustive]
    CloseTimedOut {
        /// How long the caller waited.
        waited: Duration,
        /// What was left.
        usage: Arc<Usage>,
    },

    /// The operating system refused the pool its timer thread.
    #[error("could not start the pool's timer thread: {source}")]
    #[non_exhaustive]
    Thread {
        /// The operating system's error.
        source: Cause,
    },
}

impl PoolError {
    /// Whether a deadline passed, for whichever reason.
    pub fn is_timeout(&self) -> bool {
        matches!(
            self,
            Self::Exhausted { .. }
                | Self::Unavailable { .. }
                | Self::Stalled { .. }
                | Self::CloseTimedOut { .. }
        )
    }
}

/// One error, shared by everyone that it affected. It dereferences to the error itself.
// This type does not implement `Error`, so that `source()` returns the error inside it.
#[derive(Clone)]
pub struct Cause(Arc<dyn Error + Send + Sync>);

impl Cause {
    pub(crate) fn new(error: impl Into<BoxError>) -> Self {
        Self(error.into().into())
    }
}

impl Deref for Cause {
    type Target = dyn Error + Send + Sync;

    fn deref(&self) -> &Self::Target {
        &*self.0
    }
}

impl fmt::Debug for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0, f)
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}
