//! Lists of SQL that Java's settings write as one text.

use super::{Database, Lexeme, Syntax};

/// The database may not be known yet, and MySQL has the most kinds of quote and escape.
const SYNTAX: Syntax = Syntax::new(Database::Mysql, true);

/// The parts between semicolons outside quotes and comments, without the blank ones. Spring writes
/// a list with commas, so one before `SET` ends a part too.
pub fn split_statements(script: &str) -> impl Iterator<Item = &str> {
    let is_separator = |it: &Lexeme<'_>| {
        let verb = || script[it.end..].trim_start().get(..4).unwrap_or_default();
        it.is_symbol(";") || it.is_symbol(",") && verb().eq_ignore_ascii_case("set ")
    };
    let separators = SYNTAX.lex(script.as_bytes()).filter(is_separator);
    let ends = separators.map(|it| it.start).chain([script.len()]);
    let mut start = 0;
    ends.map(move |end| script[std::mem::replace(&mut start, end + 1)..end].trim())
        .filter(|part| !part.is_empty())
}
