//! Just enough lexing to tell a statement's words from its strings and comments.

use std::ops::Range;

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Sqlite,
    Postgres,
    Mysql,
}

/// How a session reads text.
#[derive(Clone, Copy, PartialEq)]
pub struct Syntax {
    pub dialect: Dialect,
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
    /// Code in a form that is not read here.
    Opaque,
}

impl Token<'_> {
    /// Whether this is one of the space-separated words, in any case.
    pub fn is(self, words: &str) -> bool {
        let Token::Word(word) = self else {
            return false;
        };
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
    /// What stands before the first token and after the last.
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

    /// Where its name stands, without any quotes.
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

impl Syntax {
    pub fn lex(self, sql: &[u8]) -> impl Iterator<Item = Lexeme<'_>> {
        let mut lexer = Lexer {
            rest: sql,
            syntax: self,
        };
        let mut follows_dot = false;
        std::iter::from_fn(move || {
            while !lexer.rest.is_empty() {
                let start = sql.len() - lexer.rest.len();
                let Some(token) = lexer.step() else { continue };
                let end = sql.len() - lexer.rest.len();
                let is_bare = !follows_dot && token == Token::Word(&sql[start..end]);
                follows_dot = token == Token::Symbol(b'.');
                return Some(Lexeme {
                    token,
                    start,
                    end,
                    is_bare,
                });
            }
            None
        })
    }
}

/// Calls `visit` with the tokens between each two semicolons. Whether a backslash escapes a quote
/// depends on the session's settings, so text with one is visited under both readings.
pub fn statements<'a>(sql: &'a [u8], dialect: Dialect, mut visit: impl FnMut(&[Token<'a>])) {
    let readings = 1 + usize::from(sql.contains(&b'\\'));
    let mut statement = Vec::with_capacity(32);
    for backslash_escapes in [false, true].into_iter().take(readings) {
        let syntax = Syntax {
            dialect,
            backslash_escapes,
        };
        for Lexeme { token, .. } in syntax.lex(sql).chain([Lexeme::NONE]) {
            if token != Token::Symbol(b';') {
                statement.push(token);
            } else if !statement.is_empty() {
                visit(&statement);
                statement.clear();
            }
        }
    }
}

struct Lexer<'a> {
    rest: &'a [u8],
    syntax: Syntax,
}

impl<'a> Lexer<'a> {
    /// Takes one token, or else a space or a comment.
    fn step(&mut self) -> Option<Token<'a>> {
        use Dialect::{Mysql, Postgres, Sqlite};

        let escapes = self.syntax.backslash_escapes;
        match (self.rest, self.syntax.dialect) {
            ([0..=b' ', ..], _) => self.skip(1),
            ([b'-', b'-', ..], Postgres) => self.skip_line(b"\r\n"),
            ([b'-', b'-', ..], Sqlite)
            | ([b'#', ..] | [b'-', b'-'] | [b'-', b'-', 0..=b' ' | 0x7f, ..], Mysql) => {
                self.skip_line(b"\n")
            }
            // The server runs such a comment or not, depending on its version.
            ([b'/', b'*', b'!', ..] | [b'/', b'*', b'M', b'!', ..], Mysql) => {
                self.skip(3).or(Some(Token::Opaque))
            }
            ([b'/', b'*', ..], _) => self.skip_comment(),
            ([b'\'', ..], _) => Some(Token::Text(self.quoted(escapes))),
            ([b'"', ..], Mysql) => Some(Token::Word(self.quoted(escapes))),
            ([b'"', ..], _) | ([b'`', ..], Mysql | Sqlite) => Some(Token::Word(self.quoted(false))),
            ([b'[', rest @ ..], Sqlite) => {
                let length = rest.iter().take_while(|&&byte| byte != b']').count();
                self.skip(length + 2).or(Some(Token::Word(&rest[..length])))
            }
            ([b'e' | b'E', b'\'', ..], Postgres) => {
                self.skip(1);
                Some(Token::Text(self.quoted(true)))
            }
            // A name spelt with Unicode escapes.
            ([b'u' | b'U', b'&', b'"', ..], Postgres) => self.skip(2).or(Some(Token::Opaque)),
            ([b'$', ..], Postgres) => Some(self.dollar()),
            ([b'$', ..], Sqlite) => Some(Token::Symbol(self.take(1)[0])),
            ([first, ..], _) if is_word_byte(*first) => {
                let length = self.rest.iter().take_while(|&&b| is_word_byte(b)).count();
                Some(Token::Word(self.take(length)))
            }
            _ => Some(Token::Symbol(self.take(1)[0])),
        }
    }

    fn take(&mut self, length: usize) -> &'a [u8] {
        let (taken, rest) = self.rest.split_at(length.min(self.rest.len()));
        self.rest = rest;
        taken
    }

    fn skip(&mut self, length: usize) -> Option<Token<'a>> {
        self.take(length);
        None
    }

    fn skip_line(&mut self, ends: &[u8]) -> Option<Token<'a>> {
        self.skip(self.rest.iter().take_while(|b| !ends.contains(b)).count())
    }

    /// PostgreSQL's comments nest, and the others' do not.
    fn skip_comment(&mut self) -> Option<Token<'a>> {
        let (mut depth, mut at) = (1, 2);
        while depth > 0 && at < self.rest.len() {
            match self.rest[at..] {
                [b'*', b'/', ..] => (depth, at) = (depth - 1, at + 2),
                [b'/', b'*', ..] if self.syntax.dialect == Dialect::Postgres => {
                    (depth, at) = (depth + 1, at + 2)
                }
                _ => at += 1,
            }
        }
        self.skip(at)
    }

    /// Takes what is between the quote at hand and its partner.
    fn quoted(&mut self, backslash_escapes: bool) -> &'a [u8] {
        let quote = self.take(1)[0];
        let mut at = 0;
        while let Some(&byte) = self.rest.get(at) {
            let is_doubled = byte == quote && self.rest.get(at + 1) == Some(&quote);
            if is_doubled || (byte == b'\\' && backslash_escapes) {
                at += 2;
            } else if byte == quote {
                break;
            } else {
                at += 1;
            }
        }
        let contents = self.take(at);
        self.take(1);
        contents
    }

    /// `$tag$text$tag$`, or else the sign of a parameter.
    fn dollar(&mut self) -> Token<'a> {
        let is_tag_byte = |byte: &&u8| **byte != b'$' && is_word_byte(**byte);
        let tag = self.rest[1..].iter().take_while(is_tag_byte).count();
        if self.rest.get(tag + 1) != Some(&b'$') || self.rest[1].is_ascii_digit() {
            return Token::Symbol(self.take(1)[0]);
        }
        let fence = self.take(tag + 2);
        let end = self.rest.windows(fence.len()).position(|at| at == fence);
        let text = self.take(end.unwrap_or(usize::MAX));
        self.take(fence.len());
        Token::Text(text)
    }
}

pub fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..)
}
