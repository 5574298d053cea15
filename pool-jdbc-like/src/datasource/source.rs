//! The blocking data source.

use std::fmt;
use std::time::Duration;

use pool_core::{IdleObject, Loan, Pool, PoolStats};

use super::factory::Factory;
use super::mode::BlockingMode;
use super::{Connection, DataSourceConfig, StatementCacheStats};
use crate::backend::{Backend, Result};
use crate::filter::SqlStats;
use crate::session::{ResetCounts, Session};
use crate::sql::Database;

/// Pooled connections to the database that a URL names.
///
/// Clones are handles to the same pool. Dropping the last one closes it.
///
/// Its calls block. In a tokio task, where a PostgreSQL or MySQL statement would panic, use
/// [`AsyncDataSource`](crate::AsyncDataSource) or `spawn_blocking`.
///
/// ```
/// use pool_jdbc_like::{DataSource, params};
///
/// let db = DataSource::open("sqlite::memory:")?;
/// let mut conn = db.get_connection()?;
/// conn.execute_batch("CREATE TABLE item (id BIGINT, name TEXT)")?;
/// conn.execute("INSERT INTO item VALUES (?, ?)", params![1, "pen"])?;
/// let name: String = conn.query_one("SELECT name FROM item WHERE id = ?", [1])?.get(0)?;
/// assert_eq!(name, "pen");
/// # Ok::<(), pool_jdbc_like::Error>(())
/// ```
#[derive(Clone)]
pub struct DataSource(Pool<Factory<BlockingMode>>);

impl DataSource {
    /// Opens a URL with the default settings.
    ///
    /// # Errors
    ///
    /// As for [`new`](Self::new).
    pub fn open(url: &str) -> Result<Self> {
        Self::new(DataSourceConfig::new(url))
    }

    /// Opens a data source and, unless `lazy_start` is set, connects.
    ///
    /// # Errors
    ///
    /// [`Config`](crate::ErrorKind::Config) for a bad URL or setting, and
    /// [`Unavailable`](crate::ErrorKind::Unavailable) for a wrong address or password.
    pub fn new(config: DataSourceConfig) -> Result<Self> {
        Self::start(config.blocking_factory()?, &config)
    }

    /// Opens a data source on a [back end](crate::backend) of your own, which reads the URL.
    ///
    /// # Errors
    ///
    /// As for [`new`](Self::new).
    pub fn with_backend<B: Backend + Session>(config: DataSourceConfig) -> Result<Self> {
        Self::start(config.blocking_factory_of::<B>()?, &config)
    }

    fn start(factory: Factory<BlockingMode>, config: &DataSourceConfig) -> Result<Self> {
        let pool = Pool::new(factory, config.pool_config())?;
        if let Some(count) = config.first_connections() {
            pool.fill(count)?;
        }
        Ok(Self(pool))
    }

    /// Borrows a connection, waiting up to the pool's `max_wait`.
    ///
    /// # Errors
    ///
    /// [`PoolExhausted`](crate::ErrorKind::PoolExhausted),
    /// [`Unavailable`](crate::ErrorKind::Unavailable) or [`Closed`](crate::ErrorKind::Closed).
    #[track_caller]
    #[inline]
    pub fn get_connection(&self) -> Result<Connection> {
        Ok(Connection(self.0.get()?))
    }

    /// Borrows a connection, waiting up to `timeout` instead of `max_wait`.
    ///
    /// # Errors
    ///
    /// As for [`get_connection`](Self::get_connection).
    #[track_caller]
    pub fn get_connection_timeout(&self, timeout: Duration) -> Result<Connection> {
        Ok(Connection(self.0.get_timeout(timeout)?))
    }

    /// Closes it, and waits until every connection has been returned and closed.
    ///
    /// # Errors
    ///
    /// [`Closed`](crate::ErrorKind::Closed), naming the call sites that still hold connections.
    pub fn close_gracefully(&self, timeout: Duration) -> Result<()> {
        Ok(self.0.close_gracefully(timeout)?)
    }

    /// Which database it connects to, for the SQL that differs.
    pub fn database(&self) -> Database {
        self.0.factory().database
    }

    /// The pool's gauges, peaks, counters and histograms.
    pub fn stats(&self) -> PoolStats {
        self.0.stats()
    }

    /// The current loans with their call sites, the longest held first.
    pub fn loans(&self) -> Vec<Loan> {
        self.0.loans()
    }

    /// The idle connections, the longest idle first.
    pub fn idle_connections(&self) -> Vec<IdleObject> {
        self.0.idle_objects()
    }

    /// The statistics of each statement.
    pub fn sql_stats(&self) -> SqlStats {
        self.0.factory().caches.filters.stats()
    }

    /// The hits and misses of the connections' statement caches.
    pub fn statement_cache_stats(&self) -> StatementCacheStats {
        self.0.factory().caches.stats()
    }

    /// How many returned connections needed cleaning, by cause.
    pub fn reset_counts(&self) -> ResetCounts {
        (self.0.factory().reset_counts)()
    }

    /// Changes the pool's `max_active`.
    ///
    /// # Errors
    ///
    /// [`Config`](crate::ErrorKind::Config) for zero, and
    /// [`Closed`](crate::ErrorKind::Closed).
    pub fn resize(&self, max_active: usize) -> Result<()> {
        Ok(self.0.resize(max_active)?)
    }

    /// Closes the idle connections beyond `min_idle`.
    pub fn shrink(&self) {
        self.0.shrink();
    }

    /// Replaces every connection: idle ones now, and lent ones when they return.
    pub fn retire_all(&self) {
        self.0.retire_all();
    }

    /// Closes it. Waiters and later borrowers get [`Closed`](crate::ErrorKind::Closed). Lent
    /// connections stay usable, and are closed when they return.
    pub fn close(&self) {
        self.0.close();
    }
}

impl fmt::Debug for DataSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("DataSource")
            .field(&self.database())
            .field(&self.0)
            .finish()
    }
}
