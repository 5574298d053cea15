//! MySQL's errors, as a data source's or a factory's.

use std::fmt;
use std::time::Duration;

use mysql_async::{DriverError, IoError};
use pool_net::tls::is_bad_certificate;

use crate::backend::{Error, ErrorKind};
use crate::session::FactoryError;
use crate::sql::{Grade, mysql};

/// It is inside the I/O error for `query_timeout`, and tells that from a socket's own timeout.
#[derive(Debug)]
pub struct QueryTimeout(pub Duration);

impl fmt::Display for QueryTimeout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "the statement took longer than {:?} (query_timeout)",
            self.0
        )
    }
}

impl std::error::Error for QueryTimeout {}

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
        Io(IoError::Io(io)) if io.get_ref().is_some_and(|it| it.is::<QueryTimeout>()) => {
            return Error::new(ErrorKind::Timeout, io).caused_by(error);
        }
        error if is_fatal(error) => ErrorKind::ConnectionLost,
        Server(reply) => ErrorKind::from_mysql(reply.code, &reply.state, &reply.message),
        _ => ErrorKind::Database,
    };
    match &error {
        Server(reply) => Error::new(kind, &reply.message).with_sql_state(&reply.state),
        other => Error::new(kind, other),
    }
    .caused_by(error)
}

pub fn is_fatal(error: &mysql_async::Error) -> bool {
    use DriverError::{
        BadCompressedPacketHeader, ConnectionClosed, PacketOutOfOrder, UnexpectedPacket,
    };
    match error {
        mysql_async::Error::Server(reply) => mysql::ends_session(reply.code, &reply.state),
        mysql_async::Error::Driver(error) => matches!(
            error,
            BadCompressedPacketHeader
                | ConnectionClosed
                | PacketOutOfOrder
                | UnexpectedPacket { .. }
        ),
        mysql_async::Error::Io(error) => matches!(error, IoError::Io(_)),
        mysql_async::Error::Other(_) | mysql_async::Error::Url(_) => false,
    }
}

/// Grades the failure of a login or of one of the pool's own statements.
pub fn grade(error: mysql_async::Error) -> FactoryError {
    let grade = match &error {
        mysql_async::Error::Io(IoError::Io(io)) if is_bad_certificate(io) => Grade::Permanent,
        mysql_async::Error::Server(reply) => mysql::grade(reply.code, &reply.state),
        error if is_fatal(error) => Grade::Fatal,
        _ => Grade::Permanent,
    };
    FactoryError::wrap(grade, error)
}
