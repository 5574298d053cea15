//! Every SQL pool on its defaults, behind one blocking interface.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures_util::FutureExt;
use pool_core::{AsyncPool, BoxError, Pool, PoolConfig, Pooled};
use pool_jdbc_like::tokio_postgres::{Client, NoTls, SimpleQueryMessage};
use pool_jdbc_like::{
    AsyncMysqlConnection, AsyncMysqlFactory, AsyncPostgresConnection, AsyncPostgresFactory,
    Blocking, MysqlFactory, PostgresFactory, mysql_async,
};
use r2d2_mysql::MySqlConnectionManager;
use r2d2_mysql::mysql::prelude::Queryable;
use r2d2_mysql::mysql::{self, Opts, OptsBuilder};
use sqlx::pool::{PoolConnection, PoolOptions};
use sqlx::{AssertSqlSafe, Row};
use tokio::runtime::Runtime;

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

pub type Outcome<T> = Result<T, BoxError>;
/// Borrows a connection.
pub type Lender = Arc<dyn Fn() -> Outcome<Box<dyn Loan>> + Send + Sync>;
/// Builds a pool from a URL, a size and, if not the default, a deadline for each borrow.
pub type Build = fn(&str, u32, Option<Duration>) -> Lender;

pub trait Loan {
    /// Runs text, and returns the first value of its result, which must be text.
    fn ask(&mut self, sql: &str) -> Outcome<String>;

    /// Prepares a statement and runs it, through the statement cache if there is one.
    fn run_prepared(&mut self, sql: &str) -> Outcome<()>;

    /// Stops waiting for a query. False if the API cannot.
    fn abandon(&mut self, _sql: &str, _patience: Duration) -> bool {
        false
    }

    /// Drops a prepared statement's future when it first has to wait. False if the API cannot.
    fn cancel_prepare(&mut self, _sql: &str) -> bool {
        false
    }
}

pub const POSTGRES: &[(&str, Build)] = &[
    ("ours, async", |url, size, deadline| {
        let factory = AsyncPostgresFactory::new(url).unwrap();
        let pool = AsyncPool::new_lazy(factory, config(size, deadline)).unwrap();
        lender(move || RUNTIME.block_on(pool.get()).map(Async))
    }),
    ("ours, blocking", |url, size, deadline| {
        let pool = Pool::new(PostgresFactory::new(url).unwrap(), config(size, deadline)).unwrap();
        lender(move || pool.get())
    }),
    ("r2d2", |url, size, deadline| {
        let manager = r2d2_postgres::PostgresConnectionManager::new(url.parse().unwrap(), NoTls);
        r2d2(manager, size, deadline)
    }),
    ("deadpool", |url, size, deadline| {
        let manager = deadpool_postgres::Manager::new(url.parse().unwrap(), NoTls);
        let builder = deadpool_postgres::Pool::builder(manager).max_size(size as usize);
        let builder = builder.runtime(deadpool_postgres::Runtime::Tokio1);
        let pool = builder.wait_timeout(deadline).build().unwrap();
        lender(move || RUNTIME.block_on(pool.get()).map(Async))
    }),
    ("bb8", |url, size, deadline| {
        let manager = bb8_postgres::PostgresConnectionManager::new(url.parse().unwrap(), NoTls);
        let builder = bb8::Pool::builder().max_size(size);
        let pool =
            (builder.connection_timeout(deadline.unwrap_or(DEFAULT))).build_unchecked(manager);
        lender(move || RUNTIME.block_on(pool.get_owned()).map(Async))
    }),
    ("sqlx", sqlx::<sqlx::Postgres>),
];

/// deadpool and bb8 have no MySQL adapter of their own.
pub const MYSQL: &[(&str, Build)] = &[
    ("ours, async", |url, size, deadline| {
        let factory = AsyncMysqlFactory::new(url).unwrap();
        let pool = AsyncPool::new_lazy(factory, config(size, deadline)).unwrap();
        lender(move || RUNTIME.block_on(pool.get()).map(Async))
    }),
    ("ours, blocking", |url, size, deadline| {
        let pool = Pool::new(MysqlFactory::new(url).unwrap(), config(size, deadline)).unwrap();
        lender(move || pool.get())
    }),
    ("r2d2", |url, size, deadline| {
        // Otherwise the driver would find the Unix socket and go around the proxy.
        let options = OptsBuilder::from_opts(Opts::from_url(url).unwrap()).prefer_socket(false);
        r2d2(MySqlConnectionManager::new(options), size, deadline)
    }),
    ("sqlx", sqlx::<sqlx::MySql>),
];

/// The borrow deadline of all but deadpool, which has none.
const DEFAULT: Duration = Duration::from_secs(30);

fn config(size: u32, deadline: Option<Duration>) -> PoolConfig {
    let config = PoolConfig::default().max_active(size as usize);
    config.max_wait(deadline.unwrap_or(DEFAULT))
}

fn lender<L: Loan + 'static, E: Into<BoxError>>(
    borrow: impl Fn() -> Result<L, E> + Send + Sync + 'static,
) -> Lender {
    Arc::new(move || Ok(Box::new(borrow().map_err(Into::into)?)))
}

fn r2d2<M: r2d2::ManageConnection>(manager: M, size: u32, deadline: Option<Duration>) -> Lender
where
    r2d2::PooledConnection<M>: Loan,
{
    let pool = r2d2::Pool::builder().max_size(size).build(manager).unwrap();
    lender(move || pool.get_timeout(deadline.unwrap_or(DEFAULT)))
}

