//! The parts of an `INSERT`.

use std::ops::Range;

use super::{Lexeme, Lexemes};

/// Each range is of indexes into the statement's lexemes.
pub struct Insert {
    /// The table's name, with any qualifier.
    pub table: Range<usize>,
    /// What stands between the brackets of its list of columns.
    pub columns: Option<Range<usize>>,
    /// What stands between the brackets of each row of `VALUES`.
    pub rows: Vec<Range<usize>>,
}

impl Insert {
    /// `None` for any other statement.
    pub fn parse(lexemes: &Lexemes<'_>) -> Option<Self> {
        const MODIFIERS: &str = "insert replace low_priority delayed high_priority ignore into or \
                                 abort fail rollback";

        let mut outermost = lexemes.outermost();
        let (verb, _) = outermost.find(|(_, it)| it.is("insert replace select update delete"))?;
        lexemes[verb].is("insert replace").then_some(())?;
        let start = (verb..lexemes.len()).find(|&at| !lexemes[at].is(MODIFIERS))?;
        let length = if lexemes.near(start, 1).is_symbol(".") {
            3
        } else {
            1
        };
        let mut insert = Self {
            table: start..lexemes.len().min(start + length),
            columns: None,
            rows: Vec::new(),
        };
        let (mut open, mut in_values) = (0, false);
        for (at, lexeme) in outermost.filter(|&(at, _)| at >= start + length) {
            if lexeme.is_symbol("(") {
                open = at;
            } else if lexeme.is_symbol(")") && in_values {
                insert.rows.push(open + 1..at);
            } else if lexeme.is_symbol(")") {
                let is_other = lexemes.near(open, -1).is("partition")
                    || lexemes.near(open, 1).is("select with");
                insert.columns = insert.columns.or((!is_other).then_some(open + 1..at));
            } else if lexeme.is("values value") && !in_values {
                in_values = true;
            } else if lexeme.is("select with set")
                || in_values && !lexeme.is_symbol(",") && !lexeme.is("row")
            {
                break;
            }
        }
        Some(insert)
    }

    /// The items of a list of columns or values.
    pub fn items<'l, 'a>(list: &'l [Lexeme<'a>]) -> impl Iterator<Item = &'l [Lexeme<'a>]> {
        let mut depth = 0;
        list.split(move |lexeme| {
            depth += lexeme.nesting();
            depth == 0 && lexeme.is_symbol(",")
        })
    }
}

pub fn has_returning(lexemes: &Lexemes<'_>) -> bool {
    lexemes.outermost().any(|(_, it)| it.is("returning"))
}

/// The statement, with this column as the last that it returns.
pub fn with_returning(sql: &str, lexemes: &Lexemes<'_>, column: &str) -> String {
    let last = lexemes.iter().rfind(|lexeme| !lexeme.is_symbol(";"));
    let (statement, rest) = sql.split_at(last.map_or(0, |last| last.end));
    let joint = if has_returning(lexemes) {
        ","
    } else {
        " RETURNING"
    };
    format!("{statement}{joint} {column}{rest}")
}
