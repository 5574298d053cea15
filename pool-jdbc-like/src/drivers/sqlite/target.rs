//! The database that a factory's connections open.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use parking_lot::Mutex;
use rusqlite::{Connection, Error, ErrorCode, MAIN_DB, Result, TransactionBehavior, ffi};

use super::error::failure;
use super::files::OpenFiles;
use super::writer_queue::WriterQueue;
use crate::session::Settings;

/// The database's path, and the state that all connections to it share.
pub struct Target {
    pub path: PathBuf,
    /// The PRAGMAs that the URL asks for.
    pub pragmas: Vec<String>,
    pub open_files: OpenFiles,
    pub writers: Arc<WriterQueue>,
    /// An in-memory database vanishes with its last connection, so this keeps one open.
    kept_open: Option<Mutex<Option<Connection>>>,
}

impl Target {
    pub fn new(path: &Path) -> Self {
        static MEMORY_DATABASES: AtomicU64 = AtomicU64::new(0);

        let in_memory = path == ":memory:";
        let path = if in_memory {
            // Unlike a shared cache, the memdb VFS has ordinary locks, which honour the busy timeout.
            let number = MEMORY_DATABASES.fetch_add(1, Relaxed);
            format!("file:/pool-jdbc-like-{number}?vfs=memdb").into()
        } else if path.to_string_lossy().starts_with("file:") {
            path.into()
        } else {
            // Later connections must find the same file, even from another working directory.
            std::path::absolute(path).unwrap_or_else(|_| path.into())
        };
        Self {
            path,
            pragmas: Vec::new(),
            open_files: OpenFiles::default(),
            writers: Arc::default(),
            kept_open: in_memory.then(Mutex::default),
        }
    }

    pub fn open(&self) -> Result<Connection> {
        let connection = Connection::open(&self.path)?;
        if let Some(kept_open) = &self.kept_open {
            let mut kept_open = kept_open.lock();
            if kept_open.is_none() {
                *kept_open = Some(Connection::open(&self.path)?);
            }
        } else if connection.path() == Some("") {
            let message = "this path names a temporary database, which would not be shared between \
                           connections or outlive them: use a file, or exactly \":memory:\"";
            return Err(failure(ffi::SQLITE_MISUSE, message));
        }
        Ok(connection)
    }

    /// Applies the settings that come before any SQL of the user's.
    pub fn configure(&self, native: &mut Connection, settings: &Settings) -> Result<()> {
        self.open_files.remove_stale_log()?;
        let busy_timeout = (settings.busy_timeout).min(Duration::from_millis(i32::MAX as u64));
        native.busy_timeout(busy_timeout)?;
        native.set_prepared_statement_cache_capacity(settings.statement_cache_size);
        if !native.is_readonly(MAIN_DB)? {
            native.set_transaction_behavior(TransactionBehavior::Immediate);
            if settings.wal && self.kept_open.is_none() {
                switch_to_wal(native, busy_timeout)?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.display().fmt(f)
    }
}

/// The switch upgrades a read lock, and SQLite fails an upgrade at once instead of calling the
/// busy handler. So connections that start together, in any process, have to retry.
fn switch_to_wal(connection: &Connection, busy_timeout: Duration) -> Result<()> {
    let start = Instant::now();
    loop {
        let result = connection.pragma_update(None, "journal_mode", "WAL");
        let is_busy = |error: &Error| error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy);
        if !result.as_ref().is_err_and(is_busy) || start.elapsed() >= busy_timeout {
            return result;
        }
        thread::sleep(Duration::from_millis(1));
    }
}
