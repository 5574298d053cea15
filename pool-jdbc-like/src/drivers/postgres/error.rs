//! PostgreSQL's errors, as a data source's or a factory's.

use std::error::Error as _;

use futures_util::FutureExt;
use pool_core::BoxError;
use tokio_postgres::config::SslMode;
use tokio_postgres::error::{DbError, Severity};
use tokio_postgres::{Config, NoTls};

use super::protocol::framing::frame;
use crate::backend::row::postgres::malformed;
use crate::backend::{Error, ErrorKind};
use crate::session::FactoryError;
use crate::sql::{Grade, postgres};

#[cold]
pub fn connection_lost(reason: impl Into<BoxError>) -> Error {
    Error::wrap(ErrorKind::ConnectionLost, reason)
}

/// Builds an error from the body of an ErrorResponse. Its source has to be tokio-postgres's error,
/// which has no public constructor, so the message is replayed as the answer to a login in memory.
#[cold]
pub fn server_error(body: &[u8]) -> Error {
    let message = frame(b'E', body);
    let mut config = Config::new();
    config.user("").ssl_mode(SslMode::Disable);
    let login = config.connect_raw(tokio::io::join(&message[..], Vec::new()), NoTls);
    let error = login.now_or_never().and_then(Result::err);
    error.map_or_else(malformed, translate)
}

/// The severity decides, because class 08 may be about another connection, such as a foreign
/// table's. PgBouncer omits the untranslated severity, and reports a lost server as 08P01.
fn ends_session(error: &DbError) -> bool {
    match error.parsed_severity() {
        Some(severity) => matches!(severity, Severity::Fatal | Severity::Panic),
        None => error.severity() == "FATAL" || error.code().code().starts_with("08"),
    }
}

#[cold]
pub fn translate(error: tokio_postgres::Error) -> Error {
    let Some(reply) = error.as_db_error() else {
        let cause = error.source();
        let kind = match is_disconnection(&error) {
            true => ErrorKind::ConnectionLost,
            false => ErrorKind::Database,
        };
        let message = cause.map_or(error.to_string(), |cause| format!("{error}: {cause}"));
        return Error::new(kind, message).caused_by(error);
    };
    let state = reply.code().code();
    let kind = match ErrorKind::from_postgres(state) {
        ErrorKind::Database if ends_session(reply) => ErrorKind::ConnectionLost,
        kind => kind,
    };
    // The detail is left out, because it quotes the row's values.
    let translated = Error::new(kind, reply.message()).with_sql_state(state);
    translated.caused_by(error)
}

/// The server's own error, if that is why a statement failed.
pub fn db_error(error: &Error) -> Option<&DbError> {
    tokio_postgres::Error::as_db_error(error.source()?.downcast_ref()?)
}

/// The server's own error, if that is why a login failed.
pub fn login_refusal(error: &FactoryError) -> Option<&DbError> {
    tokio_postgres::Error::as_db_error(error.driver_error()?.downcast_ref()?)
}

/// Grades the failure of a login or of one of the pool's own statements.
pub fn grade(error: tokio_postgres::Error) -> FactoryError {
    let grade = match error.code() {
        Some(state) => postgres::grade(state.code()),
        None if is_disconnection(&error) => Grade::Fatal,
        None => Grade::Permanent,
    };
    FactoryError::wrap(grade, error)
}

fn is_disconnection(error: &tokio_postgres::Error) -> bool {
    error.is_closed() || error.source().is_some_and(|it| it.is::<std::io::Error>())
}
