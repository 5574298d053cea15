//! The settings of a connection. Factories and data sources both fill in this one model.

use std::any::{Any, type_name};
use std::sync::Arc;
use std::time::Duration;

use pool_core::BoxError;
use pool_net::{Credentials, CredentialsCallback, Secret};

use super::{FactoryError, Result, SessionReset};
use crate::sql::Isolation;

/// A boxed future, as `after_connect` callbacks return.
pub type BoxFuture<'a, T> = std::pin::Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// The settings of a connection, as a driver gets them. Each field is explained at the method of
/// the same name on [`DataSourceConfig`](crate::DataSourceConfig).
///
/// The pool applies those about the session's state. A driver applies the login, the timeouts, the
/// statement cache and the TCP settings.
#[derive(Clone)]
#[non_exhaustive]
#[expect(missing_docs, reason = "DataSourceConfig documents each field")]
pub struct Settings {
    pub username: Option<String>,
    pub password: Option<Secret>,
    pub schema: Option<String>,
    pub isolation: Option<Isolation>,
    pub read_only: bool,
    pub init_sql: Vec<String>,
    pub validation_query: Option<String>,
    pub session_reset: SessionReset,
    pub connect_timeout: Duration,
    pub query_timeout: Option<Duration>,
    pub abandoned_query_grace: Duration,
    pub statement_cache_size: usize,
    pub transaction_pooler: bool,
    pub tcp_keepalive: Option<Duration>,
    pub busy_timeout: Duration,
    pub wal: bool,
    pub(crate) credentials: Option<CredentialsCallback>,
    pub(crate) after_connect: Option<AfterConnect>,
    /// The connections serve a data source, which gives the same answers on every database. So
    /// MySQL counts matched rows, for example, and sessions keep time in UTC.
    pub(crate) for_data_source: bool,
    // Only a URL sets the rest.
    /// On MySQL, the assignments that follow `SET`.
    pub(crate) session_variables: Option<String>,
    pub(crate) tcp_keepalive_interval: Duration,
    pub(crate) tcp_keepalive_retries: u32,
    pub(crate) tcp_user_timeout: Option<Duration>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            username: None,
            password: None,
            schema: None,
            isolation: None,
            read_only: false,
            init_sql: Vec::new(),
            validation_query: None,
            session_reset: SessionReset::default(),
            connect_timeout: Duration::from_secs(5),
            query_timeout: None,
            abandoned_query_grace: Duration::from_millis(100),
            statement_cache_size: 100,
            transaction_pooler: false,
            tcp_keepalive: Some(Duration::from_secs(60)),
            busy_timeout: Duration::from_secs(5),
            wal: true,
            credentials: None,
            after_connect: None,
            for_data_source: false,
            session_variables: None,
            tcp_keepalive_interval: Duration::from_secs(10),
            tcp_keepalive_retries: 3,
            tcp_user_timeout: None,
        }
    }
}

impl Settings {
    /// Asks the `credentials` callback, if there is one. Its answer wins over any other login.
    ///
    /// # Errors
    ///
    /// If the callback fails.
    pub async fn fresh_credentials(&self) -> Result<Option<Credentials>> {
        let Some(callback) = &self.credentials else {
            return Ok(None);
        };
        let failure = FactoryError::transient("the credentials callback failed");
        let fetched = callback.fetch().await;
        fetched.map(Some).map_err(|error| failure.caused_by(error))
    }

    /// Bounds one attempt to reach a server.
    pub(crate) async fn within_connect_timeout<T>(
        &self,
        attempt: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let limit = self.connect_timeout;
        let late = |_| FactoryError::fatal(format!("no answer within {limit:?} (connect_timeout)"));
        tokio::time::timeout(limit, attempt).await.map_err(late)?
    }

    /// The error names the first setting that breaks a rule.
    pub(crate) fn check(&self) -> Result<(), String> {
        let zeros = [
            ("connect_timeout", self.connect_timeout.is_zero()),
            ("query_timeout", self.query_timeout == Some(Duration::ZERO)),
            ("statement_cache_size", self.statement_cache_size == 0),
        ];
        if let Some((name, _)) = zeros.iter().find(|(_, is_zero)| *is_zero) {
            return Err(format!("{name} must not be zero"));
        }
        let has_callback = self.for_data_source && self.after_connect.is_some();
        let of_the_session = [
            ("init_sql", !self.init_sql.is_empty()),
            ("schema", self.schema.is_some()),
            ("isolation", self.isolation.is_some()),
            ("read_only", self.read_only),
            ("after_connect", has_callback),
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

type Callback<N> = Box<dyn Fn(&mut N) -> BoxFuture<'_, Result<(), BoxError>> + Send + Sync>;

/// A callback on some driver's own connection. A data source learns its driver from the URL, so
/// the type is checked at run time.
#[derive(Clone)]
pub struct AfterConnect {
    callback: Arc<dyn Any + Send + Sync>,
    takes: &'static str,
}

impl AfterConnect {
    pub fn new<N: 'static>(
        callback: impl Fn(&mut N) -> BoxFuture<'_, Result<(), BoxError>> + Send + Sync + 'static,
    ) -> Self {
        Self {
            callback: Arc::new(Box::new(callback) as Callback<N>),
            takes: type_name::<N>(),
        }
    }

    /// Fails unless the callback takes this type of connection.
    pub fn for_native<N: 'static>(&self) -> Result<&Callback<N>> {
        self.callback.downcast_ref().ok_or_else(|| {
            let (takes, gives) = (self.takes, type_name::<N>());
            FactoryError::permanent(format!(
                "after_connect takes a `{takes}`, but this URL's driver has a `{gives}`"
            ))
        })
    }

    pub async fn call<N: 'static>(&self, native: &mut N) -> Result<()> {
        let failed = |error| FactoryError::transient("after_connect failed").caused_by(error);
        self.for_native()?(native).await.map_err(failed)
    }
}
