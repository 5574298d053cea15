//! Judges the reply to a PING. A proxy may answer in its own way, or refuse, and still work. So any
//! reply passes, unless it shows that the connection is logged out or in a transaction.

use redis::{ErrorKind, RedisResult, Value};

pub(crate) fn check_reply(reply: RedisResult<Value>) -> RedisResult<()> {
    match reply.and_then(Value::extract_error) {
        Ok(Value::SimpleString(status)) if status == "QUEUED" => {
            let what = "the server took our PING into a transaction";
            Err((ErrorKind::Parse, what).into())
        }
        // An error without a code is an I/O or parse failure, not a reply.
        Err(error) if matches!(error.code(), None | Some("NOAUTH")) => Err(error),
        _ => Ok(()),
    }
}
