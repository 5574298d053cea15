//! The database that a factory's connections open.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode, MAIN_DB, Result, TransactionBehavior};

use super::error::misuse;
use super::files::OpenFiles;
use super::url::SqliteUrl;
use super::writer_queue::Turnstile;
use crate::session::{self, FactoryError, Settings};

pub struct Target {
    pub path: PathBuf,
    /// The PRAGMAs that the URL asks for.
    pub pragmas: Vec<String>,
    pub open_files: OpenFiles,
    pub writers: Arc<Turnstile>,
    /// An in-memory database vanishes with its last connection, so this keeps one open.
    keeper: Option<Mutex<Option<Connection>>>,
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
            keeper: in_memory.then(Mutex::default),
        }
    }

    /// Reads a `sqlite:` or `jdbc:sqlite:` URL.
    pub fn parse(text: &str, settings: &mut Settings) -> session::Result<Self> {
        if settings.schema.as_ref().is_some_and(|name| name != "main") {
            return Err(FactoryError::permanent("schema cannot be chosen on SQLite"));
        }
        let jdbc = text.strip_prefix("jdbc:");
        let rest = jdbc.unwrap_or(text).strip_prefix("sqlite:");
        let url = (rest.ok_or_else(|| "it must start with sqlite:".into()))
            .and_then(|rest| SqliteUrl::parse(rest, settings.busy_timeout))
            .map_err(|why| FactoryError::permanent(format!("invalid connection URL: {why}")))?;
        (settings.busy_timeout, settings.wal) = (url.busy_timeout, url.wal);
        // The JDBC driver leaves foreign keys off, and with them on, `INSERT OR REPLACE` on a parent
        // would delete its children. This comes first, so that the URL can turn them on.
        let foreign_keys = jdbc.map(|_| "PRAGMA foreign_keys = OFF".into());
        Ok(Self {
            pragmas: foreign_keys.into_iter().chain(url.pragmas).collect(),
            ..Self::new(url.path.as_ref())
        })
    }

    pub fn open(&self) -> Result<Connection> {
        let connection = Connection::open(&self.path)?;
        if let Some(keeper) = &self.keeper {
            let mut keeper = keeper.lock();
            if keeper.is_none() {
                *keeper = Some(Connection::open(&self.path)?);
            }
        } else if connection.path() == Some("") {
            return Err(misuse(
                "this path names a temporary database, which would not be shared between \
                 connections or outlive them: use a file, or exactly \":memory:\"",
            ));
        }
        Ok(connection)
    }

    /// Applies the settings that come before any SQL of the user's.
    pub fn configure(&self, native: &mut Connection, settings: &Settings) -> Result<()> {
        self.open_files.make_way()?;
        let busy_timeout = (settings.busy_timeout).min(Duration::from_millis(i32::MAX as u64));
        native.busy_timeout(busy_timeout)?;
        native.set_prepared_statement_cache_capacity(settings.statement_cache_size);
        if !native.is_readonly(MAIN_DB)? {
            native.set_transaction_behavior(TransactionBehavior::Immediate);
            if settings.wal && self.keeper.is_none() {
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
        match connection.pragma_update(None, "journal_mode", "WAL") {
            Err(error)
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                    && start.elapsed() < busy_timeout =>
            {
                thread::sleep(Duration::from_millis(1));
            }
            result => return result,
        }
    }
}
