//! The transactions of a factory's borrowers. A data source has its own guards.

use std::ops::{Deref, DerefMut};

use mysql_async::{DriverError, Result, TxOpts};

use super::connection::AsyncMysqlConnection;
use super::tracked::TrackedConn;
use crate::sql::Database;

/// The state of the borrower's [`AsyncMysqlTransaction`].
#[derive(Default, PartialEq)]
pub enum HandleState {
    #[default]
    None,
    Open,
    Dropped,
}

impl AsyncMysqlConnection {
    /// Starts a transaction, in one round trip whatever its options.
    pub async fn start_transaction(
        &mut self,
        options: TxOpts,
    ) -> Result<AsyncMysqlTransaction<'_>> {
        if self.tracked.handle == HandleState::Open {
            return Err(DriverError::NestedTransaction.into());
        }
        self.tracked.roll_back_dropped().await?;
        let level = options.isolation_level();
        let level = level.map(|level| format!("SET TRANSACTION ISOLATION LEVEL {level}; "));
        let snapshot = (options.consistent_snapshot()).then_some("WITH CONSISTENT SNAPSHOT");
        let access = (options.readonly()).map(|it| if it { "READ ONLY" } else { "READ WRITE" });
        let modes = Vec::from_iter(snapshot.into_iter().chain(access));
        let (level, modes) = (level.unwrap_or_default(), modes.join(", "));

        // The handle is made first, so that dropping this future also rolls back.
        self.tracked.handle = HandleState::Open;
        let transaction = AsyncMysqlTransaction(self);
        let begin = format!("{level}START TRANSACTION {modes}");
        transaction.0.query_drop(begin).await?;
        Ok(transaction)
    }
}

impl TrackedConn {
    pub async fn roll_back_dropped(&mut self) -> Result<()> {
        if self.handle == HandleState::Dropped {
            self.run_own(Database::Mysql.rollback()).await?;
            self.handle = HandleState::None;
        }
        Ok(())
    }
}

/// A transaction. It dereferences to its connection. If it is dropped, it is rolled back before the
/// next statement or when the loan ends.
#[derive(Debug)]
pub struct AsyncMysqlTransaction<'a>(&'a mut AsyncMysqlConnection);

impl AsyncMysqlTransaction<'_> {
    /// Commits.
    pub async fn commit(self) -> Result<()> {
        self.0.query_drop("COMMIT").await?;
        self.0.tracked.handle = HandleState::None;
        Ok(())
    }

    /// Rolls back.
    pub async fn rollback(self) -> Result<()> {
        self.0.query_drop(Database::Mysql.rollback()).await?;
        self.0.tracked.handle = HandleState::None;
        Ok(())
    }
}

impl Drop for AsyncMysqlTransaction<'_> {
    fn drop(&mut self) {
        if self.0.tracked.handle == HandleState::Open {
            self.0.tracked.handle = HandleState::Dropped;
        }
    }
}

impl Deref for AsyncMysqlTransaction<'_> {
    type Target = AsyncMysqlConnection;

    fn deref(&self) -> &AsyncMysqlConnection {
        self.0
    }
}

impl DerefMut for AsyncMysqlTransaction<'_> {
    fn deref_mut(&mut self) -> &mut AsyncMysqlConnection {
        self.0
    }
}
