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

use effect::CommandEffect;

/// How a request was handed to a cluster client.
#[cfg(feature = "cluster")]
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum RequestKind {
    Command,
    #[cfg(feature = "cluster-tokio")]
    Pipeline,
    Transaction,
}

#[derive(Default)]
pub(crate) struct RedisSession {
    pub initial_database: i64,
    /// This is `None` when unknown, as after a SELECT that was queued in a transaction.
    database: Option<i64>,
    in_multi: bool,
    watching: bool,
    pending: VecDeque<CommandEffect>,
    /// Something has changed that cannot be undone.
    has_permanent_change: bool,
    /// Replies can no longer be matched to commands, for the rest of the connection's life.
    pub is_unpaired: bool,
    failure: Option<RedisError>,
    /// Whether the server has refused a write because it is a replica.
    pub saw_readonly: bool,
}

impl RedisSession {
    pub fn new(database: i64) -> Self {
        Self {
            initial_database: database,
            database: Some(database),
            ..Self::default()
        }
    }

    /// Notes commands that are about to be sent.
    pub fn note_request(&mut self, mut packed: &[u8]) -> RedisResult<()> {
        // The server sends no reply to these, so the caller would wait until its timeout.
        if matches!(packed, b"" | b"*0\r\n") {
            return Err((ErrorKind::Client, "empty command").into());
        }
        while !packed.is_empty() {
            let Some((name, arguments)) = packed::take_command(&mut packed) else {
                // Inline or partial commands are not parsed, so their replies cannot be counted.
                self.is_unpaired = true;
                break;
            };
            let effect = CommandEffect::of(name, arguments);
            self.has_permanent_change |= effect == CommandEffect::Permanent;
            self.is_unpaired |= effect == CommandEffect::Unpairs;
            self.pending.push_back(effect);
        }
        Ok(())
    }

    /// Notes the reply to the oldest pending command.
    #[inline]
    pub fn note_reply(&mut self, reply: &Value) {
        let effect = self.pending.pop_front();
        let results = match (effect, reply) {
            (Some(CommandEffect::EndMulti), Value::Array(results)) => results,
            _ => std::slice::from_ref(reply),
        };
        let is_readonly = |result| error_kind(result) == Some(ServerErrorKind::ReadOnly);
        self.saw_readonly |= results.iter().any(is_readonly);

        match (effect, reply) {
            (Some(CommandEffect::Multi), Value::Okay) => self.in_multi = true,
            (Some(CommandEffect::EndMulti), _) if ends_transaction(reply) => {
                (self.in_multi, self.watching) = (false, false);
            }
            (Some(CommandEffect::Watch), _) => self.watching = true,
            (Some(CommandEffect::Unwatch), Value::Okay) => self.watching = false,
            (Some(CommandEffect::Select(_)), Value::ServerError(_)) => {}
            (Some(CommandEffect::Select(database)), Value::Okay) => self.database = database,
            (Some(CommandEffect::Select(_)), _) => self.database = None,
            _ => {}
        }
    }

    /// Notes the end of a request that a cluster client routed. The client picks the nodes, so only
    /// a whole transaction and a lone UNWATCH are sure to reach the ones that hold the state.
    #[cfg(feature = "cluster")]
    pub fn note_routed(&mut self, kind: RequestKind, succeeded: bool) {
        let is_alone = kind == RequestKind::Command && self.pending.len() == 1;
        // Packed bytes may hold more commands than the one that the client reads a reply to.
        self.is_unpaired |= kind == RequestKind::Command && !is_alone;
        for effect in self.pending.drain(..) {
            match effect {
                CommandEffect::Watch => self.watching = true,
                CommandEffect::Unwatch if is_alone && succeeded => self.watching = false,
                CommandEffect::Multi if kind != RequestKind::Transaction => {
                    self.has_permanent_change = true
                }
                CommandEffect::Select(_) => self.has_permanent_change = true,
                _ => {}
            }
        }
    }

    /// Notes a failure that ends the connection.
    pub fn note_failure(&mut self, error: RedisError) -> RedisError {
        self.failure.get_or_insert_with(|| error.clone());
        error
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

    /// Whether a blocking command is unanswered, so that the server may still pop an item for it.
    pub fn is_blocked(&self) -> bool {
        self.pending.iter().any(|effect| effect.wait().is_some())
    }

    /// The timeout, plus the time for which the pending commands have asked to block.
    pub fn reply_timeout(&self, timeout: Duration) -> Duration {
        let waits = self.pending.iter().filter_map(CommandEffect::wait);
        waits.fold(timeout, Duration::saturating_add)
    }

    pub fn condition(&self) -> RedisResult<Condition> {
        self.check_open()?;
        if self.has_permanent_change || self.is_unpaired || self.is_blocked() {
            return Ok(Condition::Broken);
        }
        let in_other_database = self.database != Some(self.initial_database);
        match self.in_multi || self.watching || in_other_database || !self.pending.is_empty() {
            true => Ok(Condition::NeedsReset),
            false => Ok(Condition::Ready),
        }
    }

    /// The commands that restore the session. RESET would also log out and return to RESP2.
    pub fn reset_commands(&self) -> Pipeline {
        let mut commands = Pipeline::new();
        if self.in_multi {
            commands.cmd("DISCARD");
        } else if self.watching {
            commands.cmd("UNWATCH");
        }
        if self.database != Some(self.initial_database) {
            commands.cmd("SELECT").arg(self.initial_database);
        }
        commands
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
