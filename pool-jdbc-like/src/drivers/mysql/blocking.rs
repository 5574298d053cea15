//! What a blocking borrower gets.

use std::fmt;

use mysql_async::prelude::FromRow;
use mysql_async::{Params, Result, TxOpts};

use super::connection::{AsyncMysqlConnection, MysqlStatement};
use super::transaction::AsyncMysqlTransaction;
use crate::session::{Blocking, CancelToken, PrivateRuntime};

/// What a `MysqlFactory` lends.
pub type MysqlConnection = Blocking<AsyncMysqlConnection>;

impl MysqlConnection {
    /// Blocking [`AsyncMysqlConnection::query`].
    pub fn query<T: FromRow>(&mut self, sql: impl AsRef<str>) -> Result<Vec<T>> {
        self.runtime.block_on(self.inner.query(sql))
    }

    /// Blocking [`AsyncMysqlConnection::query_first`].
    pub fn query_first<T: FromRow>(&mut self, sql: impl AsRef<str>) -> Result<Option<T>> {
        self.runtime.block_on(self.inner.query_first(sql))
    }

    /// Blocking [`AsyncMysqlConnection::query_drop`].
    pub fn query_drop(&mut self, sql: impl AsRef<str>) -> Result<()> {
        self.runtime.block_on(self.inner.query_drop(sql))
    }

    /// Blocking [`AsyncMysqlConnection::exec`].
    pub fn exec<T: FromRow>(
        &mut self,
        statement: impl AsRef<str>,
        params: impl Into<Params>,
    ) -> Result<Vec<T>> {
        self.runtime.block_on(self.inner.exec(statement, params))
    }

    /// Blocking [`AsyncMysqlConnection::exec_first`].
    pub fn exec_first<T: FromRow>(
        &mut self,
        statement: impl AsRef<str>,
        params: impl Into<Params>,
    ) -> Result<Option<T>> {
        self.runtime
            .block_on(self.inner.exec_first(statement, params))
    }

    /// Blocking [`AsyncMysqlConnection::exec_drop`].
    pub fn exec_drop(
        &mut self,
        statement: impl AsRef<str>,
        params: impl Into<Params>,
    ) -> Result<()> {
        self.runtime
            .block_on(self.inner.exec_drop(statement, params))
    }

    /// Blocking [`AsyncMysqlConnection::exec_batch`].
    pub fn exec_batch(
        &mut self,
        statement: impl AsRef<str>,
        params: impl IntoIterator<Item: Into<Params>>,
    ) -> Result<()> {
        self.runtime
            .block_on(self.inner.exec_batch(statement, params))
    }

    /// Blocking [`AsyncMysqlConnection::prepare_cached`].
    pub fn prepare_cached(&mut self, sql: &str) -> Result<MysqlStatement> {
        self.runtime.block_on(self.inner.prepare_cached(sql))
    }

    /// [`AsyncMysqlConnection::last_insert_id`].
    pub fn last_insert_id(&self) -> Option<u64> {
        self.inner.last_insert_id()
    }

    /// [`AsyncMysqlConnection::affected_rows`].
    pub fn affected_rows(&self) -> u64 {
        self.inner.affected_rows()
    }

    /// [`AsyncMysqlConnection::cancel_token`].
    pub fn cancel_token(&self) -> CancelToken {
        self.inner.cancel_token()
    }

    /// [`AsyncMysqlConnection::mark_dirty`].
    pub fn mark_dirty(&self) {
        self.inner.mark_dirty();
    }

    /// Blocking [`AsyncMysqlConnection::ping`].
    pub fn ping(&mut self) -> Result<()> {
        self.runtime.block_on(self.inner.ping())
    }

    /// Blocking [`AsyncMysqlConnection::start_transaction`].
    pub fn start_transaction(&mut self, options: TxOpts) -> Result<MysqlTransaction<'_>> {
        let runtime = &self.runtime;
        let inner = runtime.block_on(self.inner.start_transaction(options))?;
        Ok(MysqlTransaction { inner, runtime })
    }
}

