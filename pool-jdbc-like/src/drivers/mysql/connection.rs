//! What an async borrower gets.

use std::ops::{Deref, DerefMut};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use mysql_async::prelude::{FromRow, Queryable};
use mysql_async::{Column, Conn, DriverError, Error, Params, Result, Row, Statement, TxOpts};
use tokio::time::timeout;

use super::connect::LoginState;
use super::size;
use super::statement_cache::StatementCache;
use super::text_cache::TextCache;
use super::timeout::{NoReply, ReplyTimer};
use super::tracked::TrackedConn;
use crate::session::{BoxFuture, CancelToken, SILENT, Settings, StatementNames};
use crate::sql::Database;
use crate::sql::mysql::diagnostics::{HasWarnings, Items};
use crate::sql::mysql::{Classified, MayEnd, classify};

/// How long a statement that has timed out gets to be killed.
const KILL_ALLOWANCE: Duration = Duration::from_secs(1);

/// What an `AsyncMysqlFactory` lends. Its methods are those of mysql_async's [`Queryable`], with the
/// driver's own rows, parameters and errors.
///
/// Any of their futures may be dropped: the statement goes on, and the connection stays usable. A row
/// that does not convert is an error, not a panic.
pub struct AsyncMysqlConnection {
    pub(super) tracked: TrackedConn,
    pub(super) login: LoginState,
    pub(super) timer: ReplyTimer,
    pub(super) handle: HandleState,
    texts: TextCache,
    pub(super) statements: StatementCache,
    pub(super) query_timeout: Option<Duration>,
}

/// The state of the borrower's [`AsyncMysqlTransaction`].
#[derive(PartialEq)]
pub(super) enum HandleState {
    None,
    Open,
    Dropped,
}

impl AsyncMysqlConnection {
    pub(super) fn new(tracked: TrackedConn, login: LoginState, settings: &Settings) -> Self {
        Self {
            tracked,
            login,
            timer: ReplyTimer::default(),
            handle: HandleState::None,
            texts: TextCache::new(settings.statement_cache_size),
            statements: StatementCache::new(settings.statement_cache_size),
            query_timeout: settings.query_timeout,
        }
    }

    /// Runs text, and returns the rows of its first result.
    ///
    /// # Errors
    ///
    /// The driver's, here and in the other methods. `query_timeout` gives an I/O error of kind
    /// `TimedOut`.
    pub async fn query<T: FromRow>(&mut self, sql: impl AsRef<str>) -> Result<Vec<T>> {
        let (sql, found) = self.classify_text(sql.as_ref());
        let rows: Vec<_> = self.call(Some(found), |conn| conn.query(sql)).await?;
        rows.into_iter().map(|row| self.read_row(row)).collect()
    }

    /// Runs text, and returns its first row.
    pub async fn query_first<T: FromRow>(&mut self, sql: impl AsRef<str>) -> Result<Option<T>> {
        let (sql, found) = self.classify_text(sql.as_ref());
        let row = self.call(Some(found), |conn| conn.query_first(sql)).await?;
        row.map(|row| self.read_row(row)).transpose()
    }

    /// Runs text, which may hold several statements, and discards the results.
    pub async fn query_drop(&mut self, sql: impl AsRef<str>) -> Result<()> {
        let (sql, found) = self.classify_text(sql.as_ref());
        self.call(Some(found), |conn| conn.query_drop(sql)).await
    }

    /// Runs a [`MysqlStatement`], or text as a cached prepared statement, and returns its rows.
    pub async fn exec<T: FromRow>(
        &mut self,
        statement: impl AsRef<str>,
        params: impl Into<Params>,
    ) -> Result<Vec<T>> {
        let ((sql, found), params) = (
            self.classify_prepared(statement.as_ref()),
            self.note_params(params),
        );
        let rows = self.call_prepared(Some(found), sql, |conn, it| conn.exec(it, params));
        let rows: Vec<_> = rows.await?;
        rows.into_iter().map(|row| self.read_row(row)).collect()
    }

    /// [`exec`](Self::exec), for the first row.
    pub async fn exec_first<T: FromRow>(
        &mut self,
        statement: impl AsRef<str>,
        params: impl Into<Params>,
    ) -> Result<Option<T>> {
        let ((sql, found), params) = (
            self.classify_prepared(statement.as_ref()),
            self.note_params(params),
        );
        let row = self.call_prepared(Some(found), sql, |conn, it| conn.exec_first(it, params));
        row.await?.map(|row| self.read_row(row)).transpose()
    }

