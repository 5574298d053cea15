//! Where a statement's placeholders are, and what each stands next to.

use std::collections::HashMap;
use std::ops::Range;

use super::{Database, Lexeme, Lexemes, Token, is_word_byte};

const COMPARISON: &str = "=<>!";
const OPERATOR: &str = "=<>!+-*/%|&^~@#";

#[derive(Clone, Debug)]
pub struct Placeholder {
    pub span: Range<usize>,
    /// Which parameter it stands for, from 0.
    pub index: usize,
    pub role: Role,
    /// The column that it is compared with or that `SET` gives it to, or the function that it is passed to.
    pub partner: Range<usize>,
    /// The table or schema that qualifies `partner`.
    pub qualifier: Range<usize>,
    /// How many brackets are around it.
    pub depth: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// A column's whole new value, in `VALUES (?)` or `SET column = ?`.
    Stored,
    /// `column = ?` or `column <> ?`, either way round.
    Equated,
    /// `column < ?` and the like.
    Compared,
    /// `column IN (?, ?)`.
    Listed,
    /// Beside any other operator.
    Operand,
    /// A whole argument of a function.
    Argument,
    /// `? IS NULL`.
    NullTest,
    /// A number of rows, as in `LIMIT ?`. MySQL takes no expression there.
    Count,
    /// `? PRECEDING` in a window's frame, where MariaDB takes only a literal.
    FrameBound,
    /// A whole item of `ORDER BY` or `GROUP BY`, where a literal integer means a column.
    SortKey,
    Other,
}

#[derive(Clone, Debug, Default)]
pub struct Placeholders {
    pub list: Vec<Placeholder>,
    /// How many parameters the statement takes.
    pub count: usize,
    /// Where PostgreSQL's operator `?` is written as `??`.
    escaped: Vec<usize>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Clause {
    #[default]
    Other,
    Insert,
    Values,
    Set,
    Sort,
    Limit,
}

/// One level of brackets.
#[derive(Clone, Copy, Default)]
struct Level {
    /// The index of its opening bracket.
    open: usize,
    clause: Clause,
    writes: bool,
    is_row_of_values: bool,
}

impl Placeholders {
    pub fn find(sql: &str, lexemes: &Lexemes<'_>, database: Database) -> Self {
        let mut found = Self::default();
        // On PostgreSQL a statement with `$1` uses `?` as an operator only.
        let is_numbered = database == Database::Postgres
            && (0..lexemes.len())
                .any(|at| lexemes[at].is_symbol("$") && number(lexemes, at).is_some());
        let mut names = HashMap::new();
        let (mut outer, mut level, mut at) = (Vec::new(), Level::default(), 0);
        while let Some(&lexeme) = lexemes.get(at) {
            let next = lexemes.near(at, 1);
            let touches = next.start == lexeme.end;
            let mut last = at;
            let index = match (lexeme.token, database, number(lexemes, at)) {
                (Token::Symbol(b'?'), Database::Postgres, _) if is_numbered => None,
                (Token::Symbol(b'?'), Database::Postgres, _) if touches && next.is_symbol("?") => {
                    found.escaped.push(lexeme.start);
                    last += 1;
                    None
                }
                (Token::Symbol(b'$'), Database::Postgres, Some(number))
                | (Token::Symbol(b'?' | b'$' | b':' | b'@'), Database::Sqlite, Some(number)) => {
                    last += 1;
                    Some(number - 1)
                }
                (Token::Symbol(b'$' | b':' | b'@'), Database::Sqlite, _) if touches => {
                    last += 1;
                    let name = &sql[lexeme.start..next.end];
                    Some(*names.entry(name).or_insert(found.count))
                }
                (Token::Symbol(b'?'), ..) => Some(found.count),
                (Token::Symbol(b'(' | b'['), ..) => {
                    let before = lexemes.near(at, -1);
                    let starts_row = before.is("values value row") || before.is_symbol(",");
                    let inner = Level {
                        open: at,
                        is_row_of_values: level.clause == Clause::Values && starts_row,
                        ..Level::default()
                    };
                    outer.push(std::mem::replace(&mut level, inner));
                    None
                }
                (Token::Symbol(b')' | b']'), ..) => {
                    level = outer.pop().unwrap_or_default();
                    None
                }
                (Token::Word(_), ..) => {
                    level.read_keyword(lexemes, at);
                    None
                }
                _ => None,
            };
            if let Some(index) = index {
                let (role, partner) = level.role(lexemes, at, last);
                found.count = found.count.max(index + 1);
                found.list.push(Placeholder {
                    span: lexeme.start..lexemes[last].end,
                    index,
                    role,
                    partner: partner.name().unwrap_or_default(),
                    qualifier: lexemes.qualifier_of(partner).name().unwrap_or_default(),
                    depth: outer.len(),
                });
            }
            at = last + 1;
        }
        found
    }

