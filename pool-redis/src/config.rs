//! Where the server is and how to log in.

use std::fmt;
use std::time::Duration;

use pool_core::BoxError;
use pool_net::{Credentials, CredentialsCallback};
use redis::{
    ClientTlsConfig, ConnectionAddr, ConnectionInfo, ErrorKind, IntoConnectionInfo,
    RedisConnectionInfo, RedisResult, TlsCertificates,
};

use crate::error;
use crate::transport::tls::Tls;

/// The settings of a Redis factory. The factory checks them when it is made.
///
/// ```
/// use std::time::Duration;
/// use pool_redis::{RedisConfig, RedisFactory};
///
/// let config = RedisConfig::new("redis://app:secret@cache.example.com/2?protocol=resp3")?
///     .response_timeout(Duration::from_secs(2));
/// let factory = RedisFactory::with_config(config)?;
/// assert!(!format!("{factory:?}").contains("secret"));
/// # Ok::<(), redis::RedisError>(())
/// ```
#[derive(Clone)]
pub struct RedisConfig {
    pub(crate) server: ConnectionInfo,
    pub(crate) sentinels: Vec<ConnectionInfo>,
    pub(crate) seeds: Vec<ConnectionInfo>,
    pub(crate) certificates: TlsCertificates,
    pub(crate) connect_timeout: Duration,
    pub(crate) response_timeout: Duration,
    credentials: Option<CredentialsCallback>,
}

impl RedisConfig {
    /// Starts from a URL in one of these forms, where `valkey` may stand for `redis`:
    ///
    /// - `redis://[[user]:password@]host[:port][/database][?protocol=resp3]`
    /// - `rediss://...`, the same over TLS
    /// - `redis+unix:///path[?db=2][&user=app][&pass=secret][&protocol=resp3]`
    ///
    /// # Errors
    ///
    /// If the URL is malformed. The error does not quote it.
    pub fn new(url: impl AsRef<str>) -> RedisResult<Self> {
        Ok(Self {
            server: parse(url.as_ref())?,
            sentinels: Vec::new(),
            seeds: Vec::new(),
            certificates: TlsCertificates {
                client_tls: None,
                root_cert: None,
            },
            connect_timeout: Duration::from_secs(3),
            response_timeout: Duration::from_secs(30),
            credentials: None,
        })
    }

    /// Finds the primary through these sentinels, and follows it when it changes. The host in the
    /// URL given to [`new`](Self::new) is then the name of the service. Each sentinel's URL carries
    /// its own login.
    ///
    /// ```
    /// let config = pool_redis::RedisConfig::new("redis://:secret@mymaster/2")?
    ///     .sentinels(["redis://s1.example.com:26379", "redis://s2.example.com:26379"])?;
    /// # Ok::<(), redis::RedisError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If there is no URL, or one is malformed.
    pub fn sentinels(mut self, urls: impl IntoIterator<Item: AsRef<str>>) -> RedisResult<Self> {
        self.sentinels = parse_all(urls)?;
        if self.sentinels.is_empty() {
            return Err(error::config("invalid sentinels", "the list is empty"));
        }
        Ok(self)
    }

    /// Names further nodes of a cluster, to ask when the one given to [`new`](Self::new) is down.
    /// Only their addresses are used.
    ///
    /// # Errors
    ///
    /// If a URL is malformed.
    #[cfg(feature = "cluster")]
    pub fn seeds(mut self, urls: impl IntoIterator<Item: AsRef<str>>) -> RedisResult<Self> {
        self.seeds = parse_all(urls)?;
        Ok(self)
    }

    /// Asks for the login before each new connection, in place of the URL's, as rotating tokens
    /// need. Under an async factory the callback should not block.
    #[must_use]
    pub fn credentials(
        self,
        fetch: impl Fn() -> Result<Credentials, BoxError> + Send + Sync + 'static,
    ) -> Self {
        self.async_credentials(move || std::future::ready(fetch()))
    }

