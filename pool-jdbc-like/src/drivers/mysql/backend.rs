//! How a data source runs statements on MySQL.

use std::pin::pin;
use std::sync::Arc;

use futures_util::{TryStreamExt, stream};
use mysql_async::prelude::Queryable;
use mysql_async::{BinaryProtocol, Conn, QueryResult as ResultSets, Statement, TextProtocol};
use smallvec::SmallVec;

use super::connection::AsyncMysqlConnection;
use super::error::translate;
use super::plan::{CachedPlan, Plan};
use super::size;
use crate::backend::{
    Backend, Columns, Error, ErrorKind, GuardKind, ParamSets, QueryResult, Result, RowStream,
    TransactionState, TransactionStatus, Value,
};
use crate::sql::Database;
use crate::sql::mysql::{Classified, MayEnd, classify};

/// A statement with its parameters, ready to be sent.
enum Execution {
    Prepared(Statement, mysql_async::Params),
    Text(Arc<str>),
}

impl Execution {
    /// Sends the statement, and leaves its results for the caller to read.
    #[inline]
    async fn start(self, conn: &mut Conn) -> mysql_async::Result<()> {
        match self {
            Self::Prepared(statement, params) => conn.exec_iter(statement, params).await.map(drop),
            Self::Text(sql) => conn.query_iter(sql).await.map(drop),
        }
    }
}

/// Reads the next row, and moves on to the next result when one ends.
#[inline(always)]
async fn next_row(conn: &mut Conn, is_text: bool) -> mysql_async::Result<Option<mysql_async::Row>> {
    loop {
        let row = match is_text {
            true => Box::pin(ResultSets::<TextProtocol>::new(&mut *conn).next()).await?,
            false => ResultSets::<BinaryProtocol>::new(&mut *conn).next().await?,
        };
        if row.is_some() || ResultSets::<BinaryProtocol>::new(&mut *conn).is_empty() {
            return Ok(row);
        }
    }
}

impl AsyncMysqlConnection {
    /// Finishes what an earlier call left running, so that an error in its unread rows is not
    /// blamed on the next statement.
    #[inline]
    pub(super) async fn drain(&mut self) -> Result<()> {
        if !self.tracked.is_running() {
            return Ok(());
        }
        let (timer, tracked) = (&mut self.timer, &mut self.tracked);
        let outcome = (timer.wait(Box::pin(tracked.finish_running()).as_mut(), None)).await;
        match outcome {
            Ok(outcome) => outcome.map_err(|error| Error::wrap(ErrorKind::ConnectionLost, error)),
            Err(no_reply) => Err(translate(Box::pin(self.give_up(no_reply)).await)),
        }
    }

    /// Whether the session's time zone may be other than UTC.
    pub(super) fn is_local(&self) -> bool {
        self.tracked.is_utc != Some(true)
    }

    #[inline]
    async fn execution_for<'s>(
        &mut self,
        cached: &'s mut CachedPlan,
        params: &[Value<'_>],
    ) -> Result<(Execution, Classified, &'s mut Plan)> {
        let sql = Arc::clone(&cached.sql);
        let plan = self.plan_for(cached, params).await?;
        let run = match plan.statement.clone() {
            Some(statement) => {
                let params = plan.bind(params, self.is_local())?;
                self.tracked.note_message(size::of_values(&params));
                Execution::Prepared(statement, params.into())
            }
            None => Execution::Text(sql),
        };
        let classified = (self.tracked).before_statement(plan.classified, &mut plan.names);
        Ok((run, classified, plan))
    }

    /// Reads a stream's next row. It need not run as a command, because a dropped read loses
    /// nothing and the connection already counts as running.
    #[inline]
    async fn fetch(&mut self, is_text: bool) -> mysql_async::Result<Option<mysql_async::Row>> {
        let next = {
            let work = pin!(next_row(self.tracked.native_mut()?, is_text));
            self.timer.wait(work, self.query_timeout).await
        };
        let next = match next {
            Ok(next) => next,
            Err(no_reply) => return Err(Box::pin(self.give_up(no_reply)).await),
        };
        if let Ok(Some(row)) = &next {
            self.tracked.note_message(size::of_row(row));
            return next;
        }
        // The end of the rows goes through an empty command, which records the status or the error.
        let own = Some(Classified::default());
        Box::pin(self.call_with(None, own, |_| Box::pin(async { next }))).await
    }
}

impl Backend for AsyncMysqlConnection {
    type Plan = Option<Plan>;

    const MAX_SETS: usize = 8192;

    fn database(&self) -> Database {
        Database::Mysql
    }

    async fn execute_batch(&mut self, sql: &str) -> Result<()> {
        self.drain().await?;
        self.query_drop(sql).await.map_err(translate)
    }

    async fn describe(&mut self, cached: &mut CachedPlan) -> Result<Arc<Columns>> {
        self.plan(cached).await?;
        let plan = self.ensure_prepared(cached).await?;
        let native = plan.native_columns();
        Ok(Arc::clone(plan.columns.of(native, self.is_local())))
    }

