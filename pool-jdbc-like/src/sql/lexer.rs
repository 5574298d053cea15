//! Just enough lexing to tell a statement's words from its strings and comments.

use std::ops::Range;

/// The database that a connection leads to, which decides its SQL dialect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Database {
    /// SQLite.
    Sqlite,
    /// PostgreSQL.
    Postgres,
    /// MySQL or MariaDB.
    Mysql,
}

/// How a session reads text.
#[derive(Clone, Copy, PartialEq)]
pub struct Syntax {
    pub database: Database,
    /// Whether a backslash escapes a quote in a plain string.
    pub backslash_escapes: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token<'a> {
    /// A keyword, a number, or a name with or without quotes.
    Word(&'a [u8]),
    /// A string literal.
    Text(&'a [u8]),
    Symbol(u8),
    /// The start of code that is not read here: MySQL's `/*!` or PostgreSQL's `U&"`.
    Opaque,
}

impl Token<'_> {
    /// Whether this is one of the space-separated words, in any case. None may start with a digit.
    pub fn is(self, words: &str) -> bool {
        let Token::Word(word) = self else {
            return false;
        };
        // Most words of a long statement are numbers, so they skip the search.
        if word.len() > words.len() || word.first().is_some_and(u8::is_ascii_digit) {
            return false;
        }
        let mut candidates = words.as_bytes().split(|&byte| byte == b' ');
        candidates.any(|candidate| candidate.eq_ignore_ascii_case(word))
    }

    /// By how much it changes the depth of round brackets.
    pub fn parentheses(self) -> i32 {
        i32::from(self == Token::Symbol(b'(')) - i32::from(self == Token::Symbol(b')'))
    }
}

/// A token, and where it stands in the text.
#[derive(Clone, Copy, Debug)]
pub struct Lexeme<'a> {
    pub token: Token<'a>,
    pub start: usize,
    pub end: usize,
    /// It is a word without quotes that follows no dot, and so may be a keyword.
    is_bare: bool,
}

impl Lexeme<'_> {
    /// Stands in for a token before the first or after the last.
    pub const NONE: Self = Self {
        token: Token::Symbol(b';'),
        start: 0,
        end: 0,
        is_bare: false,
    };

    /// Whether this is one of the space-separated keywords.
    pub fn is(self, keywords: &str) -> bool {
        self.is_bare && self.token.is(keywords)
    }

    pub fn is_symbol(self, symbols: &str) -> bool {
        matches!(self.token, Token::Symbol(byte) if symbols.as_bytes().contains(&byte))
    }

    /// The range of its text without any quotes, if it is a name.
    pub fn name(self) -> Option<Range<usize>> {
        let Token::Word(word) = self.token else {
            return None;
        };
        let start = self.start + usize::from(word.len() < self.end - self.start);
        let is_number = start == self.start && word[0].is_ascii_digit();
        (!is_number).then(|| start..start + word.len())
    }

    /// By how much it changes the depth of brackets.
    pub fn nesting(self) -> i32 {
        i32::from(self.is_symbol("([")) - i32::from(self.is_symbol(")]"))
    }
}

/// Calls `visit` with the tokens between each two semicolons. Whether a backslash escapes a quote
/// depends on the session's settings, so text with one is visited under both readings.
pub fn statements<'a>(sql: &'a [u8], database: Database, mut visit: impl FnMut(&[Token<'a>])) {
    let readings = 1 + usize::from(sql.contains(&b'\\'));
    let mut statement = Vec::with_capacity(32);
    for escapes in [false, true].into_iter().take(readings) {
        for Lexeme { token, .. } in Syntax::new(database, escapes)
            .lex(sql)
            .chain([Lexeme::NONE])
        {
            if token != Token::Symbol(b';') {
                statement.push(token);
            } else if !statement.is_empty() {
                visit(&statement);
                statement.clear();
            }
        }
    }
}

pub struct Lexer<'a> {
    sql: &'a [u8],
    syntax: Syntax,
    at: usize,
    follows_dot: bool,
}

impl Lexer<'_> {
    /// Whether it has reached the end of the text inside a quote or a block comment.
    pub fn is_unterminated(&self) -> bool {
        self.at > self.sql.len()
    }
}

impl<'a> Iterator for Lexer<'a> {
    type Item = Lexeme<'a>;

    #[inline]
    fn next(&mut self) -> Option<Lexeme<'a>> {
        while self.at < self.sql.len() {
            let start = self.at;
            let (token, length) = self.syntax.scan(&self.sql[start..]);
            self.at += length;
            let Some(token) = token else { continue };
            let is_unquoted = matches!(token, Token::Word(word) if word.len() == length);
            let is_bare = is_unquoted && !self.follows_dot;
            self.follows_dot = token == Token::Symbol(b'.');
            return Some(Lexeme {
                token,
                start,
                end: self.at.min(self.sql.len()),
                is_bare,
            });
        }
        None
    }
}

