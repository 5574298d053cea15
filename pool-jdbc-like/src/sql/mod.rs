//! What can be told from a statement's text alone. Nothing here does any I/O.

// Each driver uses its own part of this.
#![cfg_attr(
    not(all(feature = "mysql", feature = "postgres", feature = "sqlite")),
    allow(dead_code, unused_imports)
)]

mod insert;
mod lexer;
mod mentions;
mod names;
mod placeholders;
mod script;

pub use insert::{Insert, has_returning, with_returning};
pub use lexer::{Dialect, Lexeme, Syntax, Token, is_word_byte, statements};
pub use mentions::{ANYTHING, DDL, Key, Mentions, Usage, is_write};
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

    /// What stands before the dot before this one, or [`Lexeme::NONE`].
    pub fn qualifier_of(&self, lexeme: Lexeme<'_>) -> Lexeme<'a> {
        let at = self.partition_point(|it| it.start < lexeme.start);
        match self.near(at, -1).is_symbol(".") {
            true => self.near(at, -2),
            false => Lexeme::NONE,
        }
    }

    /// The text of the term that this offset is in, from the offset on if a call starts there.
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