    async fn execute(&mut self, cached: &mut CachedPlan, params: &[Value<'_>]) -> Result<u64> {
        let found = Backend::query(self, cached, params, 0).await?;
        // For `RETURNING`, MariaDB sends the rows instead of their count.
        let has_returning = matches!(&cached.plan, Some(plan) if plan.classified.has_returning);
        let returned = if has_returning { found.count } else { 0 };
        Ok(self.affected_rows().max(returned))
    }

    async fn execute_many(&mut self, cached: &mut CachedPlan, sets: ParamSets<'_>) -> Result<u64> {
        self.run_many(cached, sets).await
    }

    #[inline]
    async fn query(
        &mut self,
        cached: &mut CachedPlan,
        params: &[Value<'_>],
        keep: usize,
    ) -> Result<QueryResult> {
        let (run, classified, plan) = self.execution_for(cached, params).await?;
        let is_text = plan.is_unprepared;
        let ran = self.call(Some(classified), move |conn| {
            Box::pin(async move {
                run.start(conn).await?;
                let (mut rows, mut count, mut longest) = (SmallVec::<[_; 1]>::new(), 0, 0);
                while let Some(row) = next_row(conn, is_text).await? {
                    count += 1;
                    longest = size::of_row(&row).max(longest);
                    if rows.len() < keep {
                        rows.push(row);
                    }
                }
                Ok((rows, count, longest))
            })
        });
        let (rows, count, longest) = ran.await.map_err(translate)?;
        self.tracked.note_message(longest);
        let key = self.last_insert_id().filter(|_| count == 0);
        let wrap = |row| plan.columns.wrap(row, self.is_local());
        Ok(QueryResult {
            rows: rows.into_iter().map(wrap).collect(),
            count,
            generated: key.map(|key| (key.into(), self.affected_rows())),
        })
    }

    async fn insert(
        &mut self,
        cached: &mut CachedPlan,
        params: &[Value<'_>],
    ) -> Result<QueryResult> {
        let given = match self.plan(cached).await?.classified.has_returning {
            true => None,
            false => self.given_key(&cached.sql, params).await?,
        };
        let mut found = Backend::query(self, cached, params, 1).await?;
        if let Some(key) = given {
            found.generated = Some((key, self.affected_rows()));
        }
        Ok(found)
    }

    async fn query_stream<'a>(
        &'a mut self,
        cached: &mut CachedPlan,
        params: &[Value<'_>],
    ) -> Result<RowStream<'a>> {
        let (run, classified, plan) = self.execution_for(cached, params).await?;
        let started = self.call(Some(classified), |conn| Box::pin(run.start(conn)));
        started.await.map_err(translate)?;
        let (mut columns, is_text, is_local) =
            (plan.columns.clone(), plan.is_unprepared, self.is_local());
        let rows = stream::unfold(self, move |this| async move {
            Some((this.fetch(is_text).await.transpose()?, this))
        });
        let wrap = move |row| columns.wrap(row, is_local);
        Ok(RowStream::new(rows.map_ok(wrap).map_err(translate)))
    }

    fn streams_need_runtime(&self) -> bool {
        self.query_timeout.is_some()
    }

    async fn control(&mut self, sql: &str) -> Result<()> {
        self.drain().await?;
        let (text, classified) = (sql.to_owned(), classify(sql, self.syntax()));
        let ran = self.call_with(None, Some(classified), |conn| conn.query_drop(text));
        ran.await.map_err(translate)?;
        if classified.may_end != MayEnd::default() {
            // A failure here must not fail the commit. The next statement tries again.
            self.tracked.restore_autocommit().await.ok();
        }
        Ok(())
    }

    #[inline]
    fn set_guard(&mut self, guard: GuardKind) {
        self.tracked.detector.set_guard(guard);
    }

    async fn transaction_status(&mut self) -> Result<TransactionStatus> {
        self.drain().await?;
        let outcome = (self.timer.wait(pin!(self.tracked.refresh_status()), None)).await;
        match outcome {
            Ok(outcome) => outcome.map_err(translate)?,
            Err(no_reply) => return Err(translate(Box::pin(self.give_up(no_reply)).await)),
        }
        Ok(TransactionStatus {
            state: match self.tracked.in_transaction {
                true => TransactionState::Open,
                false => TransactionState::Idle,
            },
            ends: std::mem::take(&mut self.tracked.detector.ends),
        })
    }

    fn is_in_same_transaction(&mut self) -> bool {
        let tracked = &mut self.tracked;
        let is_unsure = tracked.is_status_guessed || tracked.detector.may_have_ended();
        tracked.in_transaction && !is_unsure && !tracked.is_running()
    }

    /// This guesses after an error, since a dropped guard cannot wait for a round trip.
    async fn needs_rollback(&mut self) -> Result<bool> {
        self.drain().await?;
        Ok(self.tracked.in_transaction || self.tracked.is_status_guessed)
    }

    fn has_backslash_escapes(&self) -> bool {
        self.syntax().backslash_escapes
    }
}