    /// The text with each placeholder replaced by what `write` appends for it.
    pub fn rewrite(&self, sql: &str, mut write: impl FnMut(&mut String, &Placeholder)) -> String {
        let (mut text, mut copied) = (String::with_capacity(sql.len()), 0);
        let mut escaped = self.escaped.iter().peekable();
        let mut copy = |text: &mut String, mut from: usize, to: usize| {
            while let Some(&pair) = escaped.next_if(|&&pair| pair < to) {
                *text += &sql[from..pair];
                from = pair + 1;
            }
            *text += &sql[from..to];
        };
        // Unlike a `?`, its replacement could become part of a word that touches it.
        let space = |neighbour: Option<u8>| neighbour.is_some_and(is_word_byte).then_some(' ');
        for placeholder in &self.list {
            copy(&mut text, copied, placeholder.span.start);
            copied = placeholder.span.end;
            text.extend(space(text.bytes().next_back()));
            write(&mut text, placeholder);
            text.extend(space(sql.as_bytes().get(copied).copied()));
        }
        copy(&mut text, copied, sql.len());
        text
    }
}

/// The number directly after the symbol at this index, as in `$2`.
fn number(lexemes: &Lexemes<'_>, at: usize) -> Option<usize> {
    let next = lexemes.near(at, 1);
    let Token::Word(digits @ [b'0'..=b'9', ..]) = next.token else {
        return None;
    };
    let number = str::from_utf8(digits).ok()?.parse::<u32>().ok()?;
    (number > 0 && next.start == lexemes[at].end && next.name().is_none())
        .then_some(number as usize)
}

impl Level {
    fn read_keyword(&mut self, lexemes: &Lexemes<'_>, at: usize) {
        let (before, word, after) = (lexemes.near(at, -1), lexemes[at], lexemes.near(at, 1));
        // `INSERT` and `REPLACE` are functions too.
        let inserts = word.is("insert replace") && (!after.is_symbol("(") || before.is("then"));
        self.writes |= inserts || word.is("update");
        self.clause = match self.clause {
            _ if inserts => Clause::Insert,
            Clause::Insert if word.is("values value") && !before.is("into") => Clause::Values,
            _ if word.is("set") && self.writes => Clause::Set,
            _ if word.is("update") && before.is("key") => Clause::Set,
            _ if word.is("by") && before.is("order group") => Clause::Sort,
            _ if word.is("limit") => Clause::Limit,
            _ if word.is("select where returning having on union except intersect window") => {
                Clause::Other
            }
            _ if word.is("from") && !before.is("distinct") => Clause::Other,
            clause => clause,
        };
    }