/// A blocking transaction. If it is dropped, it is rolled back before the next statement or when
/// the loan ends.
pub struct MysqlTransaction<'a> {
    inner: AsyncMysqlTransaction<'a>,
    runtime: &'a PrivateRuntime,
}

// It repeats its connection's methods, because through `DerefMut` a call such as
// `tx.exec_drop(sql, (tx.last_insert_id(),))` would not pass the borrow checker.
impl MysqlTransaction<'_> {
    /// Blocking [`AsyncMysqlConnection::query`].
    pub fn query<T: FromRow>(&mut self, sql: impl AsRef<str>) -> Result<Vec<T>> {
        self.runtime.block_on(self.inner.query(sql))
    }

    /// Blocking [`AsyncMysqlConnection::query_first`].
    pub fn query_first<T: FromRow>(&mut self, sql: impl AsRef<str>) -> Result<Option<T>> {
        self.runtime.block_on(self.inner.query_first(sql))
    }

    /// Blocking [`AsyncMysqlConnection::query_drop`].
    pub fn query_drop(&mut self, sql: impl AsRef<str>) -> Result<()> {
        self.runtime.block_on(self.inner.query_drop(sql))
    }

    /// Blocking [`AsyncMysqlConnection::exec`].
    pub fn exec<T: FromRow>(
        &mut self,
        statement: impl AsRef<str>,
        params: impl Into<Params>,
    ) -> Result<Vec<T>> {
        self.runtime.block_on(self.inner.exec(statement, params))
    }

    /// Blocking [`AsyncMysqlConnection::exec_first`].
    pub fn exec_first<T: FromRow>(
        &mut self,
        statement: impl AsRef<str>,
        params: impl Into<Params>,
    ) -> Result<Option<T>> {
        self.runtime
            .block_on(self.inner.exec_first(statement, params))
    }

    /// Blocking [`AsyncMysqlConnection::exec_drop`].
    pub fn exec_drop(
        &mut self,
        statement: impl AsRef<str>,
        params: impl Into<Params>,
    ) -> Result<()> {
        self.runtime
            .block_on(self.inner.exec_drop(statement, params))
    }

    /// Blocking [`AsyncMysqlConnection::exec_batch`].
    pub fn exec_batch(
        &mut self,
        statement: impl AsRef<str>,
        params: impl IntoIterator<Item: Into<Params>>,
    ) -> Result<()> {
        self.runtime
            .block_on(self.inner.exec_batch(statement, params))
    }

    /// Blocking [`AsyncMysqlConnection::prepare_cached`].
    pub fn prepare_cached(&mut self, sql: &str) -> Result<MysqlStatement> {
        self.runtime.block_on(self.inner.prepare_cached(sql))
    }

    /// [`AsyncMysqlConnection::last_insert_id`].
    pub fn last_insert_id(&self) -> Option<u64> {
        self.inner.last_insert_id()
    }

    /// [`AsyncMysqlConnection::affected_rows`].
    pub fn affected_rows(&self) -> u64 {
        self.inner.affected_rows()
    }

    /// [`AsyncMysqlConnection::cancel_token`].
    pub fn cancel_token(&self) -> CancelToken {
        self.inner.cancel_token()
    }

    /// [`AsyncMysqlConnection::mark_dirty`].
    pub fn mark_dirty(&self) {
        self.inner.mark_dirty();
    }

    /// Commits.
    pub fn commit(self) -> Result<()> {
        self.runtime.block_on(self.inner.commit())
    }

    /// Rolls back.
    pub fn rollback(self) -> Result<()> {
        self.runtime.block_on(self.inner.rollback())
    }

    /// [`Blocking::block_on`], inside the transaction.
    pub fn block_on<T>(&mut self, work: impl AsyncFnOnce(&mut AsyncMysqlConnection) -> T) -> T {
        self.runtime.block_on(work(&mut self.inner))
    }
}

impl fmt::Debug for MysqlTransaction<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("MysqlTransaction")
    }
}
