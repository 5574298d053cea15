//! What the body of a routine, a trigger or a view may leave in the session.

use super::classify::cause_at;
use super::diagnostics::{Item, OUTCOME, items_read_by};
use crate::sql::ResetCause::{self, *};
use crate::sql::Token::{self, Symbol, Word};
use crate::sql::{Database, Footprint, is_write, statements};

/// A statement may start after one of these.
const BLOCK_WORDS: &str = "begin then else do loop repeat";

/// `locals` are the names of its parameters.
pub fn footprint_of_body<'a>(body: &'a [u8], mut locals: Vec<&'a [u8]>) -> Footprint {
    let mut footprint = Footprint::default();
    statements(body, Database::Mysql, |tokens| {
        // Whether the next `SET` is part of another statement.
        let (mut owns_set, mut depth) = (false, 0);
        let has_variable = tokens.contains(&Symbol(b'@'));
        for (at, &token) in tokens.iter().enumerate() {
            let before = at.checked_sub(1).map_or(Symbol(b';'), |at| tokens[at]);
            let rest = &tokens[at + 1..];
            let after = rest.first().copied().unwrap_or(Symbol(b';'));
            let mut cause = cause_at(&tokens[at..]);
            depth += token.parentheses();
            if (token, after) == (Symbol(b':'), Symbol(b'=')) {
                let is_qualified = at > 2 && matches!(tokens[at - 2], Symbol(b'.' | b'@'));
                let start = at.saturating_sub(if is_qualified { 3 } else { 1 });
                cause = cause_of_assignment(&tokens[start..at], &locals);
            } else if token.is("declare") {
                locals.extend(list_heads(rest).filter_map(|head| match head {
                    [Word(name), ..] => Some(*name),
                    _ => None,
                }));
            } else if token.is("set") {
                let is_type = before.is("character char") || after == Symbol(b'(');
                if !is_type && !std::mem::take(&mut owns_set) {
                    cause =
                        list_heads(rest).find_map(|target| cause_of_assignment(target, &locals));
                }
            } else if token.is(BLOCK_WORDS) && depth == 0 {
                owns_set = false;
            } else if is_write(before, token, after) || token.is("signal resignal") {
                owns_set = true;
            } else if token.is("temporary") {
                cause = Some(TemporaryObject);
            } else if token.is("call get") && has_variable {
                cause = Some(Variable);
            }
            if let Some(cause) = cause {
                footprint.dirt |= cause;
            }
        }
        let reads = items_read_by(tokens);
        footprint.reads_last_id |= reads.contains(Item::LastId);
        footprint.reads_outcome |= reads.intersects(OUTCOME);
    });
    footprint
}

/// The list from the start of each item on. Commas inside brackets do not separate items.
fn list_heads<'t, 'a>(list: &'t [Token<'a>]) -> impl Iterator<Item = &'t [Token<'a>]> {
    let mut depth = 0;
    let starts = (0..list.len()).filter(move |&at| {
        let before = at.checked_sub(1).map_or(Symbol(b','), |at| list[at]);
        depth += before.parentheses();
        depth == 0 && before == Symbol(b',')
    });
    starts.map(|at| &list[at..])
}

/// A bare name that is not declared is a system variable.
fn cause_of_assignment(target: &[Token<'_>], locals: &[&[u8]]) -> Option<ResetCause> {
    match *target {
        [row, Symbol(b'.'), ..] if row.is("new") => None,
        [_, Symbol(b'@'), ..] => Some(Variable),
        [Word(name), ..] if locals.iter().any(|it| it.eq_ignore_ascii_case(name)) => None,
        _ if target.iter().take(5).any(|token| token.is("profiling")) => Some(Irreversible),
        _ => Some(Variable),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sql::Dirt;

    #[test]
    fn only_what_is_not_local_is_dirty() {
        for (body, dirt) in [
            ("SET NEW.at = NOW(), NEW.by = IFNULL(@user, 'a')", None),
            (
                "BEGIN DECLARE a, b CHAR(1) CHARACTER SET ascii; \
                 DECLARE CONTINUE HANDLER FOR NOT FOUND SET b = 1; SET p = REPLACE(p, 1, 2), a = 1; \
                 IF a THEN UPDATE t SET n = 1; ELSE SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'a'; \
                 END IF; SELECT n INTO a FROM t; RETURN a; END",
                None,
            ),
            ("BEGIN SET p = 1, time_zone = '+09:00'; END", Some(Variable)),
            (
                "IF (SELECT 1 FOR UPDATE) THEN SET @a = 1; END IF",
                Some(Variable),
            ),
            ("SET NEW.n := NEW.n + 1, p := 2", None),
            (
                "UPDATE t JOIN (SELECT CASE WHEN 1 THEN 2 END AS k) x SET s = x.k",
                None,
            ),
            ("SELECT p, @a := 1", Some(Variable)),
            ("SELECT 1, 2 INTO p, @a", Some(Variable)),
            ("CALL give(@a)", Some(Variable)),
            ("select get_lock('a',0) AS `l`", Some(Lock)),
            (
                "BEGIN CREATE TEMPORARY TABLE t (n INT); END",
                Some(TemporaryObject),
            ),
        ] {
            let expected = dirt.map_or(Dirt::NONE, Dirt::from);
            let found = footprint_of_body(body.as_bytes(), vec![b"P"]);
            assert_eq!(found.dirt, expected, "{body}");
        }
    }
}
