//! Failures of a factory, graded by what the pool should do about them.

use std::error::Error;
use std::fmt::{self, Write};
use std::io;

use pool_core::BoxError;
use pool_net::tls;

/// Why a factory could not be built, or could not make, check, reset or cancel a connection.
///
/// The message includes the server's own words and never a password. Where the driver failed,
/// [`source`](Error::source) is the driver's error, so it downcasts.
#[derive(Debug)]
pub struct FactoryError {
    message: String,
    source: Option<BoxError>,
    grade: Grade,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Grade {
    /// It concerns this attempt only.
    Passing,
    /// The server or the way to it is gone, so other connections are suspect.
    Fatal,
    /// Trying again would fail in the same way.
    Permanent,
}

impl FactoryError {
    pub(crate) fn passing(message: impl Into<String>) -> Self {
        Self::new(Grade::Passing, message.into())
    }

    pub(crate) fn fatal(message: impl Into<String>) -> Self {
        Self::new(Grade::Fatal, message.into())
    }

    pub(crate) fn permanent(message: impl Into<String>) -> Self {
        Self::new(Grade::Permanent, message.into())
    }

    fn new(grade: Grade, message: String) -> Self {
        Self {
            message,
            source: None,
            grade,
        }
    }

    /// Keeps the error as the source, and spells its causes out: drivers often say only "db error".
    pub(crate) fn caused_by(mut self, source: impl Into<BoxError>) -> Self {
        let source = source.into();
        let first: &(dyn Error + 'static) = &*source;
        for cause in std::iter::successors(Some(first), |&cause| cause.source()) {
            let words = cause.to_string();
            if !self.message.contains(&words) {
                let separator = if self.message.is_empty() { "" } else { ": " };
                write!(self.message, "{separator}{words}").ok();
            }
        }
        self.source = Some(source);
        self
    }

    pub(crate) fn context(mut self, context: impl fmt::Display) -> Self {
        self.message = format!("{context}: {}", self.message);
        self
    }

    /// Joins an earlier attempt's failure. Together they are permanent only if both are.
    #[cfg(feature = "postgres")]
    pub(crate) fn after(mut self, earlier: &Self) -> Self {
        if self.is_permanent() {
            self.grade = earlier.grade;
        }
        if self.message != earlier.message {
            self.message = format!("{earlier}; {self}");
        }
        self
    }

    pub(crate) fn io(error: io::Error) -> Self {
        match tls::is_bad_certificate(&error) {
            true => Self::permanent("").caused_by(error),
            false => Self::fatal("").caused_by(error),
        }
    }

    /// A permanent error that says why, if a failure of TLS would only recur.
    pub(crate) fn explain_tls(error: &(dyn Error + 'static)) -> Option<Self> {
        let if_self_signed =
            "for PostgreSQL put it in sslrootcert, and for MySQL issue it again with CA:FALSE";
        tls::explain(error, if_self_signed).map(Self::permanent)
    }

    pub(crate) fn is_fatal(&self) -> bool {
        self.grade == Grade::Fatal
    }

    pub(crate) fn is_permanent(&self) -> bool {
        self.grade == Grade::Permanent
    }

    pub(crate) fn closed() -> Self {
        Self::fatal("the connection to the server is closed")
    }
}

impl fmt::Display for FactoryError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl Error for FactoryError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.source.as_deref().map(|source| source as _)
    }
}