    /// The role and the partner of the placeholder that takes up `first..=last`.
    fn role<'a>(&self, lexemes: &Lexemes<'a>, first: usize, last: usize) -> (Role, Lexeme<'a>) {
        let (before, after) = (lexemes.near(first, -1), lexemes.near(last, 1));
        let is_item = before.is_symbol("(,") && after.is_symbol(",)");
        let ends = |keywords| after.is_symbol(",);") || after.is(keywords);
        let opener = lexemes.near(self.open, -1);
        let role = match self.clause {
            // A cast binds tighter than whatever stands before it.
            _ if after.is_symbol(":") => Role::Other,
            _ if is_item && self.is_row_of_values => Role::Stored,
            Clause::Set
                if ends("where from returning order limit when on")
                    && is_assigned(lexemes, first) =>
            {
                return (Role::Stored, lexemes.near(first, -2));
            }
            Clause::Sort
                if (before.is("by") || before.is_symbol(","))
                    && ends("asc desc nulls limit offset having order with for") =>
            {
                Role::SortKey
            }
            Clause::Limit if before.is_symbol(",") => Role::Count,
            _ if before.is("limit offset first next examined") => Role::Count,
            _ if after.is("preceding following") => Role::FrameBound,
            _ if is_item && opener.is("in") => {
                let negated = isize::from(lexemes.near(self.open, -2).is("not"));
                return (Role::Listed, lexemes.near(self.open, -2 - negated));
            }
            _ if is_item && opener.name().is_some() && !opener.is(NOT_FUNCTIONS) => {
                return (Role::Argument, opener);
            }
            _ if after.is("is isnull notnull") && !before.is_symbol(OPERATOR) => {
                let negated = isize::from(lexemes.near(last, 2).is("not"));
                match !after.is("is") || lexemes.near(last, 2 + negated).is("null") {
                    true => Role::NullTest,
                    false => Role::Other,
                }
            }
            _ if let Some(found) = comparison(lexemes, first, last) => return found,
            _ if before.is_symbol(OPERATOR) || after.is_symbol(OPERATOR) => Role::Operand,
            _ if before.is("between and") || after.is("between") => Role::Operand,
            _ => Role::Other,
        };
        (role, Lexeme::NONE)
    }
}

/// The keywords that a bracket commonly follows.
const NOT_FUNCTIONS: &str = "select where and or not on when then else values row having by set";

/// Whether `column =` stands before this index, at the start of an item of `SET`.
fn is_assigned(lexemes: &Lexemes<'_>, at: usize) -> bool {
    let mut column = -2;
    while lexemes.near(at, column - 1).is_symbol(".") {
        column -= 2;
    }
    let start = lexemes.near(at, column - 1);
    lexemes.near(at, -1).is_symbol("=")
        && lexemes.near(at, -2).name().is_some()
        && (start.is_symbol(",") || start.is("set update"))
}

/// The comparison of a lone column with the placeholder that takes up `first..=last`.
fn comparison<'a>(lexemes: &Lexemes<'a>, first: usize, last: usize) -> Option<(Role, Lexeme<'a>)> {
    let starts_operand = !lexemes.near(first, -1).is_symbol(OPERATOR);
    let ends_operand = !lexemes.near(last, 1).is_symbol(OPERATOR);
    (compared(lexemes, first, -1).filter(|_| ends_operand))
        .or_else(|| compared(lexemes, last, 1).filter(|_| starts_operand))
        .or_else(|| between(lexemes, first).filter(|_| ends_operand))
}

/// The comparison `column BETWEEN x AND y`, if `x` or `y` is at this index.
fn between<'a>(lexemes: &Lexemes<'a>, at: usize) -> Option<(Role, Lexeme<'a>)> {
    let keyword = -1 - 2 * isize::from(lexemes.near(at, -1).is("and"));
    let negated = isize::from(lexemes.near(at, keyword - 1).is("not"));
    let column = lexemes.near(at, keyword - 1 - negated);
    let is_between = lexemes.near(at, keyword).is("between") && column.name().is_some();
    is_between.then_some((Role::Compared, column))
}

