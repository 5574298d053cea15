//! What a borrower gets, in both flavours.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use pool_core::Pooled;

use super::session::Session;
use super::stream::{AsyncSource, Source};
use super::{
    AsyncRows, AsyncTransaction, Found, Rows, Transaction, TransactionOptions, by_database,
    dispatch, finish, now,
};
use crate::row::Columns;
use crate::value::{Values, bind};
use crate::{Column, Error, ErrorKind, FromValue, Params, Result, Row};

by_database! {
    pub(super) enum Loan {
        Pooled<Session<crate::SqliteConnection>>,
        Pooled<Session<crate::PostgresConnection>>,
        Pooled<Session<crate::MysqlConnection>>,
    }
}

by_database! {
    pub(super) enum AsyncLoan {
        Pooled<Session<crate::AsyncSqliteConnection>>,
        Pooled<Session<crate::AsyncPostgresConnection>>,
        Pooled<Session<crate::AsyncMysqlConnection>>,
    }
}

by_database! {
    /// The factory's own connection, from [`Connection::native`].
    #[derive(Debug)]
    #[non_exhaustive]
    pub enum Native<'c> {
        &'c mut crate::SqliteConnection,
        &'c mut crate::PostgresConnection,
        &'c mut crate::MysqlConnection,
    }
}

by_database! {
    /// The factory's own connection, from [`AsyncConnection::native`].
    #[derive(Debug)]
    #[non_exhaustive]
    pub enum AsyncNative<'c> {
        &'c mut crate::AsyncSqliteConnection,
        &'c mut crate::AsyncPostgresConnection,
        &'c mut crate::AsyncMysqlConnection,
    }
}

/// A connection borrowed from a [`DataSource`](crate::DataSource). Dropping it returns it, and
/// nothing that was left on it reaches the next borrower.
///
/// Statements take `?` for each parameter, and are prepared once for each connection. Every method
/// can fail with any [`ErrorKind`] that the database reports. Do not call them from async code.
#[must_use = "dropping the connection returns it at once"]
pub struct Connection(pub(super) Loan);

/// A connection borrowed from an [`AsyncDataSource`](crate::AsyncDataSource): a [`Connection`] with
/// `.await`.
///
/// Any of its futures may be dropped. A statement that has been sent goes on, and the next waits for
/// it. If the connection is returned instead, the statement is stopped after a short grace.
#[must_use = "dropping the connection returns it at once"]
pub struct AsyncConnection(pub(super) AsyncLoan);

