//! Running commands so that one which its caller drops can still finish, and tracking the session.

use std::future::poll_fn;
use std::task::Poll;

use mysql_async::consts::StatusFlags;
use mysql_async::prelude::{AsQuery, Queryable};
use mysql_async::{BinaryProtocol, Conn, DriverError, Error, QueryResult, Result};

use super::error::is_fatal;
use super::rewrite::Reading;
use super::transaction_end::Watch;
use crate::backend::lru::is_oversized;
use crate::drivers::MAX_KEPT_BUFFER;
use crate::drivers::socket::SocketGuard;
use crate::session::{self, BoxFuture, FactoryError, StatementNames, Tracker};
use crate::sql::mysql::diagnostics::{Asks, Traces, Warned};
use crate::sql::mysql::{Classified, REFUSED_WRITE};
use crate::sql::{Dirt, ResetCause};

/// A command owns the connection while it runs, and so does not depend on its caller.
type Command<T> = BoxFuture<'static, (Conn, Result<T>)>;

pub struct Link {
    /// `None` while a command has it, and once it is lost.
    conn: Option<Conn>,
    /// A command that its caller has dropped.
    orphan: parking_lot::Mutex<Option<(Command<()>, Option<Classified>)>>,
    pub socket: Option<SocketGuard>,
    dirt: Dirt,
    pub in_transaction: bool,
    /// An error has come since the last status.
    pub is_status_guessed: bool,
    /// Grows whenever the driver may have closed a prepared statement.
    pub epoch: u64,
    pub reading: Reading,
    /// Whether the session's time zone is UTC, if that is known.
    pub is_utc: Option<bool>,
    /// Stored code may have changed the zone since.
    pub doubts_zone: bool,
    pub watch: Watch,
    pub tracker: Tracker,
    pub traces: Traces,
    is_primed: bool,
    pub autocommit: bool,
    clean_autocommit: bool,
    /// The driver's connection was handed out or has rows to read, so nothing is known until the next status.
    is_unobserved: bool,
    /// The connection was lost with a command under way.
    is_cut_short: bool,
    /// The words of an error that means that the server or the way to it is gone.
    fatal: Option<String>,
}

impl Link {
    pub fn new(conn: Conn, socket: Option<SocketGuard>) -> Self {
        Self {
            conn: Some(conn),
            orphan: None.into(),
            socket,
            dirt: Dirt::NONE,
            in_transaction: false,
            is_status_guessed: false,
            epoch: 0,
            reading: Reading::default(),
            is_utc: None,
            doubts_zone: false,
            watch: Watch::default(),
            tracker: Tracker::default(),
            traces: Traces::default(),
            is_primed: false,
            autocommit: true,
            clean_autocommit: true,
            is_unobserved: false,
            is_cut_short: false,
            fatal: None,
        }
    }

    pub fn conn(&self) -> Option<&Conn> {
        self.conn.as_ref()
    }

    pub fn hand_out(&mut self) -> Result<&mut Conn> {
        self.is_unobserved = true;
        self.epoch += 1;
        self.conn_mut()
    }

    #[inline]
    pub fn conn_mut(&mut self) -> Result<&mut Conn> {
        (self.conn.as_mut()).ok_or_else(|| DriverError::ConnectionClosed.into())
    }

    /// Adds what stored code may do to what the text of a statement says, before it runs.
    #[inline]
    pub fn expose(&mut self, mut found: Classified, statement: &mut StatementNames) -> Classified {
        let stored = self.tracker.stored_code.look_up(statement);
        self.dirt |= stored.dirt;
        self.doubts_zone |=
            stored.dirt.has(ResetCause::Variable) || stored.dirt.has(ResetCause::Unclassified);
        found.asks.key |= stored.reads_last_id;
        if found.hides_warnings {
            found.asks |= self.traces.before_script();
        }
        if let Some(code) = &self.tracker.stored_code.catalog {
            // It is too late to clear the key for this one, so from now on that comes before inserts.
            let is_late = found.asks.is_about_last_statement() || self.traces.is_key_ambiguous();
            if found.asks.key && is_late {
                code.note_last_id_reader();
            }
            let hides_keys = found.hides_keys && !found.has_returning || self.traces.is_full();
            found.asks.key |= found.inserts && (hides_keys || code.has_last_id_readers());
        }
        if stored.reads_outcome && (found.asks.key || self.traces.is_last_statement_old()) {
            found.asks |= Asks::OUTCOME;
        }
        found.is_borrowers = true;
        found
    }

