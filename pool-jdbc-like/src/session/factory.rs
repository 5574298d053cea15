//! The factory for any [`Session`]: its settings, and the pool's two factory traits.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use pool_core::{AsyncPooledObjectFactory, BoxError, Condition, Interrupter, PooledObjectFactory};
use pool_net::{Credentials, CredentialsCallback};

use super::{
    AfterConnect, Blocking, BoxFuture, FactoryError, Lifecycle, PrivateRuntime, ResetCounts,
    Result, Session, SessionReset, Settings,
};
use crate::sql::Isolation;

/// What a [`ServerFactory`] can lend: a [`Session`], or a [`Blocking`] one.
pub trait Lendable: Send + 'static {
    type Session: Session;
}

impl<S: Session> Lendable for S {
    type Session = S;
}

impl<S: Session> Lendable for Blocking<S> {
    type Session = S;
}

/// Lends connections of type `C` to a database server. Name it by an alias, such as
/// `PostgresFactory` or `AsyncMysqlFactory`. For a driver of your own, `C` is a [`Session`] under an
/// async pool, and a [`Blocking`] one under a blocking pool.
///
/// The schema, isolation level, read-only mode, init SQL and `after_connect` callback apply to each
/// new connection and hold again after each reset.
pub struct ServerFactory<C: Lendable>(pub(crate) Lifecycle<C::Session>);

impl<C: Lendable> ServerFactory<C> {
    /// A factory for the server at this URL. It does not connect yet.
    ///
    /// # Errors
    ///
    /// If the URL is malformed, has an unknown parameter, or names a certificate that cannot be read.
    pub fn new(url: &str) -> Result<Self> {
        let mut settings = Settings::default();
        let target = C::Session::parse_url(url, &mut settings)?;
        Ok(Self(Lifecycle::new(target, settings)))
    }

    /// Adds statements to run on each new or reset connection.
    #[must_use]
    pub fn init_sql(self, sql: impl Into<String>) -> Self {
        self.set(|settings| settings.init_sql.push(sql.into()))
    }

    /// Sets a callback that runs after the init SQL. Under either kind of pool it gets the driver's
    /// own async connection, which is a `tokio_postgres::Client` or a `mysql_async::Conn`:
    /// `|native| Box::pin(async move { ... })`.
    #[must_use]
    pub fn after_connect<F>(self, callback: F) -> Self
    where
        F: Fn(&mut <C::Session as Session>::Native) -> BoxFuture<'_, Result<(), BoxError>>,
        F: Send + Sync + 'static,
    {
        self.set(|settings| settings.after_connect = Some(AfterConnect::new(callback)))
    }

