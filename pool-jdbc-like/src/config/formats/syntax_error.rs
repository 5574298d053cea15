//! The error that every format's reader returns.

/// A mistake in a file's syntax.
pub struct SyntaxError {
    pub line: usize,
    pub cause: String,
}

impl SyntaxError {
    pub fn at(line: usize, cause: impl Into<String>) -> Self {
        let cause = cause.into();
        Self { line, cause }
    }
}
