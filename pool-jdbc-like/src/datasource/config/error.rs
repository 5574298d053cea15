//! What is wrong with a configuration.

use std::fmt;

use crate::backend::{Error, ErrorKind};

/// Why a configuration cannot be used. The message names the setting and the cause, and the file
/// and the key if there are any. It never holds a password.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigError(String);

impl ConfigError {
    pub(crate) fn new(message: impl fmt::Display) -> Self {
        Self(message.to_string())
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for ConfigError {}

impl From<ConfigError> for Error {
    fn from(error: ConfigError) -> Self {
        Self::wrap(ErrorKind::Config, error)
    }
}
