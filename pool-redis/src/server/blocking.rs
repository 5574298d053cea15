//! The blocking face of a link.

use std::fmt;
use std::time::Duration;

use pollster::block_on;
use pool_core::{Condition, Interrupter, PooledObjectFactory};
use redis::{Cmd, ConnectionLike, Msg, RedisError, RedisResult, ToRedisArgs, Value};

use super::{Server, ServerConnection, constructors, pubsub_methods};
use crate::config::RedisConfig;
use crate::immediate_methods;
use crate::transport::blocking::BlockingTransport;

/// Makes blocking connections to one Redis or Valkey server, for a [`Pool`](pool_core::Pool).
#[derive(Debug)]
pub struct RedisFactory(Server);

impl RedisFactory {
    constructors!();
}

impl PooledObjectFactory for RedisFactory {
    type Object = RedisConnection;
    type Error = RedisError;

    fn create(&self) -> RedisResult<RedisConnection> {
        block_on(self.0.create()).map(RedisConnection)
    }

    fn validate(&self, connection: &mut RedisConnection) -> RedisResult<()> {
        block_on(connection.0.raw.validate())
    }

    fn reset(&self, connection: &mut RedisConnection) -> RedisResult<Condition> {
        block_on(connection.0.raw.reset())
    }

    fn interrupter(&self, connection: &RedisConnection) -> Option<Interrupter> {
        Some(connection.0.raw.interrupter())
    }

    immediate_methods!();
}

/// A blocking connection. It works with [`Commands`](redis::Commands), [`cmd`](redis::cmd),
/// pipelines, [`transaction`](redis::transaction), scripts and scans, and so does its guard.
pub struct RedisConnection(ServerConnection<BlockingTransport>);

macro_rules! blocking {
    ($future:expr) => {
        block_on($future)
    };
}

impl RedisConnection {
    pubsub_methods!(blocking);
}

impl ConnectionLike for RedisConnection {
    fn req_command(&mut self, command: &Cmd) -> RedisResult<Value> {
        block_on(self.0.raw.command(command))
    }

    fn req_packed_command(&mut self, packed: &[u8]) -> RedisResult<Value> {
        block_on(self.0.raw.request(packed))
    }

    fn req_packed_commands(
        &mut self,
        packed: &[u8],
        skip: usize,
        count: usize,
    ) -> RedisResult<Vec<Value>> {
        block_on(self.0.raw.pipeline(packed, skip, count))
    }

    fn get_db(&self) -> i64 {
        self.0.raw.session.initial_database()
    }

    fn check_connection(&mut self) -> bool {
        block_on(self.0.raw.ping()).is_ok()
    }

    fn is_open(&self) -> bool {
        self.0.raw.is_open()
    }
}

impl fmt::Debug for RedisConnection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisConnection").finish_non_exhaustive()
    }
}
