//! The one error type of a data source.

use std::fmt;

use pool_core::{BoxError, PoolError};

use crate::session::FactoryError;
use crate::sql::{ErrorKind, Grade, postgres};

/// The result of a data source's calls.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a data source's call failed.
///
/// Match on its [`kind`](Self::kind). Its [`source`](std::error::Error::source) is the driver's,
/// the pool's or the filter's own error, so it downcasts.
pub struct Error(Box<Details>);

struct Details {
    kind: ErrorKind,
    message: String,
    sql_state: Option<String>,
    source: Option<BoxError>,
}

impl Error {
    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The server's five-character SQLSTATE. SQLite has none.
    pub fn sql_state(&self) -> Option<&str> {
        self.0.sql_state.as_deref()
    }

    /// An error for a [`Backend`](crate::backend::Backend) to return. The message should quote no
    /// parameter or row, since those may be secret.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.to_string(),
            sql_state: None,
            source: None,
        }))
    }

    /// An error whose message is that of its source.
    pub fn wrap(kind: ErrorKind, source: impl Into<BoxError>) -> Self {
        let source = source.into();
        Self::new(kind, &source).caused_by(source)
    }

    /// Sets its source.
    #[must_use]
    pub fn caused_by(mut self, source: impl Into<BoxError>) -> Self {
        self.0.source = Some(source.into());
        self
    }

    /// Sets its SQLSTATE.
    #[must_use]
    pub fn with_sql_state(mut self, sql_state: &str) -> Self {
        self.0.sql_state = Some(sql_state.into());
        self
    }

    /// The error for a parameter, counted from 0, that cannot be bound. It leaves the value out,
    /// since that may be a secret.
    #[cold]
    pub fn parameter(index: usize, reason: impl fmt::Display) -> Self {
        let message = format_args!("cannot bind parameter {}: {reason}", index + 1);
        Self::new(ErrorKind::Conversion, message)
    }

    /// Fails unless a statement is given as many parameters as it takes.
    #[inline]
    pub fn check_parameter_count(wanted: usize, given: usize) -> Result<()> {
        if wanted == given {
            return Ok(());
        }
        let message = format_args!("the statement takes {wanted} parameters, and got {given}");
        Err(Self::new(ErrorKind::Misuse, message))
    }
}

impl From<PoolError> for Error {
    fn from(error: PoolError) -> Self {
        let kind = match error {
            PoolError::Config { .. } => ErrorKind::Config,
            PoolError::Exhausted { .. } | PoolError::TooManyWaiters { .. } => {
                ErrorKind::PoolExhausted
            }
            PoolError::Closed | PoolError::CloseTimedOut { .. } | PoolError::Forked => {
                ErrorKind::Closed
            }
            _ => ErrorKind::Unavailable,
        };
        Self::new(kind, &error).caused_by(error.with_hidden_cause())
    }
}

/// Lets a driver's [`Session`](crate::session::Session) use the calls of its back end.
impl From<Error> for FactoryError {
    fn from(error: Error) -> Self {
        let grade = match error.kind() {
            ErrorKind::ConnectionLost => Grade::Fatal,
            ErrorKind::Timeout | ErrorKind::TransactionConflict => Grade::Transient,
            // The classes of SQLSTATE for a lost or refused connection are the same on MySQL.
            _ => error.sql_state().map_or(Grade::Permanent, postgres::grade),
        };
        Self::wrap(grade, error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

/// Leaves out the source, in which a driver may quote the statement or a row.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Error")
            .field("kind", &self.0.kind)
            .field("message", &self.0.message)
            .field("sql_state", &self.0.sql_state)
            .finish_non_exhaustive()
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}
