//! What can be told from a statement's text alone. Nothing here does any I/O.

// Each driver uses its own part of this.
#![cfg_attr(
    not(all(feature = "mysql", feature = "postgres", feature = "sqlite")),
    allow(dead_code, unused_imports)
)]

mod insert;
mod lexer;
mod names;
mod placeholders;
mod script;

pub use insert::{Insert, has_returning, with_returning};
pub use lexer::{Dialect, Lexeme, Syntax, Token, is_word_byte, statements};
pub use names::{Name, Names};
pub use placeholders::{Placeholder, Placeholders, Role};
pub use script::{Control, Script};

/// The lexemes of a text, which can be looked through in both directions.
pub struct Lexemes<'a>(Vec<Lexeme<'a>>);

impl<'a> Lexemes<'a> {
    pub fn new(sql: &'a str, syntax: Syntax) -> Self {
        Self(syntax.lex(sql.as_bytes()).collect())
    }

    /// The one that is `offset` places from `at`, or [`Lexeme::NONE`].
    pub fn near(&self, at: usize, offset: isize) -> Lexeme<'a> {
        let found = at.checked_add_signed(offset).and_then(|at| self.0.get(at));
        found.copied().unwrap_or(Lexeme::NONE)
    }

    /// Those outside all brackets, with their indexes. The outermost brackets count as outside.
    pub fn outermost(&self) -> impl Iterator<Item = (usize, Lexeme<'a>)> {
        let mut depth = 0;
        self.0
            .iter()
            .copied()
            .enumerate()
            .filter(move |(_, lexeme)| {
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
        let length = if self.near(start, 1).is_symbol(".") {
            3
        } else {
            1
        };
        Some(start..self.len().min(start + length))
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
