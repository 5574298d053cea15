//! A session's state, deduced from the messages in both directions.

use std::collections::{HashMap, VecDeque};

use postgres_protocol::message::backend::*;

use super::framing::Framer;
use crate::backend::{TransactionEnds, TransactionState};
use crate::drivers::postgres::wipe::deferred::DeferredWipes;
use crate::session::{StatementNames, Tracker};
use crate::sql::postgres::plan_context::ContextTracker;
use crate::sql::postgres::{Classified, classify};
use crate::sql::{Database, Dirt, Footprint, ResetCause, Syntax};

/// This many bytes hold two names of PostgreSQL's greatest length.
const NAMES: usize = 256;

#[derive(Default)]
pub struct SessionState {
    /// What the server has yet to answer with ReadyForQuery, oldest first.
    pub unanswered: VecDeque<PendingRequest>,
    /// The messages since the last Sync.
    pub unsynced: PendingRequest,
    pub transaction: TransactionState,
    pub dirt: Dirt,
    /// The prepared statements, each classified once, when it was parsed.
    statements: HashMap<Vec<u8>, ParsedStatement>,
    /// How many of tokio-postgres's statements have never been bound.
    pub unused_statements: usize,
    pub tracker: Tracker,
    pub wipes: DeferredWipes,
    /// The session may have a time limit that is too short for a wipe.
    pub may_limit_time: bool,
    /// In this loan, a request may rightly take longer than the query timeout.
    pub may_outlast_limit: bool,
    /// The settings that the server has reported as changed, each with its clean value.
    pub changed: HashMap<Vec<u8>, Option<Vec<u8>>>,
    settings: HashMap<Vec<u8>, Vec<u8>>,
    /// The server waits for the client's COPY data.
    pub copying_in: bool,
    /// The process that a cancel request would name.
    pub process: Option<u32>,
    pub plan_context: ContextTracker,
    pub transaction_ends: TransactionEnds,
    /// The body of an error that ends the connection.
    pub fatal: Option<Box<[u8]>>,
}

struct ParsedStatement {
    found: Classified,
    statement: StatementNames,
    is_unused: bool,
}

/// The messages up to one Sync, or one simple query.
#[derive(Default)]
pub struct PendingRequest {
    /// The tokio-postgres statement that this request prepares, until the server has accepted it.
    parses: Option<Vec<u8>>,
    /// This is false for the lone Close and Sync that tokio-postgres sends for a dropped statement.
    pub has_work: bool,
    may_begin: bool,
    may_end: bool,
    has_failed: bool,
    is_simple: bool,
    /// It has a statement other than a query or write. `VACUUM` and `BEGIN`, for example, can fail
    /// if anything has run before them in their transaction.
    pub needs_own_transaction: bool,
    /// How many statements of a wipe go ahead of it and are still unanswered.
    pub hidden_statements: usize,
    /// It is nothing but a wipe, so its ReadyForQuery is hidden too.
    pub is_hidden: bool,
    /// Its wipe ends a `LISTEN`, so until then any notification is an earlier borrower's.
    pub ends_listening: bool,
}

impl SessionState {
    pub fn is_running(&self) -> bool {
        self.unsynced.has_work || self.unanswered.iter().any(|request| request.has_work)
    }

    pub fn awaits_reply(&self) -> bool {
        self.unanswered.iter().any(|request| !request.is_hidden) && !self.copying_in
    }

    pub fn dirt(&self) -> Dirt {
        self.dirt
            .with(ResetCause::Transaction, self.in_transaction())
            .with(ResetCause::Variable, !self.changed.is_empty())
    }

    /// The latest value of a setting that the server reports.
    pub fn setting(&self, name: &str) -> &[u8] {
        self.settings.get(name.as_bytes()).map_or(b"", |it| it)
    }

    pub fn syntax(&self) -> Syntax {
        let backslash_escapes = self.setting("standard_conforming_strings") == b"off";
        Syntax::new(Database::Postgres, backslash_escapes)
    }

    pub fn is_in_utc(&self) -> bool {
        matches!(self.setting("TimeZone"), b"UTC" | b"Etc/UTC" | b"GMT")
    }

    pub fn in_transaction(&self) -> bool {
        self.transaction != TransactionState::Idle
    }

    pub fn mark_clean(&mut self) {
        (self.dirt, self.may_limit_time) = (Dirt::NONE, false);
        self.changed.clear();
    }

