//! What a blocking borrower gets.

use std::fmt;

use mysql_async::prelude::FromRow;
use mysql_async::{Params, Result, TxOpts};

use super::connection::{AsyncMysqlConnection, MysqlStatement};
use super::transaction::AsyncMysqlTransaction;
use crate::session::{Blocking, CancelToken, PrivateRuntime, blocking_methods};

/// What a `MysqlFactory` lends.
pub type MysqlConnection = Blocking<AsyncMysqlConnection>;

/// The methods that connections and transactions share.
macro_rules! statement_methods {
    () => {
        blocking_methods! { "AsyncMysqlConnection":
            fn query[T: FromRow](sql: impl AsRef<str>) -> Result<Vec<T>>;
            fn query_first[T: FromRow](sql: impl AsRef<str>) -> Result<Option<T>>;
            fn query_drop(sql: impl AsRef<str>) -> Result<()>;
            fn exec[T: FromRow](statement: impl AsRef<str>, params: impl Into<Params>)
                -> Result<Vec<T>>;
            fn exec_first[T: FromRow](statement: impl AsRef<str>, params: impl Into<Params>)
                -> Result<Option<T>>;
            fn exec_drop(statement: impl AsRef<str>, params: impl Into<Params>) -> Result<()>;
            fn exec_batch(statement: impl AsRef<str>, params: impl IntoIterator<Item: Into<Params>>)
                -> Result<()>;
            fn prepare_cached(sql: &str) -> Result<MysqlStatement>;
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
    };
}

impl MysqlConnection {
    statement_methods!();

    blocking_methods! { "AsyncMysqlConnection":
        fn ping() -> Result<()>;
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

impl MysqlTransaction<'_> {
    statement_methods!();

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
