//! A data source's settings: the one model, and the factory that it describes.

mod error;
mod factory;
#[cfg(feature = "config")]
mod load;
#[cfg(any(feature = "config", feature = "mysql"))]
mod script;
mod secret;
#[cfg(feature = "sqlite")]
mod sqlite_url;

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use pool_core::{BoxError, PoolConfig, serde_duration as duration};
use pool_net::{Credentials, CredentialsCallback, Secret};
use serde::{Deserialize, Serialize};

pub use error::ConfigError;
pub use factory::Database;
#[cfg(feature = "config")]
pub use load::{ConfigFormat, ConfigLoader, ConfigSources};
#[cfg(any(feature = "config", feature = "mysql"))]
pub(crate) use script::split_statements;
pub use secret::ConnectionUrl;

use crate::settings::Settings;
use crate::{Filter, Isolation, SessionReset};

/// Declares each setting once: its field and its setter, which is left out if it has no `from`.
/// A setting in `shared` is a field of the factories' [`Settings`], and has its default there.
macro_rules! settings {
    (
        own {$(
            $(#[doc = $own_doc:literal])+
            $(#[serde($($own_serde:tt)+)])?
            $own:ident: $own_type:ty = $default:expr, from $own_argument:ty;
        )+}
        shared {$(
            $(#[doc = $doc:literal])+
            $(#[serde($($serde:tt)+)])?
            $shared:ident: $type:ty $(, from $argument:ty)?;
        )+}
    ) => {
        /// What a data source connects to, and how.
        ///
        /// Each setting is a field to read and a method to set. Where the URL has a parameter for
        /// the same thing, the setting wins, if its method or a `ConfigLoader` set it or its field is
        /// not at the default.
        ///
        /// ```
        /// # use std::time::Duration;
        /// # use pool_core::PoolConfig;
        /// # use pool_jdbc_like::DataSourceConfig;
        /// let config = DataSourceConfig::new("postgres://db/shop")
        ///     .username("app")
        ///     .password("hunter2")
        ///     .query_timeout(Duration::from_secs(10))
        ///     .pool(PoolConfig::default().max_active(20));
        /// assert!(!format!("{config:?}").contains("hunter2"));
        /// ```
        ///
        /// With serde it follows the rules of [`PoolConfig`], and secrets are written as `***`.
        #[derive(Clone, Serialize, Deserialize)]
        #[serde(default = "DataSourceConfig::blank", deny_unknown_fields)]
        #[non_exhaustive]
        pub struct DataSourceConfig {
            /// `sqlite:`, `postgres://`, `postgresql://`, `mysql://` or `mariadb://`, with or
            /// without `jdbc:` in front.
            pub url: ConnectionUrl,
            $($(#[doc = $doc])+ $(#[serde($($serde)+)])? pub $shared: $type,)+
            $($(#[doc = $own_doc])+ $(#[serde($($own_serde)+)])? pub $own: $own_type,)+
            /// The settings that were given, though perhaps at their defaults.
            #[serde(skip)]
            stated: BTreeSet<&'static str>,
            #[serde(skip)]
            credentials: Option<CredentialsCallback>,
            #[serde(skip)]
            pub(crate) filters: Vec<Arc<dyn Filter>>,
        }

        impl DataSourceConfig {
            fn blank() -> Self {
                let shared = Settings::default();
                Self {
                    url: ConnectionUrl::default(),
                    $($shared: shared.$shared,)+
                    $($own: $default,)+
                    stated: BTreeSet::new(),
                    credentials: None,
                    filters: Vec::new(),
                }
            }

            $(setter!($(#[doc = $own_doc])+ $own, $own_argument);)+
            $(setter!($(#[doc = $doc])+ $shared $(, $argument)?);)+

            /// Copies the shared settings that were given.
            fn write_to(&self, settings: &mut Settings) {
                let default = Settings::default();
                $(if self.$shared != default.$shared || self.stated.contains(stringify!($shared)) {
                    settings.$shared.clone_from(&self.$shared);
                })+
                settings.credentials.clone_from(&self.credentials);
            }

            #[cfg(feature = "_server")]
            fn read_from(&mut self, settings: &Settings) {
                $(self.$shared.clone_from(&settings.$shared);)+
            }
        }

        impl fmt::Debug for DataSourceConfig {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let mut shown = self.clone();
                let init_sql = secret::masked_sql(&self.init_sql);
                shown.init_sql = init_sql.into_iter().map(Into::into).collect();
                f.debug_struct("DataSourceConfig")
                    .field("url", &shown.url)
                    $(.field(stringify!($shared), &shown.$shared))+
                    $(.field(stringify!($own), &shown.$own))+
                    .finish_non_exhaustive()
            }
        }
    };
}

macro_rules! setter {
    ($(#[$doc:meta])+ $name:ident) => {};
    ($(#[$doc:meta])+ $name:ident, $argument:ty) => {
        $(#[$doc])+
        #[must_use]
        pub fn $name(mut self, value: $argument) -> Self {
            self.$name = value.into();
            self.stated.insert(stringify!($name));
            self
        }
    };
}

settings! {
    own {
        /// Open the source without trying the database. Default: false, so a wrong address or
        /// password shows at once.
        lazy_start: bool = false, from bool;

        /// SQLite: how long a statement waits for another connection's lock. Default: 5 s.
        #[serde(with = "duration")]
        busy_timeout: Duration = Duration::from_secs(5), from Duration;

        /// SQLite: switch a file to write-ahead logging. Default: true.
        wal: bool = true, from bool;

        /// Keep statistics for each statement. Default: true.
        sql_stats: bool = true, from bool;

        /// The most statements that have statistics at once. Default: 1000.
        sql_stats_max_size: usize = 1000, from usize;

        /// Log each statement that takes this long. Default: 3 s.
        #[serde(with = "duration::optional")]
        slow_sql_threshold: Option<Duration> = Some(Duration::from_secs(3)),
            from impl Into<Option<Duration>>;

        /// Put parameter values, which may be private, in that log. Default: false.
        log_slow_sql_parameters: bool = false, from bool;

        /// The pool's size, waits, checks and ages.
        pool: PoolConfig = PoolConfig::default(), from PoolConfig;
    }
    shared {
        /// The user to log in as. Default: the URL's.
        username: Option<String>;

        /// The password, as it is: nothing in it needs escaping. Default: the URL's.
        password: Option<Secret>;

        /// The one schema (on MySQL, the database) in which names are looked up. Default: the
        /// URL's or the server's.
        schema: Option<String>;

        /// The isolation level of transactions that name none. Default: the server's.
        isolation: Option<Isolation>, from impl Into<Option<Isolation>>;

        /// Refuse writes, unless a transaction asks for them. Default: false.
        read_only: bool, from bool;

        /// Statements to run on each new or reset connection.
        #[serde(serialize_with = "secret::serialize_sql")]
        init_sql: Vec<String>;

        /// A statement to validate a server's connections with. Default: the protocol's ping.
        validation_query: Option<String>;

        /// Bounds the attempt on each host, up to the end of the login. Default: 5 s.
        #[serde(with = "duration")]
        connect_timeout: Duration, from Duration;

        /// Stops a statement that runs for longer. Default: none.
        #[serde(with = "duration::optional")]
        query_timeout: Option<Duration>, from impl Into<Option<Duration>>;

        /// How long a query that its borrower abandoned may go on. Default: 100 ms.
        #[serde(with = "duration")]
        abandoned_query_grace: Duration, from Duration;

        /// How long a connection is silent before TCP probes it. Default: 60 s.
        #[serde(with = "duration::optional")]
        tcp_keepalive: Option<Duration>, from impl Into<Option<Duration>>;

        /// How many prepared statements each connection keeps, at least one. Default: 100.
        statement_cache_size: usize, from usize;

        /// When to reset a returned connection's session. Default: when it is dirty.
        session_reset: SessionReset, from SessionReset;

        /// The URL leads to a pooler, such as PgBouncer, that may give each transaction another
        /// session. No named statements or session resets are used, and `init_sql`, `schema`,
        /// `isolation` and `read_only` are refused. Default: false.
        transaction_pooler: bool, from bool;
    }
}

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
        self.credentials = Some(CredentialsCallback::new(callback));
        self
    }

    /// Adds a filter, which sees each statement before and after it runs, and may refuse it.
    #[must_use]
    pub fn filter(mut self, filter: impl Filter) -> Self {
        self.filters.push(Arc::new(filter));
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
}
