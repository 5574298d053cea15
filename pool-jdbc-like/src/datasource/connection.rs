//! What a blocking borrower gets.

use std::fmt;

use pool_core::Pooled;

use super::batch::execute_many;
use super::factory::AnyHolder;
use super::mode::{BlockingMode, finish};
use super::{Native, Rows, Statement, Transaction};
use crate::backend::{FromValue, Params, Result, Row, Values, bind};
use crate::sql::TransactionOptions;

/// A connection borrowed from a [`DataSource`](crate::DataSource). Dropping it returns it, and
/// nothing that was left on it reaches the next borrower.
///
/// Statements take `?` for each parameter, and are prepared once for each connection. Every method
/// can fail with any [`ErrorKind`](crate::ErrorKind) that the database reports. Do not call them from async code.
#[must_use = "dropping the connection returns it at once"]
pub struct Connection(pub(super) Pooled<AnyHolder<BlockingMode>>);

impl Connection {
    /// Runs one statement, and returns how many rows it inserted, matched for update or
    /// deleted.
    #[inline]
    pub fn execute(&mut self, sql: &str, params: impl Params) -> Result<u64> {
        let values = &mut Values::new();
        bind(&params, values)?;
        self.0.execute(sql, values)
    }

    /// Runs one statement for each set of parameters, in few round trips, and returns the sum of
    /// their counts. Either all take effect or none does. The sets are read a bounded number at a
    /// time.
    pub fn execute_many(
        &mut self,
        sql: &str,
        sets: impl IntoIterator<Item: Params>,
    ) -> Result<u64> {
        let mut transaction = self.transaction()?;
        let changed = finish(execute_many(&mut **transaction.0, sql, sets.into_iter()))?;
        transaction.commit().map(|()| changed)
    }

    /// Runs a script of any number of statements, without parameters. It stops at the first
    /// that fails. PostgreSQL then undoes the earlier ones, and the others do not.
    pub fn execute_batch(&mut self, script: &str) -> Result<()> {
        self.0.execute_batch(script)
    }

    /// Runs an `INSERT`, and returns the first new row's value in the column `key`. On MySQL
    /// that is always the `AUTO_INCREMENT` column.
    ///
    /// # Errors
    ///
    /// [`NoRows`](crate::ErrorKind::NoRows) if it inserted nothing, or on MySQL has no such column.
    /// [`Misuse`](crate::ErrorKind::Misuse), before it runs, if MySQL could not say which key is the first.
    pub fn insert<K: for<'a> FromValue<'a>>(
        &mut self,
        sql: &str,
        params: impl Params,
        key: &str,
    ) -> Result<K> {
        let values = &mut Values::new();
        bind(&params, values)?;
        self.0.insert(sql, values, key)?.key(key)
    }

    /// Runs one statement, and returns all of its rows.
    #[inline]
    pub fn query(&mut self, sql: &str, params: impl Params) -> Result<Vec<Row>> {
        let values = &mut Values::new();
        bind(&params, values)?;
        Ok(self.0.query(sql, values, usize::MAX)?.rows.into_vec())
    }

    /// Runs one statement, and returns its only row.
    ///
    /// # Errors
    ///
    /// [`NoRows`](crate::ErrorKind::NoRows) or [`TooManyRows`](crate::ErrorKind::TooManyRows), after the statement has run.
    #[inline]
    pub fn query_one(&mut self, sql: &str, params: impl Params) -> Result<Row> {
        let values = &mut Values::new();
        bind(&params, values)?;
        self.0.query(sql, values, 1)?.exactly_one()
    }

    /// Runs one statement, and returns its row if it has one.
    ///
    /// # Errors
    ///
    /// [`TooManyRows`](crate::ErrorKind::TooManyRows), after the statement has run.
    #[inline]
    pub fn query_opt(&mut self, sql: &str, params: impl Params) -> Result<Option<Row>> {
        let values = &mut Values::new();
        bind(&params, values)?;
        self.0.query(sql, values, 1)?.at_most_one()
    }

    /// Runs one statement, and reads its rows as they are asked for, in constant memory.
    ///
    /// If they are dropped early, a server still sends the rest before this connection's
    /// next statement. Returning the connection stops it.
    pub fn query_stream(&mut self, sql: &str, params: impl Params) -> Result<Rows<'_>> {
        let values = &mut Values::new();
        bind(&params, values)?;
        self.0.query_stream(sql, values).map(Rows)
    }

    /// Has the database check and prepare a statement without running it.
    pub fn prepare(&mut self, sql: &str) -> Result<Statement> {
        let columns = self.0.describe(sql)?;
        let sql = sql.into();
        Ok(Statement { sql, columns })
    }

    /// Starts a transaction or, inside one, a savepoint.
    pub fn transaction(&mut self) -> Result<Transaction<'_>> {
        self.transaction_with(TransactionOptions::default())
    }

    /// Starts a transaction with an isolation level or an access mode.
    ///
    /// # Errors
    ///
    /// [`Misuse`](crate::ErrorKind::Misuse) inside another transaction.
    pub fn transaction_with(&mut self, options: TransactionOptions) -> Result<Transaction<'_>> {
        let level = self.0.begin(options)?;
        Ok(Transaction::new(self, level))
    }

    /// The connection underneath, for what only its driver can do, and for its
    /// `mark_dirty` and `cancel_token`. It is still cleaned on return, but filters do not
    /// see its statements.
    pub fn native(&mut self) -> Result<Native<'_>> {
        self.0.native().map(Native::of)
    }

    /// Has the connection closed instead of returned.
    pub fn discard(self) {
        Pooled::discard(self.0);
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").finish_non_exhaustive()
    }
}
