//! PostgreSQL's errors, as a data source's.

use std::error::Error as _;

use futures_util::FutureExt;
use pool_core::BoxError;
use tokio_postgres::config::SslMode;
use tokio_postgres::error::{DbError, Severity};
use tokio_postgres::{Config, NoTls};

use super::framing::frame;
use crate::{Error, ErrorKind};

#[cold]
pub fn lost(reason: impl Into<BoxError>) -> Error {
    Error::wrap(ErrorKind::ConnectionLost, reason)
}

/// From the body of an ErrorResponse. An error's source is the driver's own, which only the driver can make: so
/// it gets the message as the answer to a login in memory.
#[cold]
pub fn refusal(body: &[u8]) -> Error {
    let message = frame(b'E', body);
    let mut config = Config::new();
    config.user("").ssl_mode(SslMode::Disable);
    let login = config.connect_raw(tokio::io::join(&message[..], Vec::new()), NoTls);
    let error = login.now_or_never().and_then(Result::err);
    error.map_or_else(malformed, translate)
}

#[cold]
pub fn malformed() -> Error {
    Error::new(ErrorKind::Database, "the server sent a malformed message")
}

/// Only the severity tells: class 08 may be about another connection, such as a foreign table's. A
/// pooler sends the translated severity alone, and calls a lost server a violation of the protocol.
pub fn ends_session(error: &DbError) -> bool {
    match error.parsed_severity() {
        Some(severity) => matches!(severity, Severity::Fatal | Severity::Panic),
        None => error.severity() == "FATAL" || error.code().code().starts_with("08"),
    }
}

#[cold]
pub fn translate(error: tokio_postgres::Error) -> Error {
    let Some(reply) = error.as_db_error() else {
        let cause = error.source();
        let kind = match error.is_closed() || cause.is_some_and(|it| it.is::<std::io::Error>()) {
            true => ErrorKind::ConnectionLost,
            false => ErrorKind::Database,
        };
        let message = cause.map_or(error.to_string(), |cause| format!("{error}: {cause}"));
        return Error::new(kind, message).caused_by(error);
    };
    let state = reply.code().code();
    let kind = match state {
        "23505" => ErrorKind::UniqueViolation,
        "23503" | "23001" => ErrorKind::ForeignKeyViolation,
        "23502" => ErrorKind::NotNullViolation,
        "23514" => ErrorKind::CheckViolation,
        "40001" | "40P01" => ErrorKind::TransactionConflict,
        "25P02" => ErrorKind::TransactionAborted,
        "25006" => ErrorKind::ReadOnly,
        "57014" | "55P03" => ErrorKind::Timeout,
        _ if ends_session(reply) => ErrorKind::ConnectionLost,
        _ => ErrorKind::Database,
    };
    // Without the detail, which quotes the row.
    let translated = Error::new(kind, reply.message()).in_state(state);
    translated.caused_by(error)
}
