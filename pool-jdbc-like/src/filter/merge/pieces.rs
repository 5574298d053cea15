//! Sorts a statement's tokens into what may be shown and what may not.

use crate::sql::Database::{Mysql, Postgres, Sqlite};
use crate::sql::Token::{Opaque, Symbol, Text, Word};
use crate::sql::{Syntax, is_word_byte};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// A keyword or a name.
    Word,
    Operator,
    Open,
    Close,
    Comma,
    /// A string, or one of MySQL's `/*! */` comments, which may hold strings.
    Text,
    /// Any other literal, or a placeholder.
    Value,
}

/// A token that is safe to show.
pub struct Piece<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub follows_space: bool,
}

impl Piece<'_> {
    /// Whether this is one of the space-separated keywords.
    pub fn is(&self, keywords: &str) -> bool {
        self.kind == Kind::Word && Word(self.text.as_bytes()).is(keywords)
    }
}

/// Why the rest of a statement is not shown.
#[derive(Clone, Copy, PartialEq)]
pub enum Stop {
    /// A quote or a comment makes no sense in this syntax.
    Malformed,
    /// The statement may be valid, but it is not certain where its strings are.
    Ambiguous,
}

const BEFORE_SIGN: &str =
    "select where having and or not like between when then else limit offset default interval";
const BEFORE_NAME: &str = "join into update table index view set as from";

/// Appends the statement's pieces, as far as it is safe to.
pub fn read<'a>(sql: &'a str, syntax: Syntax, pieces: &mut Vec<Piece<'a>>) -> Result<(), Stop> {
    let (mut lexer, mut end) = (syntax.lex(sql.as_bytes()), 0);
    while let Some(lexeme) = lexer.next() {
        if lexer.is_unterminated() {
            return Err(Stop::Malformed);
        } else if lexeme.end <= end {
            continue;
        }
        let (text, rest) = sql[lexeme.start..].split_at(lexeme.end - lexeme.start);
        let mut follows_space = lexeme.start > end;
        let last = pieces.last();
        let follows = |keywords| last.is_some_and(|last| last.is(keywords));
        let touching = last.filter(|_| !follows_space).map(|last| last.kind);
        // The lexer takes a NUL for a space, but a server may end the statement there.
        let is_control = |byte| matches!(byte, 0..b'\t' | 0x0e..b' ');
        if follows_space && sql[end..lexeme.start].bytes().any(is_control) {
            return Err(Stop::Ambiguous);
        }
        end = lexeme.end;

        let precedes_digit = rest.starts_with(|it: char| it.is_ascii_digit());
        let kind = match (lexeme.token, text.as_bytes()[0], syntax.database) {
            (Opaque, _, Mysql) => {
                // If this `*/` is in a string, the comment's end depends on whether the server runs it.
                // `end` stays before the slash, so that the comment counts as a space on both sides.
                end += rest.find("*/").ok_or(Stop::Malformed)? + 1;
                if lexer.find(|it| it.end > end).map(|it| it.start) != Some(end) {
                    return Err(Stop::Ambiguous);
                }
                follows_space = true;
                Kind::Text
            }
            (Text(_), ..) | (_, b'"', Mysql) => Kind::Text,
            // SQLite takes "this" for a string wherever no column has that name.
            (_, b'"', Sqlite) if !expects_name(pieces) && !rest.starts_with('.') => Kind::Text,
            // SQLite reads another dialect's `['a']` or `[1]` as a name.
            (Word(_), b'[', Sqlite)
                if text.contains('\'') || text[1..].starts_with(char::is_numeric) =>
            {
                Kind::Text
            }
            (_, first @ (b'0'..=b'9' | b'?' | b'$' | b'.'), _)
                if first != b'.' || touching != Some(Kind::Word) && precedes_digit =>
            {
                let value = number_or_placeholder(&sql[lexeme.start..]);
                // The lexer finds no dollar quote in `1$$`, or in any dialect but PostgreSQL's.
                if value[1..].contains('$') {
                    return Err(Stop::Ambiguous);
                }
                end = lexeme.start + value.len();
                Kind::Value
            }
            (Symbol(b'\\'), ..) => return Err(Stop::Malformed),
            (Symbol(b'(' | b'['), ..) => Kind::Open,
            (Symbol(b')' | b']'), ..) => Kind::Close,
            (Symbol(b','), ..) => Kind::Comma,
            (Symbol(_) | Opaque, ..) => Kind::Operator,
            // A no-break space makes a name of the literal that follows it.
            _ if text.starts_with(char::is_whitespace) => return Err(Stop::Ambiguous),
            _ if Word(text.as_bytes()).is("null true false") && !follows("is not") => Kind::Value,
            _ => Kind::Word,
        };
        let is_literal = matches!(kind, Kind::Text | Kind::Value);
        match touching.filter(|_| !follows_space) {
            // A word that touches the end of a string shows a stray quote, as in 'O'Brien'.
            Some(Kind::Text) if is_literal || kind == Kind::Word => return Err(Stop::Malformed),
            Some(Kind::Value) if kind == Kind::Word => continue,
            _ => {}
        }
        let prefix = match kind {
            Kind::Text if !follows_space && text.starts_with('\'') => string_prefix(pieces),
            Kind::Value => usize::from(ends_with_sign(pieces, syntax)),
            _ => 0,
        };
        // A keyword that touches `x'AB'` shows no stray quote, so it is skipped.
        if prefix == 1 && follows("x") {
            end += rest.bytes().take_while(u8::is_ascii_alphabetic).count();
        }
        for _ in 0..prefix {
            follows_space = pieces.pop().is_some_and(|it| it.follows_space);
        }
        pieces.push(Piece {
            kind,
            text: if is_literal { "?" } else { text },
            follows_space,
        });
    }
    // SQLite lets a comment end with the text.
    match lexer.is_unterminated() && syntax.database != Sqlite {
        true => Err(Stop::Malformed),
        false => Ok(()),
    }
}

