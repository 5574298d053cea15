//! Running commands so that one which its caller drops can still finish, and tracking the session.

use std::future::poll_fn;
use std::task::Poll;

use mysql_async::consts::StatusFlags;
use mysql_async::prelude::{AsQuery, Queryable};
use mysql_async::{BinaryProtocol, Conn, DriverError, Error, QueryResult, Result};

use super::error::is_fatal;
use super::rewrite::ParseContext;
use super::transaction_end::EndDetector;
use crate::backend::lru::is_oversized;
use crate::drivers::MAX_KEPT_BUFFER;
use crate::drivers::socket::SocketGuard;
use crate::session::{self, BoxFuture, FactoryError, StatementNames, Tracker};
use crate::sql::mysql::diagnostics::{Diagnostics, HasWarnings, Items};
use crate::sql::mysql::{Classified, REFUSED_WRITE};
use crate::sql::{Dirt, ResetCause};

/// A command owns the connection while it runs, and so does not depend on its caller.
type Command<T> = BoxFuture<'static, (Conn, Result<T>)>;

pub struct TrackedConn {
    /// `None` while a command has it, and once it is lost.
    conn: Option<Conn>,
    /// A command that its caller has dropped.
    abandoned: parking_lot::Mutex<Option<(Command<()>, Option<Classified>)>>,
    pub socket: Option<SocketGuard>,
    dirt: Dirt,
    pub in_transaction: bool,
    /// An error has come since the last status.
    pub is_status_guessed: bool,
    /// Grows whenever the driver may have closed a prepared statement.
    pub generation: u64,
    pub context: ParseContext,
    /// Whether the session's time zone is UTC, if that is known.
    pub is_utc: Option<bool>,
    /// Stored code may have changed the zone since.
    pub is_zone_stale: bool,
    pub detector: EndDetector,
    pub tracker: Tracker,
    pub diagnostics: Diagnostics,
    has_set_transaction: bool,
    pub autocommit: bool,
    clean_autocommit: bool,
    /// The driver's connection was handed out or has rows to read, so nothing is known until the next status.
    is_status_unknown: bool,
    /// The connection was lost with a command under way.
    is_cut_off: bool,
    /// The words of an error that means that the server or the way to it is gone.
    fatal_error: Option<String>,
}

