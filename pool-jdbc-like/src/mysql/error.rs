//! MySQL's errors, as a data source's.

use mysql_async::IoError;

use super::link::is_fatal;
use crate::{Error, ErrorKind};

/// The number of the server's error, if it is one.
pub fn code(error: &mysql_async::Error) -> Option<u16> {
    match error {
        mysql_async::Error::Server(reply) => Some(reply.code),
        _ => None,
    }
}

#[cold]
pub fn translate(error: mysql_async::Error) -> Error {
    use mysql_async::Error::{Io, Server};

    let kind = match &error {
        Io(IoError::Io(io))
            if io.kind() == std::io::ErrorKind::TimedOut && io.get_ref().is_some() =>
        {
            return Error::new(ErrorKind::Timeout, io).caused_by(error);
        }
        error if is_fatal(error) => ErrorKind::ConnectionLost,
        Server(reply) => match reply.code {
            1022 | 1062 | 1169 | 1586 => ErrorKind::UniqueViolation,
            1216 | 1217 | 1451 | 1452 => ErrorKind::ForeignKeyViolation,
            // The last is a missing value without a default.
            1048 | 1263 | 1364 => ErrorKind::NotNullViolation,
            // MySQL's and MariaDB's.
            3819 => ErrorKind::CheckViolation,
            4025 if reply.state == "23000" => ErrorKind::CheckViolation,
            // A row that changed after the snapshot, and a deadlock.
            1020 | 1213 => ErrorKind::TransactionConflict,
            // A lock wait, KILL QUERY, each server's statement timeout, and NOWAIT.
            1205 | 1317 | 1969 | 3024 | 3572 => ErrorKind::Timeout,
            1792 | 1836 | 1874 => ErrorKind::ReadOnly,
            1290 if reply.message.contains("read-only") => ErrorKind::ReadOnly,
            _ => ErrorKind::Database,
        },
        _ => ErrorKind::Database,
    };
    match &error {
        Server(reply) => Error::new(kind, &reply.message).in_state(&reply.state),
        other => Error::new(kind, other),
    }
    .caused_by(error)
}
