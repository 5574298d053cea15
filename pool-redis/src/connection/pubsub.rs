//! Subscribing, and waiting for messages.

use std::time::Duration;

use redis::{ErrorKind, Msg, RedisResult, ToRedisArgs, Value};

use super::RawConnection;
use crate::transport::Transport;

impl<T: Transport> RawConnection<T> {
    /// Sends a command of the SUBSCRIBE family, and waits until each name is confirmed.
    pub async fn change_subscriptions(
        &mut self,
        verb: &str,
        names: impl ToRedisArgs,
    ) -> RedisResult<()> {
        let _call = self.calls.begin();
        let command = redis::cmd(verb).arg(names).take();
        let mut unconfirmed = command.args_iter().len() - 1;
        if unconfirmed == 0 {
            return Err((ErrorKind::Client, "name at least one channel or pattern").into());
        }
        if !self.session.is_unpaired {
            self.drain_replies().await?;
            self.session.is_unpaired = true;
        }
        self.check_usable()?;
        self.write(&command.get_packed_command()).await?;

        while unconfirmed > 0 {
            let received = self.transport.receive(self.timeout).await;
            let value = received.map_err(|error| self.fail(error))?;
            match Msg::from_owned_value(value.extract_error()?) {
                Some(message) => self.messages.push_back(message),
                None => unconfirmed -= 1,
            }
        }
        Ok(())
    }

    pub async fn next_message(&mut self, timeout: Option<Duration>) -> RedisResult<Option<Msg>> {
        if !self.session.is_unpaired {
            return Err((ErrorKind::Client, "subscribe before waiting for messages").into());
        }
        let _call = self.calls.begin();
        while self.messages.is_empty() {
            self.check_usable()?;
            let received = self.transport.receive(timeout.unwrap_or(Duration::MAX));
            match received.await.and_then(Value::extract_error) {
                Ok(value) => self.messages.extend(Msg::from_owned_value(value)),
                Err(error) if error.is_timeout() && timeout.is_some() => break,
                Err(error) => return Err(self.fail(error)),
            }
        }
        Ok(self.messages.pop_front())
    }
}
