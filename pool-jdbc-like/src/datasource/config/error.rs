//! What is wrong with a configuration.

use std::fmt;

use crate::backend::{Error, ErrorKind};

/// Why a configuration cannot be used. The message names the setting and the cause, and the file
/// and the key if there are any. It never holds a password.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(String);

impl ConfigError {
    pub(crate) fn new(message: impl fmt::Display) -> Self {
        Self(message.to_string())
    }
}

impl From<ConfigError> for Error {
    fn from(error: ConfigError) -> Self {
        Self::wrap(ErrorKind::Config, error)
    }
}
