//! The parts of an `INSERT`.

use std::ops::Range;

use super::{Lexeme, Lexemes, Name};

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
        let table = lexemes.target_of("insert replace")?;
        let outermost = lexemes.outermost().filter(move |&(at, _)| at >= table.end);
        let mut insert = Self {
            table,
            columns: None,
            rows: Vec::new(),
        };
        let (mut open, mut in_values) = (0, false);
        for (at, lexeme) in outermost {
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

    /// The names in its list of columns, in lower case.
    pub fn column_names(&self, sql: &str, lexemes: &Lexemes<'_>) -> Option<Vec<String>> {
        let name = |item: &[Lexeme<'_>]| {
            let last = item.last().copied().unwrap_or(Lexeme::NONE);
            Name::unquote(&sql[last.start..last.end]).to_ascii_lowercase()
        };
        let columns = &lexemes[self.columns.clone()?];
        Some(Self::items(columns).map(name).collect())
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
    match has_returning(lexemes) {
        true => format!("{statement}, {column}{rest}"),
        false => format!("{statement} RETURNING {column}{rest}"),
    }
}
