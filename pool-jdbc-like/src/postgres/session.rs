//! A session's state, deduced from the messages in both directions.

use std::collections::{HashMap, VecDeque};

use super::classify::{Classified, classify};
use super::scope::ScopeTracker;
use crate::ResetCause;
use crate::datasource::{Endings, TransactionState};
use crate::reset::Dirt;
use crate::sql::{Dialect, Syntax};

/// Enough for two names of PostgreSQL's greatest length.
const NAMES: usize = 256;

#[derive(Default)]
pub struct Session {
    /// What the server has yet to answer with ReadyForQuery, oldest first.
    unanswered: VecDeque<Request>,
    /// The messages since the last Sync.
    unsynced: Request,
    pub transaction: TransactionState,
    dirt: Dirt,
    /// The prepared statements that have an effect, classified once, when they were parsed.
    statements: HashMap<Vec<u8>, Classified>,
    /// The settings that the server has reported as changed, each with its clean value.
    changed: HashMap<Vec<u8>, Option<Vec<u8>>>,
    settings: HashMap<Vec<u8>, Vec<u8>>,
    /// The server waits for the client's COPY data.
    pub copying_in: bool,
    /// The process that a cancel request would name.
    pub process: Option<u32>,
    pub scope: ScopeTracker,
    pub endings: Endings,
    /// The body of an error that ends the connection.
    pub fatal: Option<Box<[u8]>>,
}

#[derive(Default)]
struct Request {
    /// False for a lone Close or Sync, which the driver sends whenever a statement is dropped.
    has_work: bool,
    may_begin: bool,
    may_end: bool,
    has_failed: bool,
    is_simple: bool,
}

impl Session {
    pub fn is_running(&self) -> bool {
        self.unsynced.has_work || self.unanswered.iter().any(|request| request.has_work)
    }

    pub fn awaits_reply(&self) -> bool {
        !self.unanswered.is_empty() && !self.copying_in
    }

    pub fn dirt(&self) -> Dirt {
        self.dirt
            .with(ResetCause::Transaction, self.in_transaction())
            .with(ResetCause::Variable, !self.changed.is_empty())
    }

    /// The latest value of a setting that the server reports.
    pub fn setting(&self, name: &str) -> &[u8] {
        self.settings
            .get(name.as_bytes())
            .map_or(b"", |value| value)
    }

    pub fn syntax(&self) -> Syntax {
        Syntax {
            dialect: Dialect::Postgres,
            backslash_escapes: self.setting("standard_conforming_strings") == b"off",
        }
    }

    pub fn is_in_utc(&self) -> bool {
        matches!(self.setting("TimeZone"), b"UTC" | b"Etc/UTC" | b"GMT")
    }

    fn in_transaction(&self) -> bool {
        self.transaction != TransactionState::Idle
    }

    pub fn accept_state(&mut self) {
        self.dirt = Dirt::NONE;
        self.changed.clear();
    }

    /// How much of a client's message [`on_request`](Self::on_request) reads.
    pub fn request_prefix(tag: u8) -> usize {
        match tag {
            b'Q' | b'P' => usize::MAX,
            b'B' | b'C' => NAMES,
            _ => 0,
        }
    }

    pub fn on_request(&mut self, tag: u8, body: &[u8]) {
        let (first, second) = two_strings(body);
        match tag {
            // Query
            b'Q' => {
                self.start(classify(first));
                self.unsynced.is_simple = true;
                self.sync();
            }
            // Parse
            b'P' => {
                self.unsynced.has_work = true;
                match classify(second) {
                    found if found == Classified::default() => self.statements.remove(first),
                    found => self.statements.insert(first.into(), found),
                };
            }
            // Bind
            b'B' => self.start(self.statements.get(second).copied().unwrap_or_default()),
            // Close
            b'C' => {
                if let [b'S', name @ ..] = first {
                    self.statements.remove(name);
                }
            }
            b'S' => self.sync(),
            // CopyDone and CopyFail
            b'c' | b'f' => (self.copying_in, self.unsynced.has_work) = (false, true),
            // The start-up, a password and Terminate
            0 | b'p' | b'X' => {}
            _ => self.unsynced.has_work = true,
        }
    }

