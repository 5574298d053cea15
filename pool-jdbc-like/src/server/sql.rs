//! Just enough lexing to tell a statement's words from its strings and comments.

use crate::reset::Dirt;

/// What running some SQL may do to the session.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Effect {
    pub dirt: Dirt,
    /// It may open a transaction. The server says whether it did, except after an error.
    pub may_begin: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    #[cfg(feature = "postgres")]
    Postgres,
    #[cfg(feature = "mysql")]
    Mysql,
}

impl Dialect {
    fn is_mysql(self) -> bool {
        match self {
            #[cfg(feature = "postgres")]
            Self::Postgres => false,
            #[cfg(feature = "mysql")]
            Self::Mysql => true,
        }
    }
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
}

/// Calls `visit` with the tokens of each statement. Whether a backslash escapes a quote depends on
/// the session's settings, so text with one is visited under both readings.
pub fn statements<'a>(sql: &'a [u8], dialect: Dialect, mut visit: impl FnMut(&[Token<'a>])) {
    let readings = 1 + usize::from(sql.contains(&b'\\'));
    let mut statement = Vec::with_capacity(32);
    for backslash_escapes in [false, true].into_iter().take(readings) {
        let lexer = tokens(sql, dialect, backslash_escapes).map(|(token, _)| token);
        for token in lexer.chain([Token::Symbol(b';')]) {
            if token != Token::Symbol(b';') {
                statement.push(token);
            } else if !statement.is_empty() {
                visit(&statement);
                statement.clear();
            }
        }
    }
}

/// Each token, with the offset of its end.
pub fn tokens(
    sql: &[u8],
    dialect: Dialect,
    backslash_escapes: bool,
) -> impl Iterator<Item = (Token<'_>, usize)> {
    let mut lexer = Lexer {
        rest: sql,
        is_mysql: dialect.is_mysql(),
        backslash_escapes,
    };
    std::iter::from_fn(move || Some((lexer.next()?, sql.len() - lexer.rest.len())))
}

struct Lexer<'a> {
    rest: &'a [u8],
    is_mysql: bool,
    backslash_escapes: bool,
}

impl<'a> Iterator for Lexer<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        loop {
            let token = match (self.rest, self.is_mysql) {
                ([], _) => return None,
                ([0..=b' ', ..], _) => self.skip(1),
                ([b'-', b'-', ..], false) => self.skip_line(b"\r\n"),
                ([b'#', ..] | [b'-', b'-', 0..=b' ' | 0x7f, ..], true) => self.skip_line(b"\n"),
                // The server runs such a comment or not, depending on its version.
                ([b'/', b'*', b'!', ..] | [b'/', b'*', b'M', b'!', ..], true) => {
                    self.skip(3).or(Some(Token::Opaque))
                }
                ([b'/', b'*', ..], _) => self.skip_comment(),
                ([b'\'', ..], _) => Some(Token::Text(self.quoted(self.backslash_escapes))),
                ([b'"', ..], true) => Some(Token::Word(self.quoted(self.backslash_escapes))),
                ([b'"', ..], false) | ([b'`', ..], true) => Some(Token::Word(self.quoted(false))),
                ([b'e' | b'E', b'\'', ..], false) => {
                    self.skip(1);
                    Some(Token::Text(self.quoted(true)))
                }
                // A name spelt with Unicode escapes.
                ([b'u' | b'U', b'&', b'"', ..], false) => self.skip(2).or(Some(Token::Opaque)),
                ([b'$', ..], false) => Some(self.dollar()),
                ([first, ..], _) if is_word_byte(*first) => {
                    let length = self.rest.iter().take_while(|&&b| is_word_byte(b)).count();
                    Some(Token::Word(self.take(length)))
                }
                _ => Some(Token::Symbol(self.take(1)[0])),
            };
            if token.is_some() {
                return token;
            }
        }
    }
}

impl<'a> Lexer<'a> {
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

    /// PostgreSQL's comments nest, and MySQL's do not.
    fn skip_comment(&mut self) -> Option<Token<'a>> {
        let (mut depth, mut at) = (1, 2);
        while depth > 0 && at < self.rest.len() {
            match self.rest[at..] {
                [b'*', b'/', ..] => (depth, at) = (depth - 1, at + 2),
                [b'/', b'*', ..] if !self.is_mysql => (depth, at) = (depth + 1, at + 2),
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
