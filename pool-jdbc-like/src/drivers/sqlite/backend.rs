//! The blocking back end. Each of its futures finishes in one poll.

use std::sync::Arc;

use futures_util::stream;
use rusqlite::{Statement, StatementStatus};

use super::SqliteConnection;
use super::parameters::Parameters;
use super::stream::Pages;
use crate::backend::{
    Backend, CachedStatement, Column, Columns, ParamSets, QueryResult, Result, RowStream,
    TransactionEnds, TransactionStatus, Value,
};
use crate::sql::{Database, TransactionOptions};

/// An entry of the data source's statement cache.
pub type Cached = CachedStatement<Plan>;

/// What is remembered about a statement. Its compiled form is in rusqlite's cache.
#[derive(Clone, Default)]
pub struct Plan {
    /// The columns, and SQLite's count of recompilations when they were read.
    columns: Option<(Arc<Columns>, i32)>,
    pub(super) parameters: Parameters,
}

impl Plan {
    pub fn forget_columns(&mut self) {
        self.columns = None;
    }

    /// Call this only right after a step, because that is when SQLite notices a new schema.
    #[inline]
    pub fn columns(&mut self, statement: &Statement<'_>) -> Arc<Columns> {
        let version = statement.get_status(StatementStatus::RePrepare);
        self.columns.take_if(|(columns, known)| {
            *known != version || columns.list.len() != statement.column_count()
        });
        let read = || (read_columns(statement), version);
        Arc::clone(&self.columns.get_or_insert_with(read).0)
    }
}

#[cold]
pub fn read_columns(statement: &Statement<'_>) -> Arc<Columns> {
    let column = |c: rusqlite::Column<'_>| Column::new(c.name(), c.decl_type().unwrap_or_default());
    Arc::new(statement.columns().map(column).collect())
}

impl Backend for SqliteConnection {
    type Plan = Plan;

    fn database(&self) -> Database {
        Database::Sqlite
    }

    async fn execute_batch(&mut self, sql: &str) -> Result<()> {
        self.run_script(sql)
    }

    async fn describe(&mut self, cached: &mut Cached) -> Result<Arc<Columns>> {
        self.run_describe(cached)
    }

    #[inline]
    async fn execute(&mut self, cached: &mut Cached, values: &[Value<'_>]) -> Result<u64> {
        self.run_many(cached, ParamSets::one(values))
    }

    async fn execute_many(&mut self, cached: &mut Cached, sets: ParamSets<'_>) -> Result<u64> {
        self.run_many(cached, sets)
    }

    #[inline]
    async fn query(
        &mut self,
        cached: &mut Cached,
        params: &[Value<'_>],
        keep: usize,
    ) -> Result<QueryResult> {
        self.run_query(cached, params, keep)
    }

    async fn insert(&mut self, cached: &mut Cached, params: &[Value<'_>]) -> Result<QueryResult> {
        self.run_insert(cached, params)
    }

    async fn query_stream<'a>(
        &'a mut self,
        cached: &mut Cached,
        params: &[Value<'_>],
    ) -> Result<RowStream<'a>> {
        let pages = Pages::start(self, cached, params)?;
        Ok(RowStream::of_pages(stream::iter(pages)))
    }

    async fn begin(&mut self, options: TransactionOptions) -> Result<()> {
        self.run_begin(options)
    }

    async fn transaction_status(&mut self) -> Result<TransactionStatus> {
        Ok(self.read_status())
    }

    #[inline]
    fn is_in_same_transaction(&mut self) -> bool {
        !self.native.is_autocommit() && *self.hooks.ends.lock() == TransactionEnds::default()
    }
}