    /// Follows the messages that these bytes, on their way to the server, complete.
    #[inline]
    pub fn observe_sent(&mut self, framer: &mut Framer, bytes: &[u8]) {
        let report = |tag, body: &[u8]| self.on_request(tag, body);
        framer.feed(bytes, Self::request_prefix, report);
    }

    /// Follows the messages that these bytes from the server complete.
    #[inline]
    pub fn observe_received(&mut self, framer: &mut Framer, bytes: &[u8]) {
        let report = |tag, body: &[u8]| self.on_reply(tag, body);
        framer.feed(bytes, Self::reply_prefix, report);
    }

    /// How much of a client's message [`on_request`](Self::on_request) reads.
    fn request_prefix(tag: u8) -> usize {
        match tag {
            b'Q' | b'P' => usize::MAX,
            b'B' | b'C' => NAMES,
            _ => 0,
        }
    }

    fn on_request(&mut self, tag: u8, body: &[u8]) {
        let (first, second) = two_strings(body);
        match tag {
            // Query
            b'Q' => {
                let (found, mut statement) = self.classify_statement(first);
                let stored = self.tracker.stored_code.look_up(&mut statement);
                self.note_run(found, stored);
                (self.unsynced.is_simple, self.unsynced.needs_own_transaction) = (true, true);
                self.sync();
            }
            // Parse
            b'P' => {
                self.unsynced.has_work = true;
                let (found, statement) = self.classify_statement(second);
                // Our own names start with `pool_`, so any other is tokio-postgres's.
                let is_unused = !first.is_empty() && !first.starts_with(b"pool_");
                self.unsynced.parses = is_unused.then(|| first.into());
                self.unused_statements += usize::from(is_unused);
                let prepared = ParsedStatement {
                    found,
                    statement,
                    is_unused,
                };
                self.statements.insert(first.into(), prepared);
            }
            // Bind
            b'B' => {
                let Some(it) = self.statements.get_mut(second) else {
                    return self.note_run(Classified::default(), Footprint::default());
                };
                self.unused_statements -= usize::from(std::mem::take(&mut it.is_unused));
                let stored = self.tracker.stored_code.look_up(&mut it.statement);
                let found = it.found;
                self.note_run(found, stored);
            }
            // Close
            b'C' if let [b'S', name @ ..] = first => self.forget_statement(name),
            b'C' => {}
            // Sync
            b'S' => self.sync(),
            // CopyDone and CopyFail
            b'c' | b'f' => (self.copying_in, self.unsynced.has_work) = (false, true),
            // The start-up, a password and Terminate
            0 | b'p' | b'X' => {}
            _ => self.unsynced.has_work = true,
        }
    }

    /// How much of a server's message [`on_reply`](Self::on_reply) reads.
    fn reply_prefix(tag: u8) -> usize {
        match tag {
            READY_FOR_QUERY_TAG | BACKEND_KEY_DATA_TAG => 64,
            ERROR_RESPONSE_TAG | PARAMETER_STATUS_TAG => 64 * 1024,
            COMMAND_COMPLETE_TAG => b"ROLLBACK".len(),
            _ => 0,
        }
    }

    fn on_reply(&mut self, tag: u8, body: &[u8]) {
        match tag {
            _ if self.hides(tag) => self.on_hidden_reply(tag, body),
            READY_FOR_QUERY_TAG => self.on_ready(body),
            PARSE_COMPLETE_TAG => self.oldest_request().parses = None,
            COMMAND_COMPLETE_TAG => self.on_completion(body),
            // The server ignores the Sync that was sent with the COPY.
            COPY_IN_RESPONSE_TAG => {
                self.unanswered.pop_front_if(|request| !request.is_simple);
                self.copying_in = self.unanswered.is_empty();
                self.unsynced.has_work |= self.copying_in;
            }
            BACKEND_KEY_DATA_TAG => {
                self.process = body.first_chunk().copied().map(u32::from_be_bytes)
            }
            ERROR_RESPONSE_TAG => self.on_error(body),
            PARAMETER_STATUS_TAG => self.on_setting(two_strings(body)),
            _ => {}
        }
    }

    pub fn oldest_request(&mut self) -> &mut PendingRequest {
        self.unanswered.front_mut().unwrap_or(&mut self.unsynced)
    }

    fn on_ready(&mut self, status: &[u8]) {
        let request = self.unanswered.pop_front().unwrap_or_default();
        if let Some(refused) = &request.parses {
            self.forget_statement(refused);
        }
        let had_transaction = self.in_transaction() || request.may_begin;
        self.transaction = match status {
            b"I" => TransactionState::Idle,
            b"T" => TransactionState::Open,
            _ => TransactionState::Failed,
        };
        self.copying_in = false;
        if !self.in_transaction() {
            self.transaction_ends.rolled_back |= request.has_failed && had_transaction;
            self.plan_context.leave_transaction();
            if !self.is_running() {
                self.tracker.stored_code.note_idle();
            }
        }
    }

