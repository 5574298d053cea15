//! Keeping the cluster client from sending a command twice.
//!
//! When a connection fails, the client reconnects and sends the command again, though it may have
//! run. It cannot be told to retry only redirections. So each node's connection reports such a
//! failure under a code that the client does not know, and [`decode_failure`] turns it back.

use std::io;
use std::time::Duration;

use redis::cluster::Connect;
use redis::{ConnectionLike, IntoConnectionInfo, RedisError, RedisResult, Value};

const LOST: &str = "POOL_CONNECTION_LOST";
const TIMED_OUT: &str = "POOL_TIMED_OUT";

#[derive(Clone)]
pub(super) struct NodeConnection<C>(pub C);

pub(super) fn encode_failure(error: RedisError) -> RedisError {
    if !crate::error::is_fatal(&error) {
        return error;
    }
    let code = if error.is_timeout() { TIMED_OUT } else { LOST };
    redis::make_extension_error(code.into(), Some(error.to_string()))
}

pub(super) fn decode_failure(error: RedisError) -> RedisError {
    let kind = match error.code() {
        Some(LOST) => io::ErrorKind::ConnectionAborted,
        Some(TIMED_OUT) => io::ErrorKind::TimedOut,
        _ => return error,
    };
    let why = error.detail().unwrap_or_default();
    let message = format!("a cluster node failed, and the command may have run: {why}");
    io::Error::new(kind, message).into()
}

impl Connect for NodeConnection<redis::Connection> {
    fn connect<T: IntoConnectionInfo>(info: T, timeout: Option<Duration>) -> RedisResult<Self> {
        let connection = redis::Connection::connect(info, timeout)?;
        // The client pings before it sets any timeout, so a silent node would block it for ever.
        connection.set_read_timeout(timeout)?;
        Ok(Self(connection))
    }

    fn send_packed_command(&mut self, packed: &[u8]) -> RedisResult<()> {
        self.0.send_packed_command(packed).map_err(encode_failure)
    }

    fn set_write_timeout(&self, timeout: Option<Duration>) -> RedisResult<()> {
        self.0.set_write_timeout(timeout)
    }

    fn set_read_timeout(&self, timeout: Option<Duration>) -> RedisResult<()> {
        self.0.set_read_timeout(timeout)
    }

    fn recv_response(&mut self) -> RedisResult<Value> {
        self.0.recv_response().map_err(encode_failure)
    }
}

impl ConnectionLike for NodeConnection<redis::Connection> {
    fn req_packed_command(&mut self, packed: &[u8]) -> RedisResult<Value> {
        self.0.req_packed_command(packed).map_err(encode_failure)
    }

    fn req_packed_commands(
        &mut self,
        packed: &[u8],
        skip: usize,
        count: usize,
    ) -> RedisResult<Vec<Value>> {
        let replies = self.0.req_packed_commands(packed, skip, count);
        replies.map_err(encode_failure)
    }

    fn get_db(&self) -> i64 {
        self.0.get_db()
    }

    fn check_connection(&mut self) -> bool {
        self.0.check_connection()
    }

    fn is_open(&self) -> bool {
        self.0.is_open()
    }
}

#[cfg(feature = "cluster-tokio")]
mod asynchronous {
    use redis::aio::{ConnectionLike, MultiplexedConnection};
    use redis::cluster_async::Connect;
    use redis::{
        AsyncConnectionConfig, Cmd, ErrorKind, IntoConnectionInfo, Pipeline, RedisError,
        RedisFuture, RetryMethod, Value,
    };

    use super::{NodeConnection, encode_failure};

    impl Connect for NodeConnection<MultiplexedConnection> {
        fn connect_with_config<'a, T: IntoConnectionInfo + Send + 'a>(
            info: T,
            config: AsyncConnectionConfig,
        ) -> RedisFuture<'a, Self> {
            let connect = MultiplexedConnection::connect_with_config(info, config);
            Box::pin(async { connect.await.map(Self) })
        }
    }

    impl ConnectionLike for NodeConnection<MultiplexedConnection> {
        fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
            let reply = self.0.req_packed_command(command);
            Box::pin(async { reply.await.map_err(encode_failure) })
        }

        fn req_packed_commands<'a>(
            &'a mut self,
            pipeline: &'a Pipeline,
            skip: usize,
            count: usize,
        ) -> RedisFuture<'a, Vec<Value>> {
            Box::pin(async move {
                let replies = self.0.req_packed_commands(pipeline, skip, count).await;
                let replies = replies.map_err(encode_failure)?;
                // The client would repeat the whole pipeline, with the commands that have run.
                if replies.iter().any(asks_for_retry) && !replies.iter().all(asks_for_retry) {
                    let what = "only part of the pipeline ran, because its slot is moving";
                    return Err((ErrorKind::Client, what).into());
                }
                Ok(replies)
            })
        }

        fn get_db(&self) -> i64 {
            self.0.get_db()
        }
    }

    fn asks_for_retry(reply: &Value) -> bool {
        let Value::ServerError(error) = reply else {
            return false;
        };
        let method = RedisError::from(error.clone()).retry_method();
        !matches!(method, RetryMethod::NoRetry)
    }
}
