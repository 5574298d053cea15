//! What PostgreSQL's error codes mean.

use crate::sql::{ErrorKind, Grade};

impl ErrorKind {
    /// The kind of a PostgreSQL error with this SQLSTATE. Only an error's severity tells whether it
    /// has ended the session, so this never gives [`ConnectionLost`](Self::ConnectionLost).
    pub fn from_postgres(sql_state: &str) -> Self {
        match sql_state {
            "23505" => Self::UniqueViolation,
            "23503" | "23001" => Self::ForeignKeyViolation,
            "23502" => Self::NotNullViolation,
            "23514" => Self::CheckViolation,
            "40001" | "40P01" => Self::TransactionConflict,
            "25P02" => Self::TransactionAborted,
            "25006" => Self::ReadOnly,
            "57014" | "55P03" => Self::Timeout,
            _ => Self::Database,
        }
    }
}

pub fn grade(sql_state: &str) -> Grade {
    match sql_state.as_bytes() {
        [b'0', b'8', ..] | [b'5', b'7', b'P', ..] => Grade::Fatal,
        // These are conflicts, lack of resources, cancellation, system errors, and a write during
        // a failover.
        [b'4', b'0', ..] | [b'5', ..] | [b'X', ..] | b"25006" => Grade::Transient,
        _ => Grade::Permanent,
    }
}