    /// The same as [`credentials`](Self::credentials), for a callback that awaits. A blocking
    /// factory runs it outside any runtime.
    #[must_use]
    pub fn async_credentials<F>(mut self, fetch: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Credentials, BoxError>> + Send + 'static,
    {
        self.credentials = Some(CredentialsCallback::new(fetch));
        self
    }

    /// Trusts these certificates, in PEM, and no others. Default: the system's.
    #[must_use]
    pub fn root_certificates(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.certificates.root_cert = Some(pem.into());
        self
    }

    /// Presents this certificate chain and its key, both in PEM, to the server. Default: none.
    #[must_use]
    pub fn client_certificate(
        mut self,
        chain: impl Into<Vec<u8>>,
        key: impl Into<Vec<u8>>,
    ) -> Self {
        self.certificates.client_tls = Some(ClientTlsConfig {
            client_cert: chain.into(),
            client_key: key.into(),
        });
        self
    }

    /// Bounds each step of connecting, and each of the pool's own commands. Default: 3 s.
    #[must_use]
    pub fn connect_timeout(mut self, timeout: Duration) -> Self {
        self.connect_timeout = timeout;
        self
    }

    /// Bounds the wait for each reply, beyond the time for which the command itself asks to block:
    /// `BLPOP key 60` gets a minute more, and `BLPOP key 0` has no limit. Default: 30 s.
    #[must_use]
    pub fn response_timeout(mut self, timeout: impl Into<Option<Duration>>) -> Self {
        self.response_timeout = timeout.into().unwrap_or(Duration::MAX);
        self
    }

    /// Checks the settings, and prepares TLS if any address uses it.
    pub(crate) fn prepare(&self) -> RedisResult<Tls> {
        for (name, timeout) in [
            ("invalid connect_timeout", self.connect_timeout),
            ("invalid response_timeout", self.response_timeout),
        ] {
            if timeout.is_zero() {
                return Err(error::config(name, "it must be above zero"));
            }
        }

        let mut uses_tls = false;
        for node in [&self.server].into_iter().chain(&self.sentinels) {
            if let ConnectionAddr::TcpTls { insecure, .. } = node.addr() {
                if *insecure {
                    let advice = "trust the server's certificate with root_certificates";
                    return Err(error::config("#insecure is not supported", advice));
                }
                uses_tls = true;
            }
        }
        if uses_tls {
            Tls::new(&self.certificates)
        } else if self.certificates.root_cert.is_some() || self.certificates.client_tls.is_some() {
            let advice = "use a rediss:// URL";
            Err(error::config("certificates are set but TLS is off", advice))
        } else {
            Ok(Tls::default())
        }
    }

    /// The database, protocol and login for the next connection.
    pub(crate) async fn login(&self) -> RedisResult<RedisConnectionInfo> {
        let login = self.server.redis_settings().clone();
        let Some(callback) = &self.credentials else {
            return Ok(login);
        };
        let credentials = callback.fetch().await.map_err(|why| {
            let what = "the credentials callback failed";
            (ErrorKind::Client, what, why.to_string())
        })?;
        let login = login.set_username(credentials.user());
        Ok(login.set_password(credentials.password().expose()))
    }
}

fn parse(url: &str) -> RedisResult<ConnectionInfo> {
    let advice = "write redis://[[user]:password@]host[:port][/database], or the same with \
        rediss://, and percent-encode special characters in the password";
    redis::parse_redis_url(url)
        .ok_or_else(|| error::config("the Redis URL did not parse", advice))?
        .into_connection_info()
}

fn parse_all(urls: impl IntoIterator<Item: AsRef<str>>) -> RedisResult<Vec<ConnectionInfo>> {
    urls.into_iter().map(|url| parse(url.as_ref())).collect()
}

/// The output leaves the login out, because it holds the password.
impl fmt::Debug for RedisConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisConfig")
            .field("address", &self.server.addr().to_string())
            .field("database", &self.server.redis_settings().db())
            .finish_non_exhaustive()
    }
}
