//! Asks the schema about a statement's tables, where that decides how to bind or read a value.

use std::sync::Arc;

use rusqlite::types::ValueRef;
use rusqlite::{Column, Connection, Result};

use super::parameters::SYNTAX;
use crate::backend::uuids::NamedColumn;
use crate::sql::{Insert, Lexemes, Name, Names, Placeholders, Role};

/// How many of a table's rows show whether a column holds UUIDs as bytes.
const SAMPLE: usize = 20;

/// Finds the columns that the statement names, and samples rows to see which hold 16-byte blobs. A
/// declared type cannot tell, as any column takes any value. The flag is false if a table was
/// empty, so that the answer must not be cached.
#[cold]
pub fn named_columns(native: &Connection, sql: &str) -> Result<(Arc<[NamedColumn]>, bool)> {
    let names = Names::find(sql, &Lexemes::new(sql, SYNTAX));
    let (mut named, mut is_conclusive) = (Vec::new(), true);
    let describe = |column: Column<'_>| {
        let declared = column.decl_type().unwrap_or_default().to_ascii_lowercase();
        let is_binary = declared.starts_with("blob") || declared.starts_with("binary");
        (column.name().to_ascii_lowercase(), is_binary)
    };
    for table @ &Name { schema, name } in &names.tables {
        let path = table.path();
        let Ok(mut sample) = native.prepare(&format!("SELECT * FROM {path} LIMIT {SAMPLE}")) else {
            continue;
        };
        let (column_names, mut is_binary): (Vec<_>, Vec<_>) =
            sample.columns().map(describe).unzip();
        let schema = schema.map(Name::unquote);
        // A view could take long to give its first rows, so its declared types have to do.
        if native.table_exists(schema.as_deref(), &Name::unquote(name))? {
            is_binary.fill(false);
            let (mut rows, mut has_rows) = (sample.raw_query(), false);
            while let Some(row) = rows.next()? {
                has_rows = true;
                for (at, is_binary) in is_binary.iter_mut().enumerate() {
                    *is_binary |= matches!(row.get_ref(at)?, ValueRef::Blob(it) if it.len() == 16);
                }
            }
            is_conclusive &= has_rows;
        }
        for (name, is_binary) in column_names.into_iter().zip(is_binary) {
            named.extend(NamedColumn::of(&names, table, name, is_binary));
        }
    }
    Ok((named.into(), is_conclusive))
}

#[inline]
pub fn schema_version(native: &Connection) -> Result<i64> {
    let mut query = native.prepare_cached("PRAGMA schema_version")?;
    query.query_one([], |row| row.get(0))
}

/// Finds the offsets of the placeholders that are stored in a column without affinity. Such a
/// column would keep a decimal as text.
#[cold]
pub fn stored_without_affinity(
    native: &Connection,
    sql: &str,
    placeholders: &Placeholders,
) -> Result<Vec<usize>> {
    let lexemes = Lexemes::new(sql, SYNTAX);
    let name = |at: usize| Name::unquote(&sql[lexemes[at].start..lexemes[at].end]);
    let insert = Insert::parse(&lexemes);
    let inserted = insert.as_ref().map(|insert| insert.table.clone());
    let Some(table) = inserted.or(lexemes.target_of("update")) else {
        return Ok(Vec::new());
    };
    let query = "SELECT name, type IN ('', 'ANY') AND (type = '' OR \
                        (SELECT max(strict) FROM pragma_table_list(?1))) OR type LIKE '%BLOB%' \
                    FROM pragma_table_info(?1, ?2)";
    let schema = (table.len() > 1).then(|| name(table.start));
    let names = (name(table.end - 1), schema);
    let mut query = native.prepare(query)?;
    let columns = query.query_map(names, |row| Ok((row.get(0)?, row.get(1)?)))?;
    let columns: Vec<(String, bool)> = columns.collect::<Result<_>>()?;
    let lacks_affinity = |name: &str| {
        (columns.iter()).any(|(column, lacks)| *lacks && column.eq_ignore_ascii_case(name))
    };

    let assigned = (placeholders.list.iter())
        .filter(|it| it.role == Role::Stored && lacks_affinity(&sql[it.partner.clone()]));
    let mut starts: Vec<_> = assigned.map(|it| it.span.start).collect();
    if let Some(insert) = insert {
        let all = || columns.iter().map(|it| it.0.clone()).collect();
        let filled = insert.column_names(sql, &lexemes).unwrap_or_else(all);
        for row in insert.rows {
            let items = Insert::items(&lexemes[row]).zip(&filled);
            let items = items.filter(|(_, column)| lacks_affinity(column));
            starts.extend(items.filter_map(|(item, _)| Some(item.first()?.start)));
        }
    }
    starts.sort_unstable();
    Ok(starts)
}

#[cold]
pub fn inserts_into_virtual_table(native: &Connection, sql: &str) -> Result<bool> {
    let lexemes = Lexemes::new(sql, SYNTAX);
    let name = Insert::parse(&lexemes).map(|insert| lexemes[insert.table.end - 1]);
    let name = name.map(|name| Name::unquote(&sql[name.start..name.end]));
    let query = "SELECT count(*) > 0 FROM pragma_table_list(?) WHERE type = 'virtual'";
    native.query_one(query, [name.unwrap_or_default()], |row| row.get(0))
}
