//! The fields of a [`DataSourceConfig`], and how they combine with its URL.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use pool_core::{PoolConfig, serde_duration as duration};
use pool_net::{CredentialsCallback, Secret};
use serde::{Deserialize, Serialize};

use super::url::{ConnectionUrl, masked_sql, serialize_sql};
use crate::filter::{Filter, FilterSettings};
use crate::session::{AfterConnect, SessionReset, Settings};
use crate::sql::Isolation;

/// Declares each field once for the struct, its defaults, `Debug` and serde. A field under `shared`
/// is also one of the drivers' [`Settings`], and has its default there.
macro_rules! fields {
    (
        shared {$(
            $(#[doc = $doc:literal])+
            $(#[serde($($serde:tt)+)])?
            $shared:ident: $type:ty,
        )+}
        own {$(
            $(#[doc = $own_doc:literal])+
            $(#[serde($($own_serde:tt)+)])?
            $own:ident: $own_type:ty = $default:expr,
        )+}
    ) => {
        /// What a data source connects to, and how.
        ///
        /// Each setting is a field to read and a method to set, and a key for serde. Where the URL
        /// has a parameter for the same thing, a setting that you give wins.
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
        #[derive(Clone)]
        #[non_exhaustive]
        pub struct DataSourceConfig {
            /// `sqlite:`, `postgres://`, `postgresql://`, `mysql://` or `mariadb://`, with or
            /// without `jdbc:` in front.
            pub url: ConnectionUrl,
            $($(#[doc = $doc])+ pub $shared: $type,)+
            $($(#[doc = $own_doc])+ pub $own: $own_type,)+
            pub(crate) extras: Extras,
        }

        /// The derived serde code, which the public impls in `serialization` build on.
        #[derive(Serialize, Deserialize)]
        #[serde(remote = "DataSourceConfig", rename = "DataSourceConfig")]
        #[serde(default = "DataSourceConfig::blank", deny_unknown_fields)]
        pub(super) struct Fields {
            url: ConnectionUrl,
            $($(#[serde($($serde)+)])? $shared: $type,)+
            $($(#[serde($($own_serde)+)])? $own: $own_type,)+
            #[serde(skip)]
            extras: Extras,
        }

        impl DataSourceConfig {
            pub(super) fn blank() -> Self {
                let shared = Settings::default();
                Self {
                    url: ConnectionUrl::default(),
                    $($shared: shared.$shared,)+
                    $($own: $default,)+
                    extras: Extras::default(),
                }
            }

            /// Makes both sides agree. A setting that was given wins, and any other takes the value
            /// in `settings`, which the URL may have changed.
            pub(super) fn merge(&mut self, settings: &mut Settings) {
                let default = Settings::default();
                $(if self.$shared != default.$shared || self.extras.given.contains(stringify!($shared)) {
                    settings.$shared.clone_from(&self.$shared);
                } else {
                    self.$shared.clone_from(&settings.$shared);
                })+
                self.merge_sqlite(settings, &default);
            }
        }

        impl Fields {
            pub(super) const NAMES: &[&str] = &["url", $(stringify!($shared),)+ $(stringify!($own),)+];
        }

        impl fmt::Debug for DataSourceConfig {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let mut shown = self.clone();
                shown.init_sql = masked_sql(&self.init_sql).into_iter().map(Into::into).collect();
                f.debug_struct("DataSourceConfig")
                    .field("url", &shown.url)
                    $(.field(stringify!($shared), &shown.$shared))+
                    $(.field(stringify!($own), &shown.$own))+
                    .finish_non_exhaustive()
            }
        }
    };
}

/// What a configuration holds besides its public fields.
#[derive(Clone, Default)]
pub(crate) struct Extras {
    /// The settings that were given, and so win over the URL even at their default values.
    pub given: BTreeSet<String>,
    pub credentials: Option<CredentialsCallback>,
    pub after_connect: Option<AfterConnect>,
    pub filters: Vec<Arc<dyn Filter>>,
}

impl DataSourceConfig {
    /// The drivers' settings, before the URL is read.
    pub(super) fn settings(&self) -> Settings {
        let mut settings = Settings {
            for_data_source: true,
            credentials: self.extras.credentials.clone(),
            after_connect: self.extras.after_connect.clone(),
            ..Settings::default()
        };
        self.clone().merge(&mut settings);
        settings
    }

    fn merge_sqlite(&mut self, settings: &mut Settings, default: &Settings) {
        if self.busy_timeout == default.busy_timeout && !self.extras.given.contains("busy_timeout")
        {
            self.busy_timeout = settings.busy_timeout;
        }
        // A URL that asks for another journal mode, or for memory, rules write-ahead logging out.
        self.wal &= settings.wal;
        (settings.busy_timeout, settings.wal) = (self.busy_timeout, self.wal);
    }
}

fields! {
    shared {
        /// The user to log in as. Default: the URL's.
        username: Option<String>,

        /// The password, as it is: nothing in it needs escaping. Default: the URL's.
        password: Option<Secret>,

        /// The one schema (on MySQL, the database) in which names are looked up. Default: the
        /// URL's or the server's.
        schema: Option<String>,

        /// The isolation level of transactions that name none. Default: the server's.
        isolation: Option<Isolation>,

        /// Refuse writes. On a server, a transaction may still ask for them. Default: false.
        read_only: bool,

        /// Statements to run on each new or reset connection.
        #[serde(serialize_with = "serialize_sql")]
        init_sql: Vec<String>,

        /// A statement to validate a server's connections with. Default: the protocol's ping.
        validation_query: Option<String>,

        /// Bounds the attempt on each host, up to the end of the login. Default: 5 s.
        #[serde(with = "duration")]
        connect_timeout: Duration,

        /// Stops a statement that runs for longer. Default: none.
        #[serde(with = "duration::optional")]
        query_timeout: Option<Duration>,

        /// How long a query that its borrower abandoned may go on. Default: 100 ms.
        #[serde(with = "duration")]
        abandoned_query_grace: Duration,

        /// How long a connection is silent before TCP probes it. Default: 60 s.
        #[serde(with = "duration::optional")]
        tcp_keepalive: Option<Duration>,

        /// How many prepared statements each connection keeps, at least one. Default: 100.
        statement_cache_size: usize,

        /// When to reset a returned connection's session. Default: when it is dirty.
        session_reset: SessionReset,

        /// The URL leads to a pooler, such as PgBouncer, that may give each transaction another
        /// session. No named statements or session resets are used, and `init_sql`, `schema`,
        /// `isolation` and `read_only` are refused. Default: false.
        transaction_pooler: bool,
    }
    own {
        /// Open the source without trying the database. Default: false, so a wrong address or
        /// password shows at once.
        lazy_start: bool = false,

        /// SQLite: how long a statement waits for another connection's lock. Default: 5 s.
        #[serde(with = "duration")]
        busy_timeout: Duration = Settings::default().busy_timeout,

        /// SQLite: switch a file to write-ahead logging. Default: true.
        wal: bool = Settings::default().wal,

        /// Keep statistics for each statement. Default: true.
        sql_stats: bool = true,

        /// The most statements that have statistics at once. Default: 1000.
        sql_stats_max_size: usize = FilterSettings::DEFAULT_MAX_STATEMENTS,

        /// Log each statement that takes this long. Default: 3 s.
        #[serde(with = "duration::optional")]
        slow_sql_threshold: Option<Duration> = FilterSettings::default().slow_threshold,

        /// Put parameter values, which may be private, in that log. Default: false.
        log_slow_sql_parameters: bool = false,

        /// The pool's size, waits, checks and ages.
        pool: PoolConfig = PoolConfig::default(),
    }
}
