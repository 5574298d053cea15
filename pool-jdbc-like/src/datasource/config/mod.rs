//! A data source's settings: `model` has the fields, and this file their methods.

mod driver;
mod error;
mod model;
mod serialization;
mod url;

use std::sync::Arc;
use std::time::Duration;

use pool_core::{BoxError, PoolConfig};
use pool_net::{Credentials, CredentialsCallback};

pub use error::ConfigError;
pub use model::DataSourceConfig;
pub use url::{ConnectionUrl, sets_password};

use crate::filter::Filter;
use crate::session::{AfterConnect, BoxFuture, SessionReset};
use crate::sql::Isolation;

impl DataSourceConfig {
    /// The default settings for the database at this URL. Nothing is checked yet.
    pub fn new(url: impl Into<String>) -> Self {
        Self {
            url: url.into().into(),
            ..Self::blank()
        }
    }

    /// The user to log in as. Default: the URL's.
    #[must_use]
    pub fn username(mut self, name: impl Into<String>) -> Self {
        self.username = Some(name.into());
        self
    }

    /// The password, as it is: nothing in it needs escaping. Default: the URL's.
    #[must_use]
    pub fn password(mut self, password: impl Into<String>) -> Self {
        self.password = Some(password.into().into());
        self
    }

    /// Sets a callback that gives the user and the password for each new connection to a server,
    /// such as a token that expires. It wins over `username`, `password` and the URL.
    #[must_use]
    pub fn credentials<F>(mut self, callback: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Credentials, BoxError>> + Send + 'static,
    {
        self.extras.credentials = Some(CredentialsCallback::new(callback));
        self
    }

    /// Sets a callback that runs after the init SQL, on each new or reset connection. It gets the
    /// driver's own connection: a `rusqlite::Connection`, a `tokio_postgres::Client` or a
    /// `mysql_async::Conn`. Opening the source fails if that is not the type for its URL.
    ///
    /// ```
    /// # use pool_jdbc_like::{DataSource, DataSourceConfig, rusqlite};
    /// let config = DataSourceConfig::new("sqlite::memory:").after_connect(
    ///     |native: &mut rusqlite::Connection| {
    ///         Box::pin(async move { Ok(native.create_collation("reverse", |a, b| b.cmp(a))?) })
    ///     },
    /// );
    /// let mut conn = DataSource::new(config)?.get_connection()?;
    /// assert!(conn.query_one("SELECT 'b' < 'a' COLLATE reverse", ())?.get::<bool>(0)?);
    /// # Ok::<(), pool_jdbc_like::Error>(())
    /// ```
    #[must_use]
    pub fn after_connect<N: 'static, F>(mut self, callback: F) -> Self
    where
        F: Fn(&mut N) -> BoxFuture<'_, Result<(), BoxError>> + Send + Sync + 'static,
    {
        self.extras.after_connect = Some(AfterConnect::new(callback));
        self
    }

    /// Adds a filter, which sees each statement before and after it runs, and may refuse it.
    #[must_use]
    pub fn filter(mut self, filter: impl Filter) -> Self {
        self.extras.filters.push(Arc::new(filter));
        self
    }

    /// The one schema (on MySQL, the database) in which names are looked up. It is a name, not SQL.
    #[must_use]
    pub fn schema(mut self, name: impl Into<String>) -> Self {
        self.schema = Some(name.into());
        self
    }

    /// Adds statements to run on each new or reset connection.
    #[must_use]
    pub fn init_sql(mut self, sql: impl Into<String>) -> Self {
        self.init_sql.push(sql.into());
        self
    }

    /// A statement to validate a server's connections with. Default: the protocol's ping.
    #[must_use]
    pub fn validation_query(mut self, sql: impl Into<String>) -> Self {
        self.validation_query = Some(sql.into());
        self
    }

    /// The isolation level of transactions that name none. Default: the server's.
    #[must_use]
    pub fn isolation(mut self, value: impl Into<Option<Isolation>>) -> Self {
        self.isolation = value.into();
        self.given("isolation")
    }

    /// Refuse writes. On a server, a transaction may still ask for them. Default: false.
    #[must_use]
    pub fn read_only(mut self, value: bool) -> Self {
        self.read_only = value;
        self.given("read_only")
    }

    /// Bounds the attempt on each host, up to the end of the login. Default: 5 s.
    #[must_use]
    pub fn connect_timeout(mut self, value: Duration) -> Self {
        self.connect_timeout = value;
        self.given("connect_timeout")
    }

    /// Stops a statement that runs for longer. Default: none.
    #[must_use]
    pub fn query_timeout(mut self, value: impl Into<Option<Duration>>) -> Self {
        self.query_timeout = value.into();
        self.given("query_timeout")
    }

    /// How long a query that its borrower abandoned may go on. Default: 100 ms.
    #[must_use]
    pub fn abandoned_query_grace(mut self, value: Duration) -> Self {
        self.abandoned_query_grace = value;
        self.given("abandoned_query_grace")
    }

    /// How long a connection is silent before TCP probes it. Default: 60 s.
    #[must_use]
    pub fn tcp_keepalive(mut self, value: impl Into<Option<Duration>>) -> Self {
        self.tcp_keepalive = value.into();
        self.given("tcp_keepalive")
    }

    /// How many prepared statements each connection keeps, at least one. Default: 100.
    #[must_use]
    pub fn statement_cache_size(mut self, value: usize) -> Self {
        self.statement_cache_size = value;
        self.given("statement_cache_size")
    }

    /// When to reset a returned connection's session. Default: when it is dirty.
    #[must_use]
    pub fn session_reset(mut self, value: SessionReset) -> Self {
        self.session_reset = value;
        self.given("session_reset")
    }

    /// The URL leads to a pooler, such as PgBouncer, that may give each transaction another
    /// session. No named statements or session resets are used, and `init_sql`, `schema`,
    /// `isolation` and `read_only` are refused. Default: false.
    #[must_use]
    pub fn transaction_pooler(mut self, value: bool) -> Self {
        self.transaction_pooler = value;
        self.given("transaction_pooler")
    }

    /// Open the source without trying the database. Default: false, so a wrong address or
    /// password shows at once.
    #[must_use]
    pub fn lazy_start(mut self, value: bool) -> Self {
        self.lazy_start = value;
        self
    }

    /// SQLite: how long a statement waits for another connection's lock. Default: 5 s.
    #[must_use]
    pub fn busy_timeout(mut self, value: Duration) -> Self {
        self.busy_timeout = value;
        self.given("busy_timeout")
    }

    /// SQLite: switch a file to write-ahead logging. Default: true.
    #[must_use]
    pub fn wal(mut self, value: bool) -> Self {
        self.wal = value;
        self
    }

    /// Keep statistics for each statement. Default: true.
    #[must_use]
    pub fn sql_stats(mut self, value: bool) -> Self {
        self.sql_stats = value;
        self
    }

    /// The most statements that have statistics at once. Default: 1000.
    #[must_use]
    pub fn sql_stats_max_size(mut self, value: usize) -> Self {
        self.sql_stats_max_size = value;
        self
    }

    /// Log each statement that takes this long. Default: 3 s.
    #[must_use]
    pub fn slow_sql_threshold(mut self, value: impl Into<Option<Duration>>) -> Self {
        self.slow_sql_threshold = value.into();
        self
    }

    /// Put parameter values, which may be private, in that log. Default: false.
    #[must_use]
    pub fn log_slow_sql_parameters(mut self, value: bool) -> Self {
        self.log_slow_sql_parameters = value;
        self
    }

    /// The pool's size, waits, checks and ages.
    #[must_use]
    pub fn pool(mut self, value: PoolConfig) -> Self {
        self.pool = value;
        self
    }

    fn given(mut self, name: &str) -> Self {
        self.extras.given.insert(name.into());
        self
    }
}