macro_rules! connection {
    ($name:ident, $loan:ident, $native:ident, $transaction:ident, $rows:ident($source:ident) $(, $async:tt)?) => {
        impl $name {
            /// Runs one statement, and returns how many rows it inserted, matched for update or
            /// deleted.
            #[inline]
            pub $($async)? fn execute(&mut self, sql: &str, params: impl Params) -> Result<u64> {
                let values = &mut Values::new();
                bind(&params, values)?;
                dispatch!(&mut self.0, $loan(session) => {
                    finish!(session.execute(sql, values) $(, $async)?)
                })
            }

            /// Runs a script of any number of statements, without parameters. It stops at the first
            /// that fails. PostgreSQL then undoes the earlier ones, and the others do not.
            pub $($async)? fn execute_batch(&mut self, script: &str) -> Result<()> {
                dispatch!(&mut self.0, $loan(session) => {
                    finish!(session.script(script) $(, $async)?)
                })
            }

            /// Runs an `INSERT`, and returns the first new row's value in the column `key`. On MySQL
            /// that is always the `AUTO_INCREMENT` column.
            ///
            /// # Errors
            ///
            /// [`ErrorKind::NoRows`] if it inserted nothing, or on MySQL has no such column.
            /// [`ErrorKind::Misuse`], before it runs, if MySQL could not say which key is the first.
            pub $($async)? fn insert<K: for<'a> FromValue<'a>>(
                &mut self,
                sql: &str,
                params: impl Params,
                key: &str,
            ) -> Result<K> {
                let values = &mut Values::new();
                bind(&params, values)?;
                let found: Result<Found> = dispatch!(&mut self.0, $loan(session) => {
                    finish!(session.insert(sql, values, key) $(, $async)?)
                });
                found?.key(key)
            }

            /// Runs one statement, and returns all of its rows.
            #[inline]
            pub $($async)? fn query(&mut self, sql: &str, params: impl Params) -> Result<Vec<Row>> {
                let values = &mut Values::new();
                bind(&params, values)?;
                let found: Result<Found> = dispatch!(&mut self.0, $loan(session) => {
                    finish!(session.query(sql, values, usize::MAX) $(, $async)?)
                });
                Ok(found?.rows.into_vec())
            }

            /// Runs one statement, and returns its only row.
            ///
            /// # Errors
            ///
            /// [`ErrorKind::NoRows`] or [`ErrorKind::TooManyRows`], after the statement has run.
            #[inline]
            pub $($async)? fn query_one(&mut self, sql: &str, params: impl Params) -> Result<Row> {
                let row = connection!(@call self.query_opt(sql, params) $(, $async)?)?;
                row.ok_or_else(|| Error::new(ErrorKind::NoRows, "the query returned no row"))
            }

            /// Runs one statement, and returns its row if it has one.
            ///
            /// # Errors
            ///
            /// [`ErrorKind::TooManyRows`], after the statement has run.
            #[inline]
            pub $($async)? fn query_opt(
                &mut self,
                sql: &str,
                params: impl Params,
            ) -> Result<Option<Row>> {
                let values = &mut Values::new();
                bind(&params, values)?;
                let found: Result<Found> = dispatch!(&mut self.0, $loan(session) => {
                    finish!(session.query(sql, values, 1) $(, $async)?)
                });
                found?.at_most_one()
            }

            /// Runs one statement, and reads its rows as they are asked for, in constant memory.
            ///
            /// If they are dropped early, a server still sends the rest before this connection's
            /// next statement. Returning the connection stops it.
            pub $($async)? fn query_stream(
                &mut self,
                sql: &str,
                params: impl Params,
            ) -> Result<$rows<'_>> {
                let values = &mut Values::new();
                bind(&params, values)?;
                Ok($rows(dispatch!(&mut self.0, $loan(session) as $source => {
                    finish!(session.stream(sql, values) $(, $async)?)?
                })))
            }

            /// Has the database check and prepare a statement without running it.
            pub $($async)? fn prepare(&mut self, sql: &str) -> Result<Statement> {
                let columns = dispatch!(&mut self.0, $loan(session) => {
                    finish!(session.describe(sql) $(, $async)?)?
                });
                Ok(Statement { sql: sql.into(), columns })
            }

            /// Starts a transaction or, inside one, a savepoint.
            pub $($async)? fn transaction(&mut self) -> Result<$transaction<'_>> {
                connection!(@call self.transaction_with(TransactionOptions::default()) $(, $async)?)
            }

            /// Starts a transaction with an isolation level or an access mode.
            ///
            /// # Errors
            ///
            /// [`ErrorKind::Misuse`] inside another transaction.
            pub $($async)? fn transaction_with(
                &mut self,
                options: TransactionOptions,
            ) -> Result<$transaction<'_>> {
                let level = dispatch!(&mut self.0, $loan(session) => {
                    finish!(session.begin(options) $(, $async)?)?
                });
                Ok($transaction::new(self, level))
            }

            /// The connection underneath, for what only its driver can do, and for its
            /// `mark_dirty` and `cancel_token`. It is still cleaned on return, but filters do not
            /// see its statements.
            pub $($async)? fn native(&mut self) -> Result<$native<'_>> {
                Ok(dispatch!(&mut self.0, $loan(session) as $native => {
                    finish!(session.native() $(, $async)?)?
                }))
            }

            /// Has the connection closed instead of returned.
            pub fn discard(self) {
                dispatch!(self.0, $loan(session) => Pooled::discard(session))
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    };
    (@call $call:expr) => { $call };
    (@call $call:expr, async) => { $call.await };
}

connection!(Connection, Loan, Native, Transaction, Rows(Source));
connection!(
    AsyncConnection,
    AsyncLoan,
    AsyncNative,
    AsyncTransaction,
    AsyncRows(AsyncSource),
    async
);

impl Connection {
    /// Runs one statement for each set of parameters, in few round trips, and returns the sum of
    /// their counts. Either all take effect or none does. The sets are read a bounded number at a
    /// time.
    pub fn execute_many(
        &mut self,
        sql: &str,
        sets: impl IntoIterator<Item: Params>,
    ) -> Result<u64> {
        let (mut transaction, sets) = (self.transaction()?, sets.into_iter());
        let changed = dispatch!(&mut transaction.0, Loan(it) => now(it.execute_many(sql, sets))?);
        transaction.commit().map(|()| changed)
    }
}

impl AsyncConnection {
    /// [`Connection::execute_many`].
    // As an `async fn`, it could not be spawned with an iterator whose closure borrows.
    pub fn execute_many<P: Params + Send>(
        &mut self,
        sql: &str,
        sets: impl IntoIterator<Item = P, IntoIter: Send>,
    ) -> impl Future<Output = Result<u64>> + Send {
        let sets = sets.into_iter();
        async move {
            let mut transaction = self.transaction().await?;
            let loan = &mut transaction.0;
            match dispatch!(loan, AsyncLoan(it) => it.execute_many(sql, sets).await) {
                Ok(changed) => transaction.commit().await.map(|()| changed),
                // A drop would leave its locks held if some sets are still running.
                Err(error) => {
                    transaction.rollback().await.ok();
                    Err(error)
                }
            }
        }
    }
}

/// A statement that the database has accepted. Pass `&statement` wherever SQL is wanted, on any
/// connection: one that does not have it prepares it.
#[derive(Clone)]
pub struct Statement {
    sql: Arc<str>,
    columns: Arc<Columns>,
}

impl Statement {
    /// The columns of its result, as of when it was prepared.
    pub fn columns(&self) -> &[Column] {
        &self.columns.list
    }
}

impl Deref for Statement {
    type Target = str;

    fn deref(&self) -> &str {
        &self.sql
    }
}

impl fmt::Debug for Statement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Statement")
            .field("columns", &self.columns())
            .finish_non_exhaustive()
    }
}
