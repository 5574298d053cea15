//! Makes rusqlite's errors, and converts between them and this crate's.

use rusqlite::{Error, ffi};

use crate::backend;
use crate::session::FactoryError;
use crate::sql::{ErrorKind, Grade};

/// The error of a connection whose files are no longer in place.
#[cold]
pub fn moved() -> Error {
    let message = "the database's files were deleted or replaced after this connection opened them";
    Error::SqliteFailure(
        ffi::Error::new(ffi::SQLITE_READONLY_DBMOVED),
        Some(message.into()),
    )
}

pub fn busy(message: &str) -> Error {
    Error::SqliteFailure(ffi::Error::new(ffi::SQLITE_BUSY), Some(message.into()))
}

pub fn misuse(message: &str) -> Error {
    Error::SqliteFailure(ffi::Error::new(ffi::SQLITE_MISUSE), Some(message.into()))
}

#[cold]
pub fn translate(error: Error) -> backend::Error {
    use rusqlite::Error::{SqlInputError, SqliteFailure};

    let kind = match error {
        // This kind of error quotes the whole SQL, with its literals.
        SqlInputError { error, msg, .. } => return translate(SqliteFailure(error, Some(msg))),
        SqliteFailure(code, ref message) => {
            ErrorKind::from_sqlite(code.extended_code, message.as_deref().unwrap_or_default())
        }
        _ => ErrorKind::Database,
    };
    backend::Error::wrap(kind, error)
}

/// `SqliteFactory` takes the driver's error out again, and grades it itself.
#[cold]
pub fn wrap(error: Error) -> FactoryError {
    FactoryError::wrap(Grade::Transient, error)
}

/// The driver's own error, or else the lifecycle's message as one.
#[cold]
pub fn unwrap(mut error: FactoryError) -> Error {
    let native = error.take_source();
    native.unwrap_or_else(|| misuse(&error.to_string()))
}
