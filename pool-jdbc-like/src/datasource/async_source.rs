//! The async data source.

use std::fmt;
use std::time::Duration;

use pool_core::{AsyncPool, IdleObject, Loan, PoolStats};

#[cfg(doc)]
use super::DataSource;
use super::factory::Factory;
use super::mode::AsyncMode;
use super::{AsyncConnection, DataSourceConfig, StatementCacheStats};
use crate::backend::{Backend, Result};
use crate::filter::SqlStats;
use crate::session::{ResetCounts, Session};
use crate::sql::Database;

/// A [`DataSource`] with `.await`, on tokio. SQLite's calls run on tokio's blocking threads.
#[derive(Clone)]
pub struct AsyncDataSource(AsyncPool<Factory<AsyncMode>>);

impl AsyncDataSource {
    /// [`DataSource::open`].
    pub async fn open(url: &str) -> Result<Self> {
        Self::new(DataSourceConfig::new(url)).await
    }

    /// [`DataSource::new`].
    pub async fn new(config: DataSourceConfig) -> Result<Self> {
        Self::start(config.async_factory()?, &config).await
    }

    /// [`DataSource::with_backend`].
    pub async fn with_backend<B: Backend + Session>(config: DataSourceConfig) -> Result<Self> {
        Self::start(config.async_factory_of::<B>()?, &config).await
    }

    /// Makes a data source without needing a runtime yet, as for a `static`. It connects when it is
    /// first borrowed from.
    ///
    /// # Errors
    ///
    /// [`Config`](crate::ErrorKind::Config) for a bad URL or setting.
    pub fn new_lazy(config: DataSourceConfig) -> Result<Self> {
        let pool = AsyncPool::new_lazy(config.async_factory()?, config.pool_config())?;
        Ok(Self(pool))
    }

    async fn start(factory: Factory<AsyncMode>, config: &DataSourceConfig) -> Result<Self> {
        let pool = AsyncPool::new_lazy(factory, config.pool_config())?;
        if let Some(count) = config.first_connections() {
            pool.fill(count).await?;
        }
        Ok(Self(pool))
    }

    /// Borrows a connection, waiting up to the pool's `max_wait`. The future may be dropped at any
    /// point, and fails as [`DataSource::get_connection`] does.
    #[track_caller]
    #[inline]
    pub fn get_connection(&self) -> impl Future<Output = Result<AsyncConnection>> + Send {
        let borrow = self.0.get();
        async { Ok(AsyncConnection(borrow.await?)) }
    }

    /// Borrows a connection, waiting up to `timeout` instead of `max_wait`.
    #[track_caller]
    pub fn get_connection_timeout(
        &self,
        timeout: Duration,
    ) -> impl Future<Output = Result<AsyncConnection>> + Send {
        let borrow = self.0.get_timeout(timeout);
        async { Ok(AsyncConnection(borrow.await?)) }
    }

    /// [`DataSource::close_gracefully`]. Await it before the runtime ends.
    pub async fn close_gracefully(&self, timeout: Duration) -> Result<()> {
        Ok(self.0.close_gracefully(timeout).await?)
    }

    /// [`DataSource::database`].
    pub fn database(&self) -> Database {
        self.0.factory().database
    }

    /// [`DataSource::stats`].
    pub fn stats(&self) -> PoolStats {
        self.0.stats()
    }

    /// [`DataSource::loans`].
    pub fn loans(&self) -> Vec<Loan> {
        self.0.loans()
    }

    /// [`DataSource::idle_connections`].
    pub fn idle_connections(&self) -> Vec<IdleObject> {
        self.0.idle_objects()
    }

    /// [`DataSource::sql_stats`].
    pub fn sql_stats(&self) -> SqlStats {
        self.0.factory().caches.filters.stats()
    }

    /// [`DataSource::statement_cache_stats`].
    pub fn statement_cache_stats(&self) -> StatementCacheStats {
        self.0.factory().caches.stats()
    }

    /// [`DataSource::reset_counts`].
    pub fn reset_counts(&self) -> ResetCounts {
        (self.0.factory().reset_counts)()
    }

    /// [`DataSource::resize`].
    pub fn resize(&self, max_active: usize) -> Result<()> {
        Ok(self.0.resize(max_active)?)
    }

    /// [`DataSource::shrink`].
    pub fn shrink(&self) {
        self.0.shrink();
    }

    /// [`DataSource::retire_all`].
    pub fn retire_all(&self) {
        self.0.retire_all();
    }

    /// [`DataSource::close`].
    pub fn close(&self) {
        self.0.close();
    }
}

impl fmt::Debug for AsyncDataSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("AsyncDataSource")
            .field(&self.database())
            .field(&self.0)
            .finish()
    }
}
