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
use super::transaction::roll_back_dropped;
use crate::session::{BoxFuture, SILENT};
use crate::sql::mysql::diagnostics::Items;
use crate::sql::mysql::{Classified, MayEnd};

/// How long a statement that has timed out gets to be killed.
const KILL_ALLOWANCE: Duration = Duration::from_secs(1);

impl AsyncMysqlConnection {
    /// Runs a command within the query timeout. `sql` describes what it executes, if anything.
    #[inline]
    pub(super) fn call<T, F>(
        &mut self,
        sql: Option<Classified>,
        command: F,
    ) -> impl Future<Output = Result<T>>
    where
        T: Send + 'static,
        F: FnOnce(&mut Conn) -> BoxFuture<'_, Result<T>> + Send + 'static,
    {
        self.call_with(sql.map(|sql| sql.may_end), sql, command)
    }

    /// The same for a command on this text's prepared statement.
    #[inline]
    pub(super) fn call_prepared<T, F>(
        &mut self,
        sql: Option<Classified>,
        text: Arc<str>,
        command: F,
    ) -> impl Future<Output = Result<T>>
    where
        T: Send + 'static,
        F: FnOnce(&mut Conn, Statement) -> BoxFuture<'_, Result<T>> + Send + 'static,
    {
        self.tracked.note_text(&text);
        let statements = self.statements.clone();
        self.call(sql, move |conn| {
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

    /// With `None` first, the command is not the borrower's or only goes on with the last one.
    pub(super) async fn call_with<T, F>(
        &mut self,
        may_end: Option<MayEnd>,
        sql: Option<Classified>,
        command: F,
    ) -> Result<T>
    where
        T: Send + 'static,
        F: FnOnce(&mut Conn) -> BoxFuture<'_, Result<T>> + Send + 'static,
    {
        let (tracked, handle) = (&mut self.tracked, &mut self.handle);
        let outcome = {
            let work = pin!(async {
                roll_back_dropped(tracked, handle).await?;
                if let Some(may_end) = may_end.filter(|&it| tracked.needs_detector(it)) {
                    Box::pin(tracked.arm_detector(may_end)).await?;
                }
                if let Some(sql) = sql.filter(|sql| sql.reads != Items::default()) {
                    Box::pin(tracked.clear_diagnostics(sql.reads)).await?;
                }
                tracked.run(sql, command).await
            });
            self.timer.wait(work, self.query_timeout).await
        };
        match outcome {
            Ok(outcome) => outcome,
            Err(no_reply) => Err(Box::pin(self.give_up(no_reply)).await),
        }
    }

    pub(super) async fn give_up(&mut self, no_reply: NoReply) -> Error {
        match no_reply {
            NoReply::TimedOut(limit) => self.time_out(limit).await,
            NoReply::Silent => {
                self.tracked.cut_off(SILENT);
                io::Error::new(io::ErrorKind::ConnectionAborted, SILENT).into()
            }
        }
    }

    /// MySQL's own limit covers only `SELECT`, so the client keeps the time.
    async fn time_out(&mut self, limit: Duration) -> Error {
        let error = QueryTimeout(limit);
        let kill = async {
            self.cancel_token().cancel().await.ok();
            self.tracked.finish_abandoned().await;
        };
        if timeout(KILL_ALLOWANCE, kill).await.is_err() {
            self.tracked.cut_off(&error.to_string());
        }
        io::Error::new(io::ErrorKind::TimedOut, error).into()
    }
}
