//! Opening, resetting and closing SQLite connections.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use parking_lot::Mutex;
use pool_core::{Condition, Interrupter, PooledObjectFactory};
use rusqlite::{Connection, Error, ErrorCode, MAIN_DB, Result, TransactionBehavior, ffi};

use super::SqliteConnection;
use super::activity::Activity;
use super::files::OpenFiles;
use super::limits::Rules;
use super::settings::Defaults;
use crate::reset::ResetCounter;
use crate::{ResetCounts, SessionReset};

type AfterConnect = Box<dyn Fn(&mut Connection) -> Result<()> + Send + Sync>;

/// Lends connections to one SQLite database.
///
/// A transaction that a borrower leaves open is rolled back in the background, and a connection
/// with changed settings, functions, attached databases or temporary objects is opened afresh. One
/// whose file has been deleted or replaced commits nothing more, and is retired. Files use
/// write-ahead logging, and [`Connection::transaction`] takes the write lock at its start, so
/// concurrent read-then-write transactions queue up instead of failing with "database is locked".
///
/// ```
/// use pool_core::{Pool, PoolConfig};
/// use pool_jdbc_like::SqliteFactory;
///
/// let pool = Pool::new(SqliteFactory::new(":memory:"), PoolConfig::default())?;
/// let (one, other) = (pool.get()?, pool.get()?);
/// one.execute_batch("CREATE TABLE t (n); INSERT INTO t VALUES (7)")?;
/// assert_eq!(other.query_one("SELECT n FROM t", [], |row| row.get(0)), Ok(7));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct SqliteFactory {
    path: PathBuf,
    /// For an in-memory database, which vanishes with its last connection: one that stays open.
    anchor: Option<Mutex<Option<Connection>>>,
    init_sql: Vec<String>,
    after_connect: Option<AfterConnect>,
    session_reset: SessionReset,
    pub(super) resets: ResetCounter,
    statement_cache_size: usize,
    rules: Rules,
    /// How long an async borrower's abandoned statement may go on.
    pub(super) grace: Duration,
    busy_timeout: Duration,
    wal: bool,
    open_files: OpenFiles,
}

impl SqliteFactory {
    /// A factory for the database at this path or `file:` URI, which is created if need be.
    ///
    /// `:memory:` is one database, of at most 1 GiB, for all of this factory's connections. It
    /// lives as long as the factory.
    pub fn new(path: impl AsRef<Path>) -> Self {
        static MEMORY_DATABASES: AtomicU64 = AtomicU64::new(0);

        let path = path.as_ref();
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
            anchor: in_memory.then(Mutex::default),
            init_sql: Vec::new(),
            after_connect: None,
            session_reset: SessionReset::default(),
            resets: ResetCounter::default(),
            statement_cache_size: 100,
            rules: Rules::default(),
            grace: Duration::ZERO,
            busy_timeout: Duration::from_secs(5),
            wal: !in_memory,
            open_files: OpenFiles::default(),
        }
    }

    /// Adds statements to run on each new connection, such as `PRAGMA synchronous = NORMAL`.
    #[must_use]
    pub fn init_sql(mut self, sql: impl Into<String>) -> Self {
        self.init_sql.push(sql.into());
        self
    }

    /// Sets a callback that runs after the init SQL, for example to register functions. Both hold
    /// again after each reset. The connection's authorizer is the factory's, and replaces any other.
    #[must_use]
    pub fn after_connect(
        mut self,
        callback: impl Fn(&mut Connection) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.after_connect = Some(Box::new(callback));
        self
    }

    /// When to reset a returned connection's session. Default: when it is dirty.
    #[must_use]
    pub fn session_reset(mut self, policy: SessionReset) -> Self {
        self.session_reset = policy;
        self
    }

    /// How long a statement waits for another connection's lock, up to SQLite's limit of 24 days.
    /// Default: 5 s.
    #[must_use]
    pub fn busy_timeout(mut self, timeout: Duration) -> Self {
        self.busy_timeout = timeout.min(Duration::from_millis(i32::MAX as u64));
        self
    }

    /// Whether to switch a file to write-ahead logging, which lets readers work beside a writer but
    /// does not work on network file systems. False leaves its journal mode alone. Default: true.
    #[must_use]
    pub fn wal(mut self, wal: bool) -> Self {
        self.wal = wal;
        self
    }

    /// How many statements each connection's `prepare_cached` keeps. Default: 100.
    #[must_use]
    pub fn statement_cache_size(mut self, size: usize) -> Self {
        self.statement_cache_size = size;
        self
    }

    /// The limits on a data source's statements.
    pub(crate) fn limit_statements(mut self, timeout: Option<Duration>, grace: Duration) -> Self {
        (self.rules.query_timeout, self.grace) = (timeout, grace);
        self.rules.has_guards = true;
        self
    }

    /// How many resets have had each cause.
    pub fn reset_counts(&self) -> ResetCounts {
        self.resets.snapshot()
    }

    fn connect(&self, activity: Arc<Activity>) -> Result<SqliteConnection> {
        let mut connection = SqliteConnection::new(self.open()?, self.rules.clone(), activity)?;
        self.open_files.make_way()?;
        let defaults = self.set_up(&mut connection.native)?;
        let files = self.open_files.add(&connection.native, &self.path)?;
        connection.watch(defaults, files)?;
        Ok(connection)
    }

    fn set_up(&self, connection: &mut Connection) -> Result<Defaults> {
        connection.busy_timeout(self.busy_timeout)?;
        connection.set_prepared_statement_cache_capacity(self.statement_cache_size);
        if !connection.is_readonly(MAIN_DB)? {
            connection.set_transaction_behavior(TransactionBehavior::Immediate);
            if self.wal {
                self.switch_to_wal(connection)?;
            }
        }
        for sql in &self.init_sql {
            connection.execute_batch(sql).map_err(|error| match error {
                // This kind of error quotes the whole SQL, which may hold an encryption key.
                Error::SqlInputError { error, msg, .. } => {
                    Error::SqliteFailure(error, Some(format!("in the init SQL: {msg}")))
                }
                other => other,
            })?;
        }
        let after_connect = self.after_connect.as_ref();
        let defaults = Defaults::after(connection, self.statement_cache_size, after_connect)?;
        if !connection.is_autocommit() {
            return Err(misuse(
                "the init SQL or after_connect leaves a transaction open",
            ));
        }
        Ok(defaults)
    }

    fn open(&self) -> Result<Connection> {
        let connection = Connection::open(&self.path)?;
        if let Some(anchor) = &self.anchor {
            let mut anchor = anchor.lock();
            if anchor.is_none() {
                *anchor = Some(Connection::open(&self.path)?);
            }
        } else if connection.path() == Some("") {
            return Err(misuse(
                "this path names a temporary database, which would not be shared between \
                 connections or outlive them: use a file, or exactly \":memory:\"",
            ));
        }
        Ok(connection)
    }

    /// The switch upgrades a read lock, and SQLite fails an upgrade at once instead of calling the
    /// busy handler. So connections that start together, in any process, have to retry.
    fn switch_to_wal(&self, connection: &Connection) -> Result<()> {
        let start = Instant::now();
        loop {
            match connection.pragma_update(None, "journal_mode", "WAL") {
                Err(error)
                    if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                        && start.elapsed() < self.busy_timeout =>
                {
                    thread::sleep(Duration::from_millis(1));
                }
                result => return result,
            }
        }
    }
}

