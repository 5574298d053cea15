//! The async factory and connection for a cluster.

use std::borrow::Cow;
use std::fmt;

use pool_core::{AsyncPooledObjectFactory, Condition};
use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::cluster_async::ClusterConnection;
use redis::{Cmd, Pipeline, RedisError, RedisFuture, RedisResult, Value};

use super::node::NodeConnection;
use super::{Cluster, TrackedClient, config_from_urls};
use crate::config::RedisConfig;
use crate::delegate::delegate_to_shared_code;
use crate::ping;
use crate::session::RequestKind;
use crate::transport::tokio::TokioTransport;

type Client = ClusterConnection<NodeConnection<MultiplexedConnection>>;

/// Makes async connections to a Redis or Valkey cluster, for an
/// [`AsyncPool`](pool_core::AsyncPool) on tokio.
#[derive(Debug)]
pub struct AsyncRedisClusterFactory(Cluster);

impl AsyncRedisClusterFactory {
    /// As [`RedisClusterFactory::new`](crate::RedisClusterFactory::new).
    pub fn new(urls: impl IntoIterator<Item: AsRef<str>>) -> RedisResult<Self> {
        Self::with_config(config_from_urls(urls)?)
    }

    /// As [`RedisClusterFactory::with_config`](crate::RedisClusterFactory::with_config).
    pub fn with_config(config: RedisConfig) -> RedisResult<Self> {
        Cluster::new(config).map(Self)
    }
}

impl AsyncPooledObjectFactory for AsyncRedisClusterFactory {
    type Object = AsyncRedisClusterConnection;
    type Error = RedisError;

    async fn create(&self) -> RedisResult<AsyncRedisClusterConnection> {
        let client = self.0.next_builder().await?.build()?;
        let connected = client.get_async_generic_connection().await;
        self.0.track(connected).map(AsyncRedisClusterConnection)
    }

    async fn validate(&self, connection: &mut AsyncRedisClusterConnection) -> RedisResult<()> {
        ping::check_reply(connection.req_packed_command(&redis::cmd("PING")).await)
    }

    async fn reset(&self, connection: &mut AsyncRedisClusterConnection) -> RedisResult<Condition> {
        redis::cmd("UNWATCH").exec_async(connection).await?;
        connection.0.session.condition()
    }

    delegate_to_shared_code!();
}

/// An async connection to every node of a cluster. It works as an
/// [`AsyncRedisConnection`](crate::AsyncRedisConnection) does, except that a pipeline must keep to
/// one slot, that it does not subscribe, and that any abandoned command closes it.
pub struct AsyncRedisClusterConnection(TrackedClient<Client>);

impl ConnectionLike for AsyncRedisClusterConnection {
    fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
        Box::pin(async move {
            // Every reply is awaited, because the client does not show whether one is outstanding.
            let mut command = Cow::Borrowed(command);
            if command.is_no_response() {
                command.to_mut().set_no_response(false);
            }
            let _call = self.0.calls.begin();
            let (client, timeout) = self.0.begin(&command.get_packed_command())?;
            let reply = TokioTransport::within(timeout, client.req_packed_command(&command)).await;
            let reply = reply.and_then(Value::extract_error);
            self.0.end(RequestKind::Command, reply)
        })
    }

    fn req_packed_commands<'a>(
        &'a mut self,
        pipeline: &'a Pipeline,
        skip: usize,
        count: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        Box::pin(async move {
            let _call = self.0.calls.begin();
            let (client, timeout) = self.0.begin(&pipeline.get_packed_pipeline())?;
            let replies = client.req_packed_commands(pipeline, skip, count);
            let replies = TokioTransport::within(timeout, replies).await;
            match pipeline.is_transaction() {
                true => self.0.end(RequestKind::Transaction, replies),
                false => self.0.end(RequestKind::Pipeline, replies),
            }
        })
    }

    fn get_db(&self) -> i64 {
        self.0.session.initial_database
    }
}

impl fmt::Debug for AsyncRedisClusterConnection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("AsyncRedisClusterConnection { .. }")
    }
}
