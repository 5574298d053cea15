//! What a blocking borrower gets: the `postgres` crate's method names, and the same row types.

use std::fmt;

use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Error, Row, SimpleQueryMessage, Statement, ToStatement};

use super::connection::{AsyncPostgresConnection, AsyncPostgresTransaction};
use super::protocol::io_task::IoTask;
use crate::session::{Blocking, CancelToken, PrivateRuntime};

type Result<T> = std::result::Result<T, Error>;
type Params<'a> = &'a [&'a (dyn ToSql + Sync)];
type TypedParams<'a> = &'a [(&'a (dyn ToSql + Sync), Type)];

/// What a `PostgresFactory` lends.
pub type PostgresConnection = Blocking<AsyncPostgresConnection>;

impl PostgresConnection {
    /// Blocking [`tokio_postgres::Client::batch_execute`].
    pub fn batch_execute(&mut self, sql: &str) -> Result<()> {
        self.runtime.block_on(self.inner.batch_execute(sql))
    }

    /// Blocking [`tokio_postgres::Client::simple_query`].
    pub fn simple_query(&mut self, sql: &str) -> Result<Vec<SimpleQueryMessage>> {
        self.runtime.block_on(self.inner.simple_query(sql))
    }

    /// Blocking [`tokio_postgres::Client::prepare`].
    pub fn prepare(&mut self, sql: &str) -> Result<Statement> {
        self.runtime.block_on(self.inner.prepare(sql))
    }

    /// Blocking [`tokio_postgres::Client::prepare_typed`].
    pub fn prepare_typed(&mut self, sql: &str, types: &[Type]) -> Result<Statement> {
        self.runtime.block_on(self.inner.prepare_typed(sql, types))
    }

    /// Blocking [`tokio_postgres::Client::execute`].
    pub fn execute<S: ?Sized + ToStatement>(&mut self, sql: &S, params: Params) -> Result<u64> {
        self.runtime.block_on(self.inner.execute(sql, params))
    }

    /// Blocking [`tokio_postgres::Client::query`].
    pub fn query<S: ?Sized + ToStatement>(&mut self, sql: &S, params: Params) -> Result<Vec<Row>> {
        self.runtime.block_on(self.inner.query(sql, params))
    }

    /// Blocking [`tokio_postgres::Client::query_one`].
    pub fn query_one<S: ?Sized + ToStatement>(&mut self, sql: &S, params: Params) -> Result<Row> {
        self.runtime.block_on(self.inner.query_one(sql, params))
    }

    /// Blocking [`tokio_postgres::Client::query_opt`].
    pub fn query_opt<S>(&mut self, sql: &S, params: Params) -> Result<Option<Row>>
    where
        S: ?Sized + ToStatement,
    {
        self.runtime.block_on(self.inner.query_opt(sql, params))
    }

    /// Blocking [`tokio_postgres::Client::execute_typed`].
    pub fn execute_typed(&mut self, sql: &str, params: TypedParams) -> Result<u64> {
        self.runtime.block_on(self.inner.execute_typed(sql, params))
    }

    /// Blocking [`tokio_postgres::Client::query_typed`].
    pub fn query_typed(&mut self, sql: &str, params: TypedParams) -> Result<Vec<Row>> {
        self.runtime.block_on(self.inner.query_typed(sql, params))
    }

    /// Blocking [`AsyncPostgresConnection::prepare_cached`].
    pub fn prepare_cached(&mut self, sql: &str) -> Result<Statement> {
        self.runtime.block_on(self.inner.prepare_cached(sql))
    }

    /// Blocking [`AsyncPostgresConnection::query_cached`].
    pub fn query_cached(&mut self, sql: &str, params: Params) -> Result<Vec<Row>> {
        self.runtime.block_on(self.inner.query_cached(sql, params))
    }

    /// Starts a transaction.
    pub fn transaction(&mut self) -> Result<PostgresTransaction<'_>> {
        PostgresTransaction::begin(&self.runtime, self.inner.transaction())
    }

    /// [`AsyncPostgresConnection::cancel_token`].
    pub fn cancel_token(&self) -> CancelToken {
        self.inner.cancel_token()
    }

    /// [`AsyncPostgresConnection::mark_dirty`].
    pub fn mark_dirty(&self) {
        self.inner.mark_dirty();
    }
}

/// A blocking transaction, rolled back if it is dropped.
pub struct PostgresTransaction<'a> {
    inner: AsyncPostgresTransaction<'a>,
    /// This must be dropped after `inner`, to send the `ROLLBACK` that `inner` queues.
    _flush: Flush<'a>,
    runtime: &'a PrivateRuntime,
}

impl<'a> PostgresTransaction<'a> {
    fn begin(
        runtime: &'a PrivateRuntime,
        start: impl Future<Output = Result<AsyncPostgresTransaction<'a>>>,
    ) -> Result<Self> {
        let inner = runtime.block_on(start)?;
        Ok(Self {
            _flush: Flush(inner.io),
            inner,
            runtime,
        })
    }

    /// Blocking [`tokio_postgres::Client::batch_execute`].
    pub fn batch_execute(&mut self, sql: &str) -> Result<()> {
        self.runtime.block_on(self.inner.batch_execute(sql))
    }

    /// Blocking [`tokio_postgres::Client::simple_query`].
    pub fn simple_query(&mut self, sql: &str) -> Result<Vec<SimpleQueryMessage>> {
        self.runtime.block_on(self.inner.simple_query(sql))
    }

    /// Blocking [`tokio_postgres::Client::prepare`].
    pub fn prepare(&mut self, sql: &str) -> Result<Statement> {
        self.runtime.block_on(self.inner.prepare(sql))
    }

    /// Blocking [`tokio_postgres::Client::prepare_typed`].
    pub fn prepare_typed(&mut self, sql: &str, types: &[Type]) -> Result<Statement> {
        self.runtime.block_on(self.inner.prepare_typed(sql, types))
    }

    /// Blocking [`tokio_postgres::Client::execute`].
    pub fn execute<S: ?Sized + ToStatement>(&mut self, sql: &S, params: Params) -> Result<u64> {
        self.runtime.block_on(self.inner.execute(sql, params))
    }

    /// Blocking [`tokio_postgres::Client::query`].
    pub fn query<S: ?Sized + ToStatement>(&mut self, sql: &S, params: Params) -> Result<Vec<Row>> {
        self.runtime.block_on(self.inner.query(sql, params))
    }

    /// Blocking [`tokio_postgres::Client::query_one`].
    pub fn query_one<S: ?Sized + ToStatement>(&mut self, sql: &S, params: Params) -> Result<Row> {
        self.runtime.block_on(self.inner.query_one(sql, params))
    }

    /// Blocking [`tokio_postgres::Client::query_opt`].
    pub fn query_opt<S>(&mut self, sql: &S, params: Params) -> Result<Option<Row>>
    where
        S: ?Sized + ToStatement,
    {
        self.runtime.block_on(self.inner.query_opt(sql, params))
    }

    /// Blocking [`tokio_postgres::Client::execute_typed`].
    pub fn execute_typed(&mut self, sql: &str, params: TypedParams) -> Result<u64> {
        self.runtime.block_on(self.inner.execute_typed(sql, params))
    }

    /// Blocking [`tokio_postgres::Client::query_typed`].
    pub fn query_typed(&mut self, sql: &str, params: TypedParams) -> Result<Vec<Row>> {
        self.runtime.block_on(self.inner.query_typed(sql, params))
    }

    /// Blocking [`AsyncPostgresConnection::prepare_cached`].
    pub fn prepare_cached(&mut self, sql: &str) -> Result<Statement> {
        self.runtime.block_on(self.inner.prepare_cached(sql))
    }

    /// Starts a savepoint.
    pub fn transaction(&mut self) -> Result<PostgresTransaction<'_>> {
        PostgresTransaction::begin(self.runtime, self.inner.transaction())
    }

    /// Commits, or releases the savepoint.
    pub fn commit(self) -> Result<()> {
        self.runtime.block_on(self.inner.commit())
    }

    /// Rolls back.
    pub fn rollback(self) -> Result<()> {
        self.runtime.block_on(self.inner.rollback())
    }

    /// [`Blocking::block_on`], inside the transaction.
    pub fn block_on<T>(
        &mut self,
        work: impl AsyncFnOnce(&mut AsyncPostgresTransaction<'a>) -> T,
    ) -> T {
        self.runtime.block_on(work(&mut self.inner))
    }
}

impl fmt::Debug for PostgresTransaction<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("PostgresTransaction")
    }
}

/// A dropped transaction only queues its `ROLLBACK`, and no task would send it before the next call.
struct Flush<'a>(&'a IoTask);

impl Drop for Flush<'_> {
    fn drop(&mut self) {
        self.0.flush().ok();
    }
}
