//! How a data source runs statements on PostgreSQL.

use std::iter::Peekable;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};

use futures_util::Stream;
use postgres_protocol::message::backend::{BIND_COMPLETE_TAG, COMMAND_COMPLETE_TAG, DATA_ROW_TAG};
use tokio::time::timeout;

use super::connection::AsyncPostgresConnection;
use super::error::{connection_lost, translate};
use super::protocol::exchange::Exchange;
use super::protocol::framing::HEADER;
use super::protocol::request::Request;
use super::statement::columns::{ResultColumns, ResultLayout};
use super::statement::plan::{ParsedSql, Plan, Plans};
use super::statement::schema_check::SchemaCheck;
use crate::backend::lru::weight;
use crate::backend::refusals::check_parameters;
use crate::backend::row::postgres::PostgresRow;
use crate::backend::{
    Backend, CachedStatement, Columns, Error, ErrorKind, ParamSets, QueryResult, Result, Row,
    RowStream, TransactionEnds, TransactionState, TransactionStatus, Value,
};
use crate::sql::postgres::classify;
use crate::sql::{Database, ResetCause, Token, statements};

/// This dirt outlasts a transaction, so behind a pooler it would reach the session's next client.
const SESSION_STATE: [ResetCause; 9] = [
    ResetCause::Irreversible,
    ResetCause::Role,
    ResetCause::Schema,
    ResetCause::Variable,
    ResetCause::TemporaryObject,
    ResetCause::Cursor,
    ResetCause::Lock,
    ResetCause::Listen,
    ResetCause::PreparedStatement,
];

type Cached = CachedStatement<Plans>;

struct RowReader<'c> {
    reply: Exchange<'c>,
    layout: Arc<ResultLayout>,
}

impl Stream for RowReader<'_> {
    type Item = Result<Row>;

    #[inline]
    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Row>>> {
        let message = ready!(self.reply.poll_find(context, DATA_ROW_TAG))?;
        Poll::Ready(message.map(|message| PostgresRow::read(&self.layout.row, message)))
    }
}

