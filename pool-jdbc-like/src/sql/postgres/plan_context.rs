//! What a statement's meaning depends on, besides its text.
//!
//! The server reads literals and chooses parameter types once, when it prepares a statement. So a
//! prepared statement is good only in the context (schema and settings) that it was prepared in.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::sql::Token::{self, Symbol, Text, Word};
use crate::sql::{Database, Dirt, ResetCause, statements};

/// Settings that are often changed for one transaction, and that no statement's meaning depends on.
const IRRELEVANT_SETTINGS: &str = "transaction constraints statement_timeout lock_timeout \
    idle_in_transaction_session_timeout transaction_timeout synchronous_commit application_name";

#[derive(Clone, Copy, Default, PartialEq)]
pub struct PlanContext {
    /// Grows whenever the schema is known to have changed.
    schema: u64,
    /// Grows whenever the server has dropped prepared statements.
    pub deallocations: u64,
    /// A digest of the settings that the server reports.
    reported: u64,
    /// Identifies what statements have changed since the session was set up. Zero means nothing.
    changes: u64,
}

impl PlanContext {
    /// Whether a session whose context is `now` is likely to return to this one.
    pub fn may_recur(self, now: Self) -> bool {
        self == now
            || (self.schema, self.deallocations, self.changes) == (now.schema, now.deallocations, 0)
    }
}

/// What a text may do to the context, from the least to the most.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum ContextChange {
    #[default]
    None,
    /// The text sets constants, so its digest identifies the effect.
    Settings(u64),
    Unknown,
    Schema,
}

impl ContextChange {
    /// Classifies one statement of `text`, which leaves this dirt.
    pub fn of(tokens: &[Token<'_>], dirt: Dirt, text: &[u8]) -> Self {
        let has = |words| tokens.iter().any(|token| token.is(words));
        let is_custom = |name: &[u8]| name.contains(&b'.');
        let calls_set_config = (0..tokens.len()).any(|at| match tokens[at..] {
            [_, _, Text(name), Symbol(b','), ..]
                if is_custom(name) || Word(name).is(IRRELEVANT_SETTINGS) =>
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
                    [name, ..] if name.is(IRRELEVANT_SETTINGS) => Self::None,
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

/// Follows one session's context.
#[derive(Default)]
pub struct ContextTracker {
    current: PlanContext,
    /// Some change outlasts its transaction.
    is_lasting: bool,
    unknowns: u64,
}

impl ContextTracker {
    #[inline]
    pub fn current(&self) -> PlanContext {
        self.current
    }

    /// Notes a statement that is about to run.
    #[inline]
    pub fn apply(&mut self, change: ContextChange, dirt: Dirt) {
        if dirt.has(ResetCause::Irreversible) {
            self.note_deallocation();
        }
        let changes = &mut self.current.changes;
        match change {
            ContextChange::None => return,
            ContextChange::Settings(text) => *changes = digest((*changes, text)),
            ContextChange::Unknown | ContextChange::Schema => self.enter_unique_context(),
        }
        self.current.schema += u64::from(change == ContextChange::Schema);
        self.is_lasting |= dirt.touches_session();
    }

    /// Notes that some changes may have been undone.
    pub fn note_rollback(&mut self) {
        if self.current.changes != 0 {
            self.enter_unique_context();
        }
    }

    #[inline]
    pub fn leave_transaction(&mut self) {
        if !self.is_lasting {
            self.current.changes = 0;
        }
    }

    /// Notes that the session has just been set up, as it is after each wipe.
    pub fn mark_clean(&mut self) {
        (self.current.changes, self.is_lasting) = (0, false);
    }

    pub fn note_setting(&mut self, name: &[u8], old: Option<&[u8]>, new: &[u8]) {
        if !Word(name).is(IRRELEVANT_SETTINGS) {
            self.current.reported ^= old.map_or(0, |old| digest((name, old))) ^ digest((name, new));
        }
    }

    /// Makes every plan stale, because one has turned out to be.
    pub fn invalidate(&mut self) {
        self.current.schema += 1;
    }

    pub fn note_deallocation(&mut self) {
        self.current.deallocations += 1;
    }

    /// Enters a context that no earlier plan matches.
    fn enter_unique_context(&mut self) {
        self.unknowns += 1;
        self.current.changes = self.unknowns;
    }
}

fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Whether the SQL has a literal such as `'now'`, which would keep the time at which it was
/// prepared.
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
