//! What a back end and a data source tell each other about transactions.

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
