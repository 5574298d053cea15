//! The blocking face of a link.

use std::fmt;
use std::time::Duration;

use pollster::block_on;
use pool_core::{Condition, Interrupter, PooledObjectFactory};
use redis::{Cmd, ConnectionLike, Msg, RedisError, RedisResult, ToRedisArgs, Value};

use super::{Member, Server, constructors, pubsub_methods};
use crate::transport::Blocking;
use crate::{RedisConfig, immediate_methods};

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
        block_on(connection.0.link.validate())
    }

    fn reset(&self, connection: &mut RedisConnection) -> RedisResult<Condition> {
        block_on(connection.0.link.reset())
    }

    fn interrupter(&self, connection: &RedisConnection) -> Option<Interrupter> {
        Some(connection.0.link.interrupter())
    }

    immediate_methods!();
}

/// A blocking connection. It works with [`Commands`](redis::Commands), [`cmd`](redis::cmd),
/// pipelines, [`transaction`](redis::transaction), scripts and scans, and so does its guard.
pub struct RedisConnection(Member<Blocking>);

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
        block_on(self.0.link.command(command))
    }

    fn req_packed_command(&mut self, packed: &[u8]) -> RedisResult<Value> {
        block_on(self.0.link.request(packed))
    }

    fn req_packed_commands(
        &mut self,
        packed: &[u8],
        skip: usize,
        count: usize,
    ) -> RedisResult<Vec<Value>> {
        block_on(self.0.link.pipeline(packed, skip, count))
    }

    fn get_db(&self) -> i64 {
        self.0.link.session.home_database()
    }

    fn check_connection(&mut self) -> bool {
        block_on(self.0.link.ping()).is_ok()
    }

    fn is_open(&self) -> bool {
        self.0.link.is_open()
    }
}

impl fmt::Debug for RedisConnection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisConnection").finish_non_exhaustive()
    }
}