    fn forget_statement(&mut self, name: &[u8]) {
        let was_unused = self.statements.remove(name).is_some_and(|it| it.is_unused);
        self.unused_statements -= usize::from(was_unused);
    }

    fn classify_statement(&self, sql: &[u8]) -> (Classified, StatementNames) {
        let found = classify(sql);
        let Some(code) = &self.tracker.stored_code.catalog else {
            return (found, StatementNames::default());
        };
        if found.reads_last_id {
            code.note_last_id_reader();
        }
        (found, StatementNames::new(sql, Database::Postgres))
    }

    fn note_run(&mut self, found: Classified, stored: Footprint) {
        self.dirt |= found.dirt | stored.dirt;
        self.may_limit_time |= found.may_limit_time;
        self.may_outlast_limit |= found.may_outlast_limit || self.dirt.touches_session();
        self.wipes.has_own_ids |= found.uses_sequence || stored.generates_id;
        if stored.reads_last_id
            && let Some(code) = &self.tracker.stored_code.catalog
        {
            code.note_last_id_reader();
        }
        self.plan_context.apply(found.change, found.dirt);
        self.unsynced.may_end |= found.may_end;
        self.unsynced.needs_own_transaction |= !found.is_query_or_write;
        self.unsynced.has_work = true;
        self.unsynced.may_begin |= found.may_begin;
    }

    pub fn sync(&mut self) {
        let request = std::mem::take(&mut self.unsynced);
        self.unanswered.push_back(request);
    }

    /// Notes the end of a transaction, from the start of a CommandComplete's tag.
    fn on_completion(&mut self, tag: &[u8]) {
        let may_end = self.unanswered.front().is_some_and(|it| it.may_end);
        let ends = &mut self.transaction_ends;
        match tag {
            b"COMMIT\0" => ends.committed = true,
            // It is also the tag of `ROLLBACK TO`, and of a failed transaction's `COMMIT`.
            b"ROLLBACK" => ends.rolled_back |= may_end,
            // `PREPARE TRANSACTION` leaves the outcome to somebody else.
            b"PREPARE " => (ends.committed, ends.rolled_back) = (true, true),
            _ => return,
        }
        self.plan_context.note_rollback();
    }

    fn on_error(&mut self, body: &[u8]) {
        let field = |kind| {
            let mut fields = body.split(|&byte| byte == 0);
            let value = fields.find_map(|field| field.strip_prefix(&[kind]));
            value.unwrap_or_default()
        };
        match (field(b'C'), field(b'V')) {
            (_, b"FATAL" | b"PANIC") | ([b'0', b'8', ..] | [b'5', b'7', b'P', ..], b"") => {
                self.fatal = Some(body.into());
            }
            (b"25006", _) => self.dirt |= ResetCause::RefusedWrite,
            // "cached plan must not change result type"
            (b"0A000", _) => self.plan_context.invalidate(),
            // A statement was deallocated without tokio-postgres knowing.
            (b"26000", _) => {
                self.plan_context.note_deallocation();
                self.dirt |= ResetCause::Irreversible;
            }
            _ => {}
        }
        self.plan_context.note_rollback();
        // The caller hears of an error before ReadyForQuery arrives. Outside a transaction that
        // message can bring no news, so a return need not wait for it.
        let in_transaction = self.in_transaction();
        if let Some(request) = self.unanswered.front_mut() {
            request.has_failed = true;
            request.has_work &= request.may_begin || in_transaction;
        }
    }

    /// Notes a ParameterStatus, which the server sends whoever has changed the setting. `SET LOCAL`
    /// is reported again when it ends, which makes the setting clean.
    pub fn on_setting(&mut self, (name, value): (&[u8], &[u8])) {
        let old = self.settings.insert(name.into(), value.into());
        self.plan_context.note_setting(name, old.as_deref(), value);
        let clean = self.changed.entry(name.into()).or_insert(old);
        if clean.as_deref() == Some(value) {
            self.changed.remove(name);
        }
    }
}

fn two_strings(body: &[u8]) -> (&[u8], &[u8]) {
    let mut strings = body.split(|&byte| byte == 0);
    let mut next = || strings.next().unwrap_or_default();
    (next(), next())
}