/// The whole of the `1.5e-3` or `$1` that starts the text, which is several tokens to the lexer.
fn number_or_placeholder(text: &str) -> &str {
    let is_number = !text.starts_with(['?', '$']);
    let rest = text.as_bytes().windows(2).take_while(|pair| match pair {
        [_, b'.'] | [b'e' | b'E', b'+' | b'-'] => is_number,
        [b'?', b'$'] => false,
        _ => is_word_byte(pair[1]),
    });
    &text[..=rest.count()]
}

/// How many of the last pieces belong to a string that touches them, as in `x'AB'` and `U&'a'`.
fn string_prefix(pieces: &[Piece<'_>]) -> usize {
    match pieces {
        [.., u, and] if and.text == "&" && !and.follows_space && u.is("u") => 2,
        _ => usize::from(pieces.last().is_some_and(|last| last.is("b n x"))),
    }
}

fn expects_name(pieces: &[Piece<'_>]) -> bool {
    match pieces {
        [.., distinct, from] if distinct.is("distinct") && from.is("from") => false,
        [.., vacuum, into] if vacuum.is("vacuum") && into.is("into") => false,
        [.., last] => last.text == "." || last.is(BEFORE_NAME),
        [] => false,
    }
}

/// Whether the last piece is a plus or a minus that has nothing to its left.
fn ends_with_sign(pieces: &[Piece<'_>], syntax: Syntax) -> bool {
    let [.., before, sign] = pieces else {
        return false;
    };
    // PostgreSQL has the operators `#-` and `-|-`.
    let ends_operator =
        syntax.database == Postgres && matches!(before.text, "#" | "|") && !sign.follows_space;
    matches!(sign.text, "-" | "+")
        && !ends_operator
        && (matches!(before.kind, Kind::Operator | Kind::Open | Kind::Comma)
            || before.is(BEFORE_SIGN))
}
