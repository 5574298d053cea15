//! Reading the answer to a PING. Proxies answer one in their own ways, or refuse it, and still serve
//! their users. So any reply shows life, unless it shows that the connection itself is unfit.

use redis::{ErrorKind, RedisResult, Value};

pub(crate) fn check_reply(reply: RedisResult<Value>) -> RedisResult<()> {
    match reply.and_then(Value::extract_error) {
        Ok(Value::SimpleString(status)) if status == "QUEUED" => {
            let what = "the server took our PING into a transaction";
            Err((ErrorKind::Parse, what).into())
        }
        // An error without a code is not the server's.
        Err(error) if matches!(error.code(), None | Some("NOAUTH")) => Err(error),
        _ => Ok(()),
    }
}
