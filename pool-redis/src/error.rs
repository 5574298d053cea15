//! Which errors mean what to the pool.

use std::fmt::Display;
use std::io;

use redis::{ErrorKind, RedisError};

pub(crate) fn config(what: &'static str, why: impl Display) -> RedisError {
    (ErrorKind::InvalidClientConfig, what, why.to_string()).into()
}

pub(crate) fn abandoned() -> RedisError {
    let message = "the connection was closed, because an earlier command on it was abandoned \
        halfway: borrow another";
    io::Error::new(io::ErrorKind::ConnectionAborted, message).into()
}

/// Whether the server or the way to it has failed, so that other connections are suspect too.
pub(crate) fn is_fatal(error: &RedisError) -> bool {
    matches!(error.kind(), ErrorKind::Io | ErrorKind::Parse)
}

pub(crate) fn is_permanent(error: &RedisError) -> bool {
    matches!(
        error.kind(),
        ErrorKind::AuthenticationFailed | ErrorKind::InvalidClientConfig
    )
}

/// What a server says when it will never accept the login, and when it will never accept the rest.
const BAD_LOGIN: [&str; 4] = ["WRONGPASS", "NOAUTH", "invalid password", "AUTH"];
const BAD_SETTING: [&str; 6] = [
    "DB index",
    "SELECT is not allowed",
    "NOPROTO",
    "NoPerm",
    "unknown command",
    "cluster support disabled",
];

/// Sorts a failure to set a connection up by its text, which is all that the cluster client keeps.
pub(crate) fn during_setup(error: RedisError) -> RedisError {
    let text = error.to_string();
    // A server that does not know a command quotes its arguments, and those of AUTH are secret.
    let text = text.split(", with args").next().unwrap_or_default();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
    if says(&BAD_LOGIN) {
        let what = "the server refused the user name or password";
        (ErrorKind::AuthenticationFailed, what, text.to_owned()).into()
    } else if says(&BAD_SETTING) {
        config("the server refused a setting", text)
    } else {
        error
    }
}
