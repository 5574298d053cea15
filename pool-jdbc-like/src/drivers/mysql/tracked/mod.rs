//! mysql_async's connection, with what is known about its session.

mod command;
mod observe;

use mysql_async::{Conn, DriverError, Result};

pub use self::command::Command;
use self::command::CommandFuture;
use super::rewrite::ParseContext;
use super::transaction::HandleState;
use super::transaction_end::EndDetector;
use crate::backend::lru::is_oversized;
use crate::drivers::MAX_KEPT_BUFFER;
use crate::drivers::socket::SocketGuard;
use crate::session::{self, FactoryError, Tracker};
use crate::sql::mysql::Classified;
use crate::sql::mysql::diagnostics::Diagnostics;
use crate::sql::{Dirt, ResetCause};

#[derive(Default)]
pub struct TrackedConn {
    /// This is `None` while a command has it, and once it is lost.
    conn: Option<Conn>,
    /// A command that its caller has dropped. The mutex only makes it `Sync`, and is never locked.
    abandoned: parking_lot::Mutex<Option<(CommandFuture<()>, Option<Classified>)>>,
    pub socket: Option<SocketGuard>,
    dirt: Dirt,
    pub in_transaction: bool,
    /// The last reply was an error, which has no status, so `in_transaction` is a guess.
    pub is_status_guessed: bool,
    /// This grows whenever a prepared statement may have been closed or become stale.
    pub generation: u64,
    pub context: ParseContext,
    /// Whether the session's time zone is UTC, if that is known.
    pub is_utc: Option<bool>,
    /// Stored code may have changed the time zone since `is_utc` was read.
    pub is_zone_stale: bool,
    pub detector: EndDetector,
    pub handle: HandleState,
    pub tracker: Tracker,
    pub diagnostics: Diagnostics,
    /// A `SET TRANSACTION` is waiting for the next transaction, which may be another borrower's.
    has_set_transaction: bool,
    pub autocommit: bool,
    clean_autocommit: bool,
    /// The connection was lent unwrapped or has unread rows, so anything may be running on it.
    is_status_unknown: bool,
    /// The connection was lost with a command under way.
    is_cut_off: bool,
    /// The message of the error that ended the connection.
    fatal_error: Option<String>,
}

impl TrackedConn {
    pub fn new(conn: Conn, socket: Option<SocketGuard>) -> Self {
        Self {
            conn: Some(conn),
            socket,
            autocommit: true,
            clean_autocommit: true,
            ..Self::default()
        }
    }

    pub fn native(&self) -> Option<&Conn> {
        self.conn.as_ref()
    }

    pub fn lend_native(&mut self) -> Result<&mut Conn> {
        self.is_status_unknown = true;
        self.generation += 1;
        self.native_mut()
    }

    #[inline]
    pub fn native_mut(&mut self) -> Result<&mut Conn> {
        (self.conn.as_mut()).ok_or_else(|| DriverError::ConnectionClosed.into())
    }

    /// Gives up on a server that does not answer.
    pub fn cut_off(&mut self, reason: &str) {
        self.socket = None;
        *self.abandoned.get_mut() = None;
        self.is_cut_off = true;
        self.fatal_error = Some(reason.into());
    }

    pub fn is_running(&mut self) -> bool {
        self.abandoned.get_mut().is_some() || self.is_status_unknown || self.is_cut_off
    }

    pub fn inspect(&mut self) -> session::Result<Dirt> {
        if let Some(words) = &self.fatal_error {
            return Err(FactoryError::closed().caused_by(words.as_str()));
        }
        if self.abandoned.get_mut().is_none() && self.native().is_none_or(Conn::is_disconnected) {
            let message = "the driver has given up the connection";
            return Err(FactoryError::transient(message));
        }
        let is_suspended = self.detector.suspends_autocommit;
        let needs_rollback = self.in_transaction || self.has_set_transaction || is_suspended;
        let has_changed = self.autocommit != self.clean_autocommit && !is_suspended;
        Ok((self.dirt)
            .with(ResetCause::RunningQuery, self.is_running())
            .with(ResetCause::Transaction, needs_rollback)
            .with(ResetCause::Variable, has_changed))
    }

    /// Only closing the connection gives back the memory that a long message has taken.
    #[inline]
    pub fn note_message(&mut self, length: usize) {
        self.dirt = (self.dirt).with(ResetCause::Irreversible, length > MAX_KEPT_BUFFER);
    }

    /// Does the same for the text of a prepared statement, which mysql_async also keeps.
    #[inline]
    pub fn note_text(&mut self, text: &str) {
        self.note_message(text.len());
        self.dirt = self.dirt.with(ResetCause::Irreversible, is_oversized(text));
    }

    pub fn note_context_change(&mut self) {
        self.context.changes = self.context.changes.wrapping_add(1);
        self.generation += 1;
    }

    pub fn note_refused_write(&mut self) {
        self.dirt |= ResetCause::RefusedWrite;
    }

    pub fn mark_clean(&mut self) {
        self.dirt = Dirt::NONE;
        self.has_set_transaction = false;
        self.clean_autocommit = self.autocommit;
    }

    pub async fn close(mut self) {
        if let Some(conn) = self.conn.take().filter(|_| !self.is_status_unknown) {
            conn.disconnect().await.ok();
        }
    }
}
