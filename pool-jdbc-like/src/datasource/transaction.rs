//! The guards of transactions and savepoints.

use std::ops::{Deref, DerefMut};
use std::thread;

use pool_core::Pooled;

use super::nesting::Level;
use super::{AsyncConnection, Connection};
use crate::backend::Result;

/// A transaction or a savepoint, rolled back unless it is committed. It dereferences to its
/// connection, so a function that takes a `&mut Connection` works inside one too.
#[derive(Debug)]
#[must_use = "dropping the transaction rolls it back"]
pub struct Transaction<'c> {
    connection: &'c mut Connection,
    level: Level,
    is_finished: bool,
}

/// A [`Transaction`] with `.await`. If it is dropped, the rollback is sent at once if the
/// connection is free, and in any case before the next statement or loan.
#[derive(Debug)]
#[must_use = "dropping the transaction rolls it back"]
pub struct AsyncTransaction<'c> {
    connection: &'c mut AsyncConnection,
    level: Level,
    is_finished: bool,
}

impl<'c> Transaction<'c> {
    pub(super) fn new(connection: &'c mut Connection, level: Level) -> Self {
        Self {
            connection,
            level,
            is_finished: false,
        }
    }

    /// Commits, or for a savepoint keeps its work in the transaction around it.
    ///
    /// # Errors
    ///
    /// [`TransactionAborted`](crate::ErrorKind::TransactionAborted) if an earlier statement has
    /// spoilt or ended it. After any error but a lost connection or a timeout, nothing was kept
    /// that a statement had not committed already.
    pub fn commit(mut self) -> Result<()> {
        self.connection.0.commit(self.level)?;
        self.is_finished = true;
        Ok(())
    }

    /// Rolls back, as dropping it does, and reports any failure.
    ///
    /// # Errors
    ///
    /// [`RollbackIncomplete`](crate::ErrorKind::RollbackIncomplete) if some of its work may remain.
    pub fn rollback(mut self) -> Result<()> {
        let outcome = self.connection.0.roll_back(self.level);
        self.is_finished = true;
        outcome
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        if !self.is_finished {
            let holder = &mut self.connection.0;
            let starts_rollback = may_roll_back(holder);
            holder.abandon(self.level, starts_rollback);
        }
    }
}

impl Deref for Transaction<'_> {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        self.connection
    }
}

impl DerefMut for Transaction<'_> {
    fn deref_mut(&mut self) -> &mut Connection {
        self.connection
    }
}

impl<'c> AsyncTransaction<'c> {
    pub(super) fn new(connection: &'c mut AsyncConnection, level: Level) -> Self {
        Self {
            connection,
            level,
            is_finished: false,
        }
    }

    /// [`Transaction::commit`].
    pub async fn commit(mut self) -> Result<()> {
        self.connection.0.commit(self.level).await?;
        self.is_finished = true;
        Ok(())
    }

    /// [`Transaction::rollback`].
    pub async fn rollback(mut self) -> Result<()> {
        let outcome = self.connection.0.roll_back(self.level).await;
        self.is_finished = true;
        outcome
    }
}

impl Drop for AsyncTransaction<'_> {
    fn drop(&mut self) {
        if !self.is_finished {
            let holder = &mut self.connection.0;
            // A transaction's locks should not wait for the borrower's next statement. A savepoint's can.
            let starts_rollback = may_roll_back(holder)
                && !self.level.is_savepoint()
                && tokio::runtime::Handle::try_current().is_ok();
            holder.abandon(self.level, starts_rollback);
        }
    }
}

impl Deref for AsyncTransaction<'_> {
    type Target = AsyncConnection;

    fn deref(&self) -> &AsyncConnection {
        self.connection
    }
}

impl DerefMut for AsyncTransaction<'_> {
    fn deref_mut(&mut self) -> &mut AsyncConnection {
        self.connection
    }
}

/// In a forked child, the transaction is still the parent's.
fn may_roll_back<T: Send>(holder: &Pooled<T>) -> bool {
    !thread::panicking() && !Pooled::is_inherited(holder)
}
