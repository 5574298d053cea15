//! Makes rusqlite's errors, and converts between them and this crate's.

use std::ffi::c_int;

use rusqlite::Error::{self, SqlInputError, SqliteFailure};
use rusqlite::ffi;

use crate::backend;
use crate::session::FactoryError;
use crate::sql::{ErrorKind, Grade};

/// An error that looks like one of SQLite's own, with this result code.
pub fn failure(code: c_int, message: &str) -> Error {
    SqliteFailure(ffi::Error::new(code), Some(message.into()))
}

/// The error of a connection whose files are no longer in place.
#[cold]
pub fn files_moved() -> Error {
    let message = "the database's files were deleted or replaced after this connection opened them";
    failure(ffi::SQLITE_READONLY_DBMOVED, message)
}

#[cold]
pub fn translate(error: Error) -> backend::Error {
    let kind = match error {
        // This kind of error quotes the whole SQL, whose literals may be secret.
        SqlInputError { error, msg, .. } => return translate(SqliteFailure(error, Some(msg))),
        SqliteFailure(code, ref message) => {
            ErrorKind::from_sqlite(code.extended_code, message.as_deref().unwrap_or_default())
        }
        _ => ErrorKind::Database,
    };
    backend::Error::wrap(kind, error)
}

/// Carries an error through the lifecycle. The grade is unused, because `SqliteFactory` takes the
/// error out again with [`into_native`] and grades it itself.
#[cold]
pub fn wrap(error: Error) -> FactoryError {
    FactoryError::wrap(Grade::Transient, error)
}

/// Takes the driver's own error back out, or makes one with the same message and grade.
#[cold]
pub fn into_native(mut error: FactoryError) -> Error {
    match error.take_source() {
        // Only `after_connect` gets here with this kind, which quotes SQL that may hold a key.
        Some(SqlInputError { error, msg, .. }) => {
            SqliteFailure(error, Some(format!("after_connect failed: {msg}")))
        }
        Some(native) => native,
        None if error.is_permanent() => failure(ffi::SQLITE_MISUSE, &error.to_string()),
        None => failure(ffi::SQLITE_IOERR, &error.to_string()),
    }
}
