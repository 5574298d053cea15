//! The handles that users share.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use pool_core::{AsyncPool, Borrow, Pool, PoolConfig, PoolStats};

use super::cache::Caches;
use super::connection::{AsyncLoan, Loan};
use super::factory::Sessions;
use super::session::Session;
use super::{AsyncConnection, Connection, StatementCacheStats, by_database, dispatch};
use crate::filter::{self, Chain};
use crate::{DataSourceConfig, Database, ResetCounts, Result, SqlStats};

by_database! {
    #[derive(Clone)]
    enum Pools {
        Pool<Sessions<crate::SqliteFactory>>,
        Pool<Sessions<crate::PostgresFactory>>,
        Pool<Sessions<crate::MysqlFactory>>,
    }
}

by_database! {
    #[derive(Clone)]
    enum AsyncPools {
        AsyncPool<Sessions<crate::sqlite::AsyncSqliteFactory>>,
        AsyncPool<Sessions<crate::AsyncPostgresFactory>>,
        AsyncPool<Sessions<crate::AsyncMysqlFactory>>,
    }
}

by_database! {
    enum Borrows<'p> {
        Borrow<'p, Session<crate::AsyncSqliteConnection>>,
        Borrow<'p, Session<crate::AsyncPostgresConnection>>,
        Borrow<'p, Session<crate::AsyncMysqlConnection>>,
    }
}

/// Pooled connections to the database that a URL names.
///
/// Clones are handles to the same pool. Dropping the last one closes it.
///
/// Its calls block. In a tokio task, where a PostgreSQL or MySQL statement would panic, use
/// [`AsyncDataSource`] or `spawn_blocking`.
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
pub struct DataSource {
    pools: Pools,
    database: Database,
}

/// A [`DataSource`] with `.await`, on tokio. SQLite's calls run on tokio's blocking threads.
#[derive(Clone)]
pub struct AsyncDataSource {
    pools: AsyncPools,
    database: Database,
}

/// Builds the pool of the URL's driver.
macro_rules! pools {
    ($config:ident, $pool:expr, $pools:ident, $new:path) => {{
        let database = $config.database()?;
        let chain = chain($config, database);
        let caches = Arc::new(Caches::new(chain, $config.statement_cache_size));
        let pools = match database {
            #[cfg(feature = "sqlite")]
            Database::Sqlite => {
                let driver = sqlite_factory($config)?.into();
                $pools::Sqlite($new(Sessions { driver, caches }, $pool)?)
            }
            #[cfg(feature = "postgres")]
            Database::Postgres => {
                let driver = $config.server_factory()?;
                $pools::Postgres($new(Sessions { driver, caches }, $pool)?)
            }
            #[cfg(feature = "mysql")]
            Database::Mysql => {
                let driver = $config.server_factory()?;
                $pools::Mysql($new(Sessions { driver, caches }, $pool)?)
            }
        };
        Self { pools, database }
    }};
}

fn chain(config: &DataSourceConfig, database: Database) -> Arc<Chain> {
    let dialect = match database {
        #[cfg(feature = "sqlite")]
        Database::Sqlite => filter::Dialect::Sqlite,
        #[cfg(feature = "postgres")]
        Database::Postgres => filter::Dialect::Postgres,
        #[cfg(feature = "mysql")]
        Database::Mysql => filter::Dialect::Mysql,
    };
    let settings = filter::Settings {
        max_statements: config.sql_stats.then_some(config.sql_stats_max_size),
        slow_threshold: config.slow_sql_threshold,
        log_values: config.log_slow_sql_parameters,
        filters: config.filters.clone(),
    };
    Chain::new(dialect, settings)
}

#[cfg(feature = "sqlite")]
fn sqlite_factory(config: &DataSourceConfig) -> Result<crate::SqliteFactory> {
    let factory = config.sqlite_factory()?;
    let factory = factory.statement_cache_size(config.statement_cache_size);
    Ok(factory.limit_statements(config.query_timeout, config.abandoned_query_grace))
}

/// How many connections to wait for at the start.
fn first_connections(config: &DataSourceConfig) -> Option<usize> {
    let is_lazy = config.lazy_start || config.pool.async_init;
    (!is_lazy).then_some(config.pool.initial_size.max(1))
}

/// A lazy start moves the warm-up to the background.
fn pool_config(config: &DataSourceConfig) -> PoolConfig {
    let pool = config.pool.clone();
    pool.async_init(first_connections(config).is_none())
}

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
        let config = &config;
        let source = pools!(config, pool_config(config), Pools, Pool::new);
        if let Some(count) = first_connections(config) {
            let _: usize = dispatch!(&source.pools, Pools(pool) => pool.fill(count)?);
        }
        Ok(source)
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
        let loan = dispatch!(&self.pools, Pools(pool) as Loan => pool.get()?);
        Ok(Connection(loan))
    }

    /// Borrows a connection, waiting up to `timeout` instead of `max_wait`.
    ///
    /// # Errors
    ///
    /// As for [`get_connection`](Self::get_connection).
    #[track_caller]
    pub fn get_connection_timeout(&self, timeout: Duration) -> Result<Connection> {
        let loan = dispatch!(&self.pools, Pools(pool) as Loan => pool.get_timeout(timeout)?);
        Ok(Connection(loan))
    }

    /// Closes it, and waits until every connection has been returned and closed.
    ///
    /// # Errors
    ///
    /// [`Closed`](crate::ErrorKind::Closed), naming the call sites that still hold connections.
    pub fn close_gracefully(&self, timeout: Duration) -> Result<()> {
        dispatch!(&self.pools, Pools(pool) => Ok(pool.close_gracefully(timeout)?))
    }
}

