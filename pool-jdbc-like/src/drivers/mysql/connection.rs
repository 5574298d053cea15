//! What an async borrower gets.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use mysql_async::prelude::{FromRow, Queryable};
use mysql_async::{Column, Conn, DriverError, Error, Params, Result, Row, Statement};

use super::connect::LoginState;
use super::size;
use super::statement_cache::StatementCache;
use super::text_cache::TextCache;
use super::timeout::ReplyTimer;
use super::tracked::TrackedConn;
use crate::session::{CancelToken, Settings};
use crate::sql::Syntax;
use crate::sql::mysql::diagnostics::{HasWarnings, Items};
use crate::sql::mysql::{Classified, MayEnd, classify};

/// What an `AsyncMysqlFactory` lends. Its methods are those of mysql_async's [`Queryable`], with the
/// driver's own rows, parameters and errors.
///
/// Any of their futures may be dropped: the statement goes on, and the connection stays usable. A row
/// that does not convert is an error, not a panic.
pub struct AsyncMysqlConnection {
    pub(super) tracked: TrackedConn,
    pub(super) login: LoginState,
    pub(super) timer: ReplyTimer,
    texts: TextCache,
    pub(super) statements: StatementCache,
    pub(super) query_timeout: Option<Duration>,
}

impl AsyncMysqlConnection {
    pub(super) fn new(tracked: TrackedConn, login: LoginState, settings: &Settings) -> Self {
        Self {
            tracked,
            login,
            timer: ReplyTimer::default(),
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
        let (sql, found) = self.before_query(sql.as_ref());
        let rows: Vec<_> = self.call(found, |conn| conn.query(sql)).await?;
        rows.into_iter().map(|row| self.read_row(row)).collect()
    }

    /// Runs text, and returns its first row.
    pub async fn query_first<T: FromRow>(&mut self, sql: impl AsRef<str>) -> Result<Option<T>> {
        let (sql, found) = self.before_query(sql.as_ref());
        let row = self.call(found, |conn| conn.query_first(sql)).await?;
        row.map(|row| self.read_row(row)).transpose()
    }

    /// Runs text, which may hold several statements, and discards the results.
    pub async fn query_drop(&mut self, sql: impl AsRef<str>) -> Result<()> {
        let (sql, found) = self.before_query(sql.as_ref());
        self.call(found, |conn| conn.query_drop(sql)).await
    }

    /// Runs a [`MysqlStatement`], or text as a cached prepared statement, and returns its rows.
    pub async fn exec<T: FromRow>(
        &mut self,
        statement: impl AsRef<str>,
        params: impl Into<Params>,
    ) -> Result<Vec<T>> {
        let (sql, found, params) = self.before_exec(statement.as_ref(), params.into());
        let rows = self.call_prepared(found, sql, |conn, it| conn.exec(it, params));
        let rows: Vec<_> = rows.await?;
        rows.into_iter().map(|row| self.read_row(row)).collect()
    }

    /// [`exec`](Self::exec), for the first row.
    pub async fn exec_first<T: FromRow>(
        &mut self,
        statement: impl AsRef<str>,
        params: impl Into<Params>,
    ) -> Result<Option<T>> {
        let (sql, found, params) = self.before_exec(statement.as_ref(), params.into());
        let row = self.call_prepared(found, sql, |conn, it| conn.exec_first(it, params));
        row.await?.map(|row| self.read_row(row)).transpose()
    }

    /// [`exec`](Self::exec), discarding the result.
    pub async fn exec_drop(
        &mut self,
        statement: impl AsRef<str>,
        params: impl Into<Params>,
    ) -> Result<()> {
        let (sql, found, params) = self.before_exec(statement.as_ref(), params.into());
        self.call_prepared(found, sql, |conn, it| conn.exec_drop(it, params))
            .await
    }

    /// [`exec_drop`](Self::exec_drop) for each set of parameters.
    pub async fn exec_batch(
        &mut self,
        statement: impl AsRef<str>,
        params: impl IntoIterator<Item: Into<Params>>,
    ) -> Result<()> {
        let tracked = &mut self.tracked;
        let (text, found, names) = self.texts.get(statement.as_ref(), tracked);
        let found = tracked.before_statement(found.repeated(), names);
        let params: Vec<Params> = params.into_iter().map(Into::into).collect();
        // mysql_async may send MariaDB all of the sets in one message.
        tracked.note_message(params.iter().map(size::of_params).sum());
        let (sql, executes) = (Arc::clone(text), (!params.is_empty()).then_some(found));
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
        let tracked = &mut self.tracked;
        tracked.roll_back_dropped().await?;
        tracked.finish_abandoned().await;
        tracked.arm_detector(MayEnd::EITHER_WAY).await?;
        tracked.clear_diagnostics(Items::ALL).await?;
        // The pool will not see the borrower's statements, so it assumes that they do everything.
        (tracked.diagnostics).note_statement(None, true, HasWarnings::Maybe);
        tracked.tracker.mark_dirty();
        tracked.note_context_change();
        tracked.is_utc = None;
        tracked.note_refused_write();
        tracked.lend_native()
    }

    /// A way to cancel this loan's queries.
    pub fn cancel_token(&self) -> CancelToken {
        self.tracked.tracker.cancel_token()
    }

    /// Has the session reset when this loan ends.
    pub fn mark_dirty(&self) {
        self.tracked.tracker.mark_dirty();
    }

    fn read_row<T: FromRow>(&mut self, row: Row) -> Result<T> {
        self.tracked.note_message(size::of_row(&row));
        convert(row)
    }

    /// The connection that holds the last reply, unless that was to an earlier borrower.
    fn last_reply(&self) -> Option<&Conn> {
        let is_own = !self.tracked.diagnostics.is_last_statement_old();
        self.tracked.native().filter(|_| is_own)
    }

    /// Classifies text that is about to run as a prepared statement, and notes what it may leave.
    fn before_exec(&mut self, sql: &str, params: Params) -> (Arc<str>, Option<Classified>, Params) {
        let (text, found, names) = self.texts.get(sql, &mut self.tracked);
        let found = self.tracked.before_statement(*found, names);
        self.tracked.note_message(size::of_params(&params));
        (Arc::clone(text), Some(found), params)
    }

    /// Does the same for text that is about to run unprepared.
    fn before_query(&mut self, sql: &str) -> (String, Option<Classified>) {
        let (found, mut names) = (classify(sql, self.syntax()), self.tracked.names_in(sql));
        let found = self.tracked.before_statement(found, &mut names);
        self.tracked.note_message(sql.len());
        (sql.into(), Some(found))
    }

    pub(super) fn syntax(&self) -> Syntax {
        self.tracked.context.syntax()
    }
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
