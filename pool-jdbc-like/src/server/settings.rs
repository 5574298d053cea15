//! The settings that every server factory has.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use pool_core::BoxError;

use super::{BoxFuture, FactoryError, Result};
use crate::SessionReset;

type CredentialSource = dyn Fn() -> BoxFuture<'static, Result<Credentials, BoxError>> + Send + Sync;

/// See the setters of [`ServerFactory`](super::ServerFactory).
#[derive(Clone)]
pub struct Settings {
    pub credentials: Option<Arc<CredentialSource>>,
    pub init_sql: Vec<String>,
    pub validation_query: Option<String>,
    pub session_reset: SessionReset,
    pub isolation: Option<Isolation>,
    pub read_only: bool,
    pub schema: Option<String>,
    pub connect_timeout: Duration,
    pub query_timeout: Option<Duration>,
    pub abandoned_query_grace: Duration,
    pub statement_cache_size: usize,
    pub tcp_keepalive: Option<Duration>,
    pub tcp_keepalive_interval: Duration,
    pub tcp_keepalive_retries: u32,
    pub tcp_user_timeout: Option<Duration>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            credentials: None,
            init_sql: Vec::new(),
            validation_query: None,
            session_reset: SessionReset::default(),
            isolation: None,
            read_only: false,
            schema: None,
            connect_timeout: Duration::from_secs(5),
            query_timeout: None,
            abandoned_query_grace: Duration::from_millis(100),
            statement_cache_size: 100,
            tcp_keepalive: Some(Duration::from_secs(60)),
            tcp_keepalive_interval: Duration::from_secs(10),
            tcp_keepalive_retries: 3,
            tcp_user_timeout: None,
        }
    }
}

impl Settings {
    pub fn check(&self) -> Result<()> {
        let zeros = [
            ("connect_timeout", self.connect_timeout.is_zero()),
            ("query_timeout", self.query_timeout == Some(Duration::ZERO)),
            ("statement_cache_size", self.statement_cache_size == 0),
        ];
        match zeros.iter().find(|(_, is_zero)| *is_zero) {
            Some((name, _)) => Err(FactoryError::permanent(format!("{name} must not be zero"))),
            None => Ok(()),
        }
    }

    /// Asks the callback, if there is one.
    pub async fn fresh_credentials(&self) -> Result<Option<Credentials>> {
        let Some(source) = &self.credentials else {
            return Ok(None);
        };
        let failure = FactoryError::passing("the credentials callback failed");
        let credentials = source().await.map_err(|error| failure.caused_by(error))?;
        Ok(Some(credentials))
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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

/// A user name and a password or token, for one new connection.
#[derive(Clone)]
pub struct Credentials {
    pub(crate) user: String,
    pub(crate) password: String,
}

impl Credentials {
    /// Credentials that replace those in the URL.
    pub fn new(user: impl Into<String>, password: impl Into<String>) -> Self {
        Self {
            user: user.into(),
            password: password.into(),
        }
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials")
            .field("user", &self.user)
            .finish_non_exhaustive()
    }
}