impl AsyncDataSource {
    /// Opens a URL with the default settings.
    ///
    /// # Errors
    ///
    /// As for [`DataSource::new`].
    pub async fn open(url: &str) -> Result<Self> {
        Self::new(DataSourceConfig::new(url)).await
    }

    /// Opens a data source and, unless `lazy_start` is set, connects.
    ///
    /// # Errors
    ///
    /// As for [`DataSource::new`].
    pub async fn new(config: DataSourceConfig) -> Result<Self> {
        let count = first_connections(&config);
        let source = Self::new_lazy(config)?;
        if let Some(count) = count {
            let _: usize = dispatch!(&source.pools, AsyncPools(pool) => pool.fill(count).await?);
        }
        Ok(source)
    }

    /// Makes a data source without needing a runtime yet, as for a `static`. It connects when it is
    /// first borrowed from.
    ///
    /// # Errors
    ///
    /// [`Config`](crate::ErrorKind::Config) for a bad URL or setting.
    pub fn new_lazy(config: DataSourceConfig) -> Result<Self> {
        let config = &config;
        Ok(pools!(
            config,
            pool_config(config),
            AsyncPools,
            AsyncPool::new_lazy
        ))
    }

    /// Borrows a connection, waiting up to the pool's `max_wait`. The future may be dropped at any
    /// point, and fails as [`DataSource::get_connection`] does.
    #[track_caller]
    #[inline]
    pub fn get_connection(&self) -> impl Future<Output = Result<AsyncConnection>> + Send {
        lend(dispatch!(&self.pools, AsyncPools(pool) as Borrows => pool.get()))
    }

    /// Borrows a connection, waiting up to `timeout` instead of `max_wait`.
    #[track_caller]
    pub fn get_connection_timeout(
        &self,
        timeout: Duration,
    ) -> impl Future<Output = Result<AsyncConnection>> + Send {
        lend(dispatch!(&self.pools, AsyncPools(pool) as Borrows => pool.get_timeout(timeout)))
    }

    /// Closes it, and waits until every connection has been returned and closed. Await this before
    /// the runtime ends.
    ///
    /// # Errors
    ///
    /// As for [`DataSource::close_gracefully`].
    pub async fn close_gracefully(&self, timeout: Duration) -> Result<()> {
        dispatch!(&self.pools, AsyncPools(pool) => Ok(pool.close_gracefully(timeout).await?))
    }
}

#[inline]
async fn lend(borrow: Borrows<'_>) -> Result<AsyncConnection> {
    let loan = dispatch!(borrow, Borrows(borrow) as AsyncLoan => borrow.await?);
    Ok(AsyncConnection(loan))
}

/// The methods that never wait, and so are the same in both flavours.
macro_rules! common_methods {
    ($name:ident, $pools:ident) => {
        impl $name {
            /// Which database it connects to, for the SQL that differs.
            pub fn database(&self) -> Database {
                self.database
            }

            /// The pool's gauges, peaks, counters and histograms.
            pub fn stats(&self) -> PoolStats {
                dispatch!(&self.pools, $pools(pool) => pool.stats())
            }

            /// The current loans with their call sites, the longest held first.
            pub fn loans(&self) -> Vec<pool_core::Loan> {
                dispatch!(&self.pools, $pools(pool) => pool.loans())
            }

            /// The idle connections, the longest idle first.
            pub fn idle_connections(&self) -> Vec<pool_core::IdleObject> {
                dispatch!(&self.pools, $pools(pool) => pool.idle_objects())
            }

            /// The statistics of each statement.
            pub fn sql_stats(&self) -> SqlStats {
                self.caches().chain.stats()
            }

            /// The hits and misses of the connections' statement caches.
            pub fn statement_cache_stats(&self) -> StatementCacheStats {
                self.caches().stats()
            }

            /// How many returned connections needed cleaning, by cause.
            pub fn reset_counts(&self) -> ResetCounts {
                dispatch!(&self.pools, $pools(pool) => pool.factory().driver.reset_counts())
            }

            /// Changes the pool's `max_active`.
            ///
            /// # Errors
            ///
            /// [`Config`](crate::ErrorKind::Config) for zero, and
            /// [`Closed`](crate::ErrorKind::Closed).
            pub fn resize(&self, max_active: usize) -> Result<()> {
                dispatch!(&self.pools, $pools(pool) => Ok(pool.resize(max_active)?))
            }

            /// Closes the idle connections beyond `min_idle`.
            pub fn shrink(&self) {
                dispatch!(&self.pools, $pools(pool) => pool.shrink())
            }

            /// Replaces every connection: idle ones now, and lent ones when they return.
            pub fn retire_all(&self) {
                dispatch!(&self.pools, $pools(pool) => pool.retire_all())
            }

            /// Closes it. Waiters and later borrowers get [`Closed`](crate::ErrorKind::Closed). Lent
            /// connections stay usable, and are closed when they return.
            pub fn close(&self) {
                dispatch!(&self.pools, $pools(pool) => pool.close())
            }

            fn caches(&self) -> &Caches {
                dispatch!(&self.pools, $pools(pool) => &pool.factory().caches)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let mut tuple = f.debug_tuple(stringify!($name));
                dispatch!(&self.pools, $pools(pool) => tuple.field(&self.database).field(pool).finish())
            }
        }
    };
}

common_methods!(DataSource, Pools);
common_methods!(AsyncDataSource, AsyncPools);
