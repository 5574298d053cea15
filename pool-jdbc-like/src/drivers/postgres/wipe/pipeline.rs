//! Where a deferred wipe goes among a session's requests, and which replies answer it.

use bytes::BytesMut;
use postgres_protocol::message::backend::*;

use super::deferred::{LastIds, WipeLevel};
use crate::backend::TransactionState;
use crate::drivers::postgres::protocol::framing::frame;
use crate::drivers::postgres::protocol::state::{PendingRequest, SessionState};
use crate::sql::{Dirt, ResetCause};

impl PendingRequest {
    fn hides_reply(&self) -> bool {
        self.hidden_statements > 0 || self.is_hidden
    }
}

impl SessionState {
    /// Defers a wipe, and appends to `out` what has to be sent now. False means that it cannot be
    /// deferred.
    pub fn defer_wipe(&mut self, dirt: Dirt, out: &mut BytesMut) -> bool {
        let code = self.tracker.stored_code.catalog.as_ref();
        let may_have_prepared =
            dirt.has(ResetCause::Unclassified) && code.is_some_and(|it| it.hides_prepares());
        if self.may_limit_time || may_have_prepared || !self.wipes.schedule(dirt) {
            return false;
        }
        // The server reports a setting only if it differs from the last report, so a wipe and a
        // statement that undoes it must not share their ReadyForQuery.
        if !self.changed.is_empty() {
            self.write_wipe_alone(out);
        }
        // The next borrower's statements are prepared for the settings that they will meet.
        for (name, clean) in std::mem::take(&mut self.changed) {
            self.on_setting((&name, &clean.unwrap_or_default()));
        }
        self.mark_clean();
        self.plan_context.mark_clean();
        true
    }

    /// Appends the pending wipe, as a request of its own.
    pub fn write_wipe_alone(&mut self, out: &mut BytesMut) {
        self.unsynced.ends_listening = self.has_full_wipe_pending();
        self.unsynced.hidden_statements = self.wipes.write(LastIds::Keep, out);
        self.unsynced.is_hidden = true;
        out.extend_from_slice(&frame(b'S', &[]));
        self.sync();
    }

    pub fn has_full_wipe_pending(&self) -> bool {
        self.wipes.pending == Some(WipeLevel::Full)
    }

    /// Whether a wipe, or a discard of the last ids, may have to go ahead of the next request.
    #[inline]
    pub fn has_pending_wipe(&self) -> bool {
        self.wipes.pending.is_some() || self.must_discard_last_ids()
    }

    fn must_discard_last_ids(&self) -> bool {
        self.wipes.must_discard_last_ids()
            && self.transaction != TransactionState::Failed
            && !self.is_running()
    }

    /// Appends to `out` the wipe that goes ahead of some requests. `observe` feeds those to the
    /// state first, because what they run decides how the last ids are discarded.
    pub fn write_wipe_before(&mut self, out: &mut BytesMut, observe: impl FnOnce(&mut Self)) {
        let (first, must_discard_last_ids) = (self.unanswered.len(), self.must_discard_last_ids());
        observe(self);
        let is_spared =
            (self.tracker.stored_code.catalog.as_ref()).is_none_or(|code| code.spares_sequences());
        let last_ids = match self.unanswered.get(first) {
            _ if !must_discard_last_ids || is_spared => LastIds::Keep,
            _ if self.in_transaction() => LastIds::Discard,
            Some(request) if !request.needs_own_transaction => LastIds::Discard,
            _ => LastIds::DiscardInOwnTransaction,
        };
        let ends_listening = self.has_full_wipe_pending();
        let statements = self.wipes.write(last_ids, out);
        let request = self.unanswered.get_mut(first).unwrap_or(&mut self.unsynced);
        request.hidden_statements += statements;
        request.ends_listening |= ends_listening;
    }

    /// Whether a wipe's reply, or a notification for the last borrower, may still come.
    #[inline]
    pub fn has_hidden_replies(&self) -> bool {
        // No wipe is sent behind work, so a long pipeline need not be looked through.
        let mut requests = self.unanswered.iter().chain([&self.unsynced]);
        let first = requests.find(|it| it.hides_reply() || it.has_work);
        self.has_full_wipe_pending() || first.is_some_and(PendingRequest::hides_reply)
    }

    /// Whether the server's next message, which has this tag, must be kept from the borrower.
    pub fn hides(&self, tag: u8) -> bool {
        let request = self.unanswered.front().unwrap_or(&self.unsynced);
        match tag {
            PARAMETER_STATUS_TAG => false,
            NOTIFICATION_RESPONSE_TAG => {
                self.has_full_wipe_pending() || request.ends_listening && request.hides_reply()
            }
            _ => request.hides_reply(),
        }
    }

    pub fn on_hidden_reply(&mut self, tag: u8, body: &[u8]) {
        match tag {
            COMMAND_COMPLETE_TAG => self.oldest_request().hidden_statements -= 1,
            READY_FOR_QUERY_TAG => _ = self.unanswered.pop_front(),
            // A row names a statement that dynamic SQL has prepared.
            DATA_ROW_TAG => self.note_hidden_prepare(),
            ERROR_RESPONSE_TAG => self.fatal = Some(body.into()),
            _ => {}
        }
    }

    pub fn note_hidden_prepare(&mut self) {
        self.dirt |= ResetCause::PreparedStatement;
        if let Some(code) = &self.tracker.stored_code.catalog {
            code.note_hidden_prepare();
        }
    }
}
