//! The blocking factory and connection for one server.

use std::fmt;
use std::time::Duration;

use pollster::block_on;
use pool_core::{Condition, PooledObjectFactory};
use redis::{Cmd, ConnectionLike, Msg, RedisError, RedisResult, ToRedisArgs, Value};

use super::Server;
use crate::config::RedisConfig;
use crate::connection::RawConnection;
use crate::delegate::delegate_to_shared_code;
use crate::transport::blocking::BlockingTransport;

/// Makes blocking connections to one Redis or Valkey server, for a [`Pool`](pool_core::Pool).
#[derive(Debug)]
pub struct RedisFactory(Server);

impl RedisFactory {
    /// A factory for the server at this [URL](RedisConfig::new). It does not connect yet.
    ///
    /// # Errors
    ///
    /// If the URL is malformed.
    pub fn new(url: impl AsRef<str>) -> RedisResult<Self> {
        Self::with_config(RedisConfig::new(url)?)
    }

    /// A factory with these settings. It does not connect yet.
    ///
    /// # Errors
    ///
    /// If a setting is invalid. The error names it.
    pub fn with_config(config: RedisConfig) -> RedisResult<Self> {
        Server::new(config).map(Self)
    }
}

impl PooledObjectFactory for RedisFactory {
    type Object = RedisConnection;
    type Error = RedisError;

    fn create(&self) -> RedisResult<RedisConnection> {
        block_on(self.0.create()).map(RedisConnection)
    }

    fn validate(&self, connection: &mut RedisConnection) -> RedisResult<()> {
        block_on(connection.0.validate())
    }

    fn reset(&self, connection: &mut RedisConnection) -> RedisResult<Condition> {
        block_on(connection.0.reset())
    }

    delegate_to_shared_code!();
}

/// A blocking connection. It works with [`Commands`](redis::Commands), [`cmd`](redis::cmd),
/// pipelines, [`transaction`](redis::transaction), scripts and scans, and so does its guard.
pub struct RedisConnection(RawConnection<BlockingTransport>);

impl RedisConnection {
    /// Subscribes to one or more channels, and waits until the server has confirmed them.
    ///
    /// From then on the connection only listens: it refuses other commands, and is closed when
    /// it returns.
    ///
    /// # Errors
    ///
    /// If no name is given, the server refuses, or the connection fails.
    pub fn subscribe(&mut self, channels: impl ToRedisArgs) -> RedisResult<()> {
        block_on(self.0.change_subscriptions("SUBSCRIBE", channels))
    }

    /// Subscribes to patterns, as [`subscribe`](Self::subscribe) does to channels.
    pub fn psubscribe(&mut self, patterns: impl ToRedisArgs) -> RedisResult<()> {
        block_on(self.0.change_subscriptions("PSUBSCRIBE", patterns))
    }

    /// Undoes [`subscribe`](Self::subscribe) for these channels, and fails as it does.
    pub fn unsubscribe(&mut self, channels: impl ToRedisArgs) -> RedisResult<()> {
        block_on(self.0.change_subscriptions("UNSUBSCRIBE", channels))
    }

    /// Undoes [`psubscribe`](Self::psubscribe) for these patterns, and fails as it does.
    pub fn punsubscribe(&mut self, patterns: impl ToRedisArgs) -> RedisResult<()> {
        block_on(self.0.change_subscriptions("PUNSUBSCRIBE", patterns))
    }

    /// Waits for the next message, and returns `None` if the timeout passes first. Giving up the
    /// wait loses no message.
    ///
    /// # Errors
    ///
    /// If the connection has never subscribed, or fails.
    pub fn next_message(
        &mut self,
        timeout: impl Into<Option<Duration>>,
    ) -> RedisResult<Option<Msg>> {
        block_on(self.0.next_message(timeout.into()))
    }
}

impl ConnectionLike for RedisConnection {
    fn req_command(&mut self, command: &Cmd) -> RedisResult<Value> {
        block_on(self.0.command(command))
    }

    fn req_packed_command(&mut self, packed: &[u8]) -> RedisResult<Value> {
        block_on(self.0.request(packed))
    }

    fn req_packed_commands(
        &mut self,
        packed: &[u8],
        skip: usize,
        count: usize,
    ) -> RedisResult<Vec<Value>> {
        block_on(self.0.pipeline(packed, skip, count))
    }

    fn get_db(&self) -> i64 {
        self.0.session.initial_database
    }

    fn check_connection(&mut self) -> bool {
        block_on(self.0.ping()).is_ok()
    }

    fn is_open(&self) -> bool {
        self.0.is_open()
    }
}

impl fmt::Debug for RedisConnection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("RedisConnection { .. }")
    }
}