/// The comparison with a lone column that starts beside this index, looking in one direction.
fn compared<'a>(lexemes: &Lexemes<'a>, at: usize, step: isize) -> Option<(Role, Lexeme<'a>)> {
    let beside = |places: isize| lexemes.near(at, step * places);
    let length = (1..4)
        .take_while(|&n| beside(n).is_symbol(COMPARISON))
        .count() as isize;
    let has = |symbol| (1..=length).any(|n| beside(n).is_symbol(symbol));
    let mut far = length + 1;
    while beside(far + 1).is_symbol(".") {
        far += 2;
    }
    let column = beside(if step > 0 { far } else { length + 1 });
    let is_alone =
        !beside(far + 1).is_symbol(OPERATOR) && (step < 0 || !beside(far + 1).is_symbol("("));
    let role = match has("<") == has(">") {
        true => Role::Equated,
        false => Role::Compared,
    };
    (length > 0 && is_alone && column.name().is_some()).then_some((role, column))
}

#[cfg(test)]
mod tests {
    use super::Role::*;
    use super::*;
    use crate::sql::Syntax;

    fn find(sql: &str, database: Database) -> Placeholders {
        let syntax = Syntax::new(database, false);
        Placeholders::find(sql, &Lexemes::new(sql, syntax), database)
    }

    fn numbered(sql: &str, database: Database) -> String {
        find(sql, database).rewrite(sql, |text, it| *text += &format!("${}", it.index + 1))
    }

    #[test]
    fn only_bare_question_marks_are_numbered() {
        for (sql, expected) in [
            ("SELECT ?,?::int", "SELECT $1,$2::int"),
            ("SELECT?AS é LIMIT?", "SELECT $1 AS é LIMIT $2"),
            (
                "SELECT j ?? ?, j ??| ?, j???, j ?? 'a'",
                "SELECT j ? $1, j ?| $2, j?$3, j ? 'a'",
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
            ("SELECT j ? 'a', $2, $1", "SELECT j ? 'a', $2, $1"),
            ("SELECT '?", "SELECT '?"),
        ] {
            assert_eq!(numbered(sql, Database::Postgres), expected);
        }
        let sql = "SELECT $2, $10::int, '$11', a$12, $1";
        assert_eq!(find(sql, Database::Postgres).count, 10);
    }

    #[test]
    fn sqlites_placeholders_go_by_their_number_or_else_their_order() {
        for (sql, expected) in [
            ("SELECT $2, ?1, :2, [?], ?", "SELECT $2, $1, $2, [?], $3"),
            ("SELECT :b, @a, :b, $c", "SELECT $1, $2, $1, $3"),
        ] {
            assert_eq!(numbered(sql, Database::Sqlite), expected);
        }
    }

    #[test]
    fn a_role_follows_from_what_stands_around() {
        for (sql, expected) in [
            (
                "INSERT INTO value (a) VALUES (?, f(?)), ((?), ? + 1)",
                &[Stored, Argument, Other, Operand][..],
            ),
            (
                "INSERT INTO t VALUES (1) ON DUPLICATE KEY UPDATE a = ?, b = IF(a, c = ?, ?)",
                &[Stored, Equated, Argument],
            ),
            (
                "UPDATE t SET t.a = ?, b = a = ?, c = ? + 1 WHERE d = ? RETURNING a, b = ?",
                &[Stored, Operand, Operand, Equated, Equated],
            ),
            (
                "SELECT replace(?, 1), a FROM (VALUES (?)) v WHERE ? IS NOT NULL",
                &[Argument, Other, NullTest],
            ),
            (
                "SELECT 1 WHERE ? <= t.a AND a <> ? AND 1 + a = ? AND a NOT IN (?)",
                &[Compared, Equated, Operand, Listed],
            ),
            (
                "SELECT 1 ORDER BY ? DESC, a + ?, ? LIMIT ?, ?",
                &[SortKey, Operand, SortKey, Count, Count],
            ),
        ] {
            let found = find(sql, Database::Mysql);
            let roles: Vec<_> = found.list.iter().map(|it| it.role).collect();
            assert_eq!(roles, expected, "{sql}");
        }
    }
}
