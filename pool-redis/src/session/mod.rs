//! What the server remembers about one connection, worked out from the traffic. No I/O.
//!
//! Each command is noted before it is sent and stays pending until its reply is read. Only the reply
//! can make the session cleaner, because the server may refuse or merely queue the command.

mod effect;
mod packed;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::time::Duration;

use pool_core::Condition;
use redis::{ErrorKind, Pipeline, RedisError, RedisResult, ServerErrorKind, Value};

use effect::Effect;

/// How a request was handed to a cluster client.
#[cfg(feature = "cluster")]
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Shape {
    Command,
    #[cfg(feature = "cluster-tokio")]
    Pipeline,
    Transaction,
}

pub(crate) struct Session {
    home_database: i64,
    /// `None` when in doubt.
    database: Option<i64>,
    in_multi: bool,
    watching: bool,
    pending: VecDeque<Effect>,
    /// Something has changed that cannot be undone.
    is_spoiled: bool,
    is_unpaired: bool,
    failure: Option<RedisError>,
    /// Whether the server has refused a write because it is a replica.
    pub met_replica: bool,
}

impl Session {
    pub fn new(database: i64) -> Self {
        Self {
            home_database: database,
            database: Some(database),
            in_multi: false,
            watching: false,
            pending: VecDeque::new(),
            is_spoiled: false,
            is_unpaired: false,
            failure: None,
            met_replica: false,
        }
    }

    pub fn home_database(&self) -> i64 {
        self.home_database
    }

    /// Notes commands that are about to be sent.
    pub fn note_request(&mut self, mut packed: &[u8]) -> RedisResult<()> {
        // The server would not answer.
        if matches!(packed, b"" | b"*0\r\n") {
            return Err((ErrorKind::Client, "empty command").into());
        }
        while !packed.is_empty() {
            let Some((name, arguments)) = packed::take_command(&mut packed) else {
                // Inline or partial commands could be anything.
                self.is_unpaired = true;
                break;
            };
            let effect = Effect::of(name, arguments);
            self.is_spoiled |= effect == Effect::Lasting;
            self.is_unpaired |= effect == Effect::Unpairs;
            self.pending.push_back(effect);
        }
        Ok(())
    }

    /// Notes the reply to the oldest pending command.
    #[inline]
    pub fn note_reply(&mut self, reply: &Value) {
        let effect = self.pending.pop_front();
        let results = match (effect, reply) {
            (Some(Effect::EndMulti), Value::Array(results)) => results,
            _ => std::slice::from_ref(reply),
        };
        let is_readonly = |result| error_kind(result) == Some(ServerErrorKind::ReadOnly);
        self.met_replica |= results.iter().any(is_readonly);

        match (effect, reply) {
            (Some(Effect::Multi), Value::Okay) => self.in_multi = true,
            (Some(Effect::EndMulti), _) if ends_transaction(reply) => {
                (self.in_multi, self.watching) = (false, false);
            }
            (Some(Effect::Watch), _) => self.watching = true,
            (Some(Effect::Unwatch), Value::Okay) => self.watching = false,
            (Some(Effect::Select(_)), Value::ServerError(_)) => {}
            (Some(Effect::Select(database)), Value::Okay) => self.database = database,
            (Some(Effect::Select(_)), _) => self.database = None,
            _ => {}
        }
    }

    /// Notes the end of a request that a cluster client spread over nodes of its own choosing. Only
    /// two things are sure to reach the right ones: a whole transaction, and a lone UNWATCH.
    #[cfg(feature = "cluster")]
    pub fn note_routed(&mut self, shape: Shape, succeeded: bool) {
        let is_alone = shape == Shape::Command && self.pending.len() == 1;
        // Packed bytes may hold more commands than the one that the client reads a reply to.
        self.is_unpaired |= shape == Shape::Command && !is_alone;
        for effect in self.pending.drain(..) {
            match effect {
                Effect::Watch => self.watching = true,
                Effect::Unwatch if is_alone && succeeded => self.watching = false,
                Effect::Multi if shape != Shape::Transaction => self.is_spoiled = true,
                Effect::Select(_) => self.is_spoiled = true,
                _ => {}
            }
        }
    }

    /// Notes a failure that ends the connection.
    pub fn note_failure(&mut self, error: RedisError) -> RedisError {
        self.failure.get_or_insert_with(|| error.clone());
        error
    }

    /// Gives up on pairing replies with commands, for the rest of the connection's life.
    pub fn unpair(&mut self) {
        self.is_unpaired = true;
    }

    pub fn check_open(&self) -> RedisResult<()> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    pub fn check_paired(&self) -> RedisResult<()> {
        const UNPAIRED: &str = "this connection can no longer match replies to commands, after a \
            subscription, MONITOR, CLIENT REPLY or bytes that are not whole commands: borrow another";
        match self.is_unpaired {
            true => Err((ErrorKind::Client, UNPAIRED).into()),
            false => Ok(()),
        }
    }

    pub fn unread_replies(&self) -> usize {
        self.pending.len()
    }

    /// Whether the server may be holding a command, ready to hand it the next item.
    pub fn is_blocked(&self) -> bool {
        self.pending.iter().any(|effect| effect.wait().is_some())
    }

    /// The timeout, plus the time for which the pending commands have asked to block.
    pub fn patience(&self, timeout: Duration) -> Duration {
        let waits = self.pending.iter().filter_map(Effect::wait);
        waits.fold(timeout, Duration::saturating_add)
    }

    pub fn condition(&self) -> RedisResult<Condition> {
        self.check_open()?;
        let is_away = self.database != Some(self.home_database);
        Ok(
            if self.is_spoiled || self.is_unpaired || self.is_blocked() {
                Condition::Broken
            } else if self.in_multi || self.watching || is_away || !self.pending.is_empty() {
                Condition::NeedsReset
            } else {
                Condition::Ready
            },
        )
    }

    /// The commands that restore the session. RESET is no use: it also logs out and returns to RESP2.
    pub fn undo(&self) -> Pipeline {
        let mut undo = Pipeline::new();
        if self.in_multi {
            undo.cmd("DISCARD");
        } else if self.watching {
            undo.cmd("UNWATCH");
        }
        if self.database != Some(self.home_database) {
            undo.cmd("SELECT").arg(self.home_database);
        }
        undo
    }
}

fn error_kind(reply: &Value) -> Option<ServerErrorKind> {
    match reply {
        Value::ServerError(error) => error.kind(),
        _ => None,
    }
}

/// Any other error, such as "EXEC without MULTI", leaves the watches in place.
fn ends_transaction(reply: &Value) -> bool {
    !matches!(reply, Value::ServerError(_)) || error_kind(reply) == Some(ServerErrorKind::ExecAbort)
}
