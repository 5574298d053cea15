//! Turning mysql_async's errors into a data source's or a factory's.

use std::time::Duration;

use mysql_async::DriverError::{self, BadCompressedPacketHeader, ConnectionClosed};
use mysql_async::Error::{Driver, Io, Other, Server, Url};
use mysql_async::IoError;
use pool_net::tls::is_bad_certificate;

use crate::backend::{Error, ErrorKind};
use crate::session::FactoryError;
use crate::sql::{Grade, mysql};

/// The cause inside the I/O error for `query_timeout`, which tells it from a socket's timeout.
#[derive(Debug, thiserror::Error)]
#[error("the statement took longer than {0:?} (query_timeout)")]
pub struct QueryTimeout(pub Duration);

/// The number of the server's error, if it is one.
pub fn code(error: &mysql_async::Error) -> Option<u16> {
    match error {
        Server(reply) => Some(reply.code),
        _ => None,
    }
}

#[cold]
pub fn translate(error: mysql_async::Error) -> Error {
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

/// Whether the connection is lost, or out of step with the server.
pub fn is_fatal(error: &mysql_async::Error) -> bool {
    match error {
        Server(reply) => mysql::ends_session(reply.code, &reply.state),
        Driver(BadCompressedPacketHeader | ConnectionClosed) | Io(IoError::Io(_)) => true,
        Driver(DriverError::PacketOutOfOrder | DriverError::UnexpectedPacket { .. }) => true,
        Driver(_) | Io(_) | Other(_) | Url(_) => false,
    }
}

/// Grades the failure of a login or of one of the pool's own statements.
pub fn grade(error: mysql_async::Error) -> FactoryError {
    let grade = match &error {
        Io(IoError::Io(io)) if is_bad_certificate(io) => Grade::Permanent,
        Server(reply) => mysql::grade(reply.code, &reply.state),
        error if is_fatal(error) => Grade::Fatal,
        _ => Grade::Permanent,
    };
    FactoryError::wrap(grade, error)
}
