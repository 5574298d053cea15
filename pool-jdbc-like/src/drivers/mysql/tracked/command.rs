//! Running a command so that it can still finish if its caller drops it.

use std::future::poll_fn;
use std::task::Poll;

use mysql_async::prelude::{AsQuery, Queryable};
use mysql_async::{Conn, DriverError, Result};

use super::TrackedConn;
use crate::session::{self, BoxFuture, FactoryError};
use crate::sql::ResetCause;
use crate::sql::mysql::Classified;

/// Sends a request through mysql_async and reads its reply.
pub trait Command<T>: FnOnce(&mut Conn) -> BoxFuture<'_, Result<T>> + Send + 'static {}

impl<T, F: FnOnce(&mut Conn) -> BoxFuture<'_, Result<T>> + Send + 'static> Command<T> for F {}

/// A command owns the connection while it runs, and so does not depend on its caller.
pub type CommandFuture<T> = BoxFuture<'static, (Conn, Result<T>)>;

impl TrackedConn {
    /// Runs a command. `classified` describes its SQL, if it runs any.
    pub async fn run<T: Send + 'static>(
        &mut self,
        classified: Option<Classified>,
        command: impl Command<T>,
    ) -> Result<T> {
        self.finish_abandoned().await;
        // A connection that mysql_async has given up would take an old reply for a new one.
        let conn = self.conn.take_if(|conn| !conn.is_disconnected());
        let mut conn = conn.ok_or(DriverError::ConnectionClosed)?;
        if let Some(classified) = classified {
            self.dirt |= classified.dirt;
            self.has_set_transaction |= classified.sets_next_transaction;
            self.is_utc.take_if(|_| classified.may_change_zone);
            if classified.may_change_context {
                self.note_context_change();
            }
        }
        let command = Box::pin(async move {
            let outcome = command(&mut conn).await;
            (conn, outcome)
        });
        let mut running = RunningCommand {
            tracked: self,
            command: Some(command),
            classified,
        };
        poll_fn(|context| {
            // The command is taken out while it is polled, so that one which panics is not kept.
            let mut command = running.command.take().expect("polled after its end");
            let Poll::Ready((conn, outcome)) = command.as_mut().poll(context) else {
                running.command = Some(command);
                return Poll::Pending;
            };
            let error = outcome.as_ref().err();
            running.tracked.record_reply(conn, classified, error);
            Poll::Ready(outcome)
        })
        .await
    }

    /// Runs SQL of the pool's own, which leaves nothing to clean.
    pub async fn run_own(&mut self, sql: impl AsQuery + 'static) -> Result<()> {
        let harmless = Some(Classified::default());
        self.run(harmless, move |conn| conn.query_drop(sql)).await
    }

    pub async fn finish_abandoned(&mut self) {
        if let Some((command, classified)) = self.abandoned.get_mut() {
            let (classified, (conn, outcome)) = (*classified, command.await);
            *self.abandoned.get_mut() = None;
            self.record_reply(conn, classified, outcome.as_ref().err());
        }
    }

    /// Waits until every reply is read and the status is known.
    pub async fn finish_running(&mut self) -> session::Result<()> {
        self.finish_abandoned().await;
        // mysql_async first drains any unread result, so the first try may fail with an error from
        // that.
        for _ in 0..2 {
            if self.is_status_unknown {
                self.run_own("DO 0").await.ok();
            }
        }
        match self.inspect()?.has(ResetCause::RunningQuery) {
            true => Err(FactoryError::transient("the session's state is unknown")),
            false => Ok(()),
        }
    }
}

/// Hands its command back to the connection, as abandoned, if the caller drops it early.
struct RunningCommand<'a, T: Send + 'static> {
    tracked: &'a mut TrackedConn,
    command: Option<CommandFuture<T>>,
    classified: Option<Classified>,
}

impl<T: Send + 'static> Drop for RunningCommand<'_, T> {
    fn drop(&mut self) {
        if let Some(command) = self.command.take() {
            let command = Box::pin(async move {
                let (conn, outcome) = command.await;
                (conn, outcome.map(drop))
            });
            *self.tracked.abandoned.get_mut() = Some((command, self.classified));
        }
    }
}
