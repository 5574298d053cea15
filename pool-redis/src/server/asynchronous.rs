//! The async face of a link.

use std::fmt;
use std::time::Duration;

use pool_core::{AsyncPooledObjectFactory, Condition, Interrupter};
use redis::aio::ConnectionLike;
use redis::{Cmd, Msg, Pipeline, RedisError, RedisFuture, RedisResult, ToRedisArgs, Value};

use super::{Member, Server, constructors, pubsub_methods};
use crate::transport::Tokio;
use crate::{RedisConfig, immediate_methods};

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
    constructors!();
}

impl AsyncPooledObjectFactory for AsyncRedisFactory {
    type Object = AsyncRedisConnection;
    type Error = RedisError;

    async fn create(&self) -> RedisResult<AsyncRedisConnection> {
        self.0.create().await.map(AsyncRedisConnection)
    }

    async fn validate(&self, connection: &mut AsyncRedisConnection) -> RedisResult<()> {
        connection.0.link.validate().await
    }

    async fn reset(&self, connection: &mut AsyncRedisConnection) -> RedisResult<Condition> {
        connection.0.link.reset().await
    }

    fn interrupter(&self, connection: &AsyncRedisConnection) -> Option<Interrupter> {
        Some(connection.0.link.interrupter())
    }

    immediate_methods!();
}

/// An async connection. It works with [`AsyncCommands`](redis::AsyncCommands), [`cmd`](redis::cmd),
/// pipelines, scripts and scans. Where the `redis` crate asks for a connection, pass `&mut *guard`.
///
/// Any of its futures may be dropped at any point. If that abandons a blocking command, or one that
/// is half sent, the connection is closed when it returns or is next used.
pub struct AsyncRedisConnection(Member<Tokio>);

macro_rules! awaiting {
    ($future:expr) => {
        $future.await
    };
}

impl AsyncRedisConnection {
    pubsub_methods!(awaiting, async);

    /// Runs `body` with the keys watched, and again for as long as it returns `None`, as its
    /// pipeline does when somebody else has changed one of them.
    ///
    /// This stands in for [`redis::aio::transaction_async`], which needs a connection that clones.
    ///
    /// ```no_run
    /// # use redis::AsyncCommands;
    /// # async fn example(connection: &mut pool_redis::AsyncRedisConnection) -> redis::RedisResult<()> {
    /// let (): () = connection
    ///     .transaction("price", async |connection, pipe| {
    ///         let price: u64 = connection.get("price").await?;
    ///         pipe.set("price", price * 2).query_async(connection).await
    ///     })
    ///     .await?;
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// The first error of `body` or the connection.
    pub async fn transaction<T>(
        &mut self,
        keys: impl ToRedisArgs,
        mut body: impl AsyncFnMut(&mut Self, &mut Pipeline) -> RedisResult<Option<T>>,
    ) -> RedisResult<T> {
        let watch = redis::cmd("WATCH").arg(keys).take();
        loop {
            watch.exec_async(self).await?;
            let outcome = body(self, redis::pipe().atomic()).await;
            let unwatched = match self.0.link.session.is_watching() {
                true => redis::cmd("UNWATCH").exec_async(self).await,
                false => Ok(()),
            };
            if let Some(value) = outcome? {
                return unwatched.map(|()| value);
            }
        }
    }
}

impl ConnectionLike for AsyncRedisConnection {
    fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
        Box::pin(self.0.link.command(command))
    }

    fn req_packed_commands<'a>(
        &'a mut self,
        pipeline: &'a Pipeline,
        skip: usize,
        count: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        let packed = pipeline.get_packed_pipeline();
        Box::pin(async move { self.0.link.pipeline(&packed, skip, count).await })
    }

    fn get_db(&self) -> i64 {
        self.0.link.session.home_database()
    }
}

impl fmt::Debug for AsyncRedisConnection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AsyncRedisConnection")
            .finish_non_exhaustive()
    }
}
