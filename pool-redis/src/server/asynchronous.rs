//! The async factory and connection for one server.

use std::fmt;
use std::time::Duration;

use pool_core::{AsyncPooledObjectFactory, Condition};
use redis::aio::ConnectionLike;
use redis::{Cmd, Msg, Pipeline, RedisError, RedisFuture, RedisResult, ToRedisArgs, Value};

use super::Server;
use crate::config::RedisConfig;
use crate::connection::RawConnection;
use crate::delegate::delegate_to_shared_code;
use crate::transport::tokio::TokioTransport;

/// Makes async connections to one Redis or Valkey server, for an
/// [`AsyncPool`](pool_core::AsyncPool) on tokio.
///
/// ```no_run
/// use pool_core::{AsyncPool, PoolConfig};
/// use pool_redis::AsyncRedisFactory;
/// use redis::AsyncTypedCommands;
///
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// let factory = AsyncRedisFactory::new("redis://localhost")?;
/// let pool = AsyncPool::new(factory, PoolConfig::default()).await?;
/// let job = pool.get().await?.blpop("jobs", 60.0).await?;
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
pub struct AsyncRedisFactory(Server);

impl AsyncRedisFactory {
    /// As [`RedisFactory::new`](crate::RedisFactory::new).
    pub fn new(url: impl AsRef<str>) -> RedisResult<Self> {
        Self::with_config(RedisConfig::new(url)?)
    }

    /// As [`RedisFactory::with_config`](crate::RedisFactory::with_config).
    pub fn with_config(config: RedisConfig) -> RedisResult<Self> {
        Server::new(config).map(Self)
    }
}

impl AsyncPooledObjectFactory for AsyncRedisFactory {
    type Object = AsyncRedisConnection;
    type Error = RedisError;

    async fn create(&self) -> RedisResult<AsyncRedisConnection> {
        self.0.create().await.map(AsyncRedisConnection)
    }

    async fn validate(&self, connection: &mut AsyncRedisConnection) -> RedisResult<()> {
        connection.0.validate().await
    }

    async fn reset(&self, connection: &mut AsyncRedisConnection) -> RedisResult<Condition> {
        connection.0.reset().await
    }

    delegate_to_shared_code!();
}

/// An async connection. It works with [`AsyncCommands`](redis::AsyncCommands), [`cmd`](redis::cmd),
/// pipelines, scripts and scans. Where the `redis` crate asks for a connection, pass `&mut *guard`;
/// where it asks for one that clones, a [`SharedConnection`](crate::SharedConnection).
///
/// Any of its futures may be dropped at any point. If that abandons a blocking command, or one that
/// is half sent, the connection is closed when it returns or is next used.
pub struct AsyncRedisConnection(RawConnection<TokioTransport>);

impl AsyncRedisConnection {
    /// As [`RedisConnection::subscribe`](crate::RedisConnection::subscribe).
    pub async fn subscribe(&mut self, channels: impl ToRedisArgs) -> RedisResult<()> {
        self.0.change_subscriptions("SUBSCRIBE", channels).await
    }

    /// As [`RedisConnection::psubscribe`](crate::RedisConnection::psubscribe).
    pub async fn psubscribe(&mut self, patterns: impl ToRedisArgs) -> RedisResult<()> {
        self.0.change_subscriptions("PSUBSCRIBE", patterns).await
    }

    /// As [`RedisConnection::unsubscribe`](crate::RedisConnection::unsubscribe).
    pub async fn unsubscribe(&mut self, channels: impl ToRedisArgs) -> RedisResult<()> {
        self.0.change_subscriptions("UNSUBSCRIBE", channels).await
    }

    /// As [`RedisConnection::punsubscribe`](crate::RedisConnection::punsubscribe).
    pub async fn punsubscribe(&mut self, patterns: impl ToRedisArgs) -> RedisResult<()> {
        self.0.change_subscriptions("PUNSUBSCRIBE", patterns).await
    }

    /// As [`RedisConnection::next_message`](crate::RedisConnection::next_message).
    pub async fn next_message(
        &mut self,
        timeout: impl Into<Option<Duration>>,
    ) -> RedisResult<Option<Msg>> {
        self.0.next_message(timeout.into()).await
    }
}

impl ConnectionLike for AsyncRedisConnection {
    fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
        Box::pin(self.0.command(command))
    }

    fn req_packed_commands<'a>(
        &'a mut self,
        pipeline: &'a Pipeline,
        skip: usize,
        count: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        let packed = pipeline.get_packed_pipeline();
        Box::pin(async move { self.0.pipeline(&packed, skip, count).await })
    }

    fn get_db(&self) -> i64 {
        self.0.session.initial_database
    }
}

impl fmt::Debug for AsyncRedisConnection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("AsyncRedisConnection { .. }")
    }
}
