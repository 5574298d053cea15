//! SQLite's dialect.

use super::Token::{self, Symbol, Text, Word};
use super::{Database, Dirt, ErrorKind, ResetCause, statements};

/// Statements that leave nothing behind, unless they name the temporary database.
const PLAIN: &str = "select insert replace update delete with values begin commit end rollback \
    savepoint release create alter drop analyze reindex vacuum";

/// What a text may leave in its session, whether it may write (after which the session remembers a
/// rowid and a count), and whether it may begin a transaction. This serves drivers that cannot ask
/// SQLite's authorizer.
pub fn classify(sql: &[u8]) -> (Dirt, bool, bool) {
    let (mut dirt, mut writes, mut may_begin) = (Dirt::NONE, false, false);
    statements(sql, Database::Sqlite, |tokens| {
        let is_temporary = |pair: &[Token<'_>]| match *pair {
            [verb, word] if verb.is("create") => word.is("temp temporary"),
            // SQLite also takes a string for a name.
            [Word(name) | Text(name), Symbol(b'.')] => Word(name).is("temp"),
            _ => false,
        };
        match tokens[0] {
            _ if tokens.windows(2).any(is_temporary) => dirt |= ResetCause::TemporaryObject,
            verb if verb.is(PLAIN) => {}
            verb if verb.is("attach detach") => dirt |= ResetCause::Schema,
            verb if verb.is("pragma") => dirt |= ResetCause::Variable,
            _ => dirt |= ResetCause::Unclassified,
        }
        writes |= (tokens.iter()).any(|token| token.is("insert replace update delete"));
        may_begin |= tokens[0].is("begin savepoint");
    });
    (dirt, writes, may_begin)
}

impl ErrorKind {
    /// The kind of a SQLite error with this extended result code and message.
    pub fn from_sqlite(extended_code: i32, message: &str) -> Self {
        const BUSY: i32 = 5;
        const READ_ONLY: i32 = 8;
        const INTERRUPT: i32 = 9;
        const CONSTRAINT: i32 = 19;

        // The low byte is the primary code, and the rest says which case of it this is.
        match (extended_code & 0xff, extended_code >> 8) {
            (CONSTRAINT, 1) => Self::CheckViolation,
            (CONSTRAINT, 3) => Self::ForeignKeyViolation,
            (CONSTRAINT, 5) => Self::NotNullViolation,
            // A primary key, a unique index or a rowid is taken.
            (CONSTRAINT, 6 | 8 | 10) => Self::UniqueViolation,
            // SQLite carries out `RESTRICT` as a trigger, which only the message tells from others.
            (CONSTRAINT, 7) if message == "FOREIGN KEY constraint failed" => {
                Self::ForeignKeyViolation
            }
            // The file has been moved or deleted.
            (READ_ONLY, 4) => Self::ConnectionLost,
            (READ_ONLY, _) => Self::ReadOnly,
            // Another connection has written since this transaction's snapshot.
            (BUSY, 2) => Self::TransactionConflict,
            (BUSY | INTERRUPT, _) => Self::Timeout,
            _ => Self::Database,
        }
    }
}