fn sqlx<D: sqlx::Database>(url: &str, size: u32, deadline: Option<Duration>) -> Lender
where
    PoolConnection<D>: Ask,
{
    let options = PoolOptions::<D>::new().max_connections(size);
    let options = options.acquire_timeout(deadline.unwrap_or(DEFAULT));
    let pool = options.connect_lazy(url).unwrap();
    lender(move || RUNTIME.block_on(pool.acquire()).map(Async))
}

trait Ask {
    async fn ask(&mut self, sql: &str) -> Outcome<String>;
    async fn run_prepared(&mut self, sql: &str) -> Outcome<()>;

    async fn abandon(&mut self, sql: &str, patience: Duration) -> bool {
        tokio::time::timeout(patience, self.ask(sql)).await.ok();
        true
    }

    async fn cancel_prepare(&mut self, sql: &str) -> bool {
        self.run_prepared(sql).now_or_never();
        true
    }
}

struct Async<C>(C);

impl<C: Ask> Loan for Async<C> {
    fn ask(&mut self, sql: &str) -> Outcome<String> {
        RUNTIME.block_on(self.0.ask(sql))
    }

    fn abandon(&mut self, sql: &str, patience: Duration) -> bool {
        RUNTIME.block_on(self.0.abandon(sql, patience))
    }

    fn run_prepared(&mut self, sql: &str) -> Outcome<()> {
        RUNTIME.block_on(self.0.run_prepared(sql))
    }

    fn cancel_prepare(&mut self, sql: &str) -> bool {
        RUNTIME.block_on(self.0.cancel_prepare(sql))
    }
}

impl<C: Ask> Loan for Pooled<Blocking<C>> {
    fn ask(&mut self, sql: &str) -> Outcome<String> {
        self.block_on(async |inner| inner.ask(sql).await)
    }

    fn abandon(&mut self, sql: &str, patience: Duration) -> bool {
        self.block_on(async |inner| inner.abandon(sql, patience).await)
    }

    fn run_prepared(&mut self, sql: &str) -> Outcome<()> {
        self.block_on(async |inner| inner.run_prepared(sql).await)
    }

    fn cancel_prepare(&mut self, sql: &str) -> bool {
        self.block_on(async |inner| inner.cancel_prepare(sql).await)
    }
}

impl Loan for r2d2::PooledConnection<r2d2_postgres::PostgresConnectionManager<NoTls>> {
    fn ask(&mut self, sql: &str) -> Outcome<String> {
        Ok(first_value(&self.simple_query(sql)?))
    }

    fn run_prepared(&mut self, sql: &str) -> Outcome<()> {
        Ok(self.query(sql, &[]).map(drop)?)
    }
}

impl Loan for r2d2::PooledConnection<MySqlConnectionManager> {
    fn ask(&mut self, sql: &str) -> Outcome<String> {
        let row: Option<mysql::Row> = self.query_first(sql)?;
        Ok(row.and_then(|row| row.get(0)).unwrap_or_default())
    }

    fn run_prepared(&mut self, sql: &str) -> Outcome<()> {
        Ok(self.exec_drop(sql, ())?)
    }
}

impl<C: Ask> Ask for Pooled<C> {
    async fn ask(&mut self, sql: &str) -> Outcome<String> {
        C::ask(self, sql).await
    }

    async fn run_prepared(&mut self, sql: &str) -> Outcome<()> {
        C::run_prepared(self, sql).await
    }
}

impl Ask for AsyncMysqlConnection {
    async fn ask(&mut self, sql: &str) -> Outcome<String> {
        let row: Option<mysql_async::Row> = self.query_first(sql).await?;
        Ok(row.and_then(|row| row.get(0)).unwrap_or_default())
    }

    async fn run_prepared(&mut self, sql: &str) -> Outcome<()> {
        Ok(self.exec_drop(sql, ()).await?)
    }
}

macro_rules! ask_through_tokio_postgres {
    ($($connection:ty: $prepare:ident),*) => {$(
        impl Ask for $connection {
            async fn ask(&mut self, sql: &str) -> Outcome<String> {
                Ok(first_value(&Client::simple_query(self, sql).await?))
            }

            async fn run_prepared(&mut self, sql: &str) -> Outcome<()> {
                let statement = self.$prepare(sql).await?;
                Ok(Client::query(self, &statement, &[]).await.map(drop)?)
            }
        }
    )*};
}

ask_through_tokio_postgres!(
    AsyncPostgresConnection: prepare_cached,
    deadpool_postgres::Object: prepare_cached,
    bb8::PooledConnection<'static, bb8_postgres::PostgresConnectionManager<NoTls>>: prepare
);

macro_rules! ask_through_sqlx {
    ($($database:ty),*) => {$(
        impl Ask for PoolConnection<$database> {
            async fn ask(&mut self, sql: &str) -> Outcome<String> {
                let rows = sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(&mut **self).await?;
                let value = rows.first().map(|row| row.try_get_unchecked(0));
                Ok(value.transpose()?.unwrap_or_default())
            }

            async fn run_prepared(&mut self, sql: &str) -> Outcome<()> {
                Ok(sqlx::query(AssertSqlSafe(sql)).execute(&mut **self).await.map(drop)?)
            }
        }
    )*};
}

ask_through_sqlx!(sqlx::Postgres, sqlx::MySql);

fn first_value(messages: &[SimpleQueryMessage]) -> String {
    let value = messages.iter().find_map(|message| match message {
        SimpleQueryMessage::Row(row) => row.get(0),
        _ => None,
    });
    value.unwrap_or_default().to_owned()
}
