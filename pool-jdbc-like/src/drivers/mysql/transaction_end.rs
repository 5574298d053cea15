//! Finding out whether a guard's transaction has ended under it.
//!
//! A reply says whether a transaction is open, but not whether it is the same one: a procedure can
//! end it and start another. So a statement that may do that gets a savepoint first, which is still
//! there afterwards only if it did not. Autocommit is turned off as well, so that whatever follows
//! the end inside that statement can still be rolled back.

use mysql_async::Result;

use super::error::code;
use super::tracked::Link;
use crate::backend::{GuardKind, TransactionEnds};
use crate::sql::mysql::MayEnd;

const NO_SUCH_SAVEPOINT: u16 = 1305;

#[derive(Default)]
pub struct Watch {
    guard: GuardKind,
    pub endings: TransactionEnds,
    /// Autocommit is off for the guard's sake.
    pub holds_autocommit: bool,
    /// There is a savepoint to look for, and this is what its absence would mean.
    pending: Option<MayEnd>,
}

impl Watch {
    pub fn has_news(&self) -> bool {
        self.pending.is_some() || self.endings != TransactionEnds::default()
    }

    /// The transaction is over. Unless a statement is being watched, only a rollback can be why.
    pub fn note_end(&mut self) {
        self.endings.rolled_back |= self.pending.is_none();
    }

    pub fn note_failure(&mut self) {
        if let Some(may_end) = &mut self.pending {
            may_end.by_rollback = true;
        }
    }

    #[inline]
    pub fn set_guard(&mut self, guard: GuardKind) {
        self.guard = guard;
        self.pending.take_if(|_| guard == GuardKind::None);
    }
}

impl Link {
    #[inline]
    pub fn needs_watching(&self, may_end: MayEnd) -> bool {
        match self.watch.guard {
            GuardKind::None => self.watch.holds_autocommit,
            _ => {
                may_end != MayEnd::default()
                    || self.watch.pending.is_some()
                    || self.is_status_guessed
                    || !self.in_transaction
            }
        }
    }

    /// Gets ready for the borrower's next statement.
    pub async fn watch_for(&mut self, may_end: MayEnd) -> Result<()> {
        if !self.needs_watching(may_end) {
            return Ok(());
        }
        self.learn_status().await?;
        if self.watch.guard == GuardKind::None {
            return self.restore_autocommit().await;
        } else if may_end == MayEnd::default() && self.in_transaction {
            return Ok(());
        }
        // In the borrower's own transaction, it could not be turned on again without committing.
        if self.autocommit && self.watch.guard == GuardKind::Transaction {
            // It makes the server forget changes that no rollback can undo, which this one reports.
            self.run_own("SAVEPOINT pool_watch; ROLLBACK TO pool_watch")
                .await?;
            self.watch.endings.left_changes |= self.conn().is_some_and(|it| it.get_warnings() > 0);
            self.watch.holds_autocommit = true;
            self.run_own("SET autocommit = 0").await?;
        } else {
            self.run_own("SAVEPOINT pool_watch").await?;
        }
        self.watch.pending = Some(may_end).filter(|&it| it != MayEnd::default());
        Ok(())
    }

    /// Makes `in_transaction` and the endings certain.
    pub async fn learn_status(&mut self) -> Result<()> {
        self.finish_orphan().await;
        if let Some(may_end) = self.watch.pending {
            match self.run_own("RELEASE SAVEPOINT pool_watch").await {
                Ok(()) => {}
                Err(error) if code(&error) == Some(NO_SUCH_SAVEPOINT) => {
                    self.watch.endings.committed |= may_end.by_commit;
                    self.watch.endings.rolled_back |= may_end.by_rollback;
                }
                Err(error) => return Err(error),
            }
        }
        if self.is_status_guessed {
            self.run_own("DO 0").await?;
        }
        self.watch.pending = None;
        Ok(())
    }

    /// Once the guard's transaction is over.
    pub async fn restore_autocommit(&mut self) -> Result<()> {
        if self.watch.holds_autocommit && !self.in_transaction {
            self.run_own("SET autocommit = 1").await?;
            self.watch.holds_autocommit = false;
        }
        Ok(())
    }
}
