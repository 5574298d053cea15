//! PostgreSQL's answers to a data source.

use std::error::Error as _;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::stream::FuturesOrdered;
use futures_util::{Stream, TryStreamExt};
use smallvec::SmallVec;
use tokio::time::timeout;
use tokio_postgres::types::Type;
use tokio_postgres::{RowStream, Statement};

use super::classify::classify;
use super::connection::AsyncPostgresConnection;
use super::placeholders::{count, number};
use super::values::{Param, encode, narrows};
use crate::datasource::{Backend, Cached, Found, Sets, TransactionState};
use crate::row::{Cells, Columns};
use crate::server::{Dialect, Token, statements};
use crate::{Column, Error, ErrorKind, ResetCause, Result, Row, TransactionOptions, Value};

/// What would stay on a session that the pooler gives to somebody else next.
const OF_THE_SESSION: [ResetCause; 9] = [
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

pub struct Plan {
    form: Form,
    /// Without parameters, a `?` is an operator.
    has_params: bool,
    /// The session's, when it was prepared.
    staleness: u64,
}

enum Form {
    Named(Statement, Arc<Columns>),
    /// Behind a transaction pooler, the text goes with every run. With its number of parameters.
    Unnamed(Arc<str>, usize),
}

impl Plan {
    fn columns(&self) -> Option<Arc<Columns>> {
        match &self.form {
            Form::Named(_, columns) => Some(Arc::clone(columns)),
            Form::Unnamed(..) => None,
        }
    }

    /// A parameter keeps its type when its column is widened, and the server does not say so. So a
    /// plan that would lose part of a value is good only while it is new.
    #[inline]
    fn narrows(&self, params: &[Value<'_>], is_in_utc: impl Fn() -> bool) -> bool {
        let Form::Named(statement, _) = &self.form else {
            return false;
        };
        let mut pairs = statement.params().iter().zip(params);
        pairs.any(|(ty, value)| narrows(ty, value, &is_in_utc))
    }
}

fn read_columns(columns: &[tokio_postgres::Column]) -> Arc<Columns> {
    let column = |c: &tokio_postgres::Column| Column::new(c.name(), c.type_().name());
    Arc::new(columns.iter().map(column).collect())
}

#[inline]
fn wrap(columns: &mut Option<Arc<Columns>>, row: tokio_postgres::Row) -> Row {
    let columns = columns.get_or_insert_with(|| read_columns(row.columns()));
    Row(Cells::Postgres(Arc::clone(columns), row))
}

pub struct Rows {
    native: Pin<Box<RowStream>>,
    columns: Option<Arc<Columns>>,
}

impl Stream for Rows {
    type Item = Result<Row>;

    #[inline]
    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Row>>> {
        let polled = self.native.as_mut().poll_next(context);
        polled
            .map_ok(|row| wrap(&mut self.columns, row))
            .map_err(translate)
    }
}

type Slot = Cached<Option<Plan>>;

impl AsyncPostgresConnection {
    /// Makes sure that the statement has a plan, and says whether that is an old one.
    async fn plan<'s>(&self, cached: &'s mut Slot, has_params: bool) -> Result<(&'s Plan, bool)> {
        let staleness = self.shared.pump.traffic().session.staleness;
        (cached.plan).take_if(|plan| plan.staleness != staleness || plan.has_params != has_params);
        let is_old = cached.plan.is_some();
        if !self.settings.transaction_pooler {
            cached.count(is_old);
        }
        let plan = match &mut cached.plan {
            Some(plan) => plan,
            empty => empty.insert(Plan {
                form: Box::pin(self.form(&cached.sql, has_params)).await?,
                has_params,
                staleness,
            }),
        };
        Ok((plan, is_old))
    }

    async fn form(&self, sql: &Arc<str>, has_params: bool) -> Result<Form> {
        refuse_copy_in(sql)?;
        let escapes = self.shared.pump.traffic().session.backslash_escapes();
        let numbered = has_params.then(|| number(sql, escapes)).flatten();
        let sql = numbered.map_or_else(|| Arc::clone(sql), Arc::from);
        if self.settings.transaction_pooler {
            self.refuse_session_state(&sql)?;
            let count = count(&sql, escapes);
            return Ok(Form::Unnamed(sql, count));
        }
        let statement = self.client.prepare(&sql).await.map_err(translate)?;
        let columns = read_columns(statement.columns());
        Ok(Form::Named(statement, columns))
    }

    fn refuse_session_state(&self, sql: &str) -> Result<()> {
        let dirt = classify(sql.as_bytes()).dirt;
        let Some(cause) = OF_THE_SESSION.into_iter().find(|&cause| dirt.has(cause)) else {
            return Ok(());
        };
        let message = format_args!(
            "with transaction_pooler, this statement's effect ({cause:?}) would reach other \
             clients: use a form that ends with its transaction, such as SET LOCAL"
        );
        Err(Error::new(ErrorKind::Refused, message))
    }

    /// Sends the statement, and waits until the server has accepted its parameters.
    async fn send(&self, plan: &Plan, params: &[Value<'_>]) -> Result<RowStream> {
        let sent = match &plan.form {
            Form::Named(statement, _) => {
                Error::check_parameter_count(statement.params().len(), params.len())?;
                let mut encoded = SmallVec::<[Param<'_>; 8]>::new();
                for (at, (value, ty)) in params.iter().zip(statement.params()).enumerate() {
                    encoded.push(encode(at, value, ty)?);
                }
                self.client.query_raw(statement, encoded.iter()).await
            }
            Form::Unnamed(sql, count) => {
                Error::check_parameter_count(*count, params.len())?;
                let mut typed = Vec::with_capacity(params.len());
                for (at, value) in params.iter().enumerate() {
                    let ty = match value {
                        Value::Bytes(_) => Type::BYTEA,
                        _ => Type::UNKNOWN,
                    };
                    typed.push((encode(at, value, &ty)?, ty));
                }
                Box::pin(self.client.query_typed_raw(sql, typed)).await
            }
        };
        sent.map_err(translate)
    }

    /// A named statement that fails before its parameters are accepted has not run. So if its plan
    /// may be for an older schema, it is safe to prepare and send it again.
    async fn start(
        &self,
        cached: &mut Slot,
        params: &[Value<'_>],
    ) -> Result<(RowStream, Option<Arc<Columns>>)> {
        let is_in_utc = || self.shared.pump.traffic().session.is_in_utc();
        (cached.plan).take_if(|plan| plan.narrows(params, is_in_utc));
        loop {
            let (plan, is_old) = self.plan(cached, !params.is_empty()).await?;
            let error = match self.send(plan, params).await {
                Ok(rows) => return Ok((rows, plan.columns())),
                Err(error) => error,
            };
            if !is_old || self.settings.transaction_pooler || !may_be_stale(&error) {
                return Err(error);
            }
            cached.plan = None;
            if !matches!(self.state().await, Ok(state) if state != TransactionState::Failed) {
                return Err(error);
            }
        }
    }

    async fn state(&self) -> Result<TransactionState> {
        let pump = &self.shared.pump;
        let lost = |error| Error::wrap(ErrorKind::ConnectionLost, error);
        pump.flush().map_err(lost)?;
        if pump.traffic().is_running() {
            self.client.check_connection().await.map_err(translate)?;
        }
        Ok(pump.traffic().session.transaction)
    }

    /// Behind a pooler the server cannot be told the query timeout, so the client keeps the time.
    async fn timed<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut work = pin!(work);
        let settings = &self.settings;
        if let Some(limit) = settings
            .query_timeout
            .filter(|_| settings.transaction_pooler)
        {
            if let Ok(outcome) = timeout(limit, &mut work).await {
                return outcome;
            }
            Box::pin(self.cancel_token().cancel()).await.ok();
        }
        work.await
    }
}

/// The server would wait for its data for ever, and ignore what follows.
fn refuse_copy_in(sql: &str) -> Result<()> {
    let (sql, mut copies) = (sql.as_bytes(), false);
    if sql
        .windows(5)
        .any(|word| word.eq_ignore_ascii_case(b"stdin"))
    {
        statements(sql, Dialect::Postgres, |tokens| {
            let is_source = |pair: &[Token<'_>]| pair[0].is("from") && pair[1].is("stdin");
            copies |= tokens[0].is("copy") && tokens.windows(2).any(is_source);
        });
    }
    let message = "COPY FROM STDIN needs the native connection's `copy_in`";
    match copies {
        true => Err(Error::new(ErrorKind::Misuse, message)),
        false => Ok(()),
    }
}

async fn count_changes(rows: RowStream) -> Result<u64> {
    let mut rows = pin!(rows);
    while rows.try_next().await.map_err(translate)?.is_some() {}
    Ok(rows.rows_affected().unwrap_or(0))
}

impl Backend for AsyncPostgresConnection {
    type Plan = Option<Plan>;
    type Rows<'a> = Rows;

    const MAX_SETS: usize = 2048;

    async fn script(&mut self, sql: &str) -> Result<()> {
        refuse_copy_in(sql)?;
        if self.settings.transaction_pooler {
            self.refuse_session_state(sql)?;
        }
        let work = async { self.client.batch_execute(sql).await.map_err(translate) };
        self.timed(work).await
    }

    /// Nothing says yet whether a `?` is a placeholder, so the likelier reading goes first.
    async fn describe(&mut self, cached: &mut Slot) -> Result<Arc<Columns>> {
        cached.plan = None;
        let has_marks = number(&cached.sql, false).is_some();
        let has_params = has_marks || count(&cached.sql, false) > 0;
        let error = match self.plan(cached, has_params).await {
            Ok((plan, _)) => return Ok(plan.columns().unwrap_or_default()),
            Err(error) => error,
        };
        match has_marks.then(|| self.plan(cached, false)) {
            Some(second) => second.await.ok().and_then(|(plan, _)| plan.columns()),
            None => None,
        }
        .ok_or(error)
    }

    async fn execute(&mut self, cached: &mut Slot, params: &[Value<'_>]) -> Result<u64> {
        self.timed(async { count_changes(self.start(cached, params).await?.0).await })
            .await
    }

    /// All sets are sent before the first answer is read. In a transaction a stale plan cannot be
    /// tried again, so it prepares a new one.
    async fn execute_many(&mut self, cached: &mut Slot, sets: Sets<'_>) -> Result<u64> {
        cached.plan = None;
        let this = &*self;
        let work = async {
            let (plan, _) = this.plan(cached, !sets.values.is_empty()).await?;
            let mut runs = FuturesOrdered::new();
            for params in sets.iter() {
                runs.push_back(async move { count_changes(this.send(plan, params).await?).await });
            }
            let mut changed = 0;
            while let Some(count) = runs.try_next().await? {
                changed += count;
            }
            Ok(changed)
        };
        this.timed(work).await
    }

    async fn query(
        &mut self,
        cached: &mut Slot,
        params: &[Value<'_>],
        keep: usize,
    ) -> Result<Found> {
        self.timed(async {
            let (rows, mut columns) = self.start(cached, params).await?;
            let (mut rows, mut found) = (pin!(rows), Found::default());
            while let Some(row) = rows.try_next().await.map_err(translate)? {
                found.count += 1;
                if found.rows.len() < keep {
                    found.rows.push(wrap(&mut columns, row));
                }
            }
            Ok(found)
        })
        .await
    }

    /// The driver stops reading the socket while its rows are not taken.
    async fn stream<'a>(
        &'a mut self,
        cached: &mut Slot,
        params: &[Value<'_>],
    ) -> Result<Self::Rows<'a>> {
        let (rows, columns) = self.timed(self.start(cached, params)).await?;
        Ok(Rows {
            native: Box::pin(rows),
            columns,
        })
    }

    async fn begin(&mut self, options: TransactionOptions) -> Result<()> {
        let level = options.isolation.map(|level| level.sql());
        let level = level.map_or(String::new(), |level| format!(" ISOLATION LEVEL {level}"));
        self.script(&format!("BEGIN{level}{}", options.access_mode()))
            .await
    }

    async fn transaction_state(&mut self) -> Result<TransactionState> {
        self.state().await
    }

    fn returning(column: &str) -> Option<String> {
        Some(format!("RETURNING \"{}\"", column.replace('"', "\"\"")))
    }
}

/// A new result type, a statement that is gone, or a parameter whose column has a new type.
fn may_be_stale(error: &Error) -> bool {
    match error.sql_state() {
        Some(state) => matches!(state.get(..2), Some("0A" | "22" | "26" | "42")),
        None => error.kind() == ErrorKind::Conversion,
    }
}

#[cold]
fn translate(error: tokio_postgres::Error) -> Error {
    let Some(reply) = error.as_db_error() else {
        let cause = error.source();
        let kind = match error.is_closed() || cause.is_some_and(|it| it.is::<std::io::Error>()) {
            true => ErrorKind::ConnectionLost,
            false => ErrorKind::Database,
        };
        let message = cause.map_or(error.to_string(), |cause| format!("{error}: {cause}"));
        return Error::new(kind, message).caused_by(error);
    };
    let state = reply.code().code();
    let kind = match state {
        "23505" => ErrorKind::UniqueViolation,
        "23503" | "23001" => ErrorKind::ForeignKeyViolation,
        "23502" => ErrorKind::NotNullViolation,
        "23514" => ErrorKind::CheckViolation,
        "40001" | "40P01" => ErrorKind::TransactionConflict,
        "25P02" => ErrorKind::TransactionAborted,
        "25006" => ErrorKind::ReadOnly,
        "57014" | "55P03" => ErrorKind::Timeout,
        _ if state.starts_with("08") || state.starts_with("57P") => ErrorKind::ConnectionLost,
        _ if matches!(reply.severity(), "FATAL" | "PANIC") => ErrorKind::ConnectionLost,
        _ => ErrorKind::Database,
    };
    // Without the detail, which quotes the row.
    let translated = Error::new(kind, reply.message()).in_state(state);
    translated.caused_by(error)
}
