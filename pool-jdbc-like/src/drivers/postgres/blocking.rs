//! What a blocking borrower gets: the `postgres` crate's method names, and the same row types.

use std::fmt;

use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Error, Row, SimpleQueryMessage, Statement, ToStatement};

use super::connection::{AsyncPostgresConnection, AsyncPostgresTransaction};
use super::pump::Pump;
use crate::session::{Blocking, CancelToken, PrivateRuntime, blocking_methods};

type Result<T> = std::result::Result<T, Error>;
type Params<'a> = &'a [&'a (dyn ToSql + Sync)];
type TypedParams<'a> = &'a [(&'a (dyn ToSql + Sync), Type)];

/// What a `PostgresFactory` lends.
pub type PostgresConnection = Blocking<AsyncPostgresConnection>;

/// The methods that connections and transactions share.
macro_rules! statement_methods {
    () => {
        blocking_methods! { "tokio_postgres::Client":
            fn batch_execute(sql: &str) -> Result<()>;
            fn simple_query(sql: &str) -> Result<Vec<SimpleQueryMessage>>;
            fn prepare(sql: &str) -> Result<Statement>;
            fn prepare_typed(sql: &str, types: &[Type]) -> Result<Statement>;
            fn execute[S: ?Sized + ToStatement](statement: &S, params: Params<'_>) -> Result<u64>;
            fn query[S: ?Sized + ToStatement](statement: &S, params: Params<'_>) -> Result<Vec<Row>>;
            fn query_one[S: ?Sized + ToStatement](statement: &S, params: Params<'_>) -> Result<Row>;
            fn query_opt[S: ?Sized + ToStatement](statement: &S, params: Params<'_>)
                -> Result<Option<Row>>;
            fn execute_typed(sql: &str, params: TypedParams<'_>) -> Result<u64>;
            fn query_typed(sql: &str, params: TypedParams<'_>) -> Result<Vec<Row>>;
        }
        blocking_methods! { "AsyncPostgresConnection":
            fn prepare_cached(sql: &str) -> Result<Statement>;
        }

        /// Starts a transaction or, inside one, a savepoint.
        pub fn transaction(&mut self) -> Result<PostgresTransaction<'_>> {
            let inner = self.runtime.block_on(self.inner.transaction())?;
            Ok(PostgresTransaction {
                _flush: Flush(&inner.pump),
                inner,
                runtime: &self.runtime,
            })
        }
    };
}

impl PostgresConnection {
    statement_methods!();

    blocking_methods! { "AsyncPostgresConnection":
        fn query_cached(sql: &str, params: Params<'_>) -> Result<Vec<Row>>;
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
    /// Dropped after `inner`.
    _flush: Flush<'a>,
    runtime: &'a PrivateRuntime,
}

impl<'a> PostgresTransaction<'a> {
    statement_methods!();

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
struct Flush<'a>(&'a Pump);

impl Drop for Flush<'_> {
    fn drop(&mut self) {
        self.0.flush().ok();
    }
}
