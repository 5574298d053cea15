//! What an async borrower gets.

use std::fmt;

use pool_core::Pooled;

use super::batch::execute_many;
use super::factory::AnyHolder;
use super::mode::AsyncMode;
use super::{AsyncNative, AsyncRows, AsyncTransaction, Statement};
use crate::backend::{FromValue, Params, Result, Row, Values, bind};
use crate::sql::TransactionOptions;

/// A connection borrowed from an [`AsyncDataSource`](crate::AsyncDataSource): a
/// [`Connection`](crate::Connection) with `.await`.
///
/// Any of its futures may be dropped. A statement that has been sent goes on, and the next waits for
/// it. If the connection is returned instead, the statement is stopped after a short grace.
#[must_use = "dropping the connection returns it at once"]
pub struct AsyncConnection(pub(super) Pooled<AnyHolder<AsyncMode>>);

impl AsyncConnection {
    /// [`Connection::execute`](crate::Connection::execute).
    #[inline]
    pub async fn execute(&mut self, sql: &str, params: impl Params) -> Result<u64> {
        let values = &mut Values::new();
        bind(&params, values)?;
        self.0.execute(sql, values).await
    }

    /// [`Connection::execute_many`](crate::Connection::execute_many).
    // As an `async fn`, it could not be spawned with an iterator whose closure borrows.
    pub fn execute_many<P: Params + Send>(
        &mut self,
        sql: &str,
        sets: impl IntoIterator<Item = P, IntoIter: Send>,
    ) -> impl Future<Output = Result<u64>> + Send {
        let sets = sets.into_iter();
        async move {
            let mut transaction = self.transaction().await?;
            match execute_many(&mut **transaction.0, sql, sets).await {
                Ok(changed) => transaction.commit().await.map(|()| changed),
                // A drop would leave its locks held if some sets are still running.
                Err(error) => {
                    transaction.rollback().await.ok();
                    Err(error)
                }
            }
        }
    }

    /// [`Connection::execute_batch`](crate::Connection::execute_batch).
    pub async fn execute_batch(&mut self, script: &str) -> Result<()> {
        self.0.execute_batch(script).await
    }

    /// [`Connection::insert`](crate::Connection::insert).
    pub async fn insert<K: for<'a> FromValue<'a>>(
        &mut self,
        sql: &str,
        params: impl Params,
        key: &str,
    ) -> Result<K> {
        let values = &mut Values::new();
        bind(&params, values)?;
        self.0.insert(sql, values, key).await?.key(key)
    }

    /// [`Connection::query`](crate::Connection::query).
    #[inline]
    pub async fn query(&mut self, sql: &str, params: impl Params) -> Result<Vec<Row>> {
        let values = &mut Values::new();
        bind(&params, values)?;
        Ok(self.0.query(sql, values, usize::MAX).await?.rows.into_vec())
    }

    /// [`Connection::query_one`](crate::Connection::query_one).
    #[inline]
    pub async fn query_one(&mut self, sql: &str, params: impl Params) -> Result<Row> {
        let values = &mut Values::new();
        bind(&params, values)?;
        self.0.query(sql, values, 1).await?.exactly_one()
    }

    /// [`Connection::query_opt`](crate::Connection::query_opt).
    #[inline]
    pub async fn query_opt(&mut self, sql: &str, params: impl Params) -> Result<Option<Row>> {
        let values = &mut Values::new();
        bind(&params, values)?;
        self.0.query(sql, values, 1).await?.at_most_one()
    }

    /// [`Connection::query_stream`](crate::Connection::query_stream).
    pub async fn query_stream(&mut self, sql: &str, params: impl Params) -> Result<AsyncRows<'_>> {
        let values = &mut Values::new();
        bind(&params, values)?;
        self.0.query_stream(sql, values).await.map(AsyncRows)
    }

    /// [`Connection::prepare`](crate::Connection::prepare).
    pub async fn prepare(&mut self, sql: &str) -> Result<Statement> {
        let columns = self.0.describe(sql).await?;
        let sql = sql.into();
        Ok(Statement { sql, columns })
    }

    /// [`Connection::transaction`](crate::Connection::transaction).
    pub async fn transaction(&mut self) -> Result<AsyncTransaction<'_>> {
        self.transaction_with(TransactionOptions::default()).await
    }

    /// [`Connection::transaction_with`](crate::Connection::transaction_with).
    pub async fn transaction_with(
        &mut self,
        options: TransactionOptions,
    ) -> Result<AsyncTransaction<'_>> {
        let level = self.0.begin(options).await?;
        Ok(AsyncTransaction::new(self, level))
    }

    /// [`Connection::native`](crate::Connection::native).
    pub async fn native(&mut self) -> Result<AsyncNative<'_>> {
        self.0.native().await.map(AsyncNative::of)
    }

    /// Has the connection closed instead of returned.
    pub fn discard(self) {
        Pooled::discard(self.0);
    }
}

impl fmt::Debug for AsyncConnection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AsyncConnection").finish_non_exhaustive()
    }
}
