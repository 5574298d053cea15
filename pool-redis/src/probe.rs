//! A ping that only its own answer satisfies.

use redis::{Cmd, ErrorKind, RedisResult, ServerErrorKind, Value};

/// A stale PONG or a QUEUED would pass for the answer to a plain PING, so this one carries a token.
pub(crate) struct Probe(String);

impl Probe {
    pub fn new() -> Self {
        Self(format!("{:016x}", fastrand::u64(..)))
    }

    pub fn command(&self) -> Cmd {
        redis::cmd("PING").arg(&self.0).take()
    }

    pub fn check(&self, reply: RedisResult<Value>) -> RedisResult<()> {
        match reply.and_then(Value::extract_error) {
            Ok(Value::BulkString(echo)) if echo == self.0.as_bytes() => Ok(()),
            // The reply may be somebody's data, so it stays out of the message.
            Ok(_) => Err((ErrorKind::Parse, "the server's reply is not to our PING").into()),
            // For a user who may not PING, a refusal by name is as good an answer.
            Err(error)
                if error.kind() == ErrorKind::Server(ServerErrorKind::NoPerm)
                    && error.detail().is_some_and(|text| text.contains("'ping'")) =>
            {
                Ok(())
            }
            Err(error) => Err(error),
        }
    }
}
