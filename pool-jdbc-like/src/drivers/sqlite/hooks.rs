//! The callbacks through which SQLite reports what a borrower's statements do.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use rusqlite::functions::FunctionFlags;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::{Connection, Result};

use super::files::Files;
use crate::backend::TransactionEnds;
use crate::sql::{Dirt, ResetCause};

/// The PRAGMAs whose argument changes nothing about the connection.
const HARMLESS_PRAGMAS: [&str; 14] = [
    "application_id",
    "foreign_key_check",
    "foreign_key_list",
    "incremental_vacuum",
    "index_info",
    "index_list",
    "index_xinfo",
    "integrity_check",
    "quick_check",
    "table_info",
    "table_list",
    "table_xinfo",
    "user_version",
    "wal_checkpoint",
];

/// What a connection shares with its callbacks.
#[derive(Default)]
pub struct Notes {
    /// What SQLite's authorizer has seen statements do.
    pub dirt: Mutex<Dirt>,
    /// What SQLite's hooks have reported, for a data source's guards.
    pub endings: Mutex<TransactionEnds>,
    pub files: OnceLock<Weak<Files>>,
    pub has_committed: AtomicBool,
    /// A write was refused, because the files are no longer in place.
    pub has_lost_files: AtomicBool,
    /// SQLite cannot reset its count of changed rows, so each loan's starts from here.
    pub earlier_changes: AtomicU64,
}

impl Notes {
    pub fn total_changes(&self, native: &Connection) -> u64 {
        (native.total_changes()).saturating_sub(self.earlier_changes.load(Relaxed))
    }

    pub fn changes(&self, native: &Connection) -> u64 {
        match self.total_changes(native) {
            0 => 0,
            _ => native.changes(),
        }
    }

    fn files(&self) -> Option<Arc<Files>> {
        self.files.get()?.upgrade()
    }

    pub fn allow_commit(&self) -> bool {
        let is_allowed = self.files().is_none_or(|files| files.are_in_place());
        self.has_committed.store(true, Relaxed);
        if !is_allowed {
            self.has_lost_files.store(true, Relaxed);
        }
        is_allowed
    }

    pub fn authorize(&self, context: &AuthContext<'_>) -> Authorization {
        if let Some(cause) = classify(context) {
            *self.dirt.lock() |= cause;
        }
        if let AuthAction::Pragma {
            pragma_name,
            pragma_value: Some(mode),
        } = context.action
            && pragma_name.eq_ignore_ascii_case("journal_mode")
            && !mode.eq_ignore_ascii_case("wal")
            && let Some(files) = self.files()
        {
            files.may_lose_log.store(true, Relaxed);
        }
        Authorization::Allow
    }
}

/// Replaces one of SQLite's functions with one that counts only this loan's changes.
#[expect(unsafe_code)]
pub fn replace_counter(
    native: &Connection,
    name: &str,
    notes: &Arc<Notes>,
    count: fn(&Notes, &Connection) -> u64,
) -> Result<()> {
    let notes = Arc::clone(notes);
    let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_INNOCUOUS;
    native.create_scalar_function(name, 0, flags, move |context| {
        // SAFETY: the connection is only asked for two numbers, on the thread that is using it.
        let native = unsafe { context.get_connection() }?;
        Ok(count(&notes, &native).cast_signed())
    })
}

/// SQLite reports each action as it compiles a statement, so spelling does not matter.
fn classify(context: &AuthContext<'_>) -> Option<ResetCause> {
    match context.action {
        AuthAction::Pragma {
            pragma_name,
            pragma_value,
        } => {
            let is_named = |name: &&str| name.eq_ignore_ascii_case(pragma_name);
            let is_harmless = pragma_value.is_none() || HARMLESS_PRAGMAS.iter().any(is_named);
            (!is_harmless).then_some(ResetCause::Variable)
        }
        AuthAction::Attach { .. } | AuthAction::Detach { .. } => Some(ResetCause::Schema),
        // This is how `ATTACH ?` arrives, without a file name.
        AuthAction::Unknown { .. } => Some(ResetCause::Unclassified),
        AuthAction::Read { .. } => None,
        _ => (context.database_name == Some("temp")).then_some(ResetCause::TemporaryObject),
    }
}
