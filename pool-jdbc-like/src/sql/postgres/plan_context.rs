//! What a statement's meaning depends on, besides its text.
//!
//! The server reads literals and chooses parameter types once, when it prepares a statement. So a
//! prepared statement is good only in the scope that it was prepared in.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::sql::Token::{self, Symbol, Text, Word};
use crate::sql::{Database, Dirt, ResetCause, statements};

/// Settings that are often changed for one transaction, and that no statement's meaning depends on.
const WITHOUT_MEANING: &str = "transaction constraints statement_timeout lock_timeout \
    idle_in_transaction_session_timeout transaction_timeout synchronous_commit application_name";

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Scope {
    /// Grows whenever the schema is known to have changed.
    schema: u64,
    /// Grows whenever the server has dropped prepared statements.
    pub losses: u64,
    /// A digest of the settings that the server reports.
    reported: u64,
    /// Stands for what statements have changed since the session was set up. Zero is nothing.
    changes: u64,
}

impl Scope {
    /// Whether a session that is in `now` is likely to be in this scope again.
    pub fn may_return(self, now: Self) -> bool {
        self == now || (self.schema, self.losses, self.changes) == (now.schema, now.losses, 0)
    }
}

/// What a text may do to the scope, from the least to the most.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    #[default]
    None,
    /// It sets constants, so it always has the same effect. With a digest of the text.
    Settings(u64),
    Unknown,
    Schema,
}

impl Change {
    /// For one statement of this text, which leaves this dirt.
    pub fn of(tokens: &[Token<'_>], dirt: Dirt, text: &[u8]) -> Self {
        let has = |words| tokens.iter().any(|token| token.is(words));
        let is_custom = |name: &[u8]| name.contains(&b'.');
        let calls_set_config = (0..tokens.len()).any(|at| match tokens[at..] {
            [_, _, Text(name), Symbol(b','), ..]
                if is_custom(name) || Word(name).is(WITHOUT_MEANING) =>
            {
                false
            }
            [function, Symbol(b'('), ..] => function.is("set_config"),
            _ => false,
        });
        match *tokens {
            [verb, ..] if verb.is("create alter drop import do") => match has("temp temporary") {
                true => Self::Unknown,
                false => Self::Schema,
            },
            [verb, ref rest @ ..] if verb.is("set reset") => {
                let skipped = usize::from(rest.first().is_some_and(|it| it.is("local session")));
                match rest[skipped..] {
                    [Symbol(b'.'), ..] | [_, Symbol(b'.'), ..] => Self::None,
                    [name, ..] if name.is(WITHOUT_MEANING) => Self::None,
                    _ => Self::Settings(digest(text)),
                }
            }
            [verb, ..] if verb.is("select") && has("into") && !has("temp temporary") => {
                Self::Schema
            }
            _ if calls_set_config || has("pg_settings") && has("update") => Self::Unknown,
            _ if dirt.has(ResetCause::TemporaryObject) || dirt.has(ResetCause::Unclassified) => {
                Self::Unknown
            }
            _ => Self::None,
        }
    }
}

/// Follows one session's scope.
#[derive(Default)]
pub struct ScopeTracker {
    scope: Scope,
    /// Some change outlasts its transaction.
    is_lasting: bool,
    unknowns: u64,
}

impl ScopeTracker {
    #[inline]
    pub fn current(&self) -> Scope {
        self.scope
    }

    /// A statement is about to run.
    #[inline]
    pub fn apply(&mut self, change: Change, dirt: Dirt) {
        if dirt.has(ResetCause::Irreversible) {
            self.lose_statements();
        }
        match change {
            Change::None => return,
            Change::Settings(text) => self.scope.changes = digest((self.scope.changes, text)),
            Change::Unknown | Change::Schema => self.forget(),
        }
        self.scope.schema += u64::from(change == Change::Schema);
        self.is_lasting |= dirt.touches_session();
    }

    /// Some changes may have been undone, as by a rollback.
    pub fn revert(&mut self) {
        if self.scope.changes != 0 {
            self.forget();
        }
    }

    #[inline]
    pub fn leave_transaction(&mut self) {
        if !self.is_lasting {
            self.scope.changes = 0;
        }
    }

    /// The session has just been set up, as it is after each reset.
    pub fn accept(&mut self) {
        (self.scope.changes, self.is_lasting) = (0, false);
    }

    pub fn report(&mut self, name: &[u8], old: Option<&[u8]>, new: &[u8]) {
        if !Word(name).is(WITHOUT_MEANING) {
            self.scope.reported ^= old.map_or(0, |old| digest((name, old))) ^ digest((name, new));
        }
    }

    /// A statement has turned out to be stale, so the others may be.
    pub fn invalidate(&mut self) {
        self.scope.schema += 1;
    }

    pub fn lose_statements(&mut self) {
        self.scope.losses += 1;
    }

    /// Enters a scope that is like no other.
    fn forget(&mut self) {
        self.unknowns += 1;
        self.scope.changes = self.unknowns;
    }
}

fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Whether it has a literal such as `'now'`, which would keep the time at which it was prepared.
pub fn reads_the_clock(sql: &str) -> bool {
    let names_a_time = |token: &Token<'_>| match token {
        Text(text) => (text.split(|byte| !byte.is_ascii_alphabetic()))
            .any(|word| Word(word).is("now today tomorrow yesterday")),
        _ => false,
    };
    let mut reads = false;
    statements(sql.as_bytes(), Database::Postgres, |tokens| {
        reads |= tokens.iter().any(names_a_time);
    });
    reads
}
