//! Sorts a statement's tokens into what may be shown and what may not.

use std::borrow::Cow;

use sqlparser::dialect::{self, MySqlDialect, PostgreSqlDialect, SQLiteDialect};
use sqlparser::tokenizer::{Token, Tokenizer, Word};

use super::Dialect;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// A keyword or a name.
    Word,
    Operator,
    Open,
    Close,
    Comma,
    /// A string, or a token that is not known here.
    Text,
    /// Any other literal, or a placeholder.
    Value,
}

/// A token that is safe to show.
pub struct Piece {
    pub kind: Kind,
    pub text: Cow<'static, str>,
    pub follows_space: bool,
}

impl Piece {
    pub fn is_any(&self, words: &[&str]) -> bool {
        words
            .iter()
            .any(|word| self.text.eq_ignore_ascii_case(word))
    }
}

/// The keywords that a signed number can follow.
const BEFORE_OPERAND: &[&str] = &[
    "SELECT", "WHERE", "AND", "OR", "NOT", "BETWEEN", "WHEN", "THEN", "ELSE", "LIMIT", "OFFSET",
    "DEFAULT", "INTERVAL",
];
/// What only a name can follow.
const BEFORE_NAME: &[&str] = &[
    ".", "JOIN", "INTO", "UPDATE", "TABLE", "INDEX", "VIEW", "SET", "AS", "FROM",
];

/// The pieces up to the first error, and whether the quotes and comments all make sense.
pub fn pieces(sql: &str, dialect: Dialect) -> (Vec<Piece>, bool) {
    let rules: &dyn dialect::Dialect = match dialect {
        Dialect::Sqlite => &SQLiteDialect {},
        Dialect::Postgres => &PostgreSqlDialect {},
        Dialect::Mysql => &MySqlDialect {},
    };
    let mut tokens = Vec::with_capacity(sql.len());
    let mut tokenizer = Tokenizer::new(rules, sql).with_unescape(false);
    let is_tokenized = (tokenizer.tokenize_with_location_into_buf(&mut tokens)).is_ok();

    let mut pieces: Vec<Piece> = Vec::with_capacity(tokens.len());
    let mut tokens = tokens.into_iter().map(|each| each.token).peekable();
    let mut is_after_space = false;
    while let Some(token) = tokens.next() {
        let mut follows_space = std::mem::take(&mut is_after_space);
        let last = pieces.last();
        let (kind, text) = match token {
            Token::Whitespace(_) => {
                is_after_space = true;
                continue;
            }
            Token::Backslash => return (pieces, false),
            Token::LParen => (Kind::Open, "(".into()),
            Token::RParen => (Kind::Close, ")".into()),
            Token::LBracket => (Kind::Open, "[".into()),
            Token::RBracket => (Kind::Close, "]".into()),
            Token::Comma => (Kind::Comma, ",".into()),
            Token::Eq => (Kind::Operator, "=".into()),
            Token::Period => (Kind::Operator, ".".into()),
            Token::Number(..) | Token::Placeholder(_) | Token::Question => value(Kind::Value),
            Token::HexStringLiteral(_) => value(Kind::Value),
            // SQLite takes "this" for a string wherever no column has that name.
            Token::Word(Word { quote_style, .. })
                if dialect == Dialect::Sqlite
                    && quote_style == Some('"')
                    && !is_name_next(&pieces)
                    && tokens.peek() != Some(&Token::Period) =>
            {
                value(Kind::Text)
            }
            Token::Word(word) => word_or_value(word, last),
            other => match other.to_string() {
                text if text.bytes().all(is_operator_byte) => (Kind::Operator, text.into()),
                _ => value(Kind::Text),
            },
        };
        let is_wordlike = matches!(kind, Kind::Word | Kind::Value | Kind::Text);
        match last.filter(|_| is_wordlike && !follows_space) {
            // As in 'O'Brien'.
            Some(last) if last.kind == Kind::Text => return (pieces, false),
            // The rest of 0b101 or 1_000.
            Some(last) if last.kind == Kind::Value && kind != Kind::Text => continue,
            _ => {}
        }
        if kind == Kind::Value && ends_with_sign(&pieces) {
            follows_space = pieces.pop().is_some_and(|sign| sign.follows_space);
        }
        pieces.push(Piece {
            kind,
            text,
            follows_space,
        });
    }
    (pieces, is_tokenized)
}

fn value(kind: Kind) -> (Kind, Cow<'static, str>) {
    (kind, "?".into())
}

fn word_or_value(word: Word, last: Option<&Piece>) -> (Kind, Cow<'static, str>) {
    if word.quote_style.is_some() {
        return (
            Kind::Word,
            word.to_string().replace(char::is_control, " ").into(),
        );
    }
    let is_constant = |constant| word.value.eq_ignore_ascii_case(constant);
    let is_literal = match ["NULL", "TRUE", "FALSE"].into_iter().any(is_constant) {
        true => last.is_none_or(|last| !last.is_any(&["IS", "NOT"])),
        // MySQL's 0b101, which the tokenizer takes for a name.
        false => word.value.starts_with(|first: char| first.is_ascii_digit()),
    };
    match is_literal {
        true => value(Kind::Value),
        false => (Kind::Word, word.value.into()),
    }
}

fn is_operator_byte(byte: u8) -> bool {
    byte.is_ascii_punctuation() && !matches!(byte, b'\'' | b'"' | b'$')
}

fn is_name_next(pieces: &[Piece]) -> bool {
    match pieces {
        [.., distinct, from] if distinct.is_any(&["DISTINCT"]) && from.is_any(&["FROM"]) => false,
        [.., vacuum, into] if vacuum.is_any(&["VACUUM"]) && into.is_any(&["INTO"]) => false,
        [.., last] => last.is_any(BEFORE_NAME),
        [] => false,
    }
}

/// Whether the last piece is a plus or a minus that has nothing to its left.
fn ends_with_sign(pieces: &[Piece]) -> bool {
    let [.., before, sign] = pieces else {
        return false;
    };
    sign.is_any(&["-", "+"])
        && (matches!(before.kind, Kind::Operator | Kind::Open | Kind::Comma)
            || before.is_any(BEFORE_OPERAND))
}
