//! The one error type of a data source.

use std::fmt;

use pool_core::{BoxError, PoolError};

use crate::ConfigError;

/// The result of a data source's calls.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in terms that mean the same on every database.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting or the URL is wrong.
    Config,
    /// Every connection was lent, or being cleaned or checked between loans, for as long as this
    /// borrower could wait. Or too many were waiting.
    PoolExhausted,
    /// No connection could be made or checked in time: the server is down, or refuses the login.
    Unavailable,
    /// The data source is closed, or was still lending when the time to close it ran out.
    Closed,
    /// The connection broke. The statement may have run.
    ConnectionLost,
    /// The statement was stopped, because it ran or waited for a lock too long or was cancelled.
    Timeout,
    /// A primary key or unique constraint was violated.
    UniqueViolation,
    /// A foreign key was violated.
    ForeignKeyViolation,
    /// A column that may not be null was.
    NotNullViolation,
    /// A check constraint was violated.
    CheckViolation,
    /// A deadlock or a serialization failure. Running the whole transaction again may succeed.
    TransactionConflict,
    /// An earlier statement has spoilt or ended the transaction, which can only be rolled back.
    TransactionAborted,
    /// A rollback could not undo all of the work: a statement had committed it, as MySQL's DDL does,
    /// or it went into a table without transactions.
    RollbackIncomplete,
    /// A write in a read-only transaction, session or database.
    ReadOnly,
    /// Any other error from the database, such as bad syntax.
    Database,
    /// A row was required and there was none.
    NoRows,
    /// At most one row was expected.
    TooManyRows,
    /// A column or parameter does not fit the type that it was to become.
    Conversion,
    /// A filter or `transaction_pooler` refused the statement, which did not run.
    Refused,
    /// The call makes no sense, as with too few parameters or a column that does not exist.
    Misuse,
}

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

    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.to_string(),
            sql_state: None,
            source: None,
        }))
    }

    /// An error that says what its source says.
    pub(crate) fn wrap(kind: ErrorKind, source: impl Into<BoxError>) -> Self {
        let source = source.into();
        Self::new(kind, &source).caused_by(source)
    }

    pub(crate) fn caused_by(mut self, source: impl Into<BoxError>) -> Self {
        self.0.source = Some(source.into());
        self
    }

    #[cfg(feature = "_server")]
    pub(crate) fn in_state(mut self, sql_state: &str) -> Self {
        self.0.sql_state = Some(sql_state.into());
        self
    }

    /// Like every message made here, it leaves the value out: that may be a secret.
    #[cold]
    pub(crate) fn parameter(index: usize, reason: impl fmt::Display) -> Self {
        let message = format_args!("cannot bind parameter {}: {reason}", index + 1);
        Self::new(ErrorKind::Conversion, message)
    }

    #[inline]
    pub(crate) fn check_parameter_count(wanted: usize, given: usize) -> Result<()> {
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
        Self::wrap(kind, error)
    }
}

impl From<ConfigError> for Error {
    fn from(error: ConfigError) -> Self {
        Self::wrap(ErrorKind::Config, error)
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
