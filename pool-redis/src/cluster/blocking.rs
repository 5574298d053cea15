//! The blocking factory and connection for a cluster.

use std::fmt;
use std::time::Duration;

use pool_core::{Condition, PooledObjectFactory};
use redis::cluster::ClusterConnection;
use redis::{ConnectionLike, ErrorKind, RedisError, RedisResult, Value};

use super::node::NodeConnection;
use super::{Cluster, TrackedClient, config_from_urls};
use crate::config::RedisConfig;
use crate::delegate::delegate_to_shared_code;
use crate::ping;
use crate::session::RequestKind;

type Client = ClusterConnection<NodeConnection<redis::Connection>>;

/// Makes blocking connections to a Redis or Valkey cluster, for a [`Pool`](pool_core::Pool).
#[derive(Debug)]
pub struct RedisClusterFactory(Cluster);

impl RedisClusterFactory {
    /// A factory for the cluster that has nodes at these [URLs](RedisConfig::new). The login is
    /// taken from the first. It does not connect yet.
    ///
    /// # Errors
    ///
    /// If there is no URL, or one is malformed.
    pub fn new(urls: impl IntoIterator<Item: AsRef<str>>) -> RedisResult<Self> {
        Self::with_config(config_from_urls(urls)?)
    }

    /// A factory for the cluster that the URL and [`seeds`](RedisConfig::seeds) of these
    /// settings belong to. It does not connect yet.
    ///
    /// # Errors
    ///
    /// If a setting is invalid. The error names it.
    pub fn with_config(config: RedisConfig) -> RedisResult<Self> {
        Cluster::new(config).map(Self)
    }
}

impl PooledObjectFactory for RedisClusterFactory {
    type Object = RedisClusterConnection;
    type Error = RedisError;

    fn create(&self) -> RedisResult<RedisClusterConnection> {
        let timeout = self.0.0.connect_timeout;
        let builder = pollster::block_on(self.0.next_builder())?;
        let client = builder.response_timeout(timeout).build()?;
        let tracked = self.0.track(client.get_generic_connection())?;
        Ok(RedisClusterConnection(tracked, None))
    }

    fn validate(&self, connection: &mut RedisClusterConnection) -> RedisResult<()> {
        connection.ping()
    }

    fn reset(&self, connection: &mut RedisClusterConnection) -> RedisResult<Condition> {
        redis::cmd("UNWATCH").exec(connection)?;
        connection.0.session.condition()
    }

    delegate_to_shared_code!();
}

/// A blocking connection to every node of a cluster. It works as a
/// [`RedisConnection`](crate::RedisConnection) does, except that a pipeline must be
/// [atomic](redis::Pipeline::atomic) and keep to one slot, and that it does not subscribe.
pub struct RedisClusterConnection(
    TrackedClient<Client>,
    /// The timeout that the sockets were last set to.
    Option<Duration>,
);

impl RedisClusterConnection {
    fn request<T>(
        &mut self,
        packed: &[u8],
        kind: RequestKind,
        send: impl FnOnce(&mut Client) -> RedisResult<T>,
    ) -> RedisResult<T> {
        let _call = self.0.calls.begin();
        let (client, timeout) = self.0.begin(packed)?;
        if self.1.replace(timeout) != Some(timeout) {
            let timeout = Some(timeout).filter(|&it| it != Duration::MAX);
            client.set_read_timeout(timeout)?;
            client.set_write_timeout(timeout)?;
        }
        let result = send(client);
        self.0.end(kind, result)
    }

    fn ping(&mut self) -> RedisResult<()> {
        ping::check_reply(self.req_command(&redis::cmd("PING")))
    }
}

impl ConnectionLike for RedisClusterConnection {
    fn req_packed_command(&mut self, packed: &[u8]) -> RedisResult<Value> {
        self.request(packed, RequestKind::Command, |client| {
            client.req_packed_command(packed)
        })
    }

    fn req_packed_commands(
        &mut self,
        packed: &[u8],
        skip: usize,
        count: usize,
    ) -> RedisResult<Vec<Value>> {
        // The client would send the whole pipeline to one node, and repeat it on any redirection.
        if skip == 0 {
            let what = "a pipeline on a blocking cluster connection must be atomic";
            return Err((ErrorKind::Client, what).into());
        }
        self.request(packed, RequestKind::Transaction, |client| {
            client.req_packed_commands(packed, skip, count)
        })
    }

    fn get_db(&self) -> i64 {
        self.0.session.initial_database
    }

    fn check_connection(&mut self) -> bool {
        self.ping().is_ok()
    }

    fn is_open(&self) -> bool {
        self.0.client.as_ref().is_some_and(Client::is_open)
    }
}

impl fmt::Debug for RedisClusterConnection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("RedisClusterConnection { .. }")
    }
}
