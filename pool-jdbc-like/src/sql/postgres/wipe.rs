//! The SQL that wipes a PostgreSQL session.
//!
//! `DISCARD ALL` would also drop the driver's prepared statements, so a wipe runs its other parts.

pub const SETTINGS: [&str; 3] = [
    "RESET ALL",
    "SET SESSION AUTHORIZATION DEFAULT",
    "RESET ROLE",
];
pub const SEQUENCES: &str = "DISCARD SEQUENCES";
/// Releases the advisory locks, and returns the SQL that drops the statements made by `PREPARE`.
const LOCKS_AND_STATEMENTS: &str = "SELECT pg_catalog.format('DEALLOCATE %I;', name) \
    FROM pg_catalog.pg_prepared_statement() WHERE from_sql \
    UNION ALL SELECT '' WHERE pg_catalog.pg_advisory_unlock_all() IS NULL";
/// Removes what a session can hold besides its settings.
pub const OBJECTS: [&str; 5] = [
    "CLOSE ALL",
    "UNLISTEN *",
    "DISCARD TEMP",
    SEQUENCES,
    LOCKS_AND_STATEMENTS,
];

/// The whole wipe. Its rows, if they are not empty, are more SQL that has to be run afterwards.
pub fn script() -> String {
    [&SETTINGS[..], &OBJECTS].concat().join("; ")
}