    /// Sets a callback that gives the credentials for each new connection, such as a token that
    /// expires. Under a blocking pool it runs on a thread of its own, so it may block.
    #[must_use]
    pub fn credentials<F>(self, callback: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Credentials, BoxError>> + Send + 'static,
    {
        self.set(|settings| settings.credentials = Some(CredentialsCallback::new(callback)))
    }

    /// When to reset a returned connection's session. Default: when it is dirty.
    #[must_use]
    pub fn session_reset(self, policy: SessionReset) -> Self {
        self.set(|settings| settings.session_reset = policy)
    }

    /// A statement to validate with. Default: the protocol's ping.
    #[must_use]
    pub fn validation_query(self, sql: impl Into<String>) -> Self {
        self.set(|settings| settings.validation_query = Some(sql.into()))
    }

    /// The isolation level of transactions that name none. Default: the server's.
    #[must_use]
    pub fn isolation(self, level: impl Into<Option<Isolation>>) -> Self {
        self.set(|settings| settings.isolation = level.into())
    }

    /// Makes transactions read-only unless they say otherwise. Default: false.
    #[must_use]
    pub fn read_only(self, read_only: bool) -> Self {
        self.set(|settings| settings.read_only = read_only)
    }

    /// The one schema (on MySQL, the database) in which names are looked up. It is a name, not SQL.
    #[must_use]
    pub fn schema(self, name: impl Into<String>) -> Self {
        self.set(|settings| settings.schema = Some(name.into()))
    }

    /// Bounds the attempt on each host, from the name lookup to the end of the login. Keep it under
    /// the pool's `create_timeout`, so that the next host gets its turn. Default: 5 s.
    #[must_use]
    pub fn connect_timeout(self, timeout: Duration) -> Self {
        self.set(|settings| settings.connect_timeout = timeout)
    }

    /// Stops a statement that runs for longer. If the server does not answer at all, the statement
    /// fails about a second later. Default: none.
    #[must_use]
    pub fn query_timeout(self, timeout: impl Into<Option<Duration>>) -> Self {
        self.set(|settings| settings.query_timeout = timeout.into())
    }

    /// How long a query that its borrower abandoned may go on before it is cancelled and the
    /// connection retired. Two round trips are added, and the pool's `validation_timeout` caps the
    /// sum. Default: 100 ms.
    #[must_use]
    pub fn abandoned_query_grace(self, grace: Duration) -> Self {
        self.set(|settings| settings.abandoned_query_grace = grace)
    }

    /// How long a connection is silent before TCP probes it, from 1 s to 9 hours. Three unanswered
    /// probes, 10 s apart, close it. Default: 60 s.
    #[must_use]
    pub fn tcp_keepalive(self, idle: impl Into<Option<Duration>>) -> Self {
        self.set(|settings| settings.tcp_keepalive = idle.into())
    }

    /// How many prepared statements each connection keeps, at least one. Default: 100.
    #[must_use]
    pub fn statement_cache_size(self, size: usize) -> Self {
        self.set(|settings| settings.statement_cache_size = size)
    }

    /// How many resets have had each cause.
    pub fn reset_counts(&self) -> ResetCounts {
        self.0.resets.snapshot()
    }

    async fn connect(&self) -> Result<C::Session> {
        self.0.settings.check().map_err(FactoryError::permanent)?;
        self.0.create().await
    }

    fn set(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(Arc::make_mut(&mut self.0.settings));
        self
    }
}

/// Shows where it connects to, and nothing that could hold a secret.
impl<C: Lendable> fmt::Debug for ServerFactory<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ServerFactory({})", self.0.target)
    }
}

impl<S: Session> AsyncPooledObjectFactory for ServerFactory<S> {
    type Object = S;
    type Error = FactoryError;

    async fn create(&self) -> Result<S> {
        self.connect().await
    }

    async fn validate(&self, connection: &mut S) -> Result<()> {
        self.0.validate(connection).await
    }

    async fn reset(&self, connection: &mut S) -> Result<Condition> {
        self.0.reset(connection).await
    }

    async fn destroy(&self, connection: S) {
        self.0.destroy(connection).await;
    }

    fn activate(&self, connection: &mut S) -> Result<()> {
        self.0.activate(connection)
    }

    fn passivate(&self, connection: &mut S) -> Result<Condition> {
        self.0.passivate(connection)
    }

    fn is_fatal(&self, error: &FactoryError) -> bool {
        error.is_fatal()
    }

    fn is_permanent(&self, error: &FactoryError) -> bool {
        error.is_permanent()
    }

    fn interrupter(&self, connection: &S) -> Option<Interrupter> {
        connection.interrupter()
    }
}

impl<S: Session> PooledObjectFactory for ServerFactory<Blocking<S>> {
    type Object = Blocking<S>;
    type Error = FactoryError;

    fn create(&self) -> Result<Blocking<S>> {
        let runtime = PrivateRuntime::new()?;
        let inner = runtime.block_on(self.connect())?;
        Ok(Blocking { inner, runtime })
    }

    fn validate(&self, connection: &mut Blocking<S>) -> Result<()> {
        connection.block_on(async |inner| self.0.validate(inner).await)
    }

    fn reset(&self, connection: &mut Blocking<S>) -> Result<Condition> {
        connection.block_on(async |inner| self.0.reset(inner).await)
    }

    fn destroy(&self, Blocking { inner, runtime }: Blocking<S>) {
        runtime.block_on(self.0.destroy(inner));
    }

    fn activate(&self, connection: &mut Blocking<S>) -> Result<()> {
        self.0.activate(&mut connection.inner)
    }

    fn passivate(&self, connection: &mut Blocking<S>) -> Result<Condition> {
        self.0.passivate(&mut connection.inner)
    }

    fn is_fatal(&self, error: &FactoryError) -> bool {
        error.is_fatal()
    }

    fn is_permanent(&self, error: &FactoryError) -> bool {
        error.is_permanent()
    }

    fn interrupter(&self, connection: &Blocking<S>) -> Option<Interrupter> {
        connection.inner.interrupter()
    }
}
