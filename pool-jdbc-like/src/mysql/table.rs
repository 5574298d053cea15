//! What the server says about a table.

use mysql_async::Row;

use super::connection::AsyncMysqlConnection;
use super::error::translate;
use crate::sql::{Insert, Lexemes, Name, Names};
use crate::{ErrorKind, Result};

pub struct TableColumn {
    /// In lower case.
    pub name: String,
    pub is_nullable: bool,
    pub is_auto_increment: bool,
    is_binary_uuid: bool,
    is_invisible: bool,
}

impl AsyncMysqlConnection {
    /// Empty if there is no such table, or the user may not see it. `table` is SQL.
    async fn table_columns(&mut self, table: &str) -> Result<Vec<TableColumn>> {
        let rows = match self
            .query::<Row>(format!("SHOW COLUMNS FROM {table}"))
            .await
            .map_err(translate)
        {
            Err(error) if error.kind() == ErrorKind::Database => Vec::new(),
            rows => rows?,
        };
        let read = |row: Row| {
            let field = |name| {
                row.get_opt::<String, _>(name)
                    .and_then(Result::ok)
                    .unwrap_or_default()
                    .to_ascii_lowercase()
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

    /// The columns of a statement that could hold a UUID's bytes.
    pub(super) async fn binary_uuid_columns(&mut self, sql: &str) -> Result<Vec<String>> {
        let names = Names::find(sql, &Lexemes::new(sql, self.link.reading.syntax()));
        let mut binary = Vec::new();
        for table in &names.tables {
            let columns = self.table_columns(&table.path()).await?.into_iter();
            let named = columns.filter(|it| it.is_binary_uuid && names.words.contains(&it.name));
            binary.extend(named.map(|it| it.name));
        }
        Ok(binary)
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
        Ok(self
            .table_columns(table)
            .await?
            .into_iter()
            .map(place)
            .collect())
    }

    /// Whether a statement that fails halfway through this table's rows is undone.
    pub(super) async fn has_transactions(&mut self, table: Name<'_>) -> Result<bool> {
        let text = |name: &str| {
            let digits: String = Name::unquote(name)
                .bytes()
                .map(|byte| format!("{byte:02x}"))
                .collect();
            format!("_utf8mb4 X'{digits}'")
        };
        let (schema, name) = (
            table.schema.map_or("DATABASE()".into(), text),
            text(table.name),
        );
        let question = format!(
            "SELECT 1 FROM information_schema.tables JOIN information_schema.engines USING (engine) \
             WHERE table_schema = {schema} AND table_name = {name} AND transactions <> 'YES'"
        );
        let found = self.query_first::<Row>(question).await;
        Ok(found.map_err(translate)?.is_none())
    }
}
