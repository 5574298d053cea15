//! Keeping transactions and savepoints in step with their guards.
//!
//! A guard's drop cannot wait and any future may be cancelled. So what has to be undone is noted
//! first, and [`Nesting::ready`] sees to it before the next statement. If the loan ends instead, the
//! factory rolls back.
//!
//! The borrower's own statements can end the transaction too. The back end reports how it ended:
//! after a commit the guards go on in a new transaction, and after anything else they refuse to.

use crate::backend::{
    Backend, Error, ErrorKind, GuardKind, Result, TransactionState, TransactionStatus,
};
use crate::sql::TransactionOptions;

/// What one guard stands for.
#[derive(Clone, Copy, Debug)]
pub struct Level {
    /// How many guards are around it.
    outer: u32,
    /// Its savepoint's number, unless it is the transaction itself.
    savepoint: Option<u64>,
    /// [`Nesting::early_commits`] when it began.
    early_commits: u64,
}

impl Level {
    pub fn is_savepoint(self) -> bool {
        self.savepoint.is_some()
    }
}

#[derive(Default)]
pub struct Nesting {
    guards: u32,
    /// `None` if the borrower sent the `BEGIN`, so that even the outermost guard is a savepoint.
    options: Option<TransactionOptions>,
    /// Numbers are not used twice, so a stray savepoint is never taken for another.
    savepoints: u64,
    /// The outermost level whose guard is gone and which may not be rolled back yet.
    abandoned: Option<Level>,
    /// How often the transaction has been committed under its guards, or may have been.
    early_commits: u64,
    /// A rollback has met changes that none can undo.
    has_lasting_changes: bool,
    condition: Condition,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Condition {
    #[default]
    Intact,
    /// All work so far has been committed, and the next transaction has not begun.
    Committed,
    /// Some work has been rolled back, or may have been.
    Lost,
}

impl Nesting {
    pub fn guard(&self) -> GuardKind {
        match (self.guards, self.options) {
            (0, _) => GuardKind::None,
            (_, None) => GuardKind::Savepoint,
            (_, Some(_)) => GuardKind::Transaction,
        }
    }

    #[inline]
    pub fn is_ready(&self, backend: &mut impl Backend) -> bool {
        self.abandoned.is_none()
            && (self.guards == 0
                || self.condition == Condition::Intact && backend.is_in_same_transaction())
    }

    /// Fails if there are guards and no transaction, since each statement would then commit alone.
    pub async fn ready<B: Backend>(&mut self, backend: &mut B) -> Result<()> {
        self.undo(backend).await?;
        if self.is_ready(backend) {
            return Ok(());
        }
        self.observe(backend).await?;
        match (self.condition, self.options) {
            (Condition::Intact, _) => {}
            (Condition::Committed, Some(options)) => backend.begin(options).await?,
            _ => return Err(self.aborted()),
        }
        self.condition = Condition::Intact;
        Ok(())
    }

    pub async fn begin<B: Backend>(
        &mut self,
        backend: &mut B,
        options: TransactionOptions,
    ) -> Result<Level> {
        self.ready(backend).await?;
        let is_outermost = self.guards == 0;
        // The borrower may have sent its own BEGIN.
        let is_idle =
            is_outermost && backend.transaction_status().await?.state == TransactionState::Idle;
        if is_outermost {
            self.options = is_idle.then_some(options);
            self.condition = Condition::Intact;
            (self.early_commits, self.has_lasting_changes) = (0, false);
        }
        let mut level = Level {
            outer: self.guards,
            savepoint: None,
            early_commits: self.early_commits,
        };
        if is_idle {
            self.abandoned = Some(level);
            backend.begin(options).await?;
            self.abandoned = None;
        } else if options == TransactionOptions::default() {
            self.savepoints += 1;
            level.savepoint = Some(self.savepoints);
            backend
                .control(&savepoint_sql("SAVEPOINT", self.savepoints))
                .await?;
        } else {
            let message = "a transaction inside another is a savepoint, which takes no options";
            return Err(Error::new(ErrorKind::Misuse, message));
        }
        self.guards += 1;
        Ok(level)
    }

