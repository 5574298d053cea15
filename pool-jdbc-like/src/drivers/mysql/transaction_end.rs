//! Detecting that a statement has ended the transaction of a data source's guard.
//!
//! A reply says whether a transaction is open, but not whether it is the same one: a procedure can
//! end it and start another. So a statement that may do that gets a savepoint first, which is still
//! there afterwards only if it did not. Autocommit is turned off as well, so that whatever follows
//! the end inside that statement can still be rolled back.

use mysql_async::Result;

use super::error::code;
use super::tracked::TrackedConn;
use crate::backend::{GuardKind, TransactionEnds};
use crate::sql::mysql::MayEnd;

const NO_SUCH_SAVEPOINT: u16 = 1305;

#[derive(Default)]
pub struct EndDetector {
    guard: GuardKind,
    pub ends: TransactionEnds,
    /// The detector has turned autocommit off, and has to turn it on again.
    pub suspends_autocommit: bool,
    /// A savepoint has been set. If it is gone, the transaction has ended in one of these ways.
    savepoint: Option<MayEnd>,
}

impl EndDetector {
    pub fn may_have_ended(&self) -> bool {
        self.savepoint.is_some() || self.ends != TransactionEnds::default()
    }

    /// Records that the transaction is over. A statement that can commit gets a savepoint, so
    /// without one this was a rollback.
    pub fn note_end(&mut self) {
        self.ends.rolled_back |= self.savepoint.is_none();
    }

    pub fn note_failure(&mut self) {
        if let Some(may_end) = &mut self.savepoint {
            may_end.by_rollback = true;
        }
    }

    #[inline]
    pub fn set_guard(&mut self, guard: GuardKind) {
        self.guard = guard;
        self.savepoint.take_if(|_| guard == GuardKind::None);
    }
}

impl TrackedConn {
    #[inline]
    pub fn needs_detector(&self, may_end: MayEnd) -> bool {
        if self.detector.guard == GuardKind::None {
            return self.detector.suspends_autocommit;
        }
        let is_unsure = self.detector.savepoint.is_some() || self.is_status_guessed;
        may_end != MayEnd::default() || is_unsure || !self.in_transaction
    }

    /// Sets a savepoint if the borrower's next statement may end the guard's transaction.
    pub async fn arm_detector(&mut self, may_end: MayEnd) -> Result<()> {
        if !self.needs_detector(may_end) {
            return Ok(());
        }
        self.refresh_status().await?;
        if self.detector.guard == GuardKind::None {
            return self.restore_autocommit().await;
        } else if may_end == MayEnd::default() && self.in_transaction {
            return Ok(());
        }
        // Autocommit stays on in a transaction that the borrower began, as restoring it would
        // commit.
        if self.autocommit && self.detector.guard == GuardKind::Transaction {
            // `SET autocommit` makes the server forget changes that no rollback can undo, so this
            // rollback first has it warn of them.
            self.run_own("SAVEPOINT pool_watch; ROLLBACK TO pool_watch")
                .await?;
            self.detector.ends.left_changes |=
                self.native().is_some_and(|it| it.get_warnings() > 0);
            self.detector.suspends_autocommit = true;
            self.run_own("SET autocommit = 0").await?;
        } else {
            self.run_own("SAVEPOINT pool_watch").await?;
        }
        self.detector.savepoint = Some(may_end).filter(|&it| it != MayEnd::default());
        Ok(())
    }

    /// Asks the server whatever is needed to make `in_transaction` and the recorded ends certain.
    pub async fn refresh_status(&mut self) -> Result<()> {
        self.finish_abandoned().await;
        if let Some(may_end) = self.detector.savepoint {
            match self.run_own("RELEASE SAVEPOINT pool_watch").await {
                Ok(()) => {}
                Err(error) if code(&error) == Some(NO_SUCH_SAVEPOINT) => {
                    self.detector.ends.committed |= may_end.by_commit;
                    self.detector.ends.rolled_back |= may_end.by_rollback;
                }
                Err(error) => return Err(error),
            }
        }
        if self.is_status_guessed {
            self.run_own("DO 0").await?;
        }
        self.detector.savepoint = None;
        Ok(())
    }

    /// Turns autocommit on again, once the guard's transaction is over.
    pub async fn restore_autocommit(&mut self) -> Result<()> {
        if self.detector.suspends_autocommit && !self.in_transaction {
            self.run_own("SET autocommit = 1").await?;
            self.detector.suspends_autocommit = false;
        }
        Ok(())
    }
}