impl PooledObjectFactory for SqliteFactory {
    type Object = SqliteConnection;
    type Error = Error;

    fn create(&self) -> Result<SqliteConnection> {
        self.connect(Arc::default())
    }

    fn validate(&self, connection: &mut SqliteConnection) -> Result<()> {
        connection.check_files()?;
        connection.query_one("SELECT 1", [], |_| Ok(()))
    }

    fn destroy(&self, connection: SqliteConnection) {
        // A leaked statement makes the close fail, and that must not keep the write lock.
        roll_back(&connection.native).ok();
        self.open_files.close(connection);
    }

    #[inline]
    fn activate(&self, connection: &mut SqliteConnection) -> Result<()> {
        match connection.files {
            Some(_) => connection.begin_loan(Instant::now()),
            None => Ok(()),
        }
    }

    fn passivate(&self, connection: &mut SqliteConnection) -> Result<Condition> {
        connection.limits.end(&connection.native);
        connection.limits.activity.end_loan();
        connection.prepared.end_loan(&connection.native);
        if self.session_reset == SessionReset::WhenDirty {
            connection.restore_settings()?;
            connection.forget_writes();
        }
        Ok(if connection.native.is_busy() {
            // Only a leaked statement can still be running, and nothing can reach it to reset it.
            Condition::Broken
        } else if connection.dirt().under(self.session_reset).is_empty() {
            Condition::Ready
        } else {
            Condition::NeedsReset
        })
    }

    fn reset(&self, connection: &mut SqliteConnection) -> Result<Condition> {
        let dirt = connection.dirt().under(self.session_reset);
        self.resets.record(dirt);
        if dirt.touches_session() {
            // SQLite has no session reset. The old connection closes first: it may hold the file
            // exclusively.
            let activity = Arc::clone(&connection.limits.activity);
            let blank = Connection::open_in_memory()?;
            let blank = SqliteConnection::new(blank, Rules::default(), Arc::clone(&activity))?;
            self.destroy(std::mem::replace(connection, blank));
            *connection = self.connect(activity)?;
        } else {
            roll_back(&connection.native)?;
            connection.limits.end(&connection.native);
        }
        Ok(Condition::Ready)
    }

    fn is_fatal(&self, error: &Error) -> bool {
        error.sqlite_extended_error_code() == Some(ffi::SQLITE_READONLY_DBMOVED)
    }

    fn is_permanent(&self, error: &Error) -> bool {
        use ErrorCode::{
            DatabaseBusy, DatabaseLocked, DiskFull, FileLockingProtocolFailed, OutOfMemory,
            SystemIoFailure,
        };
        !matches!(
            error.sqlite_error_code(),
            Some(
                DatabaseBusy
                    | DatabaseLocked
                    | DiskFull
                    | FileLockingProtocolFailed
                    | OutOfMemory
                    | SystemIoFailure
            )
        )
    }

    fn interrupter(&self, connection: &SqliteConnection) -> Option<Interrupter> {
        Some(connection.limits.activity.interrupter())
    }
}

/// Leaves out the init SQL, which may hold an encryption key.
impl fmt::Debug for SqliteFactory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqliteFactory")
            .field("path", &self.path)
            .finish_non_exhaustive()
    }
}

fn roll_back(connection: &Connection) -> Result<()> {
    if connection.is_autocommit() {
        return Ok(());
    }
    connection.execute_batch("ROLLBACK")
}

fn misuse(message: &str) -> Error {
    Error::SqliteFailure(ffi::Error::new(ffi::SQLITE_MISUSE), Some(message.into()))
}
