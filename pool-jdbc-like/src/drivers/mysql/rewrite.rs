//! The text that is given to the driver, where it would misread the borrower's own.

use mysql_common::named_params::ParsedNamedParams;

use crate::backend::{Error, ErrorKind, Result};
use crate::sql::{Database, Lexeme, Lexemes, Syntax};

/// An empty comment to the server. To the driver it only opens one, which lasts until the next `*/`.
const HIDE_NAMES: &str = "/* **/";

/// What a session contributes to the meaning of a statement.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct ParseContext {
    /// How often its database, its settings or its schema may have changed.
    pub changes: u32,
    pub no_backslash_escapes: bool,
}

impl ParseContext {
    #[inline]
    pub fn syntax(self) -> Syntax {
        Syntax::new(Database::Mysql, !self.no_backslash_escapes)
    }

    /// For a data source, in whose statements `:name` is no placeholder.
    pub fn rewrite(self, sql: &str) -> Result<String> {
        let text = self.hide_names(sql);
        if has_names(&text) {
            let message = "the driver would rewrite a `:name` that follows a `*/` inside a string: \
                           bind that string instead";
            return Err(Error::new(ErrorKind::Misuse, message));
        }
        Ok(self.add_context_tag(text))
    }

    /// For the driver's own API, in which a `:name` outside strings and comments is one.
    pub fn rewrite_keeping_names(self, sql: &str) -> String {
        let lexemes = Lexemes::new(sql, self.syntax());
        let is_name = |pair: &[Lexeme<'_>]| pair[0].is_symbol(":") && pair[1].name().is_some();
        self.add_context_tag(match lexemes.windows(2).any(is_name) {
            true => sql.into(),
            false => self.hide_names(sql),
        })
    }

    /// A prepared statement keeps the database and the settings that it was prepared with, and the
    /// driver finds it again by its text.
    fn add_context_tag(self, text: String) -> String {
        match self.changes {
            0 => text,
            changes => format!("/* {changes} */ {text}"),
        }
    }

    /// The driver replaces each `:name` that it finds, by its own idea of strings and comments, and
    /// that cannot be turned off.
    fn hide_names(self, sql: &str) -> String {
        if !has_names(sql) {
            return sql.into();
        }
        let (mut text, mut copied, mut previous) = (String::from(HIDE_NAMES), 0, 0);
        for lexeme in self.syntax().lex(sql.as_bytes()) {
            let passed = &sql.as_bytes()[previous.max(1) - 1..lexeme.start];
            if passed.windows(2).any(|pair| pair == b"*/") {
                text.extend([&sql[copied..lexeme.start], " ", HIDE_NAMES]);
                copied = lexeme.start;
            }
            previous = lexeme.start;
        }
        text + &sql[copied..]
    }
}

fn has_names(sql: &str) -> bool {
    !ParsedNamedParams::parse(sql.as_bytes()).is_ok_and(|parsed| parsed.params().is_empty())
}
