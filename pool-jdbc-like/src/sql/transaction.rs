//! The SQL that begins and ends a transaction.

use serde::{Deserialize, Serialize};

use super::Database;

/// A transaction isolation level.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Isolation {
    /// `READ UNCOMMITTED`.
    ReadUncommitted,
    /// `READ COMMITTED`.
    ReadCommitted,
    /// `REPEATABLE READ`.
    RepeatableRead,
    /// `SERIALIZABLE`.
    Serializable,
}

impl Isolation {
    pub(crate) fn sql(self) -> &'static str {
        match self {
            Self::ReadUncommitted => "READ UNCOMMITTED",
            Self::ReadCommitted => "READ COMMITTED",
            Self::RepeatableRead => "REPEATABLE READ",
            Self::Serializable => "SERIALIZABLE",
        }
    }
}

/// How a transaction differs from the session's defaults.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TransactionOptions {
    pub(crate) isolation: Option<Isolation>,
    pub(crate) read_only: Option<bool>,
}

impl TransactionOptions {
    /// Its isolation level. SQLite is always serializable.
    #[must_use]
    pub fn isolation(mut self, level: impl Into<Option<Isolation>>) -> Self {
        self.isolation = level.into();
        self
    }

    /// Whether it refuses writes. On SQLite a read-only transaction does not wait for writers.
    #[must_use]
    pub fn read_only(mut self, read_only: impl Into<Option<bool>>) -> Self {
        self.read_only = read_only.into();
        self
    }

    /// Whether the caller has asked for a transaction that refuses writes.
    pub fn is_read_only(self) -> bool {
        self.read_only == Some(true)
    }
}

impl Database {
    pub(crate) fn begin(self, options: TransactionOptions) -> Option<String> {
        let level = options.isolation.map(Isolation::sql);
        let access = match options.read_only {
            Some(true) => " READ ONLY",
            Some(false) => " READ WRITE",
            None => "",
        };
        Some(match (self, level) {
            (Self::Sqlite, _) if options.is_read_only() => return None,
            // A transaction that takes the write lock later fails at once if another has it by then.
            (Self::Sqlite, _) => "BEGIN IMMEDIATE".into(),
            (Self::Postgres, None) => format!("BEGIN{access}"),
            (Self::Postgres, Some(level)) => format!("BEGIN ISOLATION LEVEL {level}{access}"),
            (Self::Mysql, None) => format!("START TRANSACTION{access}"),
            (Self::Mysql, Some(level)) => {
                format!("SET TRANSACTION ISOLATION LEVEL {level}; START TRANSACTION{access}")
            }
        })
    }

    /// On MySQL, `completion_type` could otherwise begin a new transaction or close the connection.
    pub(crate) const fn commit(self) -> &'static str {
        match self {
            Self::Sqlite | Self::Postgres => "COMMIT",
            Self::Mysql => "COMMIT AND NO CHAIN NO RELEASE",
        }
    }

    pub(crate) const fn rollback(self) -> &'static str {
        match self {
            Self::Sqlite | Self::Postgres => "ROLLBACK",
            Self::Mysql => "ROLLBACK AND NO CHAIN NO RELEASE",
        }
    }
}
