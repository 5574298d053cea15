//! Asking the server about a table's columns and engine.

use mysql_async::Row;

use super::connection::AsyncMysqlConnection;
use super::error::translate;
use crate::backend::uuids::NamedColumn;
use crate::backend::{ErrorKind, Result};
use crate::sql::mysql::hex_literal;
use crate::sql::{Insert, Lexemes, Name, Names};

pub struct TableColumn {
    /// The name is in lower case.
    pub name: String,
    pub is_nullable: bool,
    pub is_auto_increment: bool,
    is_binary_uuid: bool,
    is_invisible: bool,
}

impl AsyncMysqlConnection {
    /// Returns no columns if there is no such table, or the user may not see it. `table` is SQL.
    async fn table_columns(&mut self, table: &str) -> Result<Vec<TableColumn>> {
        let rows = self.query::<Row>(format!("SHOW COLUMNS FROM {table}"));
        let rows = match rows.await.map_err(translate) {
            Err(error) if error.kind() == ErrorKind::Database => Vec::new(),
            rows => rows?,
        };
        let read = |row: Row| {
            let field = |name| {
                let text: Option<String> = row.get_opt(name).and_then(Result::ok);
                text.unwrap_or_default().to_ascii_lowercase()
            };
            TableColumn {
                name: field("Field"),
                is_nullable: field("Null") == "yes",
                is_auto_increment: field("Extra").contains("auto_increment"),
                is_binary_uuid: field("Type").ends_with("binary(16)"),
                is_invisible: field("Extra").contains("invisible"),
            }
        };
        Ok(rows.into_iter().map(read).collect())
    }

    /// The columns that a statement names, from any of its tables.
    pub(super) async fn named_columns(&mut self, sql: &str) -> Result<Vec<NamedColumn>> {
        let names = Names::find(sql, &Lexemes::new(sql, self.syntax()));
        let mut named = Vec::new();
        for table in &names.tables {
            let name = |it: TableColumn| NamedColumn::of(&names, table, it.name, it.is_binary_uuid);
            let columns = self.table_columns(&table.path()).await?;
            named.extend(columns.into_iter().filter_map(name));
        }
        Ok(named)
    }

    /// Each column of an `INSERT`'s table, with its place in a row of values if it has one.
    pub(super) async fn insert_columns(
        &mut self,
        sql: &str,
        lexemes: &Lexemes<'_>,
        insert: &Insert,
    ) -> Result<Vec<(TableColumn, Option<usize>)>> {
        let table = &sql[lexemes[insert.table.start].start..lexemes[insert.table.end - 1].end];
        let listed = insert.column_names(sql, lexemes);
        let mut places = 0..;
        let place = |column: TableColumn| {
            let place = match &listed {
                Some(listed) => listed.iter().position(|name| *name == column.name),
                None if column.is_invisible => None,
                None => places.next(),
            };
            (column, place)
        };
        let columns = self.table_columns(table).await?;
        Ok(columns.into_iter().map(place).collect())
    }

    /// Whether a statement that fails halfway through this table's rows is undone.
    pub(super) async fn has_transactions(&mut self, table: Name<'_>) -> Result<bool> {
        let text = |name: &str| hex_literal(&Name::unquote(name));
        let schema = table.schema.map_or("DATABASE()".into(), text);
        let name = text(table.name);
        let question = format!(
            "SELECT 1 FROM information_schema.tables JOIN information_schema.engines USING (engine) \
             WHERE table_schema = {schema} AND table_name = {name} AND transactions <> 'YES'"
        );
        let found = self.query_first::<Row>(question).await;
        Ok(found.map_err(translate)?.is_none())
    }
}
