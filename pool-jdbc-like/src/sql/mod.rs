//! What is known about SQL without doing any I/O: one lexer and, in a module for each dialect, what a
//! text may do to its session, the SQL that resets one, and what the error codes mean.

mod dirt;
mod error_kind;
mod insert;
mod lexer;
mod mentions;
pub mod mysql;
mod names;
mod placeholders;
pub mod postgres;
mod script;
mod split;
pub mod sqlite;
mod transaction;

pub use dirt::{Dirt, Footprint, ResetCause};
pub use error_kind::{ErrorKind, Grade};
pub use insert::{Insert, has_returning, with_returning};
pub use lexer::{Database, Lexeme, Syntax, Token, is_word_byte, statements};
pub use mentions::{ANYTHING, DDL, Key, Mentions, Usage, is_write};
pub use names::{Name, Names};
pub use placeholders::{Placeholder, Placeholders, Role};
pub use script::{Control, Script};
pub use split::split_statements;
pub use transaction::{Isolation, TransactionOptions};

/// The lexemes of a text, which can be looked through in both directions.
pub struct Lexemes<'a>(Vec<Lexeme<'a>>);

impl<'a> Lexemes<'a> {
    pub fn new(sql: &'a str, syntax: Syntax) -> Self {
        Self(syntax.lex(sql.as_bytes()).collect())
    }

    /// The lexeme that is `offset` places from `at`, or [`Lexeme::NONE`].
    pub fn near(&self, at: usize, offset: isize) -> Lexeme<'a> {
        let found = at.checked_add_signed(offset).and_then(|at| self.0.get(at));
        found.copied().unwrap_or(Lexeme::NONE)
    }

    /// The lexemes outside all brackets, with their indexes. The outermost brackets count as outside.
    pub fn outermost(&self) -> impl Iterator<Item = (usize, Lexeme<'a>)> {
        let mut depth = 0;
        self.iter().copied().enumerate().filter(move |(_, lexeme)| {
            let before = depth;
            depth += lexeme.nesting();
            before.min(depth) == 0
        })
    }

    /// The indexes of the name of the table that the statement writes to, if it has such a verb.
    pub fn target_of(&self, verbs: &str) -> Option<std::ops::Range<usize>> {
        const MODIFIERS: &str =
            "low_priority delayed high_priority ignore into or replace abort fail rollback";

        let is_verb = |(_, it): &(_, Lexeme<'_>)| it.is("insert replace select update delete");
        let (verb, _) = self
            .outermost()
            .find(is_verb)
            .filter(|(_, it)| it.is(verbs))?;
        let start = (verb + 1..self.len()).find(|&at| !self[at].is(MODIFIERS))?;
        let length = 1 + 2 * usize::from(self.near(start, 1).is_symbol("."));
        Some(start..self.len().min(start + length))
    }

    /// The `a` of `a.b`, given the `b`, or [`Lexeme::NONE`].
    pub fn qualifier_of(&self, lexeme: Lexeme<'_>) -> Lexeme<'a> {
        let at = self.partition_point(|it| it.start < lexeme.start);
        match self.near(at, -1).is_symbol(".") {
            true => self.near(at, -2),
            false => Lexeme::NONE,
        }
    }

    /// The byte range of the expression around this offset. If a function call starts at the offset,
    /// so does the range.
    pub fn expression_at(&self, offset: usize) -> std::ops::Range<usize> {
        const BOUNDS: &str =
            "select from where and or on set having returning by limit when then else union";

        let at = self.partition_point(|it| it.start < offset);
        let edge = |first: isize, step: isize| {
            let mut depth = 0;
            let places = std::iter::successors(Some(first), |place| Some(place + step));
            let is_edge = |lexeme: &Lexeme<'_>| {
                depth += step as i32 * lexeme.nesting();
                let is_bound = lexeme.is_symbol(",") || lexeme.is(BOUNDS);
                depth < 0 || lexeme.is_symbol(";") || depth == 0 && is_bound
            };
            places
                .map(|place| self.near(at, place))
                .find(is_edge)
                .filter(|it| it.end > 0)
        };
        let is_call = self.near(at, 0).name().is_some()
            && self.near(at, 1).is_symbol("(")
            && !self.near(at, 0).is("in");
        let start = if is_call {
            offset
        } else {
            edge(-1, -1).map_or(0, |it| it.end)
        };
        start..edge(0, 1).map_or(usize::MAX, |it| it.start)
    }

    pub fn has(&self, keywords: &str) -> bool {
        self.0.iter().any(|lexeme| lexeme.is(keywords))
    }
}

impl<'a> std::ops::Deref for Lexemes<'a> {
    type Target = [Lexeme<'a>];

    fn deref(&self) -> &[Lexeme<'a>] {
        &self.0
    }
}
