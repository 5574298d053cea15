//! Between rusqlite's values, columns and errors and a data source's.

use std::sync::Arc;

use pool_jdbc_like::backend::Columns;
use pool_jdbc_like::session::TextRow;
use pool_jdbc_like::{Column, Error, ErrorKind, Result, Row, Value};
use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::types::Value as Cell;
use rusqlite::{Batch, Connection, Statement};

pub fn bind(params: &[Value<'_>]) -> Result<Vec<Cell>> {
    let cell = |value: &Value<'_>| match *value {
        Value::Null => Some(Cell::Null),
        Value::Bool(value) => Some(Cell::Integer(value.into())),
        Value::Int(value) => Some(Cell::Integer(value)),
        Value::Float(value) if !value.is_nan() => Some(Cell::Real(value)),
        Value::Bytes(ref bytes) => Some(Cell::Blob(bytes.to_vec())),
        Value::Float(_) | Value::BigInt(_) => None,
        _ => value.to_text().map(Cell::Text),
    };
    let refusal = |at| Error::parameter(at, "SQLite cannot hold this value");
    let cells = params.iter().map(cell).enumerate();
    cells
        .map(|(at, cell)| cell.ok_or_else(|| refusal(at)))
        .collect()
}

pub fn read(row: &rusqlite::Row<'_>) -> rusqlite::Result<Row> {
    let value = |cell| match cell {
        Cell::Null => Value::Null,
        Cell::Integer(value) => Value::Int(value),
        Cell::Real(value) => Value::Float(value),
        Cell::Text(text) => Value::Text(text.into()),
        Cell::Blob(bytes) => Value::Bytes(bytes.into()),
    };
    let values = (0..row.as_ref().column_count()).map(|at| row.get(at).map(value));
    Ok(Row::new(
        columns(row.as_ref()),
        values.collect::<Result<_, _>>()?,
    ))
}

/// Runs a script of the pool's, and returns its rows as text.
pub fn text_rows(native: &Connection, script: &str) -> rusqlite::Result<Vec<TextRow>> {
    let (mut statements, mut found) = (Batch::new(native, script), Vec::new());
    while let Some(mut statement) = statements.next()? {
        for row in statement.query_map([], read)? {
            let row = row?;
            let text = |at| row.get::<Value<'_>>(at).ok()?.to_text();
            found.push((0..row.columns().len()).map(text).collect());
        }
    }
    Ok(found)
}

pub fn columns(statement: &Statement<'_>) -> Arc<Columns> {
    let column = |it: rusqlite::Column<'_>| Column::new(it.name(), it.decl_type().unwrap_or(""));
    Arc::new(statement.columns().map(column).collect())
}

pub fn translate(error: rusqlite::Error) -> Error {
    use rusqlite::Error::{InvalidParameterCount, SqlInputError, SqliteFailure};
    let kind = match error {
        // This kind of error quotes the SQL, whose literals may be secret.
        SqlInputError { error, msg, .. } => return translate(SqliteFailure(error, Some(msg))),
        SqliteFailure(code, _) => ErrorKind::from_sqlite(code.extended_code, &error.to_string()),
        InvalidParameterCount(..) => ErrorKind::Misuse,
        _ => ErrorKind::Database,
    };
    Error::wrap(kind, error)
}

/// SQLite would run what comes before a NUL, and ignore the rest.
pub fn without_nul(sql: &str) -> Result<String> {
    match sql.contains('\0') {
        true => Err(Error::new(ErrorKind::Misuse, "the SQL has a NUL character")),
        false => Ok(sql.into()),
    }
}
