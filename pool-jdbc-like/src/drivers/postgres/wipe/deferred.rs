//! A deferred wipe, which cleans a session without a round trip of its own.
//!
//! It goes ahead of the next borrower's first request, in the same write and under the same Sync,
//! and its replies are hidden. It is a transaction of its own, so the borrower's rollback cannot
//! undo it and, if it fails, the server refuses what follows.

use bytes::{Bytes, BytesMut};

use crate::drivers::postgres::protocol::request::{Request, TEXT};
use crate::sql::ResetCause::{self, *};
use crate::sql::postgres::classify;
use crate::sql::postgres::wipe::{OBJECTS, SEQUENCES, SETTINGS};
use crate::sql::{Dirt, Script, Syntax};

/// No other session can see this dirt, so its wipe can wait for as long as the connection is idle.
const INVISIBLE_TO_OTHERS: [ResetCause; 4] = [Role, Schema, Variable, StoredCode];
/// The timer wipes this dirt if no request comes. Dirt in neither list is never deferred, because
/// its wipe may take long, fail or need a second step.
const VISIBLE_TO_OTHERS: [ResetCause; 6] = [Cursor, Lock, Listen, Unclassified, Marked, Always];

/// Statements that are ready to send, without a Sync. They stay prepared after their first run.
struct Batch {
    parses: Option<Bytes>,
    runs: Bytes,
    statements: usize,
}

impl Batch {
    fn new(name: &str, statements: &[&str]) -> Option<Self> {
        let (mut parses, mut runs) = (Request::new(), Request::new());
        for (at, sql) in statements.iter().enumerate() {
            let name = format!("pool_{name}_{at}");
            parses.parse(Some(&name), sql, []).ok()?;
            runs.bind(Some(&name), &[], TEXT).ok()?;
            runs.execute().ok()?;
        }
        Some(Self {
            parses: Some(parses.into_bytes().freeze()),
            runs: runs.into_bytes().freeze(),
            statements: statements.len(),
        })
    }

    fn in_transaction(name: &str, parts: &[&[&str]]) -> Option<Self> {
        // The last borrower's default isolation level could make a plain `BEGIN` wait.
        let begin = ["BEGIN ISOLATION LEVEL READ COMMITTED"];
        Self::new(name, &[&begin, &*parts.concat(), &["COMMIT"]].concat())
    }

    /// Returns how many CommandComplete messages answer it.
    fn write(&mut self, out: &mut BytesMut) -> usize {
        out.extend_from_slice(&self.parses.take().unwrap_or_default());
        out.extend_from_slice(&self.runs);
        self.statements
    }
}

/// How much a wipe does.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum WipeLevel {
    Settings,
    Full,
}

/// Whether to discard the values that `lastval` and `currval` would return.
#[derive(Clone, Copy, PartialEq)]
pub enum LastIds {
    Keep,
    /// The discard joins the open transaction, or that of the query or write which follows.
    Discard,
    DiscardInOwnTransaction,
}

/// One connection's batches, and which are still to be sent.
#[derive(Default)]
pub struct DeferredWipes {
    /// One batch for each [`WipeLevel`], or `None` if the session's set-up cannot be part of them.
    wipe_batches: Option<(Batch, Batch)>,
    /// `DISCARD SEQUENCES` without and with a transaction, or `None` if the server may not have it.
    id_batches: Option<(Batch, Batch)>,
    pub pending: Option<WipeLevel>,
    /// An earlier loan may have used a sequence.
    has_earlier_ids: bool,
    /// This loan may have used a sequence.
    pub has_own_ids: bool,
}

impl DeferredWipes {
    /// `set_up` has to be run again after each wipe.
    pub fn new(set_up: Option<&[String]>, syntax: Syntax) -> Self {
        let wipe_batches = set_up.and_then(|scripts| {
            let set_up = only_settings(scripts, syntax)?;
            let settings = Batch::in_transaction("settings", &[&SETTINGS, &set_up]);
            let full = Batch::in_transaction("wipe", &[&SETTINGS, &OBJECTS, &set_up]);
            settings.zip(full)
        });
        let apart = Batch::in_transaction("sequences_apart", &[&[SEQUENCES]]);
        Self {
            wipe_batches,
            id_batches: Batch::new("sequences", &[SEQUENCES]).zip(apart),
            ..Self::default()
        }
    }

    /// Notes the wipe that this dirt needs. False means that it cannot be deferred.
    pub fn schedule(&mut self, dirt: Dirt) -> bool {
        let visible = dirt.without(&INVISIBLE_TO_OTHERS);
        if self.wipe_batches.is_none() || !visible.without(&VISIBLE_TO_OTHERS).is_empty() {
            return false;
        }
        if visible.is_empty() {
            self.pending = self.pending.max(Some(WipeLevel::Settings));
        } else {
            self.pending = Some(WipeLevel::Full);
            self.forget_last_ids();
        }
        true
    }

    pub fn begin_loan(&mut self, may_have_ids: bool) {
        self.has_earlier_ids |= std::mem::take(&mut self.has_own_ids) || may_have_ids;
    }

    /// Notes that a full wipe discards the last ids anyway.
    pub fn forget_last_ids(&mut self) {
        (self.has_earlier_ids, self.has_own_ids) = (false, false);
    }

    /// Once the borrower has used a sequence, discarding would take that value too.
    pub fn must_discard_last_ids(&self) -> bool {
        self.has_earlier_ids && !self.has_own_ids && self.id_batches.is_some()
    }

    /// Appends what is pending, and returns its number of statements.
    pub fn write(&mut self, last_ids: LastIds, out: &mut BytesMut) -> usize {
        let wipe = match (self.pending.take(), &mut self.wipe_batches) {
            (Some(WipeLevel::Settings), Some((batch, _)))
            | (Some(WipeLevel::Full), Some((_, batch))) => batch.write(out),
            _ => 0,
        };
        self.has_earlier_ids &= last_ids == LastIds::Keep;
        wipe + match (last_ids, &mut self.id_batches) {
            (LastIds::Discard, Some((batch, _)))
            | (LastIds::DiscardInOwnTransaction, Some((_, batch))) => batch.write(out),
            _ => 0,
        }
    }
}

/// Returns the statements of these scripts, if each only changes a setting. Any other might fail or
/// wait in front of a borrower's statement.
fn only_settings(scripts: &[String], syntax: Syntax) -> Option<Vec<&str>> {
    let mut statements = Vec::new();
    for script in scripts {
        Script::visit(script, syntax, |lexemes| {
            let sql = &script[lexemes[0].start..lexemes[lexemes.len() - 1].end];
            let lasts = classify(sql.as_bytes()).dirt.touches_session();
            statements.push((lexemes[0].is("set") && lasts).then_some(sql));
        });
    }
    statements.into_iter().collect()
}
