//! The callbacks through which SQLite reports what a borrower's statements do.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use rusqlite::functions::FunctionFlags;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::{Connection, Result};

use super::files::Files;
use crate::backend::TransactionEnds;
use crate::sql::{Dirt, ResetCause, Token};

/// The PRAGMAs whose argument changes nothing about the connection.
const HARMLESS_PRAGMAS: &str = "application_id foreign_key_check foreign_key_list \
    incremental_vacuum index_info index_list index_xinfo integrity_check quick_check table_info \
    table_list table_xinfo user_version wal_checkpoint";

/// What a connection shares with its callbacks.
#[derive(Default)]
pub struct HookState {
    /// What SQLite's authorizer has seen statements do.
    pub dirt: Mutex<Dirt>,
    /// How transactions have ended since the data source last asked.
    pub ends: Mutex<TransactionEnds>,
    pub files: OnceLock<Weak<Files>>,
    /// The databases without a file that the set-up has attached. They are as private as `temp`.
    pub private_databases: OnceLock<Vec<String>>,
    /// A commit has run since the last check of the files.
    pub has_committed: AtomicBool,
    /// The files were found deleted or replaced, so every further call fails.
    pub has_lost_files: AtomicBool,
    /// SQLite cannot reset its count of changed rows, so this is subtracted from it.
    pub changes_before_loan: AtomicU64,
}

impl HookState {
    pub fn total_changes(&self, native: &Connection) -> u64 {
        (native.total_changes()).saturating_sub(self.changes_before_loan.load(Relaxed))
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

    /// This is the commit hook. It refuses a commit to deleted or replaced files, which would be
    /// lost.
    pub fn allow_commit(&self) -> bool {
        let is_allowed = self.files().is_none_or(|files| files.are_in_place());
        self.has_committed.store(true, Relaxed);
        self.ends.lock().committed |= is_allowed;
        if !is_allowed {
            self.has_lost_files.store(true, Relaxed);
        }
        is_allowed
    }

    /// This is the authorizer, which allows everything and records the dirt. SQLite calls it for
    /// each action as it compiles a statement, so the spelling of the SQL does not matter.
    pub fn authorize(&self, context: AuthContext<'_>) -> Authorization {
        let attached = self.private_databases.get().map_or(&[][..], |names| names);
        let is_private = |name: &str| name == "temp" || attached.iter().any(|it| it == name);
        let cause = match context.action {
            AuthAction::Pragma {
                pragma_name,
                pragma_value,
            } => pragma_value.and_then(|value| self.note_pragma(pragma_name, value)),
            AuthAction::Attach { .. } | AuthAction::Detach { .. } => Some(ResetCause::Schema),
            // This is how `ATTACH ?` arrives, without a file name.
            AuthAction::Unknown { .. } => Some(ResetCause::Unclassified),
            AuthAction::Read { .. } => None,
            _ => (context.database_name.is_some_and(is_private))
                .then_some(ResetCause::TemporaryObject),
        };
        if let Some(cause) = cause {
            *self.dirt.lock() |= cause;
        }
        Authorization::Allow
    }

    fn note_pragma(&self, name: &str, value: &str) -> Option<ResetCause> {
        let name = Token::Word(name.as_bytes());
        let leaves_wal = name.is("journal_mode") && !value.eq_ignore_ascii_case("wal");
        if leaves_wal && let Some(files) = self.files() {
            files.may_lose_log.store(true, Relaxed);
        }
        (!name.is(HARMLESS_PRAGMAS)).then_some(ResetCause::Variable)
    }

    /// Replaces SQLite's two counting functions with ones that count only this loan's changes.
    #[expect(unsafe_code)]
    pub fn replace_counters(self: &Arc<Self>, native: &Connection) -> Result<()> {
        let replace = |name, count: fn(&Self, &Connection) -> u64| {
            let this = Arc::clone(self);
            let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_INNOCUOUS;
            native.create_scalar_function(name, 0, flags, move |context| {
                // SAFETY: the connection is only asked for two numbers, on the thread using it.
                let native = unsafe { context.get_connection() }?;
                Ok(count(&this, &native).cast_signed())
            })
        };
        replace("changes", Self::changes)?;
        replace("total_changes", Self::total_changes)
    }
}