    /// [`exec`](Self::exec), discarding the result.
    pub async fn exec_drop(
        &mut self,
        statement: impl AsRef<str>,
        params: impl Into<Params>,
    ) -> Result<()> {
        let ((sql, found), params) = (
            self.classify_prepared(statement.as_ref()),
            self.note_params(params),
        );
        self.call_prepared(Some(found), sql, |conn, it| conn.exec_drop(it, params))
            .await
    }

    /// [`exec_drop`](Self::exec_drop) for each set of parameters.
    pub async fn exec_batch(
        &mut self,
        statement: impl AsRef<str>,
        params: impl IntoIterator<Item: Into<Params>>,
    ) -> Result<()> {
        let (text, found, stored) = self.texts.get(statement.as_ref(), &mut self.tracked);
        let (sql, found) = (
            Arc::clone(text),
            self.tracked.before_statement(found.repeated(), stored),
        );
        let params: Vec<Params> = params.into_iter().map(Into::into).collect();
        // MariaDB may get them in one message.
        self.tracked
            .note_message(params.iter().map(size::of_params).sum());
        let executes = (!params.is_empty()).then_some(found);
        self.call_prepared(executes, sql, |conn, it| conn.exec_batch(it, params))
            .await
    }

    /// Prepares a statement, unless it is among this connection's most recently used.
    pub async fn prepare_cached(&mut self, sql: &str) -> Result<MysqlStatement> {
        let sql = Arc::clone(&self.texts.get(sql, &mut self.tracked).0);
        let native = self.prepare_text(Arc::clone(&sql)).await?;
        Ok(MysqlStatement { sql, native })
    }

    /// Checks that the server answers.
    pub async fn ping(&mut self) -> Result<()> {
        self.call(None, |conn| conn.ping()).await
    }

    /// Starts a transaction, in one round trip whatever its options.
    pub async fn start_transaction(
        &mut self,
        options: TxOpts,
    ) -> Result<AsyncMysqlTransaction<'_>> {
        if self.handle == HandleState::Open {
            return Err(DriverError::NestedTransaction.into());
        }
        roll_back_dropped(&mut self.tracked, &mut self.handle).await?;
        let level = options.isolation_level();
        let level = level.map(|level| format!("SET TRANSACTION ISOLATION LEVEL {level}; "));
        let modes = [
            (options.consistent_snapshot(), "WITH CONSISTENT SNAPSHOT"),
            (options.readonly() == Some(true), "READ ONLY"),
            (options.readonly() == Some(false), "READ WRITE"),
        ];
        let modes: Vec<_> = modes
            .iter()
            .filter(|mode| mode.0)
            .map(|mode| mode.1)
            .collect();
        let (level, modes) = (level.unwrap_or_default(), modes.join(", "));