impl Syntax {
    pub const fn new(database: Database, backslash_escapes: bool) -> Self {
        Self {
            database,
            backslash_escapes,
        }
    }

    /// How a session with the database's default settings reads text.
    pub const fn default_for(database: Database) -> Self {
        Self::new(database, matches!(database, Database::Mysql))
    }

    pub fn lex(self, sql: &[u8]) -> Lexer<'_> {
        Lexer {
            sql,
            syntax: self,
            at: 0,
            follows_dot: false,
        }
    }

    /// The token that starts the text, or `None` for a space or a comment, and its length. The
    /// length of an unterminated one goes beyond the text.
    #[inline]
    fn scan<'a>(self, text: &'a [u8]) -> (Option<Token<'a>>, usize) {
        use Database::{Mysql, Postgres, Sqlite};
        use Token::{Opaque, Symbol, Text, Word};

        let until = |ends: &[u8]| text.iter().take_while(|it| !ends.contains(it)).count();
        let quoted = |token: fn(&'a [u8]) -> Token<'a>, open: usize, escapes| {
            let close = closing_quote(text, open, escapes);
            (Some(token(&text[open + 1..close])), close + 1)
        };
        match (text, self.database) {
            ([0..=b' ', ..], _) => (None, 1),
            ([b'-', b'-', ..], Postgres) => (None, until(b"\r\n")),
            ([b'-', b'-', ..], Sqlite)
            | ([b'#', ..] | [b'-', b'-'] | [b'-', b'-', 0..=b' ' | 0x7f, ..], Mysql) => {
                (None, until(b"\n"))
            }
            // The server runs such a comment or not, depending on its version.
            ([b'/', b'*', b'!', ..] | [b'/', b'*', b'M', b'!', ..], Mysql) => (Some(Opaque), 3),
            ([b'/', b'*', ..], database) => (None, comment_length(text, database == Postgres)),
            ([b'\'', ..], _) => quoted(Text, 0, self.backslash_escapes),
            ([b'"', ..], Mysql) => quoted(Word, 0, self.backslash_escapes),
            ([b'"', ..], _) | ([b'`', ..], Mysql | Sqlite) => quoted(Word, 0, false),
            ([b'[', ..], Sqlite) => (Some(Word(&text[1..until(b"]")])), until(b"]") + 1),
            ([b'e' | b'E', b'\'', ..], Postgres) => quoted(Text, 1, true),
            // The name that follows may be spelt with Unicode escapes.
            ([b'u' | b'U', b'&', b'"', ..], Postgres) => (Some(Opaque), 2),
            ([b'$', ..], Postgres) if let Some((contents, length)) = dollar_quote(text) => {
                (Some(Text(contents)), length)
            }
            ([b'$', ..], Postgres | Sqlite) => (Some(Symbol(b'$')), 1),
            _ => match text.iter().take_while(|&&byte| is_word_byte(byte)).count() {
                0 => (Some(Symbol(text[0])), 1),
                length => (Some(Word(&text[..length])), length),
            },
        }
    }
}

fn comment_length(text: &[u8], nests: bool) -> usize {
    let (mut depth, mut at) = (1, 2);
    while depth > 0 && at <= text.len() {
        match text[at..] {
            [b'*', b'/', ..] => (depth, at) = (depth - 1, at + 2),
            [b'/', b'*', ..] if nests => (depth, at) = (depth + 1, at + 2),
            _ => at += 1,
        }
    }
    at
}

/// The index of the quote that closes the one at `open`, or else the text's length.
fn closing_quote(text: &[u8], open: usize, backslash_escapes: bool) -> usize {
    let (quote, mut at) = (text[open], open + 1);
    while let Some(&byte) = text.get(at) {
        if byte == quote && text.get(at + 1) != Some(&quote) {
            return at;
        }
        at += 1 + usize::from(byte == quote || byte == b'\\' && backslash_escapes);
    }
    text.len()
}

/// The contents and the whole length of the `$tag$contents$tag$` that starts the text.
fn dollar_quote(text: &[u8]) -> Option<(&[u8], usize)> {
    let is_tag_byte = |byte: &&u8| **byte != b'$' && is_word_byte(**byte);
    let tag = text[1..].iter().take_while(is_tag_byte).count();
    let (delimiter, rest) = text.split_at_checked(tag + 2)?;
    if !delimiter.ends_with(b"$") || delimiter[1].is_ascii_digit() {
        return None;
    }
    let end = rest.windows(delimiter.len()).position(|it| it == delimiter);
    let contents = &rest[..end.unwrap_or(rest.len())];
    Some((contents, contents.len() + 2 * delimiter.len()))
}

pub fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..)
}
