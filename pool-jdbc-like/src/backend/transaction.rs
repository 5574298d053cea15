//! What a back end and a data source tell each other about transactions.

use super::{Backend, Result};
use crate::session::Session;

/// Whether a transaction is open, and how any have ended since the last report.
#[derive(Clone, Copy, Debug, Default)]
pub struct TransactionStatus {
    /// The present state.
    pub state: TransactionState,
    /// A back end that cannot tell leaves this at its default. A transaction that ends under its
    /// guard then counts as rolled back.
    pub ends: TransactionEnds,
}

impl TransactionStatus {
    /// The status of a connection that knows only whether a transaction is open.
    pub fn open_if(is_open: bool) -> Self {
        let mut status = Self::default();
        if is_open {
            status.state = TransactionState::Open;
        }
        status
    }

    /// Asks a PostgreSQL server, for a driver that cannot see the state. It takes a round trip once
    /// the loan may have begun a transaction, and needs the back end's errors to have a SQLSTATE.
    pub async fn ask_postgres(backend: &mut (impl Backend + Session)) -> Result<Self> {
        if !backend.tracker().may_be_in_transaction() {
            return Ok(Self::default());
        }
        // Unlike a query, this takes no snapshot, which would forbid a later `SET TRANSACTION`.
        let probe = backend.execute_batch("SAVEPOINT pool_probe; RELEASE pool_probe");
        let state = match probe.await {
            Ok(()) => TransactionState::Open,
            Err(error) if error.sql_state() == Some("25P01") => TransactionState::Idle,
            Err(error) if error.sql_state() == Some("25P02") => TransactionState::Failed,
            Err(error) => return Err(error),
        };
        let ends = TransactionEnds::default();
        Ok(Self { state, ends })
    }
}

/// Whether a connection is in a transaction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TransactionState {
    /// It is not.
    #[default]
    Idle,
    /// It is.
    Open,
    /// It is in one that refuses everything but a rollback.
    Failed,
}

/// How transactions have ended. If one has ended in an unknown way, the first two are both true.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TransactionEnds {
    /// One was committed.
    pub committed: bool,
    /// One was rolled back.
    pub rolled_back: bool,
    /// A rollback, perhaps to a savepoint, could not undo everything.
    pub left_changes: bool,
}

/// What the outermost [`Transaction`](crate::Transaction) around a statement stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum GuardKind {
    /// There is none.
    #[default]
    None,
    /// A savepoint, in a transaction that the borrower began in SQL.
    Savepoint,
    /// The transaction itself.
    Transaction,
}