    /// How much of a server's message [`on_reply`](Self::on_reply) reads.
    pub fn reply_prefix(tag: u8) -> usize {
        match tag {
            b'Z' | b'E' | b'S' | b'K' => 64 * 1024,
            b'C' => b"ROLLBACK".len(),
            _ => 0,
        }
    }

    pub fn on_reply(&mut self, tag: u8, body: &[u8]) {
        match tag {
            // ReadyForQuery
            b'Z' => {
                let request = self.unanswered.pop_front().unwrap_or_default();
                let had_transaction = self.in_transaction() || request.may_begin;
                self.transaction = match body {
                    b"I" => TransactionState::Idle,
                    b"T" => TransactionState::Open,
                    _ => TransactionState::Failed,
                };
                self.copying_in = false;
                if !self.in_transaction() {
                    self.endings.rolled_back |= request.has_failed && had_transaction;
                    self.scope.leave_transaction();
                }
            }
            b'C' => self.on_completion(body),
            // CopyInResponse. The server ignores the Sync that was sent with the COPY.
            b'G' => {
                self.unanswered.pop_front_if(|request| !request.is_simple);
                self.copying_in = self.unanswered.is_empty();
                self.unsynced.has_work |= self.copying_in;
            }
            // BackendKeyData
            b'K' => self.process = body.first_chunk().copied().map(u32::from_be_bytes),
            b'E' => self.on_error(body),
            b'S' => self.on_setting(two_strings(body)),
            _ => {}
        }
    }

    fn start(&mut self, found: Classified) {
        let effect = found.effect;
        self.dirt |= effect.dirt;
        self.scope.apply(found.change, effect.dirt);
        self.unsynced.may_end |= found.may_end;
        self.unsynced.has_work = true;
        self.unsynced.may_begin |= effect.may_begin;
    }

    fn sync(&mut self) {
        let request = std::mem::take(&mut self.unsynced);
        self.unanswered.push_back(request);
    }

    /// Reads the start of a CommandComplete's tag.
    fn on_completion(&mut self, tag: &[u8]) {
        let may_end = self.unanswered.front().is_some_and(|it| it.may_end);
        match tag {
            b"COMMIT\0" => self.endings.committed = true,
            // It is also the tag of `ROLLBACK TO`, and of a failed transaction's `COMMIT`.
            b"ROLLBACK" => self.endings.rolled_back |= may_end,
            // `PREPARE TRANSACTION` leaves the outcome to somebody else.
            b"PREPARE " => (self.endings.committed, self.endings.rolled_back) = (true, true),
            _ => return,
        }
        self.scope.revert();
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
            (b"0A000", _) => self.scope.invalidate(),
            // A statement was deallocated behind the driver's back.
            (b"26000", _) => {
                self.scope.lose_statements();
                self.dirt |= ResetCause::Irreversible;
            }
            _ => {}
        }
        self.scope.revert();
        // The caller hears of an error before ReadyForQuery arrives. Outside a transaction that
        // message can bring no news, so a return need not wait for it.
        let in_transaction = self.in_transaction();
        if let Some(request) = self.unanswered.front_mut() {
            request.has_failed = true;
            request.has_work &= request.may_begin || in_transaction;
        }
    }

    /// The server reports some settings whoever changes them. `SET LOCAL` reports twice.
    fn on_setting(&mut self, (name, value): (&[u8], &[u8])) {
        let previous = self.settings.insert(name.into(), value.into());
        self.scope.report(name, previous.as_deref(), value);
        let clean = self.changed.entry(name.into()).or_insert(previous);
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
