//! A SQLite connection that knows what its borrower has changed.

use std::cell::Cell;
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use pool_core::Interrupter;
use rusqlite::config::DbConfig;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::{Connection, InterruptHandle, Result, Savepoint, Transaction, TransactionBehavior};

use super::limits::{Limits, Rules};
use crate::ResetCause;
use crate::datasource::Endings;
use crate::reset::Dirt;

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

/// The switches of [`Connection::set_db_config`] that change what a statement does.
const SWITCHES: [DbConfig; 11] = [
    DbConfig::SQLITE_DBCONFIG_DEFENSIVE,
    DbConfig::SQLITE_DBCONFIG_DQS_DDL,
    DbConfig::SQLITE_DBCONFIG_DQS_DML,
    DbConfig::SQLITE_DBCONFIG_ENABLE_FKEY,
    DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER,
    DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW,
    DbConfig::SQLITE_DBCONFIG_LEGACY_ALTER_TABLE,
    DbConfig::SQLITE_DBCONFIG_RESET_DATABASE,
    DbConfig::SQLITE_DBCONFIG_REVERSE_SCANORDER,
    DbConfig::SQLITE_DBCONFIG_TRUSTED_SCHEMA,
    DbConfig::SQLITE_DBCONFIG_WRITABLE_SCHEMA,
];

/// What a [`SqliteFactory`](crate::SqliteFactory) lends. It dereferences to a
/// [`rusqlite::Connection`].
///
/// Dereferencing it mutably allows changes that cannot be observed, such as setting a hook, so that
/// counts as [`mark_dirty`](Self::mark_dirty). The methods here, which start transactions, do not.
pub struct SqliteConnection {
    pub(super) native: Connection,
    /// The borrower has had the driver's connection, and so the settings that no statement shows.
    is_exposed: Cell<bool>,
    /// What SQLite's authorizer has seen statements do.
    dirt: Arc<Mutex<Dirt>>,
    switches: [bool; SWITCHES.len()],
    busy_timeout: Duration,
    /// Shared with the pool's interrupter, which has to follow a reopened connection.
    interrupt: Arc<Mutex<InterruptHandle>>,
    pub(super) limits: Limits,
    /// What SQLite's hooks have reported, for a data source's guards.
    pub(super) endings: Arc<Mutex<Endings>>,
}

impl SqliteConnection {
    /// [`Connection::transaction`].
    ///
    /// # Errors
    ///
    /// SQLite's, here and in the three methods below.
    pub fn transaction(&mut self) -> Result<Transaction<'_>> {
        self.expose().transaction()
    }

    /// [`Connection::transaction_with_behavior`].
    pub fn transaction_with_behavior(
        &mut self,
        behavior: TransactionBehavior,
    ) -> Result<Transaction<'_>> {
        self.expose().transaction_with_behavior(behavior)
    }

    /// [`Connection::savepoint`].
    pub fn savepoint(&mut self) -> Result<Savepoint<'_>> {
        self.expose().savepoint()
    }

    /// [`Connection::savepoint_with_name`].
    pub fn savepoint_with_name(&mut self, name: &str) -> Result<Savepoint<'_>> {
        self.expose().savepoint_with_name(name)
    }

    /// Has the session reset when this loan ends, as after registering a function or a collation.
    pub fn mark_dirty(&self) {
        *self.dirt.lock() |= ResetCause::Marked;
    }

    fn expose(&mut self) -> &mut Connection {
        self.is_exposed.set(true);
        &mut self.native
    }

    /// Takes the connection's present state as the clean one.
    pub(super) fn watch(mut native: Connection, rules: Rules) -> Result<Self> {
        let dirt = Arc::<Mutex<Dirt>>::default();
        let seen = Arc::clone(&dirt);
        native.authorizer(Some(move |context: AuthContext<'_>| {
            if let Some(cause) = classify(&context) {
                *seen.lock() |= cause;
            }
            Authorization::Allow
        }))?;
        let endings = Arc::<Mutex<Endings>>::default();
        if rules.has_guards {
            let (commits, rollbacks) = (Arc::clone(&endings), Arc::clone(&endings));
            native.commit_hook(Some(move || {
                commits.lock().committed = true;
                false
            }))?;
            native.rollback_hook(Some(move || rollbacks.lock().rolled_back = true))?;
        }
        let millis: u32 = native.pragma_query_value(None, "busy_timeout", |row| row.get(0))?;
        let busy_timeout = Duration::from_millis(millis.into());
        Ok(Self {
            limits: Limits::new(rules, &mut native, busy_timeout)?,
            dirt,
            endings,
            is_exposed: false.into(),
            switches: read_switches(&native),
            busy_timeout,
            interrupt: Arc::new(Mutex::new(native.get_interrupt_handle())),
            native,
        })
    }

    pub(super) fn dirt(&self) -> Dirt {
        let switched = self.is_exposed.get() && read_switches(&self.native) != self.switches;
        (*self.dirt.lock())
            .with(ResetCause::Variable, switched)
            .with(ResetCause::Transaction, !self.native.is_autocommit())
    }

    /// Setting it again is cheaper than asking whether it has changed.
    pub(super) fn restore_busy_timeout(&self) -> Result<()> {
        // Zero may stand for a busy handler from `after_connect`, which this would remove.
        if !self.is_exposed.get() || self.busy_timeout.is_zero() {
            return Ok(());
        }
        self.native.busy_timeout(self.busy_timeout)
    }

    /// After a look that found nothing changed.
    pub(super) fn accept_state(&self) {
        self.is_exposed.set(false);
    }

    /// Keeps `last_insert_rowid()` from telling the next borrower about this one's rows.
    #[expect(unsafe_code)]
    pub(super) fn forget_last_insert(&mut self) {
        // SAFETY: the handle is open and borrowed exclusively, and the call only stores a number.
        unsafe { rusqlite::ffi::sqlite3_set_last_insert_rowid(self.native.handle(), 0) }
    }

    /// Swaps in another connection, and returns the old one.
    pub(super) fn replace(&mut self, native: Connection) -> Result<Self> {
        let old = std::mem::replace(self, Self::watch(native, self.limits.rules.clone())?);
        self.interrupt = Arc::clone(&old.interrupt);
        self.limits.is_stopped = Arc::clone(&old.limits.is_stopped);
        *self.interrupt.lock() = self.native.get_interrupt_handle();
        Ok(old)
    }

    pub(super) fn interrupter(&self) -> Interrupter {
        let (handle, is_stopped) = (
            Arc::clone(&self.interrupt),
            Arc::clone(&self.limits.is_stopped),
        );
        Box::new(move || {
            is_stopped.store(true, Relaxed);
            handle.lock().interrupt();
        })
    }
}

fn read_switches(native: &Connection) -> [bool; SWITCHES.len()] {
    SWITCHES.map(|switch| native.db_config(switch).unwrap_or_default())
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

impl Deref for SqliteConnection {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        self.is_exposed.set(true);
        &self.native
    }
}

impl DerefMut for SqliteConnection {
    fn deref_mut(&mut self) -> &mut Connection {
        self.mark_dirty();
        self.expose()
    }
}

impl fmt::Debug for SqliteConnection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqliteConnection").finish_non_exhaustive()
    }
}