        // The guard comes first, so that dropping this future rolls back too.
        self.handle = HandleState::Open;
        let transaction = AsyncMysqlTransaction(self);
        let begin = format!("{level}START TRANSACTION {modes}");
        transaction.0.query_drop(begin).await?;
        Ok(transaction)
    }

    /// The id that the last statement generated.
    pub fn last_insert_id(&self) -> Option<u64> {
        self.last_reply()?.last_insert_id()
    }

    /// How many rows the last statement changed.
    pub fn affected_rows(&self) -> u64 {
        self.last_reply().map_or(0, Conn::affected_rows)
    }

    /// The driver's own connection, for streams, several results and the rest of its API.
    ///
    /// What is done with it cannot be observed, so the session is reset after this loan. It has no
    /// `query_timeout`, dropping one of its futures costs the connection, and its `Debug` prints the
    /// password.
    pub async fn native(&mut self) -> Result<&mut Conn> {
        roll_back_dropped(&mut self.tracked, &mut self.handle).await?;
        self.tracked.finish_abandoned().await;
        self.tracked.arm_detector(MayEnd::EITHER_WAY).await?;
        self.tracked.clear_diagnostics(Items::ALL).await?;
        self.tracked
            .diagnostics
            .note_statement(None, true, HasWarnings::Maybe);
        self.mark_dirty();
        self.tracked.context.changes = self.tracked.context.changes.wrapping_add(1);
        self.tracked.is_utc = None;
        self.tracked.note_refused_write();
        self.tracked.lend_native()
    }

    /// A way to cancel this loan's queries.
    pub fn cancel_token(&self) -> CancelToken {
        self.tracked.tracker.cancel_token()
    }

    /// Has the session reset when this loan ends.
    pub fn mark_dirty(&self) {
        self.tracked.tracker.mark_dirty();
    }

    fn note_params(&mut self, params: impl Into<Params>) -> Params {
        let params = params.into();
        self.tracked.note_message(size::of_params(&params));
        params
    }

    fn read_row<T: FromRow>(&mut self, row: Row) -> Result<T> {
        self.tracked.note_message(size::of_row(&row));
        convert(row)
    }

    fn last_reply(&self) -> Option<&Conn> {
        let is_own = !self.tracked.diagnostics.is_last_statement_old();
        self.tracked.native().filter(|_| is_own)
    }

    /// For text that is about to run as a prepared statement.
    fn classify_prepared(&mut self, sql: &str) -> (Arc<str>, Classified) {
        let (text, found, statement) = self.texts.get(sql, &mut self.tracked);
        (
            Arc::clone(text),
            self.tracked.before_statement(*found, statement),
        )
    }

    /// For text that is about to run as it is.
    fn classify_text(&mut self, sql: &str) -> (String, Classified) {
        self.tracked.note_message(sql.len());
        let mut statement = StatementNames::new(sql.as_bytes(), Database::Mysql);
        (
            sql.into(),
            self.tracked
                .before_statement(self.classify(sql), &mut statement),
        )
    }

    pub(super) fn classify(&self, sql: &str) -> Classified {
        classify(sql, self.tracked.context.syntax())
    }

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
        let message = format!("the statement took longer than {limit:?} (query_timeout)");
        let kill = async {
            self.cancel_token().cancel().await.ok();
            self.tracked.finish_abandoned().await;
        };
        if timeout(KILL_ALLOWANCE, kill).await.is_err() {
            self.tracked.cut_off(&message);
        }
        io::Error::new(io::ErrorKind::TimedOut, message).into()
    }
}

async fn roll_back_dropped(tracked: &mut TrackedConn, handle: &mut HandleState) -> Result<()> {
    if *handle == HandleState::Dropped {
        tracked.run_own(Database::Mysql.rollback()).await?;
        *handle = HandleState::None;
    }
    Ok(())
}

fn convert<T: FromRow>(row: Row) -> Result<T> {
    T::from_row_opt(row).map_err(|error| DriverError::FromRow { row: error.0 }.into())
}

/// Converts the row of a query that must have one.
pub(super) fn convert_required<T: FromRow>(row: Option<Row>) -> Result<T> {
    convert(row.ok_or_else(|| Error::Other("the server sent no row".into()))?)
}

impl fmt::Debug for AsyncMysqlConnection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("AsyncMysqlConnection")
    }
}

/// A prepared statement. Unlike the driver's, it works on any connection and after any reset: where
/// the server does not have it, it is prepared again.
#[derive(Clone, Debug)]
pub struct MysqlStatement {
    sql: Arc<str>,
    native: Statement,
}

impl MysqlStatement {
    /// The columns of its result.
    pub fn columns(&self) -> Arc<[Column]> {
        self.native.columns()
    }

    /// Its parameters.
    pub fn params(&self) -> &[Column] {
        self.native.params()
    }
}

impl AsRef<str> for MysqlStatement {
    fn as_ref(&self) -> &str {
        &self.sql
    }
}

/// A transaction. It dereferences to its connection. If it is dropped, it is rolled back before the
/// next statement or when the loan ends.
#[derive(Debug)]
pub struct AsyncMysqlTransaction<'a>(&'a mut AsyncMysqlConnection);

impl AsyncMysqlTransaction<'_> {
    /// Commits.
    pub async fn commit(self) -> Result<()> {
        self.0.query_drop("COMMIT").await?;
        self.0.handle = HandleState::None;
        Ok(())
    }

    /// Rolls back.
    pub async fn rollback(self) -> Result<()> {
        self.0.query_drop(Database::Mysql.rollback()).await?;
        self.0.handle = HandleState::None;
        Ok(())
    }
}

impl Drop for AsyncMysqlTransaction<'_> {
    fn drop(&mut self) {
        if self.0.handle == HandleState::Open {
            self.0.handle = HandleState::Dropped;
        }
    }
}

impl Deref for AsyncMysqlTransaction<'_> {
    type Target = AsyncMysqlConnection;

    fn deref(&self) -> &AsyncMysqlConnection {
        self.0
    }
}

impl DerefMut for AsyncMysqlTransaction<'_> {
    fn deref_mut(&mut self) -> &mut AsyncMysqlConnection {
        self.0
    }
}
