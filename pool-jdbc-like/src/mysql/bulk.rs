//! One statement over many parameter sets, in few round trips.

use std::mem::discriminant;
use std::ops::Range;

use mysql_async::Value;

use crate::server::{Dialect, Token, tokens};

/// Well under any `max_allowed_packet`, so that the driver never splits a command: it reports only
/// the last part's count.
const MAX_BYTES: u64 = 512 * 1024;
const MAX_PARAMETERS: usize = 65_535;

pub enum Method {
    /// MariaDB's command for it.
    Bulk {
        /// See [`is_plain_insert`].
        is_plain: bool,
    },
    /// An `INSERT` with this part, its row of values, repeated.
    Rows(Range<usize>),
    OneByOne,
}

impl Method {
    pub fn choose(sql: &str, is_mariadb: bool) -> Self {
        let tokens: Vec<_> = tokens(sql.as_bytes(), Dialect::Mysql, true).collect();
        let has = |words| tokens.iter().any(|(token, _)| token.is(words));
        let starts = |verbs| tokens.first().is_some_and(|(verb, _)| verb.is(verbs));
        // The bulk command cannot delete from a join.
        let is_joined = has("using") || !tokens.iter().take(2).any(|(token, _)| token.is("from"));
        // A subquery must see the earlier sets' rows.
        if has("select returning last_insert_id") || starts("delete") && is_joined {
            Self::OneByOne
        } else if is_mariadb && starts("insert replace update delete") {
            Self::Bulk {
                is_plain: is_plain_insert(sql),
            }
        } else if starts("insert replace") && !sql.contains('\\') {
            row_of_values(sql, &tokens).map_or(Self::OneByOne, Self::Rows)
        } else {
            Self::OneByOne
        }
    }

    /// How many of these sets go into the next command.
    pub fn next_group(&self, sets: &[Vec<Value>]) -> usize {
        let mut bytes = 0;
        let fit = sets.iter().take_while(|set| {
            bytes += set.iter().map(|value| value.bin_len() + 3).sum::<u64>();
            bytes <= MAX_BYTES
        });
        match (self, sets[0].len()) {
            (Self::OneByOne, _) | (_, 0) => 1,
            // The command has one type for each parameter, and the driver does not check that.
            (Self::Bulk { is_plain }, _) => {
                // The first set gives each expression its type, and a NULL makes text binary.
                let first = |value| (!is_plain).then(|| discriminant(value));
                let mut types: Vec<_> = sets[0].iter().map(first).collect();
                let agrees = |set: &&Vec<Value>| {
                    set.iter().zip(&mut types).all(|(value, known)| {
                        let own = discriminant(value);
                        *value == Value::NULL || *known.get_or_insert(own) == own
                    })
                };
                fit.take_while(agrees).count().max(1)
            }
            // Each size is another statement to prepare, so there are few.
            (Self::Rows(_), width) => {
                let count = fit.take(MAX_PARAMETERS / width).count().max(1);
                8_usize.pow(count.ilog(8))
            }
        }
    }
}

/// Whether it inserts one row, in which each placeholder is a column's whole value.
pub fn is_plain_insert(sql: &str) -> bool {
    let tokens: Vec<_> = tokens(sql.as_bytes(), Dialect::Mysql, true).collect();
    let inserts = tokens
        .first()
        .is_some_and(|(verb, _)| verb.is("insert replace"));
    let Some(row) = row_of_values(sql, &tokens).filter(|_| inserts) else {
        return false;
    };
    let mut depth = 0;
    let mut in_row = tokens
        .windows(3)
        .filter(|three| row.contains(&(three[1].1 - 1)));
    in_row.all(|three| {
        use Token::Symbol;
        depth += i32::from(three[0].0 == Symbol(b'(')) - i32::from(three[0].0 == Symbol(b')'));
        let is_alone = matches!(
            (three[0].0, three[2].0),
            (Symbol(b'(' | b','), Symbol(b',' | b')'))
        );
        three[1].0 != Symbol(b'?') || is_alone && depth == 1
    })
}

pub fn repeat_row(sql: &str, row: &Range<usize>, count: usize) -> String {
    let more = format!(",{}", &sql[row.clone()]).repeat(count - 1);
    [&sql[..row.end], &more, &sql[row.end..]].concat()
}

/// The statement's only row of values, if every placeholder is in it.
fn row_of_values(sql: &str, tokens: &[(Token<'_>, usize)]) -> Option<Range<usize>> {
    let is_keyword = |&(token, end): &(Token<'_>, usize)| {
        token.is("values value") && sql.as_bytes()[end - 1].is_ascii_alphabetic()
    };
    let opens = |pair: &[_]| is_keyword(&pair[0]) && pair[1].0 == Token::Symbol(b'(');
    let open = 1 + tokens.windows(2).position(opens)?;
    let mut depth = 0;
    let length = tokens[open..].iter().position(|(token, _)| {
        depth +=
            i32::from(*token == Token::Symbol(b'(')) - i32::from(*token == Token::Symbol(b')'));
        depth == 0
    })?;
    let (before, after) = (&tokens[..open], &tokens[open + length + 1..]);
    let mut outside = before.iter().chain(after).map(|(token, _)| token);
    let is_alone = !matches!(after, [(Token::Symbol(b','), _), ..]);
    (is_alone && !outside.any(|token| matches!(token, Token::Symbol(b'?') | Token::Opaque)))
        .then(|| tokens[open].1 - 1..tokens[open + length].1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn doubled(sql: &str) -> Option<String> {
        match Method::choose(sql, false) {
            Method::Rows(row) => Some(repeat_row(sql, &row, 2)),
            _ => None,
        }
    }

    #[test]
    fn a_plain_insert_computes_nothing_from_its_parameters() {
        assert!(is_plain_insert(
            "INSERT INTO t (a, b, c) VALUES (?, NOW(), ?)"
        ));
        for row in [
            "(UPPER(?))",
            "(f(1, ?, 2))",
            "(1 + ?)",
            "(?, ? + 1)",
            "(?), (?)",
        ] {
            assert!(
                !is_plain_insert(&format!("INSERT INTO t (a) VALUES {row}")),
                "{row}"
            );
        }
    }

    #[test]
    fn only_a_lone_row_with_every_placeholder_is_repeated() {
        assert_eq!(
            doubled(
                "INSERT INTO `values` (a) VALUES (f(?, ')')) ON DUPLICATE KEY UPDATE a = VALUES(a)"
            )
            .unwrap(),
            "INSERT INTO `values` (a) VALUES (f(?, ')')),(f(?, ')')) ON DUPLICATE KEY UPDATE a = VALUES(a)"
        );
        for sql in [
            "INSERT INTO t VALUES (?), (?)",
            "INSERT INTO t VALUES (?) ON DUPLICATE KEY UPDATE a = ?",
            "INSERT INTO t SET a = ? ON DUPLICATE KEY UPDATE a = VALUES(a)",
            "INSERT INTO t VALUES (?, (SELECT count(*) FROM u))",
            "INSERT INTO value (a) VALUES (?)",
            "INSERT INTO t VALUES (?",
            "UPDATE t SET a = ?",
        ] {
            assert_eq!(doubled(sql), None, "{sql}");
        }
    }
}