    /// Keeps a statement that asks these from being told what an earlier loan has left.
    pub async fn clear_traces(&mut self, asks: Asks) -> Result<()> {
        self.finish_orphan().await;
        match self
            .tracker
            .stored_code
            .catalog
            .as_ref()
            .and_then(|_| self.traces.clear_for(asks))
        {
            Some(sql) => self.run_own(sql).await,
            None => Ok(()),
        }
    }

    /// Runs a command. `sql` describes what it executes, if anything.
    pub async fn run<T, F>(&mut self, sql: Option<Classified>, command: F) -> Result<T>
    where
        T: Send + 'static,
        F: FnOnce(&mut Conn) -> BoxFuture<'_, Result<T>> + Send + 'static,
    {
        self.finish_orphan().await;
        // Once out of step, the driver would take an old reply for a new one.
        let conn = self.conn.take_if(|conn| !conn.is_disconnected());
        let mut conn = conn.ok_or(DriverError::ConnectionClosed)?;
        if let Some(sql) = sql {
            self.dirt |= sql.dirt;
            self.is_primed |= sql.primes_transaction;
            self.is_utc.take_if(|_| sql.may_change_zone);
            if sql.may_change_meaning {
                self.reading.moves = self.reading.moves.wrapping_add(1);
                self.epoch += 1;
            }
        }
        let command = Box::pin(async move {
            let outcome = command(&mut conn).await;
            (conn, outcome)
        });
        let mut flight = Flight {
            link: self,
            command: Some(command),
            sql,
        };
        poll_fn(|context| {
            // Taken out, so that a command that panics is not kept.
            let mut command = flight.command.take().expect("polled after its end");
            let Poll::Ready((conn, outcome)) = command.as_mut().poll(context) else {
                flight.command = Some(command);
                return Poll::Pending;
            };
            flight.link.land(conn, sql, outcome.as_ref().err());
            Poll::Ready(outcome)
        })
        .await
    }

    /// Runs text that leaves nothing for the pool to clean.
    pub async fn run_own(&mut self, sql: impl AsQuery + 'static) -> Result<()> {
        let harmless = Some(Classified::default());
        self.run(harmless, move |conn| conn.query_drop(sql)).await
    }

    pub async fn finish_orphan(&mut self) {
        if let Some((command, sql)) = self.orphan.get_mut() {
            let (sql, (conn, outcome)) = (*sql, command.await);
            *self.orphan.get_mut() = None;
            self.land(conn, sql, outcome.as_ref().err());
        }
    }

    /// Waits until every reply is read and the status is known.
    pub async fn settle(&mut self) -> session::Result<()> {
        self.finish_orphan().await;
        // The driver first drains any unread result, and the first try may meet an error in that.
        for _ in 0..2 {
            if self.is_unobserved {
                self.run_own("DO 0").await.ok();
            }
        }
        match self.inspect()?.has(ResetCause::RunningQuery) {
            true => Err(FactoryError::transient("the session's state is unknown")),
            false => Ok(()),
        }
    }

    /// Gives up on a server that does not answer.
    pub fn cut_short(&mut self, reason: &str) {
        self.socket = None;
        *self.orphan.get_mut() = None;
        self.is_cut_short = true;
        self.fatal = Some(reason.into());
    }

    /// The server speaks unasked only to say goodbye.
    pub fn check_open(&self) -> session::Result<()> {
        let is_open = self.socket.as_ref().is_none_or(|socket| socket.is_silent());
        is_open.then_some(()).ok_or_else(FactoryError::closed)
    }

    pub fn is_running(&mut self) -> bool {
        self.orphan.get_mut().is_some() || self.is_unobserved || self.is_cut_short
    }

