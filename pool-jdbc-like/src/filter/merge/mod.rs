//! Turns a statement into the text under which it is counted and logged: no literals, no comments,
//! and one item for a whole list of values.
//!
//! Only names, keywords and operators are copied. Where it is not certain which is which, the text
//! ends early, with `...`.

mod pieces;
#[cfg(test)]
mod tests;

use pieces::{Kind, Piece, pieces};

/// The most bytes of a statement that are read.
const MAX_READ: usize = 16 * 1024;
/// The most bytes of a merged text.
pub(super) const MAX_MERGED: usize = 4096;
const ELLIPSIS: &str = " ...";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(dead_code, reason = "only the compiled drivers' are made")]
pub(crate) enum Dialect {
    Sqlite,
    Postgres,
    Mysql,
}

struct Merged {
    text: String,
    is_whole: bool,
}

pub(super) fn merge(sql: &str, dialect: Dialect) -> String {
    let read = &sql[..sql.floor_char_boundary(MAX_READ)];
    let is_whole = read.len() == sql.len();
    let mut merged = merge_as_read(read, dialect, is_whole);

    // Whether a backslash escapes a quote depends on the session's settings, and under the wrong
    // reading the insides of strings look like names. So what both readings agree on is kept.
    if let Some(respelt) = with_other_backslashes(read, dialect) {
        let other = merge_as_read(&respelt, dialect, is_whole);
        if other.is_whole && !merged.is_whole {
            merged = other;
        } else if other.is_whole && other.text != merged.text {
            let pairs = merged.text.bytes().zip(other.text.bytes());
            merged.cut_to(pairs.take_while(|(a, b)| a == b).count());
        }
    }

    merged.cut_to_fit();
    if !merged.is_whole {
        merged.text.truncate(merged.text.trim_end().len());
        merged.text.push_str(ELLIPSIS);
    }
    merged.text.trim_start().into()
}

impl Merged {
    fn cut_to(&mut self, length: usize) {
        self.text.truncate(self.text.floor_char_boundary(length));
        self.is_whole = false;
    }

    fn cut_to_fit(&mut self) {
        let room = MAX_MERGED - ELLIPSIS.len();
        if self.text.len() > room {
            self.cut_to(room);
        }
    }
}

/// Respells the statement so that the tokenizer finds the strings that a server finds under
/// `NO_BACKSLASH_ESCAPES`, or with `standard_conforming_strings` off.
fn with_other_backslashes(sql: &str, dialect: Dialect) -> Option<String> {
    if !sql.contains(r"\'") && !sql.contains(r#"\""#) {
        return None;
    }
    match dialect {
        Dialect::Sqlite => None,
        Dialect::Postgres => Some(sql.replace(r"\\", "__").replace(r"\'", "''")),
        Dialect::Mysql => Some(sql.replace('\\', r"\\")),
    }
}

fn merge_as_read(sql: &str, dialect: Dialect, is_whole: bool) -> Merged {
    let (mut pieces, is_well_formed) = pieces(sql, dialect);
    let is_whole = is_whole && is_well_formed;
    if !is_whole {
        // After a stray quote, strings and names change places. The first string precedes that.
        let first_string = pieces.iter().position(|piece| piece.kind == Kind::Text);
        pieces.truncate(first_string.map_or(pieces.len(), |at| at + 1));
    }
    while pieces.pop_if(|last| last.text == ";").is_some() {}
    Merged {
        text: write(&pieces),
        is_whole,
    }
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

fn write(pieces: &[Piece]) -> String {
    let mut text = String::with_capacity(128);
    let (mut scope, mut outer) = (Scope::Plain, Vec::new());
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
                    Some(word) if word.is_any(&["IN", "ARRAY"]) => Scope::List { has_value: false },
                    _ => Scope::Plain,
                };
            }
            (Kind::Close, _) => scope = outer.pop().unwrap_or(Scope::Plain),
            _ if starts_rows(before, piece, after) => scope = Scope::Rows,
            (Kind::Word | Kind::Operator, Scope::Rows) if !piece.is_any(&["ROW"]) => {
                scope = Scope::Plain;
            }
            _ if piece.is_any(&["SELECT", "WITH"]) => scope = Scope::Plain,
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
        text.push_str(&piece.text);
    }
    text
}

/// Whether this is `VALUES` before rows, and not MySQL's function in `a = VALUES(a)`.
fn starts_rows(before: &[Piece], piece: &Piece, after: &[Piece]) -> bool {
    piece.is_any(&["VALUES", "VALUE"])
        && start_of_row(after).is_some()
        && before.last().is_none_or(|last| last.kind != Kind::Operator)
}

/// If the pieces begin with a row, where its contents do.
fn start_of_row(pieces: &[Piece]) -> Option<usize> {
    let open = usize::from(pieces.first()?.is_any(&["ROW"]));
    (pieces.get(open)?.kind == Kind::Open).then_some(open + 1)
}

/// How many pieces precede the bracket that closes the open one.
fn length_of_contents(pieces: &[Piece]) -> usize {
    let mut depth = 0_isize;
    let contents = pieces.iter().take_while(|piece| {
        depth += isize::from(piece.kind == Kind::Open) - isize::from(piece.kind == Kind::Close);
        depth >= 0
    });
    contents.count()
}
