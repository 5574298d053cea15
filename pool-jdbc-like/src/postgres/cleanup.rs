//! Cleaning a session without waiting for it.
//!
//! The server runs requests in order, so a borrower's first one may follow a wipe whose reply has not
//! come. What concerns this session alone even shares that request's write and its Sync. The replies
//! are hidden from the driver.
//!
//! A wipe is a transaction of its own. So the borrower's rollback cannot undo it and, if it fails,
//! the server refuses what follows.

use bytes::{Bytes, BytesMut};

use super::classify::classify;
use super::request::Request;
use crate::ResetCause::{self, *};
use crate::reset::Dirt;
use crate::sql::{Script, Syntax};

const SETTINGS: [&str; 3] = [
    "RESET ALL",
    "SET SESSION AUTHORIZATION DEFAULT",
    "RESET ROLE",
];
const SEQUENCES: &str = "DISCARD SEQUENCES";
/// It has no rows.
const LOCKS: &str = "SELECT WHERE pg_catalog.pg_advisory_unlock_all() IS NULL";
/// Its rows are the SQL that drops the statements made by `PREPARE`.
const STATEMENTS: &str = "SELECT pg_catalog.format('DEALLOCATE %I;', name) \
    FROM pg_catalog.pg_prepared_statement() WHERE from_sql";
/// With the settings, this is `DISCARD ALL` but for the driver's statements and their plans.
const OBJECTS: [&str; 6] = [
    "CLOSE ALL",
    "UNLISTEN *",
    "DISCARD TEMP",
    SEQUENCES,
    LOCKS,
    STATEMENTS,
];

/// What no other session can see, and so can wait for the next request.
const PRIVATE: [ResetCause; 4] = [Role, Schema, Variable, StoredCode];
/// What is cleaned at once. Anything else may take long, fail or need a second step.
const PROMPT: [ResetCause; 6] = [Cursor, Lock, Listen, Unclassified, Marked, Always];

/// The whole wipe, for a caller that waits for it.
pub fn wipe_script() -> String {
    [&SETTINGS[..], &OBJECTS].concat().join("; ")
}

/// Messages that are ready to send, without a Sync.
#[derive(Clone)]
pub struct Batch {
    pub bytes: Bytes,
    /// How many CommandComplete messages answer it.
    pub statements: usize,
}

impl Batch {
    fn new(statements: &[&str]) -> Option<Self> {
        // A level that the last borrower has made the default could make it wait.
        let all = [
            &["BEGIN ISOLATION LEVEL READ COMMITTED"],
            statements,
            &["COMMIT"],
        ]
        .concat();
        let mut request = Request::new();
        all.iter().try_for_each(|sql| request.run(sql, &[])).ok()?;
        Some(Self {
            bytes: request.into_bytes().freeze(),
            statements: all.len(),
        })
    }
}

/// When to send a wipe.
pub enum Timing {
    WithNextRequest,
    Now(Batch),
}

/// One connection's batches, and which are still to be sent.
#[derive(Default)]
pub struct Cleanup {
    /// For the settings and for everything. `None` if the session's set-up cannot be part of them.
    wipes: Option<(Batch, Batch)>,
    /// `None` until the server has shown that it is PostgreSQL.
    sequences: Option<Batch>,
    owes_settings: bool,
    /// An earlier loan, or this one, may have used a sequence.
    has_old_sequences: bool,
    pub has_new_sequences: bool,
}

impl Cleanup {
    /// `set_up` has to be run again after each wipe.
    pub fn new(set_up: Option<&[String]>, syntax: Syntax) -> Self {
        let wipes = set_up.and_then(|scripts| {
            let set_up = only_settings(scripts, syntax)?;
            let everything = [&SETTINGS[..], &OBJECTS, &set_up];
            Batch::new(&[&SETTINGS[..], &set_up].concat()).zip(Batch::new(&everything.concat()))
        });
        Self {
            wipes,
            sequences: Batch::new(&[SEQUENCES]),
            ..Self::default()
        }
    }

    /// `None` if this dirt needs a wipe that is waited for.
    pub fn plan(&mut self, dirt: Dirt, may_defer: bool) -> Option<Timing> {
        let (settings, everything) = self.wipes.as_ref()?;
        let public = dirt.without(&PRIVATE);
        if !public.without(&PROMPT).is_empty() {
            return None;
        }
        self.owes_settings = public.is_empty() && may_defer;
        Some(match public.is_empty() {
            true if may_defer => Timing::WithNextRequest,
            true => Timing::Now(settings.clone()),
            false => {
                let batch = everything.clone();
                self.forget_sequences();
                Timing::Now(batch)
            }
        })
    }

    pub fn begin_loan(&mut self, doubt: bool) {
        self.has_old_sequences |= std::mem::take(&mut self.has_new_sequences) || doubt;
    }

    /// After a wipe that has discarded them.
    pub fn forget_sequences(&mut self) {
        (self.has_old_sequences, self.has_new_sequences) = (false, false);
    }

    pub fn owes_settings(&self) -> bool {
        self.owes_settings
    }

    /// Once the borrower has used a sequence, discarding would take that value too.
    pub fn owes_sequences(&self) -> bool {
        self.has_old_sequences && !self.has_new_sequences && self.sequences.is_some()
    }

    /// Appends what is owed, and returns its number of statements.
    pub fn write(&mut self, with_sequences: bool, out: &mut BytesMut) -> usize {
        let owes_settings = std::mem::take(&mut self.owes_settings);
        self.has_old_sequences &= !with_sequences;
        let settings = self.wipes.iter().filter(|_| owes_settings).map(|it| &it.0);
        let batches = settings.chain(self.sequences.iter().filter(|_| with_sequences));
        batches.fold(0, |statements, batch| {
            out.extend_from_slice(&batch.bytes);
            statements + batch.statements
        })
    }
}

/// The statements of these scripts, if each only changes a setting. Any other may fail or wait, and
/// that must not befall a borrower.
fn only_settings(scripts: &[String], syntax: Syntax) -> Option<Vec<&str>> {
    let mut statements = Vec::new();
    for script in scripts {
        Script::visit(script, syntax, |lexemes| {
            let sql = &script[lexemes[0].start..lexemes[lexemes.len() - 1].end];
            let lasts = classify(sql.as_bytes()).effect.dirt.touches_session();
            statements.push((lexemes[0].is("set") && lasts).then_some(sql));
        });
    }
    statements.into_iter().collect()
}
