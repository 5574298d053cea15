//! What the pool remembers about one connection.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use super::stored_code::{CodeUsage, Lookups, StatementNames};
use super::{Cancel, CancelToken};
use crate::sql::{Database, Dirt, Footprint, ResetCause, Syntax, mysql, postgres, sqlite};

/// What the pool remembers about one connection. A [`Session`](super::Session) keeps one, and tells
/// it what the borrower does.
#[derive(Default)]
pub struct Tracker {
    pub(super) cancel: Option<Arc<dyn Cancel>>,
    pub(super) peer: Option<(SocketAddr, u64)>,
    pub(super) facts: ConnectFacts,
    pub(crate) stored_code: CodeUsage,
    /// The catalog lookups of all statements since the last wipe.
    pub(super) lookups: Lookups,
    /// The catalog has to be refreshed before the next loan.
    pub(super) needs_refresh: bool,
    /// The running query has had its grace period.
    pub(super) is_overdue: bool,
    /// What the statements given to `note_statement` may have left.
    pub(super) noted: Dirt,
    /// What stored code that the catalog did not know about may have left.
    pub(super) suspected: Dirt,
    pub(super) may_have_begun: bool,
    hides_ids: bool,
    is_marked: AtomicBool,
    token: OnceLock<CancelToken>,
}

/// What was learnt when a connection was made.
#[derive(Clone, Copy, Default)]
pub(super) struct ConnectFacts {
    pub connected_at: Option<Instant>,
    pub round_trip: Duration,
    pub is_on_primary: bool,
    /// The pool's count of demotions when this connection was last known to be unaffected.
    pub demotions: u64,
    /// The set-up makes temporary tables. Writes to them look like any other, so every loan is dirty.
    pub has_temporary_objects: bool,
    /// The catalog had been read by then, so the driver has prepared its deferred wipes.
    pub knows_catalog: bool,
}

impl Tracker {
    /// Takes note of SQL that is about to run, and of the stored code that it may reach. SQL that
    /// is not recognised counts as dirty, and so does a write that may generate an id, because
    /// the session remembers it, unless the driver [hides](Self::set_hides_ids) those.
    pub fn note_statement(&mut self, database: Database, sql: &str) {
        let bytes = sql.as_bytes();
        let (dirt, generates_id, may_begin) = match database {
            Database::Sqlite => sqlite::classify(bytes),
            Database::Postgres => {
                let found = postgres::classify(bytes);
                (found.dirt, found.uses_sequence, found.may_begin)
            }
            Database::Mysql => {
                let found = mysql::classify(sql, Syntax::default_for(database));
                let dirt = (found.dirt).with(ResetCause::Transaction, found.sets_next_transaction);
                (dirt, found.inserts, found.may_begin)
            }
        };
        self.may_have_begun |= may_begin;
        let stored = match self.stored_code.catalog {
            Some(_) => (self.stored_code).look_up(&mut StatementNames::new(bytes, database)),
            None => Footprint::default(),
        };
        let generates_id = (generates_id || stored.generates_id) && !self.hides_ids;
        self.noted |= (dirt | stored.dirt).with(ResetCause::Variable, generates_id);
    }

    /// Whether a statement since the last reset may have begun a transaction. A driver that cannot
    /// see its transaction's state reports this from [`inspect`](super::Session::inspect).
    pub fn may_be_in_transaction(&self) -> bool {
        self.may_have_begun
    }

    /// Says that the driver itself keeps a borrower from reading the ids and row counts of earlier
    /// borrowers, so that a write need not count as dirty.
    pub fn set_hides_ids(&mut self) {
        self.hides_ids = true;
    }

    /// Has the session reset when this loan ends.
    pub fn mark_dirty(&self) {
        self.is_marked.store(true, Relaxed);
    }

    /// Sets how to stop the connection's running query. Without it, an abandoned query is left to
    /// the server when its connection is closed.
    pub fn set_cancel(&mut self, cancel: Arc<dyn Cancel>) {
        self.cancel = Some(cancel);
    }

    /// Sets the server's TCP address, and the number that the server gave this session at login.
    /// With them the pool can tell a slow statement from a network that has gone silent.
    pub fn set_peer(&mut self, address: SocketAddr, session_number: u64) {
        self.peer = Some((address, session_number));
    }

    /// A way for the borrower to cancel this loan's queries.
    pub fn cancel_token(&self) -> CancelToken {
        let new = || CancelToken::new(self.cancel.clone());
        self.token.get_or_init(new).clone()
    }

    pub(super) fn dirt(&mut self) -> Dirt {
        let is_temporary = self.facts.has_temporary_objects;
        (self.noted | self.suspected)
            .with(ResetCause::Marked, *self.is_marked.get_mut())
            .with(ResetCause::TemporaryObject, is_temporary)
    }

    pub(super) fn clear_dirt(&mut self) {
        *self.is_marked.get_mut() = false;
        (self.noted, self.suspected) = (Dirt::NONE, Dirt::NONE);
    }

    /// Disarms the loan's cancel tokens, and says whether one was used.
    pub(super) fn end_loan(&mut self) -> bool {
        self.token.take().is_some_and(CancelToken::end_loan)
    }
}
