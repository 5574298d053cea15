//! The settings that every server factory has, which a `DataSourceConfig` shares.

use std::time::Duration;

#[cfg(feature = "_server")]
use pool_net::Credentials;
use pool_net::{CredentialsCallback, Secret};
use serde::{Deserialize, Serialize};

use crate::SessionReset;
#[cfg(feature = "_server")]
use crate::server::{FactoryError, Result};

/// A boxed future, as `after_connect` callbacks return.
pub type BoxFuture<'a, T> = std::pin::Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// See the setters of `ServerFactory` and `DataSourceConfig`.
#[derive(Clone)]
#[cfg_attr(not(feature = "_server"), allow(dead_code))]
pub struct Settings {
    pub username: Option<String>,
    pub password: Option<Secret>,
    pub credentials: Option<CredentialsCallback>,
    pub init_sql: Vec<String>,
    /// MySQL: what follows `SET`, from the URL.
    pub session_variables: Option<String>,
    pub validation_query: Option<String>,
    pub session_reset: SessionReset,
    pub isolation: Option<Isolation>,
    pub read_only: bool,
    pub schema: Option<String>,
    pub connect_timeout: Duration,
    pub query_timeout: Option<Duration>,
    pub abandoned_query_grace: Duration,
    pub statement_cache_size: usize,
    pub transaction_pooler: bool,
    /// For a data source, where MySQL counts rows and keeps time as the other databases do.
    pub portable: bool,
    pub tcp_keepalive: Option<Duration>,
    pub tcp_keepalive_interval: Duration,
    pub tcp_keepalive_retries: u32,
    pub tcp_user_timeout: Option<Duration>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            username: None,
            password: None,
            credentials: None,
            init_sql: Vec::new(),
            session_variables: None,
            validation_query: None,
            session_reset: SessionReset::default(),
            isolation: None,
            read_only: false,
            schema: None,
            connect_timeout: Duration::from_secs(5),
            query_timeout: None,
            abandoned_query_grace: Duration::from_millis(100),
            statement_cache_size: 100,
            transaction_pooler: false,
            portable: false,
            tcp_keepalive: Some(Duration::from_secs(60)),
            tcp_keepalive_interval: Duration::from_secs(10),
            tcp_keepalive_retries: 3,
            tcp_user_timeout: None,
        }
    }
}

impl Settings {
    /// The error names the first setting that breaks a rule.
    pub fn check(&self) -> Result<(), String> {
        let zeros = [
            ("connect_timeout", self.connect_timeout.is_zero()),
            ("query_timeout", self.query_timeout == Some(Duration::ZERO)),
            ("statement_cache_size", self.statement_cache_size == 0),
        ];
        if let Some((name, _)) = zeros.iter().find(|(_, is_zero)| *is_zero) {
            return Err(format!("{name} must not be zero"));
        }
        let of_the_session = [
            ("init_sql", !self.init_sql.is_empty()),
            ("schema", self.schema.is_some()),
            ("isolation", self.isolation.is_some()),
            ("read_only", self.read_only),
        ];
        match of_the_session.iter().find(|(_, is_set)| *is_set) {
            Some((name, _)) if self.transaction_pooler => Err(format!(
                "{name} cannot be used with transaction_pooler, because each transaction may get \
                 another session: set it on the server, for the role or the database"
            )),
            _ => Ok(()),
        }
    }
}

#[cfg(feature = "_server")]
impl Settings {
    /// Asks the callback, if there is one.
    pub async fn fresh_credentials(&self) -> Result<Option<Credentials>> {
        let Some(callback) = &self.credentials else {
            return Ok(None);
        };
        let failure = FactoryError::passing("the credentials callback failed");
        let fetched = callback.fetch().await;
        fetched.map(Some).map_err(|error| failure.caused_by(error))
    }

    /// Bounds one attempt to reach a server.
    pub async fn within_connect_timeout<T>(
        &self,
        attempt: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let limit = self.connect_timeout;
        let late = |_| FactoryError::fatal(format!("no answer within {limit:?} (connect_timeout)"));
        tokio::time::timeout(limit, attempt).await.map_err(late)?
    }
}

/// A transaction isolation level.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Isolation {
    /// `READ UNCOMMITTED`.
    ReadUncommitted,
    /// `READ COMMITTED`.
    ReadCommitted,
    /// `REPEATABLE READ`.
    RepeatableRead,
    /// `SERIALIZABLE`.
    Serializable,
}

#[cfg_attr(not(feature = "_server"), allow(dead_code))]
impl Isolation {
    pub(crate) fn sql(self) -> &'static str {
        match self {
            Self::ReadUncommitted => "READ UNCOMMITTED",
            Self::ReadCommitted => "READ COMMITTED",
            Self::RepeatableRead => "REPEATABLE READ",
            Self::Serializable => "SERIALIZABLE",
        }
    }
}
