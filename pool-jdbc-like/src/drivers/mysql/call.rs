//! The path of every call: what has to run before its command, and giving up on its reply.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use mysql_async::{Conn, Error, Result, Statement};
use tokio::time::timeout;

use super::connection::AsyncMysqlConnection;
use super::error::QueryTimeout;
use super::timeout::NoReply;
use super::tracked::Command;
use crate::session::{BoxFuture, SILENT};
use crate::sql::mysql::{Classified, MayEnd};

/// How long a statement that has timed out gets to be killed.
const KILL_ALLOWANCE: Duration = Duration::from_secs(1);

impl AsyncMysqlConnection {
    /// Runs a command within the query timeout. `classified` describes its SQL, if it runs any.
    #[inline]
    pub(super) fn call<T: Send + 'static>(
        &mut self,
        classified: Option<Classified>,
        command: impl Command<T>,
    ) -> impl Future<Output = Result<T>> {
        self.call_with(classified.map(|it| it.may_end), classified, command)
    }

    /// Prepares the text unless it is cached, and then runs a command on that statement.
    #[inline]
    pub(super) fn call_prepared<T: Send + 'static>(
        &mut self,
        classified: Option<Classified>,
        text: Arc<str>,
        command: impl FnOnce(&mut Conn, Statement) -> BoxFuture<'_, Result<T>> + Send + 'static,
    ) -> impl Future<Output = Result<T>> {
        self.tracked.note_text(&text);
        let statements = self.statements.clone();
        self.call(classified, move |conn| {
            Box::pin(async move {
                let statement = statements.get(conn, text).await?;
                command(conn, statement).await
            })
        })
    }

    pub(super) async fn prepare_text(&mut self, text: Arc<str>) -> Result<Statement> {
        self.call_prepared(None, text, |_, statement| Box::pin(async { Ok(statement) }))
            .await
    }

    /// `may_end` is `None` if no transaction's end has to be detected: the command is the data
    /// source's own, runs no SQL, or only finishes an earlier one.
    pub(super) async fn call_with<T: Send + 'static>(
        &mut self,
        may_end: Option<MayEnd>,
        classified: Option<Classified>,
        command: impl Command<T>,
    ) -> Result<T> {
        let tracked = &mut self.tracked;
        let outcome = {
            let work = pin!(async {
                tracked.roll_back_dropped().await?;
                if let Some(may_end) = may_end.filter(|&it| tracked.needs_detector(it)) {
                    Box::pin(tracked.arm_detector(may_end)).await?;
                }
                if let Some(classified) = classified.filter(|it| !it.reads.is_empty()) {
                    Box::pin(tracked.clear_diagnostics(classified.reads)).await?;
                }
                tracked.run(classified, command).await
            });
            self.timer.wait(work, self.query_timeout).await
        };
        match outcome {
            Ok(outcome) => outcome,
            Err(no_reply) => Err(Box::pin(self.give_up(no_reply)).await),
        }
    }

    pub(super) async fn give_up(&mut self, no_reply: NoReply) -> Error {
        let NoReply::TimedOut(limit) = no_reply else {
            self.tracked.cut_off(SILENT);
            return io::Error::new(io::ErrorKind::ConnectionAborted, SILENT).into();
        };
        // MySQL's own time limit covers only `SELECT`, so the client has to kill the statement.
        let kill = async {
            self.cancel_token().cancel().await.ok();
            self.tracked.finish_abandoned().await;
        };
        if timeout(KILL_ALLOWANCE, kill).await.is_err() {
            self.tracked.cut_off(&QueryTimeout(limit).to_string());
        }
        io::Error::new(io::ErrorKind::TimedOut, QueryTimeout(limit)).into()
    }
}
