//! Learning what a statement does to the session, from its text and from its reply.

use mysql_async::consts::StatusFlags;
use mysql_async::{BinaryProtocol, Conn, Error, QueryResult, Result};

use super::TrackedConn;
use crate::drivers::mysql::error::is_fatal;
use crate::session::StatementNames;
use crate::sql::mysql::diagnostics::{HasWarnings, Item::LastId, Items, OUTCOME};
use crate::sql::mysql::{Classified, REFUSED_WRITE};
use crate::sql::{Database, ResetCause};

impl TrackedConn {
    /// The names to look up in the catalog. Without a catalog the text is not lexed for them.
    pub fn names_in(&self, sql: &str) -> StatementNames {
        match self.tracker.stored_code.catalog {
            Some(_) => StatementNames::new(sql.as_bytes(), Database::Mysql),
            None => StatementNames::default(),
        }
    }

    /// Notes the stored code that a borrower's statement may reach, and adds to `classified.reads`
    /// whatever has to be cleared of earlier loans' values before it runs.
    #[inline]
    pub fn before_statement(
        &mut self,
        mut classified: Classified,
        names: &mut StatementNames,
    ) -> Classified {
        let stored = self.tracker.stored_code.look_up(names);
        self.dirt |= stored.dirt;
        self.is_zone_stale |=
            stored.dirt.has(ResetCause::Variable) || stored.dirt.has(ResetCause::Unclassified);
        let (diagnostics, mut reads) = (&self.diagnostics, classified.reads);
        reads |= LastId.when(stored.reads_last_id);
        if classified.hides_warnings {
            reads |= diagnostics.before_script();
        }
        if let Some(catalog) = &self.tracker.stored_code.catalog {
            // The id cannot be cleared for this statement, so from now on that is done before
            // inserts.
            let is_late = reads.intersects(OUTCOME) || diagnostics.is_last_id_ambiguous();
            if reads.contains(LastId) && is_late {
                catalog.note_last_id_reader();
            }
            let hides_ids =
                classified.hides_ids && !classified.has_returning || diagnostics.is_full();
            reads |=
                LastId.when(classified.inserts && (hides_ids || catalog.has_last_id_readers()));
        }
        if stored.reads_outcome && (reads.contains(LastId) || diagnostics.is_last_statement_old()) {
            reads |= OUTCOME;
        }
        (classified.reads, classified.is_from_borrower) = (reads, true);
        classified
    }

    /// Clears what an earlier loan has left in the items that the next statement reads.
    pub async fn clear_diagnostics(&mut self, reads: Items) -> Result<()> {
        self.finish_abandoned().await;
        let catalog = self.tracker.stored_code.catalog.as_ref();
        match catalog.and_then(|_| self.diagnostics.clear_for(reads)) {
            Some(sql) => self.run_own(sql).await,
            None => Ok(()),
        }
    }

    /// Takes the connection back from a command that has ended, and records what its reply says.
    pub(super) fn record_reply(
        &mut self,
        mut conn: Conn,
        classified: Option<Classified>,
        error: Option<&Error>,
    ) {
        // This is used only if SQL ran: after a prepare, mysql_async takes another packet for the
        // status.
        let status = conn.last_ok_packet().map(|ok| ok.status_flags());
        let has_unread = !QueryResult::<BinaryProtocol>::new(&mut conn).is_empty();
        if error.is_some() {
            self.is_status_guessed = true;
            self.detector.note_failure();
        }
        let is_partial = has_unread || classified.is_some_and(|it| it.hides_warnings);
        let warnings = match error.is_some() || conn.get_warnings() > 0 {
            true => HasWarnings::Yes,
            false if is_partial => HasWarnings::Maybe,
            false => HasWarnings::No,
        };
        if let Some(classified) = classified.filter(|it| it.is_from_borrower) {
            self.diagnostics.has_failed_insert |= classified.inserts && error.is_some();
            let id = (!classified.hides_ids).then(|| conn.last_insert_id().unwrap_or(0));
            let has_rows = classified.finds_rows && error.is_none();
            self.diagnostics.note_statement(id, has_rows, warnings);
            // The server commits DDL by itself.
            self.tracker.stored_code.note_idle();
        } else if error.is_some() {
            self.diagnostics.note_warnings(warnings);
        }
        match (classified, status, error) {
            (Some(_), _, None) if has_unread => self.is_status_unknown = true,
            (Some(classified), Some(status), None) => {
                let in_transaction = status.contains(StatusFlags::SERVER_STATUS_IN_TRANS);
                if std::mem::replace(&mut self.in_transaction, in_transaction) && !in_transaction {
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
            // An error carries no status, so the statement's text has to decide.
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