    /// Unless this succeeds, the caller abandons the level.
    pub async fn commit<B: Backend>(&mut self, backend: &mut B, level: Level) -> Result<()> {
        self.ready(backend).await?;
        // PostgreSQL would roll back, and report success.
        if self.observe(backend).await? == TransactionState::Failed {
            return Err(self.aborted());
        }
        match level.savepoint {
            // The commit has released it.
            Some(_) if level.early_commits != self.early_commits => {}
            Some(number) => backend.control(&savepoint_sql(RELEASE, number)).await?,
            None => backend.control(backend.database().commit()).await?,
        }
        self.guards = level.outer;
        Ok(())
    }

    /// Abandons and undoes a level, and fails if any of its work may remain.
    pub async fn roll_back<B: Backend>(&mut self, backend: &mut B, level: Level) -> Result<()> {
        self.abandon(level);
        self.observe(backend).await?;
        let was_committed = level.early_commits != self.early_commits;
        let undone = self.undo(backend).await;
        if undone.is_ok() {
            self.observe(backend).await?;
        }
        let reason = if was_committed {
            "a statement in it committed the transaction, or may have"
        } else if self.has_lasting_changes {
            "it changed a table that has no transactions"
        } else {
            return undone;
        };
        let message = format_args!("the rollback could not undo all of the work, because {reason}");
        Err(Error::new(ErrorKind::RollbackIncomplete, message))
    }

    pub fn abandon(&mut self, level: Level) {
        self.guards = level.outer;
        self.abandoned = Some(level);
    }

    /// Rolls back what was abandoned. Each step may be repeated.
    pub async fn undo<B: Backend>(&mut self, backend: &mut B) -> Result<()> {
        let Some(level) = self.abandoned else {
            return Ok(());
        };
        match level.savepoint {
            Some(number) if self.observe(backend).await? != TransactionState::Idle => {
                return self.undo_savepoint(backend, number).await;
            }
            None if backend.needs_rollback().await? => {
                backend.control(backend.database().rollback()).await?
            }
            _ => {}
        }
        self.abandoned = None;
        Ok(())
    }

    async fn undo_savepoint<B: Backend>(&mut self, backend: &mut B, number: u64) -> Result<()> {
        let undone = backend
            .control(&savepoint_sql("ROLLBACK TO SAVEPOINT", number))
            .await;
        if let Err(error) = undone {
            // Its work cannot be told from the rest any more, so none of it may be committed.
            self.condition = Condition::Lost;
            backend.control(backend.database().rollback()).await?;
            self.abandoned = None;
            return Err(self.aborted().caused_by(error));
        }
        self.abandoned = None;
        backend.control(&savepoint_sql(RELEASE, number)).await
    }

    /// Takes in what has become of the transaction since the last look.
    async fn observe<B: Backend>(&mut self, backend: &mut B) -> Result<TransactionState> {
        let TransactionStatus { state, ends } = backend.transaction_status().await?;
        self.early_commits += u64::from(ends.committed);
        self.has_lasting_changes |= ends.left_changes;
        self.condition = match self.condition {
            Condition::Lost => Condition::Lost,
            _ if ends.rolled_back => Condition::Lost,
            _ if state != TransactionState::Idle => Condition::Intact,
            Condition::Intact if !ends.committed => Condition::Lost,
            _ => Condition::Committed,
        };
        Ok(state)
    }

    fn aborted(&self) -> Error {
        let message = match self.early_commits {
            0 => {
                "an earlier failure or rollback has ended the transaction, so it cannot go on or commit"
            }
            _ => {
                "the transaction has ended under its guard, and only part of its work may have been committed"
            }
        };
        Error::new(ErrorKind::TransactionAborted, message)
    }
}

const RELEASE: &str = "RELEASE SAVEPOINT";

fn savepoint_sql(verb: &str, savepoint: u64) -> String {
    format!("{verb} pool_savepoint_{savepoint}")
}
