//! From `?` to PostgreSQL's `$1`.

use std::fmt::Write;

use crate::server::{Dialect, Token, is_word_byte, tokens};

/// Numbers the placeholders of a statement that has parameters. `None` if it needs no change.
pub fn number(sql: &str, backslash_escapes: bool) -> Option<String> {
    let bytes = sql.as_bytes();
    let (mut numbered, mut copied, mut count) = (String::new(), 0, 0);
    for (token, end) in tokens(bytes, Dialect::Postgres, backslash_escapes) {
        let next = bytes.get(end).copied().unwrap_or(b' ');
        match token {
            Token::Symbol(b'$') if next.is_ascii_digit() => return None,
            // The second half of `??`.
            Token::Symbol(b'?') if end == copied => {}
            Token::Symbol(b'?') if next == b'?' => {
                numbered += &sql[copied..end];
                copied = end + 1;
            }
            Token::Symbol(b'?') => {
                numbered += &sql[copied..end - 1];
                copied = end;
                count += 1;
                // `$` and digits would become part of a word that touches them.
                let gap = |neighbour| if is_word_byte(neighbour) { " " } else { "" };
                let before = gap(numbered.bytes().last().unwrap_or(b' '));
                write!(numbered, "{before}${count}{}", gap(next)).ok();
            }
            _ => {}
        }
    }
    (copied > 0).then(|| numbered + &sql[copied..])
}

/// The highest `$n` in a statement.
pub fn count(sql: &str, backslash_escapes: bool) -> usize {
    let tokens = tokens(sql.as_bytes(), Dialect::Postgres, backslash_escapes);
    let numbers = tokens.filter(|(token, _)| *token == Token::Symbol(b'$'));
    let digits =
        numbers.filter_map(|(_, end)| sql[end..].split(|c: char| !c.is_ascii_digit()).next());
    digits
        .filter_map(|digits| digits.parse().ok())
        .max()
        .unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_bare_question_marks_are_numbered() {
        for (sql, expected) in [
            ("SELECT ?,?::int", "SELECT $1,$2::int"),
            ("SELECT?AS é LIMIT?", "SELECT $1 AS é LIMIT $2"),
            (
                "SELECT j ?? ?, j ??| ?, j???",
                "SELECT j ? $1, j ?| $2, j?$3",
            ),
            (
                "SELECT '?''?', \"?\", ? -- ?",
                "SELECT '?''?', \"?\", $1 -- ?",
            ),
            (
                "/* /* ? */ ? */ $a$ ? $1 $a$ ?",
                "/* /* ? */ ? */ $a$ ? $1 $a$ $1",
            ),
            (
                "SELECT '\\', ?, E'\\'?', a$1, ?",
                "SELECT '\\', $1, E'\\'?', a$1, $2",
            ),
        ] {
            assert_eq!(number(sql, false).as_deref(), Some(expected));
        }
        assert_eq!(number("SELECT j ? 'a', $1", false), None);
        assert_eq!(count("SELECT $2, $10::int, '$11', a$12, $1", false), 10);
        assert_eq!(number("SELECT '?", false), None);
        assert_eq!(number("SELECT '\\'?'", true), None);
    }
}
