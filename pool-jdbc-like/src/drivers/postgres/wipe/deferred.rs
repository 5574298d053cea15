//! Cleaning a session without waiting for it.
//!
//! A wipe goes ahead of the next borrower's first request, in the same write and under the same
//! Sync. Its replies are hidden from the driver.
//!
//! A wipe is a transaction of its own. So the borrower's rollback cannot undo it and, if it fails,
//! the server refuses what follows.

use bytes::{Bytes, BytesMut};

use crate::drivers::postgres::protocol::request::{Request, TEXT};
use crate::sql::ResetCause::{self, *};
use crate::sql::postgres::classify;
use crate::sql::postgres::wipe::{OBJECTS, SEQUENCES, SETTINGS};
use crate::sql::{Dirt, Script, Syntax};

/// What no other session can see, and so can wait for as long as the connection is idle.
const PRIVATE: [ResetCause; 4] = [Role, Schema, Variable, StoredCode];
/// What the flusher sends if no request comes. Anything else may take long, fail or need a second step.
const PROMPT: [ResetCause; 6] = [Cursor, Lock, Listen, Unclassified, Marked, Always];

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
        // A level that the last borrower has made the default could make it wait.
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
pub enum Wipe {
    Settings,
    Everything,
}

/// Whether to discard what the session knows of its sequences.
#[derive(Clone, Copy, PartialEq)]
pub enum Sequences {
    Keep,
    /// In the open transaction, or in that of the query or write which follows.
    Discard,
    DiscardApart,
}

/// One connection's batches, and which are still to be sent.
#[derive(Default)]
pub struct Cleanup {
    /// For each [`Wipe`]. `None` if the session's set-up cannot be part of them.
    wipes: Option<(Batch, Batch)>,
    /// Without and with a transaction. `None` until the server has shown that it is PostgreSQL.
    sequences: Option<(Batch, Batch)>,
    pub owed: Option<Wipe>,
    /// An earlier loan, or this one, may have used a sequence.
    has_old_sequences: bool,
    pub has_new_sequences: bool,
}

impl Cleanup {
    /// `set_up` has to be run again after each wipe.
    pub fn new(set_up: Option<&[String]>, syntax: Syntax) -> Self {
        let wipes = set_up.and_then(|scripts| {
            let set_up = only_settings(scripts, syntax)?;
            let settings = Batch::in_transaction("settings", &[&SETTINGS, &set_up]);
            let full = Batch::in_transaction("wipe", &[&SETTINGS, &OBJECTS, &set_up]);
            settings.zip(full)
        });
        let apart = Batch::in_transaction("sequences_apart", &[&[SEQUENCES]]);
        Self {
            wipes,
            sequences: Batch::new("sequences", &[SEQUENCES]).zip(apart),
            ..Self::default()
        }
    }

    /// Notes the wipe that this dirt needs. False if that is one which has to be waited for.
    pub fn plan(&mut self, dirt: Dirt) -> bool {
        let public = dirt.without(&PRIVATE);
        if self.wipes.is_none() || !public.without(&PROMPT).is_empty() {
            return false;
        }
        if public.is_empty() {
            self.owed = self.owed.max(Some(Wipe::Settings));
        } else {
            self.owed = Some(Wipe::Everything);
            self.forget_sequences();
        }
        true
    }

    pub fn begin_loan(&mut self, doubt: bool) {
        self.has_old_sequences |= std::mem::take(&mut self.has_new_sequences) || doubt;
    }

    /// For a wipe that discards them.
    pub fn forget_sequences(&mut self) {
        (self.has_old_sequences, self.has_new_sequences) = (false, false);
    }

    /// Once the borrower has used a sequence, discarding would take that value too.
    pub fn owes_sequences(&self) -> bool {
        self.has_old_sequences && !self.has_new_sequences && self.sequences.is_some()
    }

    /// Appends what is owed, and returns its number of statements.
    pub fn write(&mut self, sequences: Sequences, out: &mut BytesMut) -> usize {
        let wipe = match (self.owed.take(), &mut self.wipes) {
            (Some(Wipe::Settings), Some((batch, _)))
            | (Some(Wipe::Everything), Some((_, batch))) => batch.write(out),
            _ => 0,
        };
        self.has_old_sequences &= sequences == Sequences::Keep;
        wipe + match (sequences, &mut self.sequences) {
            (Sequences::Discard, Some((batch, _)))
            | (Sequences::DiscardApart, Some((_, batch))) => batch.write(out),
            _ => 0,
        }
    }
}

/// The statements of these scripts, if each only changes a setting. Any other may fail or wait, and
/// that must not befall a borrower.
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