impl TrackedConn {
    pub fn new(conn: Conn, socket: Option<SocketGuard>) -> Self {
        Self {
            conn: Some(conn),
            abandoned: None.into(),
            socket,
            dirt: Dirt::NONE,
            in_transaction: false,
            is_status_guessed: false,
            generation: 0,
            context: ParseContext::default(),
            is_utc: None,
            is_zone_stale: false,
            detector: EndDetector::default(),
            tracker: Tracker::default(),
            diagnostics: Diagnostics::default(),
            has_set_transaction: false,
            autocommit: true,
            clean_autocommit: true,
            is_status_unknown: false,
            is_cut_off: false,
            fatal_error: None,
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

    /// Adds what stored code may do to what the text of a statement says, before it runs.
    #[inline]
    pub fn before_statement(
        &mut self,
        mut classified: Classified,
        statement: &mut StatementNames,
    ) -> Classified {
        let stored = self.tracker.stored_code.look_up(statement);
        self.dirt |= stored.dirt;
        self.is_zone_stale |=
            stored.dirt.has(ResetCause::Variable) || stored.dirt.has(ResetCause::Unclassified);
        classified.reads.last_id |= stored.reads_last_id;
        if classified.hides_warnings {
            classified.reads |= self.diagnostics.before_script();
        }
        if let Some(code) = &self.tracker.stored_code.catalog {
            // It is too late to clear the key for this one, so from now on that comes before inserts.
            let is_late = classified.reads.is_about_last_statement()
                || self.diagnostics.is_last_id_ambiguous();
            if classified.reads.last_id && is_late {
                code.note_last_id_reader();
            }
            let hides_ids =
                classified.hides_ids && !classified.has_returning || self.diagnostics.is_full();
            classified.reads.last_id |=
                classified.inserts && (hides_ids || code.has_last_id_readers());
        }
        if stored.reads_outcome
            && (classified.reads.last_id || self.diagnostics.is_last_statement_old())
        {
            classified.reads |= Items::OUTCOME;
        }
        classified.is_from_borrower = true;
        classified
    }

    /// Keeps a statement that asks these from being told what an earlier loan has left.
    pub async fn clear_diagnostics(&mut self, reads: Items) -> Result<()> {
        self.finish_abandoned().await;
        match self
            .tracker
            .stored_code
            .catalog
            .as_ref()
            .and_then(|_| self.diagnostics.clear_for(reads))
        {
            Some(sql) => self.run_own(sql).await,
            None => Ok(()),
        }
    }

    /// Runs a command. `sql` describes what it executes, if anything.
    pub async fn run<T, F>(&mut self, classified: Option<Classified>, command: F) -> Result<T>
    where
        T: Send + 'static,
        F: FnOnce(&mut Conn) -> BoxFuture<'_, Result<T>> + Send + 'static,
    {
        self.finish_abandoned().await;
        // Once out of step, the driver would take an old reply for a new one.
        let conn = self.conn.take_if(|conn| !conn.is_disconnected());
        let mut conn = conn.ok_or(DriverError::ConnectionClosed)?;
        if let Some(classified) = classified {
            self.dirt |= classified.dirt;
            self.has_set_transaction |= classified.sets_next_transaction;
            self.is_utc.take_if(|_| classified.may_change_zone);
            if classified.may_change_context {
                self.context.changes = self.context.changes.wrapping_add(1);
                self.generation += 1;
            }
        }
        let command = Box::pin(async move {
            let outcome = command(&mut conn).await;
            (conn, outcome)
        });
        let mut running = RunningCommand {
            tracked: self,
            command: Some(command),
            classified,
        };
        poll_fn(|context| {
            // Taken out, so that a command that panics is not kept.
            let mut command = running.command.take().expect("polled after its end");
            let Poll::Ready((conn, outcome)) = command.as_mut().poll(context) else {
                running.command = Some(command);
                return Poll::Pending;
            };
            running
                .tracked
                .record_reply(conn, classified, outcome.as_ref().err());
            Poll::Ready(outcome)
        })
        .await
    }

    /// Runs text that leaves nothing for the pool to clean.
    pub async fn run_own(&mut self, sql: impl AsQuery + 'static) -> Result<()> {
        let harmless = Some(Classified::default());
        self.run(harmless, move |conn| conn.query_drop(sql)).await
    }

    pub async fn finish_abandoned(&mut self) {
        if let Some((command, classified)) = self.abandoned.get_mut() {
            let (classified, (conn, outcome)) = (*classified, command.await);
            *self.abandoned.get_mut() = None;
            self.record_reply(conn, classified, outcome.as_ref().err());
        }
    }

    /// Waits until every reply is read and the status is known.
    pub async fn finish_running(&mut self) -> session::Result<()> {
        self.finish_abandoned().await;
        // The driver first drains any unread result, and the first try may meet an error in that.
        for _ in 0..2 {
            if self.is_status_unknown {
                self.run_own("DO 0").await.ok();
            }
        }
        match self.inspect()?.has(ResetCause::RunningQuery) {
            true => Err(FactoryError::transient("the session's state is unknown")),
            false => Ok(()),
        }
    }

    /// Gives up on a server that does not answer.
    pub fn cut_off(&mut self, reason: &str) {
        self.socket = None;
        *self.abandoned.get_mut() = None;
        self.is_cut_off = true;
        self.fatal_error = Some(reason.into());
    }

    /// The server speaks unasked only to say goodbye.
    pub fn check_open(&self) -> session::Result<()> {
        let is_open = self.socket.as_ref().is_none_or(|socket| socket.is_silent());
        is_open.then_some(()).ok_or_else(FactoryError::closed)
    }

    pub fn is_running(&mut self) -> bool {
        self.abandoned.get_mut().is_some() || self.is_status_unknown || self.is_cut_off
    }

    pub fn inspect(&mut self) -> session::Result<Dirt> {
        if let Some(words) = &self.fatal_error {
            return Err(FactoryError::closed().caused_by(words.as_str()));
        }
        if self.abandoned.get_mut().is_none() && self.native().is_none_or(Conn::is_disconnected) {
            return Err(FactoryError::transient(
                "the driver has given up the connection",
            ));
        }
        Ok((self.dirt)
            .with(ResetCause::RunningQuery, self.is_running())
            .with(
                ResetCause::Transaction,
                self.in_transaction
                    || self.has_set_transaction
                    || self.detector.suspends_autocommit,
            )
            .with(
                ResetCause::Variable,
                self.autocommit != self.clean_autocommit && !self.detector.suspends_autocommit,
            ))
    }

    /// Only closing the connection gives back the memory that a long message has taken.
    #[inline]
    pub fn note_message(&mut self, length: usize) {
        self.dirt = (self.dirt).with(ResetCause::Irreversible, length > MAX_KEPT_BUFFER);
    }

    /// The same for a statement to prepare, which the driver keeps.
    #[inline]
    pub fn note_text(&mut self, text: &str) {
        self.note_message(text.len());
        self.dirt = self.dirt.with(ResetCause::Irreversible, is_oversized(text));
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

    fn record_reply(
        &mut self,
        mut conn: Conn,
        classified: Option<Classified>,
        error: Option<&Error>,
    ) {
        // After a prepare, what the driver takes for the last status is some other packet.
        let status = conn.last_ok_packet().map(|ok| ok.status_flags());
        let has_unread = !QueryResult::<BinaryProtocol>::new(&mut conn).is_empty();
        if error.is_some() {
            self.is_status_guessed = true;
            self.detector.note_failure();
        }
        let has_warnings = match error.is_some() || conn.get_warnings() > 0 {
            true => HasWarnings::Yes,
            false
                if has_unread || classified.is_some_and(|classified| classified.hides_warnings) =>
            {
                HasWarnings::Maybe
            }
            false => HasWarnings::No,
        };
        match classified.filter(|classified| classified.is_from_borrower) {
            Some(classified) => {
                if classified.inserts && error.is_some() {
                    self.diagnostics.note_failed_insert();
                }
                let last_id = (!classified.hides_ids).then(|| conn.last_insert_id().unwrap_or(0));
                (self.diagnostics).note_statement(
                    last_id,
                    classified.finds_rows && error.is_none(),
                    has_warnings,
                );
                // The server commits DDL by itself.
                self.tracker.stored_code.note_idle();
            }
            None if error.is_some() => self.diagnostics.note_warnings(has_warnings),
            None => {}
        }
        match (classified, status, error) {
            (Some(_), _, None) if has_unread => self.is_status_unknown = true,
            (Some(classified), Some(status), None) => {
                let was_in_transaction = self.in_transaction;
                self.in_transaction = status.contains(StatusFlags::SERVER_STATUS_IN_TRANS);
                if was_in_transaction && !self.in_transaction {
                    self.detector.note_end();
                }
                self.detector.ends.left_changes |=
                    classified.is_rollback && conn.get_warnings() > 0;
                self.autocommit = status.contains(StatusFlags::SERVER_STATUS_AUTOCOMMIT);
                self.has_set_transaction &= !self.in_transaction;
                self.context.no_backslash_escapes =
                    status.contains(StatusFlags::SERVER_STATUS_NO_BACKSLASH_ESCAPES);
                (self.is_status_unknown, self.is_status_guessed) = (false, false);
            }
            // An error carries no status, so the text has to tell.
            (Some(classified), ..) => {
                self.in_transaction |=
                    classified.may_begin || !classified.dirt.is_empty() || !self.autocommit;
            }
            (None, ..) => {}
        }
        match error {
            Some(error) if is_fatal(error) => {
                self.is_cut_off = classified.is_some() && matches!(error, Error::Io(_));
                self.fatal_error = Some(error.to_string());
            }
            Some(Error::Server(error)) if REFUSED_WRITE.contains(&error.code) => {
                self.note_refused_write();
            }
            _ => {}
        }
        self.conn = Some(conn);
    }
}

/// Leaves its command to the link if it is dropped early.
struct RunningCommand<'a, T: Send + 'static> {
    tracked: &'a mut TrackedConn,
    command: Option<Command<T>>,
    classified: Option<Classified>,
}

impl<T: Send + 'static> Drop for RunningCommand<'_, T> {
    fn drop(&mut self) {
        if let Some(command) = self.command.take() {
            let command = Box::pin(async move {
                let (conn, outcome) = command.await;
                (conn, outcome.map(drop))
            });
            *self.tracked.abandoned.get_mut() = Some((command, self.classified));
        }
    }
}
