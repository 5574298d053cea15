//! What a driver supplies so that a data source can run statements on it.

use std::sync::Arc;

use super::{
    CachedStatement, Columns, Error, ErrorKind, GuardKind, ParamSets, QueryResult, Result,
    RowStream, TransactionState, TransactionStatus, Value,
};
use crate::sql::{Database, TransactionOptions};

/// A driver's async connection, as a data source runs statements on it.
///
/// Six methods are required. The others are built on those, and are there to be made faster. Any of
/// the futures may be dropped, so each call first waits for whatever an earlier one left running.
pub trait Backend: Send + 'static {
    /// What it remembers about a statement between runs, such as its prepared form.
    type Plan: Default + Send;

    /// The most parameter sets that [`execute_many`](Self::execute_many) wants at once.
    const MAX_SETS: usize = 128;

    /// The database that it is connected to.
    fn database(&self) -> Database;

    /// Runs statements without parameters, and discards their rows.
    fn execute_batch(&mut self, sql: &str) -> impl Future<Output = Result<()>> + Send;

    /// Has the database check a statement without running it, and returns its result's columns.
    fn describe(
        &mut self,
        statement: &mut CachedStatement<Self::Plan>,
    ) -> impl Future<Output = Result<Arc<Columns>>> + Send;

    /// Runs a statement, and returns how many rows it inserted, matched for update or deleted.
    fn execute(
        &mut self,
        statement: &mut CachedStatement<Self::Plan>,
        params: &[Value<'_>],
    ) -> impl Future<Output = Result<u64>> + Send;

    /// Starts a statement, whose rows are then read as they are asked for.
    fn query_stream<'a>(
        &'a mut self,
        statement: &mut CachedStatement<Self::Plan>,
        params: &[Value<'_>],
    ) -> impl Future<Output = Result<RowStream<'a>>> + Send;

    /// Says whether a transaction is open or has failed. Each end of one is reported once.
    fn transaction_status(&mut self) -> impl Future<Output = Result<TransactionStatus>> + Send;

    /// Runs a statement to its end, and keeps its first `keep` rows.
    fn query(
        &mut self,
        statement: &mut CachedStatement<Self::Plan>,
        params: &[Value<'_>],
        keep: usize,
    ) -> impl Future<Output = Result<QueryResult>> + Send {
        async move {
            let mut rows = self.query_stream(statement, params).await?;
            let mut result = QueryResult::default();
            while let Some(row) = rows.next().await {
                result.push(row?, keep);
            }
            Ok(result)
        }
    }

    /// Runs an `INSERT` that returns its key as the last column. On MySQL it may return nothing,
    /// and the back end then has to [set the key](QueryResult::set_generated).
    fn insert(
        &mut self,
        statement: &mut CachedStatement<Self::Plan>,
        params: &[Value<'_>],
    ) -> impl Future<Output = Result<QueryResult>> + Send {
        self.query(statement, params, 1)
    }

    /// Runs a statement for each set, inside a transaction that is rolled back if it fails.
    fn execute_many(
        &mut self,
        statement: &mut CachedStatement<Self::Plan>,
        sets: ParamSets<'_>,
    ) -> impl Future<Output = Result<u64>> + Send {
        async move {
            let mut changed = 0;
            for params in sets.iter() {
                changed += self.execute(statement, params).await?;
            }
            Ok(changed)
        }
    }

    /// Begins a transaction. SQLite has no SQL for a read-only one, so by default that is refused.
    fn begin(&mut self, options: TransactionOptions) -> impl Future<Output = Result<()>> + Send {
        async move {
            let refusal = || {
                Error::new(
                    ErrorKind::Misuse,
                    "this back end has no read-only transactions",
                )
            };
            self.control(&self.database().begin(options).ok_or_else(refusal)?)
                .await
        }
    }

    /// Runs the data source's own `BEGIN`, `COMMIT`, `ROLLBACK` or statement about a savepoint.
    fn control(&mut self, sql: &str) -> impl Future<Output = Result<()>> + Send {
        // PostgreSQL answers the commit of a failed transaction with success, but refuses a query.
        let is_unchecked = self.database() == Database::Postgres && sql == "COMMIT";
        self.execute_batch(if is_unchecked {
            "SELECT 1; COMMIT"
        } else {
            sql
        })
    }

    /// Says what kind of guard is around the borrower's statements from now on.
    fn set_guard(&mut self, _guard: GuardKind) {}

    /// True only if a transaction is known to be open and none has ended since the last status. It
    /// saves asking for the status before each statement.
    fn is_in_same_transaction(&mut self) -> bool {
        false
    }

    /// False only if no transaction is open. It may guess true where asking would take long.
    fn needs_rollback(&mut self) -> impl Future<Output = Result<bool>> + Send {
        async { Ok(self.transaction_status().await?.state != TransactionState::Idle) }
    }

    /// Whether a backslash escapes a quote in this session's strings.
    fn has_backslash_escapes(&self) -> bool {
        self.database() == Database::Mysql
    }

    /// Whether polling a stream may use tokio. If not, a blocking data source can take a row that
    /// has already arrived without entering its runtime, which costs as much as the row.
    fn streams_need_runtime(&self) -> bool {
        true
    }
}
