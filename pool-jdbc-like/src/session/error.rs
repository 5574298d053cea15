//! Failures of a factory, graded by what the pool should do about them.

use std::error::Error;
use std::fmt::{self, Write};

use pool_core::BoxError;

use crate::sql::Grade;

/// Why a factory could not be built, or could not make, check, reset or cancel a connection.
///
/// The message includes the server's own words and never a password. The driver's error is therefore
/// not its `source`, which a report would print again, but its [`driver_error`](Self::driver_error).
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct FactoryError {
    message: String,
    cause: Option<BoxError>,
    grade: Grade,
}

impl FactoryError {
    /// A failure that concerns this attempt only, so the pool tries again.
    pub fn transient(message: impl Into<String>) -> Self {
        Self::new(Grade::Transient, message.into())
    }

    /// The server or the way to it is gone, so the pool checks its other connections too.
    pub fn fatal(message: impl Into<String>) -> Self {
        Self::new(Grade::Fatal, message.into())
    }

    /// A failure that would only recur, such as a wrong password, so borrowers get it at once.
    pub fn permanent(message: impl Into<String>) -> Self {
        Self::new(Grade::Permanent, message.into())
    }

    /// Keeps the driver's error, and adds its words and those of its own causes to the message,
    /// since drivers often say only "db error".
    #[must_use]
    pub fn caused_by(mut self, source: impl Into<BoxError>) -> Self {
        let source = source.into();
        let first: &(dyn Error + 'static) = &*source;
        for cause in std::iter::successors(Some(first), |&cause| cause.source()) {
            let words = cause.to_string();
            if !self.message.contains(&words) {
                let separator = if self.message.is_empty() { "" } else { ": " };
                write!(self.message, "{separator}{words}").ok();
            }
        }
        self.cause = Some(source);
        self
    }

    /// The error of the driver or the callback that failed. It downcasts.
    pub fn driver_error(&self) -> Option<&(dyn Error + Send + Sync + 'static)> {
        self.cause.as_deref()
    }

    fn new(grade: Grade, message: String) -> Self {
        Self {
            message,
            cause: None,
            grade,
        }
    }

    /// An error that says what its source says.
    pub(crate) fn wrap(grade: Grade, source: impl Into<BoxError>) -> Self {
        Self::new(grade, String::new()).caused_by(source)
    }

    pub(crate) fn closed() -> Self {
        Self::fatal("the connection to the server is closed")
    }

    pub(crate) fn context(mut self, context: impl fmt::Display) -> Self {
        self.message = format!("{context}: {}", self.message);
        self
    }

    /// Joins an earlier attempt's failure. Together they are permanent only if both are.
    pub(crate) fn after(mut self, earlier: &Self) -> Self {
        if self.is_permanent() {
            self.grade = earlier.grade;
        }
        if self.message != earlier.message {
            self.message = format!("{earlier}; {self}");
        }
        self
    }

    /// Takes the driver's error out, if it is an `E`.
    pub(crate) fn take_source<E: Error + 'static>(&mut self) -> Option<E> {
        let source = self.cause.take()?;
        source.downcast().ok().map(|source| *source)
    }

    pub(crate) fn is_fatal(&self) -> bool {
        self.grade == Grade::Fatal
    }

    pub(crate) fn is_permanent(&self) -> bool {
        self.grade == Grade::Permanent
    }
}
