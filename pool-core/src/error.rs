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
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum PoolError {
    /// A setting breaks a rule.
    #[non_exhaustive]
    Config {
        /// The setting's name.
        setting: &'static str,
        /// The rule that it breaks.
        rule: String,
    },

    /// The borrow timed out because every object was lent, or was being reset or validated
    /// between loans by a factory that works.
    #[non_exhaustive]
    Exhausted {
        /// How long the borrower waited.
        waited: Duration,
        /// Who held the objects.
        usage: Arc<Usage>,
    },

    /// The borrow timed out because the factory's creates were failing.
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
    #[non_exhaustive]
    Stalled {
        /// How long the borrower waited.
        waited: Duration,
        /// The calls in flight.
        usage: Arc<Usage>,
    },

    /// A create failed and the pool did not wait for another: during warm-up or `fill`, with
    /// `fail_fast`, or because the factory calls the error permanent.
    #[non_exhaustive]
    Create {
        /// The failure.
        source: Cause,
    },

    /// A keyed pool's function made no factory for the key.
    #[non_exhaustive]
    Key {
        /// The function's error.
        source: Cause,
    },

    /// The borrow would have had to wait, and `max_waiters` already do.
    #[non_exhaustive]
    TooManyWaiters {
        /// The limit.
        max_waiters: usize,
    },

    /// The pool is closed.
    Closed,

    /// The pool was made before a `fork()`, and the caller is in the child.
    Forked,

    /// The pool is closed, but some objects were not destroyed in time. They still will be.
    #[non_exhaustive]
    CloseTimedOut {
        /// How long the caller waited.
        waited: Duration,
        /// What was left.
        usage: Arc<Usage>,
    },

    /// The operating system refused the pool its timer thread.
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

    /// Leaves the cause out of the message and of [`source`](Error::source), but not out of the
    /// `source` field. An error type that shows this one's whole message, and also returns it as its
    /// own source, calls this so that a report such as anyhow's gives the cause only once.
    #[must_use]
    pub fn with_hidden_cause(mut self) -> Self {
        if let Self::Unavailable { source, .. }
        | Self::Create { source }
        | Self::Key { source }
        | Self::Thread { source } = &mut self
        {
            source.is_hidden = true;
        }
        self
    }
}

impl fmt::Display for PoolError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Self::Exhausted { waited, .. }
        | Self::Unavailable { waited, .. }
        | Self::Stalled { waited, .. }
        | Self::CloseTimedOut { waited, .. } = self
        {
            write!(f, "timed out after {waited:.1?}")?;
        }
        match self {
            Self::Config { setting, rule } => write!(f, "invalid pool setting: {setting} {rule}"),
            Self::Exhausted { usage, .. } => write!(f, ": the pool is exhausted; {usage}"),
            Self::Unavailable { .. } => f.write_str(": creating objects is failing"),
            Self::Stalled { usage, .. } => write!(f, ": no object got through in time; {usage}"),
            Self::CloseTimedOut { usage, .. } => {
                write!(f, " waiting for the pool to close; {usage}")
            }
            Self::Create { .. } => f.write_str("could not create an object"),
            Self::Key { .. } => f.write_str("no factory for this key"),
            Self::TooManyWaiters { max_waiters } => write!(
                f,
                "no object is ready and the wait queue is full (max_waiters is {max_waiters})"
            ),
            Self::Closed => f.write_str("the pool is closed"),
            Self::Forked => {
                f.write_str("the pool belongs to the parent process: make a new one after fork()")
            }
            Self::Thread { .. } => f.write_str("could not start the pool's timer thread"),
        }?;
        self.source().map_or(Ok(()), |cause| write!(f, ": {cause}"))
    }
}

impl Error for PoolError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        match self {
            Self::Unavailable { source, .. }
            | Self::Create { source }
            | Self::Key { source }
            | Self::Thread { source }
                if !source.is_hidden =>
            {
                Some(&**source)
            }
            _ => None,
        }
    }
}

/// One error, shared by everyone that it affected. It dereferences to the error itself.
#[derive(Clone)]
pub struct Cause {
    error: Arc<dyn Error + Send + Sync>,
    is_hidden: bool,
}

impl Cause {
    pub(crate) fn new(error: impl Into<BoxError>) -> Self {
        Self {
            error: error.into().into(),
            is_hidden: false,
        }
    }
}

impl Deref for Cause {
    type Target = dyn Error + Send + Sync;

    fn deref(&self) -> &Self::Target {
        &*self.error
    }
}

impl fmt::Debug for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.error, f)
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.error, f)
    }
}
