//! The factory of SQLite connections. It runs the common lifecycle, with rusqlite's own errors.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use pollster::block_on;
use pool_core::{Condition, Interrupter, PooledObjectFactory};
use rusqlite::{Connection, Error, ErrorCode, Result, ffi};
use tokio::runtime::Handle;

use super::SqliteConnection;
use super::error::into_native;
use super::target::Target;
use crate::session::{
    self, AfterConnect, Lifecycle, PrivateRuntime, ResetCounts, Session, SessionReset, Settings,
};

/// The failures that a retry may cure. Any other is permanent.
const TRANSIENT: [ErrorCode; 6] = [
    ErrorCode::DatabaseBusy,
    ErrorCode::DatabaseLocked,
    ErrorCode::DiskFull,
    ErrorCode::FileLockingProtocolFailed,
    ErrorCode::OutOfMemory,
    ErrorCode::SystemIoFailure,
];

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
pub struct SqliteFactory(pub(crate) Lifecycle<SqliteConnection>);

impl SqliteFactory {
    /// A factory for the database at this path or `file:` URI, which is created if need be.
    ///
    /// `:memory:` is one database, of at most 1 GiB, for all of this factory's connections. It
    /// lives as long as the factory.
    pub fn new(path: impl AsRef<Path>) -> Self {
        let target = Target::new(path.as_ref());
        Self(Lifecycle::new(target, Settings::default()))
    }

    /// Adds statements to run on each new connection, such as `PRAGMA synchronous = NORMAL`.
    #[must_use]
    pub fn init_sql(self, sql: impl Into<String>) -> Self {
        self.set(|settings| settings.init_sql.push(sql.into()))
    }

    /// Sets a callback that runs after the init SQL, for example to register functions. Both hold
    /// again after each reset. The connection's authorizer is the factory's, and replaces any other.
    #[must_use]
    pub fn after_connect(
        self,
        callback: impl Fn(&mut Connection) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        let callback = AfterConnect::new(move |native: &mut Connection| {
            Box::pin(std::future::ready(callback(native).map_err(Into::into)))
        });
        self.set(|settings| settings.after_connect = Some(callback))
    }

    /// When to reset a returned connection's session. Default: when it is dirty.
    #[must_use]
    pub fn session_reset(self, policy: SessionReset) -> Self {
        self.set(|settings| settings.session_reset = policy)
    }

    /// How long a statement waits for another connection's lock, up to SQLite's limit of 24 days.
    /// Default: 5 s.
    #[must_use]
    pub fn busy_timeout(self, timeout: Duration) -> Self {
        self.set(|settings| settings.busy_timeout = timeout)
    }

    /// Whether to switch a file to write-ahead logging, which lets readers work beside a writer but
    /// does not work on network file systems. False leaves its journal mode alone. Default: true.
    #[must_use]
    pub fn wal(self, wal: bool) -> Self {
        self.set(|settings| settings.wal = wal)
    }

    /// How many statements each connection's `prepare_cached` keeps. Default: 100.
    #[must_use]
    pub fn statement_cache_size(self, size: usize) -> Self {
        self.set(|settings| settings.statement_cache_size = size)
    }

    /// How many resets have had each cause.
    pub fn reset_counts(&self) -> ResetCounts {
        self.0.resets.snapshot()
    }

    pub(super) fn abandoned_query_grace(&self) -> Duration {
        self.0.settings.abandoned_query_grace
    }

    /// Runs work that may call `after_connect`. A data source's callback is async and may use tokio.
    fn run_set_up<T>(&self, work: impl Future<Output = session::Result<T>>) -> Result<T> {
        let may_await = self.0.settings.for_data_source && self.0.settings.after_connect.is_some();
        match may_await && Handle::try_current().is_err() {
            true => PrivateRuntime::new().and_then(|runtime| runtime.block_on(work)),
            false => block_on(work),
        }
        .map_err(into_native)
    }

    fn set(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(Arc::make_mut(&mut self.0.settings));
        self
    }
}

impl PooledObjectFactory for SqliteFactory {
    type Object = SqliteConnection;
    type Error = Error;

    fn create(&self) -> Result<SqliteConnection> {
        self.run_set_up(self.0.create())
    }

    /// A `validation_query` is meant for a server, so only the files are checked.
    fn validate(&self, connection: &mut SqliteConnection) -> Result<()> {
        connection.check_health()
    }

    fn reset(&self, connection: &mut SqliteConnection) -> Result<Condition> {
        self.run_set_up(self.0.reset(connection))
    }

    fn destroy(&self, connection: SqliteConnection) {
        block_on(self.0.destroy(connection));
    }

    #[inline]
    fn activate(&self, connection: &mut SqliteConnection) -> Result<()> {
        self.0.activate(connection).map_err(into_native)
    }

    fn passivate(&self, connection: &mut SqliteConnection) -> Result<Condition> {
        let condition = self.0.passivate(connection).map_err(into_native)?;
        // Only a leaked statement can still be running, and nothing can reach it to reset it.
        Ok(match connection.native.is_busy() {
            true => Condition::Broken,
            false => condition,
        })
    }

    fn is_fatal(&self, error: &Error) -> bool {
        error.sqlite_extended_error_code() == Some(ffi::SQLITE_READONLY_DBMOVED)
    }

    fn is_permanent(&self, error: &Error) -> bool {
        !(error.sqlite_error_code()).is_some_and(|code| TRANSIENT.contains(&code))
    }

    fn interrupter(&self, connection: &SqliteConnection) -> Option<Interrupter> {
        connection.interrupter()
    }
}

/// Leaves out the init SQL, which may hold an encryption key.
impl fmt::Debug for SqliteFactory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqliteFactory")
            .field("path", &self.0.target.path)
            .finish_non_exhaustive()
    }
}
