//! Keeping transactions and savepoints in step with their guards.
//!
//! A guard's drop cannot wait and any future may be cancelled. So what has to be undone is noted
//! first, and [`Nesting::ready`] sees to it before the next statement. If the loan ends instead, the
//! factory rolls back.

use super::{Backend, TransactionOptions, TransactionState};
use crate::{Error, ErrorKind, Result};

/// What one guard stands for.
#[derive(Clone, Copy)]
pub struct Level {
    /// How many guards are around it.
    outer: u32,
    /// Its savepoint's number, unless it is the transaction itself.
    savepoint: Option<u64>,
}

impl Level {
    pub fn is_savepoint(self) -> bool {
        self.savepoint.is_some()
    }
}

#[derive(Default)]
pub struct Nesting {
    guards: u32,
    options: TransactionOptions,
    /// Numbers are not used twice, so a stray savepoint is never taken for another.
    savepoints: u64,
    /// The outermost level whose guard is gone and which may not be rolled back yet.
    abandoned: Option<Level>,
    /// Something has failed or gone unobserved, and the database may have rolled back by itself.
    pub in_doubt: bool,
}

impl Nesting {
    #[inline]
    pub fn is_ready(&self, backend: &impl Backend) -> bool {
        self.abandoned.is_none() && !(self.guards > 0 && (self.in_doubt || backend.has_committed()))
    }

    /// Fails if there are guards and no transaction, since each statement would then commit alone.
    pub async fn ready<B: Backend>(&mut self, backend: &mut B) -> Result<()> {
        self.undo(backend).await?;
        if !self.is_ready(backend) {
            if !std::mem::replace(&mut self.in_doubt, true) {
                // Nothing was lost, and what follows the DDL is still the guard's to undo.
                backend.begin(self.options).await?;
            } else if backend.transaction_state().await? == TransactionState::Idle {
                return Err(aborted());
            }
            self.in_doubt = false;
        }
        Ok(())
    }

    pub async fn begin<B: Backend>(
        &mut self,
        backend: &mut B,
        options: TransactionOptions,
    ) -> Result<Level> {
        self.ready(backend).await?;
        let mut level = Level {
            outer: self.guards,
            savepoint: None,
        };
        // The borrower may have sent its own BEGIN.
        if self.guards == 0 && backend.transaction_state().await? == TransactionState::Idle {
            (self.abandoned, self.options) = (Some(level), options);
            backend.begin(options).await?;
            self.abandoned = None;
        } else if options == TransactionOptions::default() {
            self.savepoints += 1;
            level.savepoint = Some(self.savepoints);
            self.in_doubt = true;
            backend.script(&about("SAVEPOINT", self.savepoints)).await?;
        } else {
            let message = "a transaction inside another is a savepoint, which takes no options";
            return Err(Error::new(ErrorKind::Misuse, message));
        }
        self.in_doubt = false;
        self.guards += 1;
        Ok(level)
    }

    /// Unless this succeeds, the caller abandons the level.
    pub async fn commit<B: Backend>(&mut self, backend: &mut B, level: Level) -> Result<()> {
        self.ready(backend).await?;
        // PostgreSQL would roll back, and report success.
        if backend.transaction_state().await? == TransactionState::Failed {
            return Err(aborted());
        }
        match level.savepoint {
            Some(number) => backend.script(&about(RELEASE, number)).await?,
            None => backend.script(B::COMMIT).await?,
        }
        self.guards = level.outer;
        Ok(())
    }

    pub fn abandon(&mut self, level: Level) {
        self.guards = level.outer;
        self.abandoned = Some(level);
        self.in_doubt = true;
    }

    /// Rolls back what was abandoned. Each step may be repeated.
    pub async fn undo<B: Backend>(&mut self, backend: &mut B) -> Result<()> {
        let Some(level) = self.abandoned else {
            return Ok(());
        };
        match level.savepoint {
            Some(number) if backend.transaction_state().await? != TransactionState::Idle => {
                return self.undo_savepoint(backend, number).await;
            }
            None if backend.needs_rollback().await? => backend.script(B::ROLLBACK).await?,
            _ => {}
        }
        self.abandoned = None;
        Ok(())
    }

    async fn undo_savepoint<B: Backend>(&mut self, backend: &mut B, number: u64) -> Result<()> {
        let undone = backend
            .script(&about("ROLLBACK TO SAVEPOINT", number))
            .await;
        if let Err(error) = undone {
            // Its work cannot be told from the rest any more, so none of it may be committed.
            backend.script(B::ROLLBACK).await?;
            self.abandoned = None;
            return Err(aborted().caused_by(error));
        }
        self.abandoned = None;
        backend.script(&about(RELEASE, number)).await
    }
}

const RELEASE: &str = "RELEASE SAVEPOINT";

fn about(verb: &str, savepoint: u64) -> String {
    format!("{verb} pool_savepoint_{savepoint}")
}

fn aborted() -> Error {
    let message = "an earlier failure has aborted the transaction, so it cannot go on or commit";
    Error::new(ErrorKind::TransactionAborted, message)
}
