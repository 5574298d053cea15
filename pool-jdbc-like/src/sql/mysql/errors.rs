//! What the error codes of MySQL and MariaDB mean.

use crate::sql::{ErrorKind, Grade};

/// These refuse a write because of `read_only`, or of InnoDB's read-only mode in two spellings.
pub const REFUSED_WRITE: [u16; 3] = [1290, 1836, 1874];
/// These mean a shutdown and a killed connection. 4031 is left out: MySQL sends it to an idle
/// client unasked, which mysql_async reports as out of order, and on MariaDB it means a missing
/// trigger.
const DISCONNECTED: [u16; 2] = [1053, 1927];
/// These mean too many connections, a blocked host, no thread, two per-user limits, a lock timeout,
/// a deadlock and an interruption.
const OVERLOADED: [u16; 8] = [1040, 1129, 1135, 1203, 1226, 1205, 1213, 1317];

impl ErrorKind {
    /// The kind of a MySQL or MariaDB error with this number, SQLSTATE and message.
    pub fn from_mysql(code: u16, sql_state: &str, message: &str) -> Self {
        match code {
            _ if ends_session(code, sql_state) => Self::ConnectionLost,
            1022 | 1062 | 1169 | 1586 => Self::UniqueViolation,
            1216 | 1217 | 1451 | 1452 => Self::ForeignKeyViolation,
            // 1364 is a missing value without a default.
            1048 | 1263 | 1364 => Self::NotNullViolation,
            // MySQL uses the first, and MariaDB the second.
            3819 => Self::CheckViolation,
            4025 if sql_state == "23000" => Self::CheckViolation,
            // 1020 is a row that changed after the snapshot, and 1213 a deadlock.
            1020 | 1213 => Self::TransactionConflict,
            // These are a lock wait, KILL QUERY, each server's statement timeout, and NOWAIT.
            1205 | 1317 | 1969 | 3024 | 3572 => Self::Timeout,
            1792 | 1836 | 1874 => Self::ReadOnly,
            1290 if message.contains("read-only") => Self::ReadOnly,
            _ => Self::Database,
        }
    }
}

pub fn ends_session(code: u16, sql_state: &str) -> bool {
    sql_state == "08S01" || DISCONNECTED.contains(&code)
}

pub fn grade(code: u16, sql_state: &str) -> Grade {
    match code {
        _ if OVERLOADED.contains(&code) || REFUSED_WRITE.contains(&code) => Grade::Transient,
        _ if ends_session(code, sql_state) => Grade::Fatal,
        _ => Grade::Permanent,
    }
}