    pub fn inspect(&mut self) -> session::Result<Dirt> {
        if let Some(words) = &self.fatal {
            return Err(FactoryError::closed().caused_by(words.as_str()));
        }
        if self.orphan.get_mut().is_none() && self.conn().is_none_or(Conn::is_disconnected) {
            return Err(FactoryError::transient(
                "the driver has given up the connection",
            ));
        }
        Ok((self.dirt)
            .with(ResetCause::RunningQuery, self.is_running())
            .with(
                ResetCause::Transaction,
                self.in_transaction || self.is_primed || self.watch.holds_autocommit,
            )
            .with(
                ResetCause::Variable,
                self.autocommit != self.clean_autocommit && !self.watch.holds_autocommit,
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

    pub fn suspect_refused_write(&mut self) {
        self.dirt |= ResetCause::RefusedWrite;
    }

    pub fn accept_state(&mut self) {
        self.dirt = Dirt::NONE;
        self.is_primed = false;
        self.clean_autocommit = self.autocommit;
    }

    pub async fn close(mut self) {
        if let Some(conn) = self.conn.take().filter(|_| !self.is_unobserved) {
            conn.disconnect().await.ok();
        }
    }

    fn land(&mut self, mut conn: Conn, sql: Option<Classified>, error: Option<&Error>) {
        // After a prepare, what the driver takes for the last status is some other packet.
        let status = conn.last_ok_packet().map(|ok| ok.status_flags());
        let has_unread = !QueryResult::<BinaryProtocol>::new(&mut conn).is_empty();
        if error.is_some() {
            self.is_status_guessed = true;
            self.watch.note_failure();
        }
        let warned = match error.is_some() || conn.get_warnings() > 0 {
            true => Warned::Yes,
            false if has_unread || sql.is_some_and(|sql| sql.hides_warnings) => Warned::Maybe,
            false => Warned::No,
        };
        match sql.filter(|sql| sql.is_borrowers) {
            Some(sql) => {
                if sql.inserts && error.is_some() {
                    self.traces.note_failed_insert();
                }
                let key = (!sql.hides_keys).then(|| conn.last_insert_id().unwrap_or(0));
                (self.traces).note_statement(key, sql.finds_rows && error.is_none(), warned);
                // The server commits DDL by itself.
                self.tracker.stored_code.note_idle();
            }
            None if error.is_some() => self.traces.note_warnings(warned),
            None => {}
        }
        match (sql, status, error) {
            (Some(_), _, None) if has_unread => self.is_unobserved = true,
            (Some(sql), Some(status), None) => {
                let was_in_transaction = self.in_transaction;
                self.in_transaction = status.contains(StatusFlags::SERVER_STATUS_IN_TRANS);
                if was_in_transaction && !self.in_transaction {
                    self.watch.note_end();
                }
                self.watch.endings.left_changes |= sql.is_rollback && conn.get_warnings() > 0;
                self.autocommit = status.contains(StatusFlags::SERVER_STATUS_AUTOCOMMIT);
                self.is_primed &= !self.in_transaction;
                self.reading.no_backslash_escapes =
                    status.contains(StatusFlags::SERVER_STATUS_NO_BACKSLASH_ESCAPES);
                (self.is_unobserved, self.is_status_guessed) = (false, false);
            }
            // An error carries no status, so the text has to tell.
            (Some(sql), ..) => {
                self.in_transaction |= sql.may_begin || !sql.dirt.is_empty() || !self.autocommit;
            }
            (None, ..) => {}
        }
        match error {
            Some(error) if is_fatal(error) => {
                self.is_cut_short = sql.is_some() && matches!(error, Error::Io(_));
                self.fatal = Some(error.to_string());
            }
            Some(Error::Server(error)) if REFUSED_WRITE.contains(&error.code) => {
                self.suspect_refused_write();
            }
            _ => {}
        }
        self.conn = Some(conn);
    }
}

/// Leaves its command to the link if it is dropped early.
struct Flight<'a, T: Send + 'static> {
    link: &'a mut Link,
    command: Option<Command<T>>,
    sql: Option<Classified>,
}

impl<T: Send + 'static> Drop for Flight<'_, T> {
    fn drop(&mut self) {
        if let Some(command) = self.command.take() {
            let command = Box::pin(async move {
                let (conn, outcome) = command.await;
                (conn, outcome.map(drop))
            });
            *self.link.orphan.get_mut() = Some((command, self.sql));
        }
    }
}
