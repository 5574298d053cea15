//! The kinds of error that each dialect's codes are sorted into.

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

/// What the pool should do about a failed login, or a failure of one of its own statements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grade {
    /// The failure concerns this attempt only.
    Transient,
    /// The server or the way to it is gone, so other connections are suspect.
    Fatal,
    /// Trying again would fail in the same way.
    Permanent,
}
