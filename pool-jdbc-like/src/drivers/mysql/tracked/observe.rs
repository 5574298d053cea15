//! Learning what a statement does to the session, from its text and from its reply.

use mysql_async::consts::StatusFlags;
use mysql_async::{BinaryProtocol, Conn, Error, QueryResult, Result};

use super::TrackedConn;
use crate::drivers::mysql::error::is_fatal;
use crate::session::StatementNames;
use crate::sql::ResetCause;
use crate::sql::mysql::diagnostics::{HasWarnings, Items};
use crate::sql::mysql::{Classified, REFUSED_WRITE};

impl TrackedConn {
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

    pub(super) fn record_reply(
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
