//! Sorts errors by what the pool should do about them.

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

const BAD_LOGIN: &[&str] = &[
    "WRONGPASS",
    "NOAUTH",
    "invalid password",
    "without any password",
    "no password is set",
];
const BAD_SETTING: &[&str] = &[
    "DB index",
    "SELECT is not allowed",
    "NOPROTO",
    "unknown command",
    "wrong number of arguments",
    "cluster support disabled",
    // The `redis` crate and rustls word the rest, so a test provokes each of them.
    "NoPerm",
    "invalid peer certificate",
    "CertificateRequired",
    "UnknownCA",
];

/// Picks out the failures to connect that trying again will not cure. It goes by their text, which
/// is all that the cluster client keeps of them.
pub(crate) fn during_setup(error: RedisError) -> RedisError {
    let text = error.to_string();
    // A server that does not know a command quotes its arguments, and those of AUTH are secret.
    let text = text.split(", with args").next().unwrap_or_default();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
    if says(BAD_LOGIN) {
        let what = "the server refused the user name or password";
        (ErrorKind::AuthenticationFailed, what, text.to_owned()).into()
    } else if says(BAD_SETTING) {
        config("the settings do not suit the server", text)
    } else {
        error
    }
}