impl AsyncPostgresConnection {
    /// Makes the plan that fits these values the latest. False means that there is none.
    #[inline]
    fn find_plan(&self, cached: &mut Cached, params: &[Value<'_>]) -> bool {
        let plan_context = self.io.state().plan_context.current();
        let is_found = cached.plan.find(params, plan_context);
        if is_found && !self.settings.transaction_pooler {
            let is_prepared = cached.plan.latest().name.is_some();
            cached.count(is_prepared);
        }
        is_found
    }

    async fn add_plan(&self, cached: &mut Cached, params: &[Value<'_>]) -> Result<()> {
        self.check_supported(&cached.sql)?;
        let syntax = self.io.state().syntax();
        let parsed = ParsedSql::new(&cached.sql, syntax, !params.is_empty());
        check_parameters(&parsed.placeholders, params)?;
        if !self.settings.transaction_pooler {
            cached.count(false);
        }
        let (sql, is_trusted) = (&cached.sql, cached.plan.is_trusted());
        let plan = self.prepare_plan(sql, &parsed, params, is_trusted).await?;
        cached.plan.add(plan, weight(&cached.sql));
        Ok(())
    }

    fn check_supported(&self, sql: &str) -> Result<()> {
        refuse_copy_in(sql)?;
        if !self.settings.transaction_pooler {
            return Ok(());
        }
        let dirt = classify(sql.as_bytes()).dirt;
        let Some(cause) = SESSION_STATE.into_iter().find(|&cause| dirt.has(cause)) else {
            return Ok(());
        };
        let message = format_args!(
            "with transaction_pooler, this statement's effect ({cause:?}) would reach other \
             clients: use a form that ends with its transaction, such as SET LOCAL"
        );
        Err(Error::new(ErrorKind::Refused, message))
    }

    /// Adds a Bind to the request, which must already hold the Parse of an unnamed plan.
    #[inline]
    fn bind(&self, request: &mut Request, plan: &Plan, params: &[Value<'_>]) -> Result<()> {
        let is_in_utc = || self.io.state().is_in_utc();
        let params = plan.param_types.encode(params, is_in_utc)?;
        request.bind(plan.name.as_deref(), &params, &plan.layout.formats)
    }

    /// Sends the statement, and waits until the server has accepted its parameters. A plan from the
    /// cache has its schema check sent first.
    #[inline]
    async fn send_run(
        &self,
        plan: &mut Plan,
        params: &[Value<'_>],
        is_cached: bool,
    ) -> Result<Exchange<'_>> {
        let mut request = Request::new();
        let check_end = match &mut plan.check {
            Some(check) if is_cached => Some(check.write(&mut request, || self.new_name())?),
            _ => None,
        };
        plan.write_text(&mut request)?;
        self.bind(&mut request, plan, params)?;
        if plan.name.is_none() {
            request.describe_portal()?;
        }
        request.execute()?;
        let mut reply = self.send(request).await?;
        if let Some(tag) = check_end {
            reply.find(tag).await.map_err(SchemaCheck::explain)?;
        }
        reply.find(BIND_COMPLETE_TAG).await?;
        Ok(reply)
    }

    /// A statement that fails before its parameters are accepted has not run. So if its plan came
    /// from the cache, and may be stale, it is safe to prepare and send it again.
    #[inline]
    async fn start(&self, cached: &mut Cached, params: &[Value<'_>]) -> Result<Exchange<'_>> {
        self.wait_until_ready().await?;
        if self.find_plan(cached, params) {
            let error = match self.send_run(cached.plan.latest(), params, true).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            self.forget_plans(&mut cached.plan, error)?;
        }
        Box::pin(async {
            self.add_plan(cached, params).await?;
            self.send_run(cached.plan.latest(), params, false).await
        })
        .await
    }

    #[inline]
    async fn start_rows(&self, cached: &mut Cached, params: &[Value<'_>]) -> Result<RowReader<'_>> {
        let mut reply = self.start(cached, params).await?;
        let plan = cached.plan.latest();
        let mut layout = Arc::clone(&plan.layout);
        // An unnamed statement is parsed again for each run, so its columns may have changed.
        if plan.name.is_none()
            && let fields = ResultColumns::read(&reply.next().await?.unwrap_or_default())?
            && fields != layout.fields
        {
            cached.plan.clear();
            let types = &self.preparer.types;
            if fields.types().any(|oid| types.lock().lacks(oid)) {
                reply.read_ahead().await?;
                Box::pin(self.look_up_types(fields.types().collect())).await?;
            }
            layout = ResultLayout::new(fields, &types.lock());
        }
        Ok(RowReader { reply, layout })
    }

    /// Drops the plans after a cached one has failed. Returns the error unless a retry is possible.
    #[cold]
    fn forget_plans(&self, plans: &mut Plans, error: Error) -> Result<()> {
        plans.clear();
        let state = &mut self.io.state();
        let has_failed = state.transaction == TransactionState::Failed;
        let is_about_a_value = error.sql_state().is_none_or(|it| it.starts_with("22"));
        if error.kind() == ErrorKind::Database && !is_about_a_value {
            state.plan_context.invalidate();
            if has_failed {
                plans.distrust();
            }
        }
        match error.kind() {
            ErrorKind::Database | ErrorKind::Conversion if !has_failed => Ok(()),
            _ => Err(error),
        }
    }

    /// Sends as many of the sets as one request can take, and returns their count of changes.
    async fn run_sets<'v>(
        &self,
        cached: &mut Cached,
        sets: &mut Peekable<impl Iterator<Item = &'v [Value<'v>]>>,
    ) -> Result<u64> {
        let (mut request, mut is_empty) = (Request::new(), true);
        while let Some(&first) = sets.peek() {
            if !self.find_plan(cached, first) {
                if !is_empty {
                    break;
                }
                self.add_plan(cached, first).await?;
            }
            let plan = cached.plan.latest();
            plan.write_text(&mut request)?;
            let mut next = sets.next();
            while let Some(params) = next {
                self.bind(&mut request, plan, params)?;
                request.execute()?;
                next = sets.next_if(|params| plan.param_types.fit(params));
            }
            is_empty = false;
        }
        count_changes(self.send(request).await?).await
    }

    /// Behind a pooler the server cannot be told the query timeout, so the client keeps the time.
    async fn with_timeout<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut work = pin!(work);
        if self.settings.transaction_pooler
            && let Some(limit) = self.settings.query_timeout
        {
            if let Ok(outcome) = timeout(limit, &mut work).await {
                return outcome;
            }
            Box::pin(self.cancel_token().cancel()).await.ok();
        }
        work.await.map_err(|error| self.io.explain(error))
    }
}

/// After `COPY FROM STDIN` the server would wait for data for ever, and ignore later requests.
fn refuse_copy_in(sql: &str) -> Result<()> {
    let (sql, mut copies) = (sql.as_bytes(), false);
    if sql.windows(4).any(|it| it.eq_ignore_ascii_case(b"copy")) {
        statements(sql, Database::Postgres, |tokens| {
            let is_source = |pair: &[Token<'_>]| pair[0].is("from") && pair[1].is("stdin stdout");
            copies |= tokens[0].is("copy") && tokens.windows(2).any(is_source);
        });
    }
    let message = "COPY FROM STDIN needs the native connection's `copy_in`";
    match copies {
        true => Err(Error::new(ErrorKind::Misuse, message)),
        false => Ok(()),
    }
}

/// Adds up the row counts that end the command tags, such as the 5 of `INSERT 0 5`.
async fn count_changes(mut reply: Exchange<'_>) -> Result<u64> {
    let mut changed = 0;
    while let Some(message) = reply.find(COMMAND_COMPLETE_TAG).await? {
        let mut words = message[HEADER..].split(|byte| b" \0".contains(byte));
        let last = words.nth_back(1).and_then(|it| str::from_utf8(it).ok());
        changed += last.and_then(|it| it.parse::<u64>().ok()).unwrap_or(0);
    }
    Ok(changed)
}

impl Backend for AsyncPostgresConnection {
    type Plan = Plans;

    const MAX_SETS: usize = 2048;

    fn database(&self) -> Database {
        Database::Postgres
    }

    async fn execute_batch(&mut self, sql: &str) -> Result<()> {
        self.check_supported(sql)?;
        let work = async {
            if self.preparer.is_at_savepoint.load(Relaxed) {
                self.wait_until_ready().await?;
            }
            self.client.batch_execute(sql).await.map_err(translate)
        };
        self.with_timeout(work).await
    }

    /// There are no values yet, so each parameter counts as text. A `?` is first read as a
    /// placeholder and, if the server refuses that, as an operator.
    async fn describe(&mut self, cached: &mut Cached) -> Result<Arc<Columns>> {
        self.wait_until_ready().await?;
        let syntax = self.io.state().syntax();
        let count = ParsedSql::new(&cached.sql, syntax, true).placeholders.count;
        let texts = vec![Value::Text("".into()); count.min(u16::MAX.into())];
        if let Err(error) = self.add_plan(cached, &texts).await
            && (count == 0 || self.add_plan(cached, &[]).await.is_err())
        {
            return Err(error);
        }
        Ok(Arc::clone(&cached.plan.latest().layout.row.columns))
    }

    async fn execute(&mut self, cached: &mut Cached, params: &[Value<'_>]) -> Result<u64> {
        let work = async { count_changes(self.start(cached, params).await?).await };
        self.with_timeout(work).await
    }

    /// The sets go in one request. A stale plan would fail the transaction, so the first call
    /// prepares new plans, whose locks then keep the tables as they are.
    async fn execute_many(&mut self, cached: &mut Cached, sets: ParamSets<'_>) -> Result<u64> {
        if sets.is_first {
            cached.plan.clear();
        }
        let work = async {
            self.wait_until_ready().await?;
            let (mut sets, mut changed) = (sets.iter().peekable(), 0);
            while sets.peek().is_some() {
                changed += self.run_sets(cached, &mut sets).await?;
            }
            Ok(changed)
        };
        self.with_timeout(work).await
    }

    async fn query(
        &mut self,
        cached: &mut Cached,
        params: &[Value<'_>],
        keep: usize,
    ) -> Result<QueryResult> {
        self.with_timeout(async {
            let RowReader { mut reply, layout } = self.start_rows(cached, params).await?;
            let mut found = QueryResult::default();
            while let Some(message) = reply.find(DATA_ROW_TAG).await? {
                found.count += 1;
                if found.rows.len() < keep {
                    found.rows.push(PostgresRow::read(&layout.row, message)?);
                }
            }
            Ok(found)
        })
        .await
    }

    /// The socket is read only as rows are taken, so a large result does not fill memory.
    async fn query_stream<'a>(
        &'a mut self,
        cached: &mut Cached,
        params: &[Value<'_>],
    ) -> Result<RowStream<'a>> {
        let rows = self.with_timeout(self.start_rows(cached, params)).await?;
        Ok(RowStream::new(rows))
    }

    async fn control(&mut self, sql: &str) -> Result<()> {
        self.execute_batch(sql).await
    }

    async fn transaction_status(&mut self) -> Result<TransactionStatus> {
        let io = &self.io;
        io.flush().map_err(|it| io.explain(connection_lost(it)))?;
        if io.traffic().is_running() || self.preparer.is_at_savepoint.load(Relaxed) {
            self.wait_until_ready().await?;
        }
        let state = &mut io.state();
        Ok(TransactionStatus {
            state: state.transaction,
            ends: std::mem::take(&mut state.transaction_ends),
        })
    }

    fn is_in_same_transaction(&mut self) -> bool {
        // The native connection may have queued a statement.
        let is_open = self.io.flush().is_ok();
        let traffic = self.io.traffic();
        is_open
            && !traffic.is_running()
            && !self.preparer.is_at_savepoint.load(Relaxed)
            && traffic.state.transaction != TransactionState::Idle
            && traffic.state.transaction_ends == TransactionEnds::default()
    }

    fn has_backslash_escapes(&self) -> bool {
        self.io.state().syntax().backslash_escapes
    }

    fn streams_need_runtime(&self) -> bool {
        false
    }
}
