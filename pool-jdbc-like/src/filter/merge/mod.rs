//! Turns a statement into the text under which it is counted and logged: no literals, no comments,
//! and one item for a whole list of values.
//!
//! Only names, keywords and operators are copied. Where it is not certain which is which, the text
//! ends early, with `...`.

mod pieces;
#[cfg(test)]
mod tests;

use smallvec::SmallVec;

use crate::sql::{Database, Syntax};
use pieces::{Kind, Piece, Stop};

/// The most bytes of a statement that are read.
const MAX_READ: usize = 16 * 1024;
/// The most bytes of a merged text.
pub(super) const MAX_MERGED: usize = 4096;
const ELLIPSIS: &str = " ...";

pub(super) fn merge(sql: &str, database: Database) -> String {
    let is_mysql = database == Database::Mysql;
    let (mut text, mut stop) = merge_as(sql, Syntax::new(database, is_mysql));

    // Whether a backslash escapes a quote depends on the session's settings, and under the wrong
    // reading the insides of strings look like names. So what both readings agree on is kept.
    let has_escape = || sql.contains(r"\'") || sql.contains(r#"\""#);
    if database != Database::Sqlite && sql.len() <= MAX_READ && has_escape() {
        match merge_as(sql, Syntax::new(database, !is_mysql)) {
            (_, Some(Stop::Malformed)) => {}
            other if stop == Some(Stop::Malformed) => (text, stop) = other,
            (other, None) if other == text => {}
            (other, _) => {
                let common = text.bytes().zip(other.bytes()).take_while(|(a, b)| a == b);
                text.truncate(text.floor_char_boundary(common.count()));
                stop = Some(Stop::Ambiguous);
            }
        }
    }

    let room = MAX_MERGED - ELLIPSIS.len();
    if stop.is_some() || text.len() > room {
        text.truncate(text[..text.floor_char_boundary(room)].trim_end().len());
        text.push_str(&ELLIPSIS[usize::from(text.is_empty())..]);
    }
    text
}

fn merge_as(sql: &str, syntax: Syntax) -> (String, Option<Stop>) {
    let start = &sql[..sql.floor_char_boundary(MAX_READ)];
    let mut pieces = Vec::with_capacity(start.len() / 2);
    let stop = pieces::read(start, syntax, &mut pieces).err();
    let stop = stop.or((sql.len() > MAX_READ).then_some(Stop::Ambiguous));
    // After a stray quote, strings and names change places. The first string precedes that.
    if stop.is_some()
        && let Some(first) = pieces.iter().position(|piece| piece.kind == Kind::Text)
    {
        pieces.truncate(first + 1);
    }
    while pieces.pop_if(|last| last.text == ";").is_some() {}
    (write(&pieces), stop)
}

/// What an open bracket, or the statement itself, holds.
#[derive(Clone, Copy, PartialEq)]
enum Scope {
    Plain,
    /// The items of `IN` or `ARRAY`.
    List {
        has_value: bool,
    },
    /// The rows of `VALUES`.
    Rows,
}

fn write(pieces: &[Piece<'_>]) -> String {
    let mut text = String::with_capacity(128);
    let (mut scope, mut outer) = (Scope::Plain, SmallVec::<[_; 16]>::new());
    let mut at = 0;
    while let Some(piece) = pieces.get(at) {
        let (before, after) = (&pieces[..at], &pieces[at + 1..]);
        at += 1;
        match (piece.kind, scope) {
            (Kind::Comma, Scope::List { has_value: true }) => {
                at += length_of_contents(after);
                continue;
            }
            (Kind::Comma, Scope::Rows) if let Some(start) = start_of_row(after) => {
                at += start + length_of_contents(&after[start..]) + 1;
                continue;
            }
            (Kind::Text | Kind::Value, _) => {
                for scope in outer.iter_mut().rev().take(2).chain([&mut scope]) {
                    if let Scope::List { has_value } = scope {
                        *has_value = true;
                    }
                }
            }
            (Kind::Open, _) => {
                outer.push(scope);
                scope = match before.last() {
                    Some(word) if word.is("in array") => Scope::List { has_value: false },
                    _ => Scope::Plain,
                };
            }
            (Kind::Close, _) => scope = outer.pop().unwrap_or(Scope::Plain),
            _ if starts_rows(before, piece, after) => scope = Scope::Rows,
            (Kind::Word | Kind::Operator, Scope::Rows) if !piece.is("row") => {
                scope = Scope::Plain;
            }
            _ if piece.is("select with") => scope = Scope::Plain,
            _ => {}
        }
        let is_spaced = match (before.last().map(|last| last.kind), piece.kind) {
            (None | Some(Kind::Open), _) | (_, Kind::Close | Kind::Comma) => false,
            (Some(Kind::Comma), _) => true,
            _ => piece.follows_space,
        };
        if is_spaced {
            text.push(' ');
        }
        text.push_str(piece.text);
    }
    // A quoted name may hold a line break, which would start a line in a report.
    match text.contains(char::is_control) {
        true => text.replace(char::is_control, " "),
        false => text,
    }
}

/// Whether this is `VALUES` before rows, and not MySQL's function in `a = VALUES(a)`.
fn starts_rows(before: &[Piece<'_>], piece: &Piece<'_>, after: &[Piece<'_>]) -> bool {
    piece.is("values value")
        && start_of_row(after).is_some()
        && before.last().is_none_or(|last| last.kind != Kind::Operator)
}

/// The index of the first item, if the pieces begin with a row.
fn start_of_row(pieces: &[Piece<'_>]) -> Option<usize> {
    let open = usize::from(pieces.first()?.is("row"));
    (pieces.get(open)?.kind == Kind::Open).then_some(open + 1)
}

/// How many pieces precede the bracket that closes the open one.
fn length_of_contents(pieces: &[Piece<'_>]) -> usize {
    let mut depth = 0_isize;
    let contents = pieces.iter().take_while(|piece| {
        depth += isize::from(piece.kind == Kind::Open) - isize::from(piece.kind == Kind::Close);
        depth >= 0
    });
    contents.count()
}
