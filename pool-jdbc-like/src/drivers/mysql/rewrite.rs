//! Rewriting a statement's text so that mysql_async neither alters it nor reuses a stale statement.

use mysql_common::named_params::ParsedNamedParams;

use crate::backend::{Error, ErrorKind, Result};
use crate::sql::{Database, Lexeme, Lexemes, Syntax};

/// The server reads this as an empty comment. mysql_async takes it for the start of one, and so
/// looks for no `:name` until the next `*/`.
const HIDE_NAMES: &str = "/* **/";

/// The session state that decides how the server reads a statement.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct ParseContext {
    /// Counts the statements that may have changed the database, the settings or the schema.
    pub changes: u32,
    pub no_backslash_escapes: bool,
}

impl ParseContext {
    #[inline]
    pub fn syntax(self) -> Syntax {
        Syntax::new(Database::Mysql, !self.no_backslash_escapes)
    }

    /// Rewrites a data source's statement, in which `:name` is never a placeholder.
    pub fn rewrite(self, sql: &str) -> Result<String> {
        let text = self.hide_names(sql);
        if has_names(&text) {
            let message = "the driver would rewrite a `:name` that follows a `*/` inside a string: \
                           bind that string instead";
            return Err(Error::new(ErrorKind::Misuse, message));
        }
        Ok(self.add_context_tag(text))
    }

    /// Rewrites a factory's statement, in which `:name` is one outside strings and comments.
    pub fn rewrite_keeping_names(self, sql: &str) -> String {
        let lexemes = Lexemes::new(sql, self.syntax());
        let is_name = |pair: &[Lexeme<'_>]| pair[0].is_symbol(":") && pair[1].name().is_some();
        self.add_context_tag(match lexemes.windows(2).any(is_name) {
            true => sql.into(),
            false => self.hide_names(sql),
        })
    }

    /// A prepared statement keeps the database and the settings that it was prepared with, and is
    /// cached by its text. The tag makes it a new text after each change.
    fn add_context_tag(self, text: String) -> String {
        match self.changes {
            0 => text,
            changes => format!("/* {changes} */ {text}"),
        }
    }

    /// mysql_async replaces each `:name` that it finds, by its own idea of strings and comments,
    /// and that cannot be turned off.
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
