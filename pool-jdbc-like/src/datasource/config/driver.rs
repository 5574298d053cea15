//! From the settings to the factory of the URL's driver.

use std::sync::Arc;

use pool_core::PoolConfig;

use super::{ConfigError, DataSourceConfig};
use crate::backend::Backend;
use crate::datasource::cache::Caches;
use crate::datasource::factory::Factory;
use crate::datasource::mode::{AsyncMode, BlockingMode};
#[cfg(feature = "mysql")]
use crate::drivers::mysql::AsyncMysqlConnection;
#[cfg(feature = "postgres")]
use crate::drivers::postgres::AsyncPostgresConnection;
#[cfg(feature = "sqlite")]
use crate::drivers::sqlite::{AsyncSqliteFactory, SqliteConnection, SqliteFactory};
use crate::filter::{FilterChain, FilterSettings};
use crate::session::{Blocking, Lifecycle, ServerFactory, Session};
use crate::sql::Database;

type Result<T> = std::result::Result<T, ConfigError>;

impl DataSourceConfig {
    /// Checks the settings as opening a source does, without connecting, and returns them with what
    /// the URL's parameters say filled in.
    ///
    /// # Errors
    ///
    /// If the URL or a setting is not valid, or the URL's driver is not compiled in.
    pub fn effective(&self) -> Result<Self> {
        let mut effective = self.clone();
        match self.database()? {
            #[cfg(feature = "sqlite")]
            Database::Sqlite => drop(effective.resolve::<SqliteConnection>()?),
            #[cfg(feature = "postgres")]
            Database::Postgres => drop(effective.resolve::<AsyncPostgresConnection>()?),
            #[cfg(feature = "mysql")]
            Database::Mysql => drop(effective.resolve::<AsyncMysqlConnection>()?),
            #[allow(unreachable_patterns)]
            other => return Err(self.url.missing_feature(other)),
        }
        Ok(effective)
    }

    pub(in crate::datasource) fn blocking_factory(&self) -> Result<Factory<BlockingMode>> {
        match self.database()? {
            #[cfg(feature = "sqlite")]
            database @ Database::Sqlite => {
                let driver = SqliteFactory(self.clone().resolve()?);
                let (counts, caches) = (SqliteFactory::reset_counts, self.caches(database));
                Ok(Factory::<BlockingMode>::new(
                    driver, counts, database, caches,
                ))
            }
            #[cfg(feature = "postgres")]
            Database::Postgres => self.blocking_factory_of::<AsyncPostgresConnection>(),
            #[cfg(feature = "mysql")]
            Database::Mysql => self.blocking_factory_of::<AsyncMysqlConnection>(),
            #[allow(unreachable_patterns)]
            other => Err(self.url.missing_feature(other)),
        }
    }

    pub(in crate::datasource) fn async_factory(&self) -> Result<Factory<AsyncMode>> {
        match self.database()? {
            #[cfg(feature = "sqlite")]
            database @ Database::Sqlite => {
                let driver = AsyncSqliteFactory::from(SqliteFactory(self.clone().resolve()?));
                let (counts, caches) = (AsyncSqliteFactory::reset_counts, self.caches(database));
                Ok(Factory::<AsyncMode>::new(driver, counts, database, caches))
            }
            #[cfg(feature = "postgres")]
            Database::Postgres => self.async_factory_of::<AsyncPostgresConnection>(),
            #[cfg(feature = "mysql")]
            Database::Mysql => self.async_factory_of::<AsyncMysqlConnection>(),
            #[allow(unreachable_patterns)]
            other => Err(self.url.missing_feature(other)),
        }
    }

    pub(in crate::datasource) fn blocking_factory_of<B: Backend + Session>(
        &self,
    ) -> Result<Factory<BlockingMode>> {
        let driver = ServerFactory::<Blocking<B>>(self.clone().resolve()?);
        let (counts, caches) = (ServerFactory::reset_counts, self.caches(B::DATABASE));
        Ok(Factory::<BlockingMode>::new(
            driver,
            counts,
            B::DATABASE,
            caches,
        ))
    }

    pub(in crate::datasource) fn async_factory_of<B: Backend + Session>(
        &self,
    ) -> Result<Factory<AsyncMode>> {
        let driver = ServerFactory::<B>(self.clone().resolve()?);
        let (counts, caches) = (ServerFactory::reset_counts, self.caches(B::DATABASE));
        Ok(Factory::<AsyncMode>::new(
            driver,
            counts,
            B::DATABASE,
            caches,
        ))
    }

    /// How many connections to wait for at the start, or `None` for a lazy start.
    pub(in crate::datasource) fn first_connections(&self) -> Option<usize> {
        let is_lazy = self.lazy_start || self.pool.async_init;
        (!is_lazy).then_some(self.pool.initial_size.max(1))
    }

    /// A lazy start moves the warm-up to the background.
    pub(in crate::datasource) fn pool_config(&self) -> PoolConfig {
        (self.pool.clone()).async_init(self.first_connections().is_none())
    }

    /// A wrong setting is reported before a wrong URL.
    fn database(&self) -> Result<Database> {
        self.check()?;
        self.url.database()
    }

    fn check(&self) -> Result<()> {
        self.pool.check().map_err(ConfigError::new)?;
        self.settings().check().map_err(ConfigError::new)?;
        match self.sql_stats_max_size {
            0 => Err(ConfigError::new("sql_stats_max_size must not be zero")),
            _ => Ok(()),
        }
    }

    /// Has the driver read the URL, and fills in the settings that only the URL gives.
    fn resolve<S: Session>(&mut self) -> Result<Lifecycle<S>> {
        self.check()?;
        let mut settings = self.settings();
        let target = S::parse_url(self.url.expose().trim(), &mut settings);
        let target = target.map_err(ConfigError::new)?;
        self.merge(&mut settings);
        settings.check().map_err(ConfigError::new)?;
        if let Some(callback) = &settings.after_connect {
            (callback.for_native::<S::Native>()).map_err(ConfigError::new)?;
        }
        Ok(Lifecycle::new(target, settings))
    }

    fn caches(&self, database: Database) -> Arc<Caches> {
        let settings = FilterSettings {
            max_statements: self.sql_stats.then_some(self.sql_stats_max_size),
            slow_threshold: self.slow_sql_threshold,
            log_values: self.log_slow_sql_parameters,
            filters: self.extras.filters.clone(),
        };
        let filters = FilterChain::new(database, settings);
        Arc::new(Caches::new(filters, self.statement_cache_size))
    }
}
