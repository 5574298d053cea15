//! MySQL's answers to a data source.

use std::sync::Arc;

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use mysql_async::prelude::Queryable;
use mysql_async::{BinaryProtocol, IoError, Params, QueryResult, Statement};
use smallvec::SmallVec;
use tokio::time::timeout;

use super::bulk::{Method, is_plain_insert, repeat_row};
use super::classify::{Classified, classify};
use super::connection::AsyncMysqlConnection;
use super::link::is_fatal;
use super::text::{Scales, scales};
use super::values::{encode_all, read_column};
use crate::datasource::{Backend, Cached, Found, Sets, TransactionState};
use crate::row::{Cells, Columns};
use crate::server::Driver;
use crate::{Error, ErrorKind, Result, Row, TransactionOptions, Value};

type NativeColumns = Arc<[mysql_async::Column]>;

/// The server prepares a statement again by itself after a schema change.
pub struct Plan {
    statement: Statement,
    /// While the link has the same one, the driver has not closed the statement.
    epoch: u64,
    scales: Scales,
    /// A column converts a string exactly, so such a statement needs no casts.
    is_plain_insert: bool,
    classified: Classified,
    columns: Layout,
}

/// The columns of the latest result.
#[derive(Clone, Default)]
struct Layout(Option<(NativeColumns, Arc<Columns>)>);

impl Layout {
    fn of(&mut self, native: NativeColumns, is_local: bool) -> &Arc<Columns> {
        self.0.take_if(|(known, columns)| {
            !Arc::ptr_eq(known, &native) && *known != native || columns.is_local != is_local
        });
        let read = || {
            let mut columns: Columns = native.iter().map(read_column).collect();
            columns.is_local = is_local;
            (native, Arc::new(columns))
        };
        &self.0.get_or_insert_with(read).1
    }

    fn wrap(
        &mut self,
        rows: SmallVec<[mysql_async::Row; 1]>,
        is_local: bool,
    ) -> SmallVec<[Row; 1]> {
        let Some(first) = rows.first() else {
            return SmallVec::new();
        };
        let columns = self.of(first.columns(), is_local);
        rows.into_iter()
            .map(|row| Row(Cells::Mysql(Arc::clone(columns), row)))
            .collect()
    }
}

type Slot = Cached<Option<Plan>>;

impl AsyncMysqlConnection {
    /// An error in rows that nobody wanted must not be blamed on the next statement.
    async fn catch_up(&mut self) -> Result<()> {
        if !self.link.is_running() {
            return Ok(());
        }
        let lost = |error| Error::wrap(ErrorKind::ConnectionLost, error);
        Box::pin(self.link.settle()).await.map_err(lost)
    }

    fn is_local(&self) -> bool {
        self.link.is_utc != Some(true)
    }

    /// Checks these parameters against the session, and says which of them need a cast.
    async fn admit(&mut self, cached: &Slot, sets: Sets<'_>) -> Result<Scales> {
        self.catch_up().await?;
        if self.link.is_utc.is_none() {
            Box::pin(self.learn_zone()).await.map_err(translate)?;
        }
        let is_instant = |value: &Value<'_>| matches!(value, Value::TimestampUtc(..));
        if self.is_local()
            && let Some(at) = sets.iter().find_map(|set| set.iter().position(is_instant))
        {
            return Err(Error::parameter(at, crate::value::NOT_UTC));
        }
        let is_decimal = |value: &Value<'_>| matches!(value, Value::Decimal(_) | Value::BigInt(_));
        let is_plain = || match &cached.plan {
            Some(plan) => plan.is_plain_insert,
            None => is_plain_insert(&cached.sql),
        };
        let casts = self.origin.is_mariadb && sets.values.iter().any(is_decimal) && !is_plain();
        Ok(if casts { scales(sets) } else { Scales::new() })
    }

    async fn plan_for<'s>(
        &mut self,
        cached: &'s mut Slot,
        params: &[Value<'_>],
    ) -> Result<&'s mut Plan> {
        let scales = self.admit(cached, Sets::one(params)).await?;
        self.plan(cached, &scales).await
    }

    async fn plan<'s>(&mut self, cached: &'s mut Slot, scales: &Scales) -> Result<&'s mut Plan> {
        let epoch = self.link.epoch;
        let is_hit = match &cached.plan {
            Some(plan) if plan.epoch == epoch && plan.scales == *scales => true,
            _ => Box::pin(self.prepare(cached, scales)).await?,
        };
        cached.count(is_hit);
        Ok(cached.plan.as_mut().expect("it was just prepared"))
    }

    /// Asks the driver's cache, and says whether that still had the statement.
    async fn prepare(&mut self, cached: &mut Slot, scales: &Scales) -> Result<bool> {
        let sql = self.link.reading.text(&cached.sql, scales);
        self.link.epoch += 1;
        let prepared = self.call(None, |conn| conn.prep(sql)).await;
        let statement = prepared.map_err(translate)?;
        if cached.is_large()
            && let Some(other) = self.large.replace(statement.clone())
            && other.id() != statement.id()
        {
            let closed = self.call(None, |conn| conn.close(other)).await;
            closed.map_err(translate)?;
            self.link.epoch += 1;
        }
        let old = cached.plan.take();
        let is_same = (old.as_ref()).is_some_and(|old| old.statement.id() == statement.id());
        self.link.epoch -= u64::from(is_same);
        let (classified, is_plain_insert, columns) = match old {
            Some(old) => (old.classified, old.is_plain_insert, old.columns),
            None => (
                classify(&cached.sql),
                is_plain_insert(&cached.sql),
                Layout::default(),
            ),
        };
        cached.plan = Some(Plan {
            statement,
            epoch: self.link.epoch,
            scales: scales.clone(),
            is_plain_insert,
            classified,
            columns,
        });
        Ok(is_same)
    }

    #[inline]
    async fn run_query(
        &mut self,
        plan: &mut Plan,
        params: &[Value<'_>],
        keep: usize,
    ) -> Result<Found> {
        let (statement, params) = (plan.statement.clone(), Params::from(plan.bind(params)?));
        let ran = self.call(Some(plan.classified), move |conn| {
            Box::pin(async move {
                let mut result = conn.exec_iter(statement, params).await?;
                let (mut rows, mut count) = (SmallVec::<[_; 1]>::new(), 0);
                while let Some(row) = result.next().await? {
                    count += 1;
                    if rows.len() < keep {
                        rows.push(row);
                    }
                }
                result.drop_result().await.map(|()| (rows, count))
            })
        });
        let (rows, count) = ran.await.map_err(translate)?;
        let key = self.last_insert_id().filter(|_| count == 0);
        Ok(Found {
            rows: plan.columns.wrap(rows, self.is_local()),
            count,
            generated: key.map(|key| (key, self.affected_rows())),
        })
    }

    /// The next row of the result that is being read. That needs no command of the link: a read
    /// that is dropped loses nothing, and the link knows that rows are left.
    #[inline]
    async fn fetch(&mut self, sql: Classified) -> mysql_async::Result<Option<mysql_async::Row>> {
        let mut result = QueryResult::<BinaryProtocol>::new(self.link.conn_mut()?);
        let next = match self.query_timeout {
            None => result.next().await,
            Some(limit) => match Box::pin(timeout(limit, result.next())).await {
                Ok(next) => next,
                Err(_) => return Err(Box::pin(self.time_out(limit)).await),
            },
        };
        if let Ok(Some(_)) = next {
            return next;
        }
        // The link has to see how it ended.
        let end = self.call(Some(sql), |conn| {
            Box::pin(async move {
                next?;
                QueryResult::<BinaryProtocol>::new(conn).drop_result().await
            })
        });
        Box::pin(end).await.map(|()| None)
    }
}

impl Plan {
    fn bind(&self, params: &[Value<'_>]) -> Result<Vec<mysql_async::Value>> {
        Error::check_parameter_count(self.statement.num_params().into(), params.len())?;
        encode_all(params)
    }
}

impl Backend for AsyncMysqlConnection {
    type Plan = Option<Plan>;
    type Rows<'a> = BoxStream<'a, Result<Row>>;

    const MAX_SETS: usize = 8192;
    const COMMIT: &str = "COMMIT AND NO CHAIN NO RELEASE";
    const ROLLBACK: &str = <Self as Driver>::ROLLBACK;

    async fn script(&mut self, sql: &str) -> Result<()> {
        self.catch_up().await?;
        self.query_drop(sql).await.map_err(translate)
    }

    async fn describe(&mut self, cached: &mut Slot) -> Result<Arc<Columns>> {
        let plan = self.plan_for(cached, &[]).await?;
        Ok(Arc::clone(
            plan.columns.of(plan.statement.columns(), self.is_local()),
        ))
    }

    async fn execute(&mut self, cached: &mut Slot, params: &[Value<'_>]) -> Result<u64> {
        let plan = self.plan_for(cached, params).await?;
        // MariaDB sends the rows instead of their count.
        if plan.classified.has_returning {
            let found = Box::pin(self.run_query(plan, params, 0)).await?;
            return Ok(found.count.max(self.affected_rows()));
        }
        let (statement, params) = (plan.statement.clone(), plan.bind(params)?);
        let ran = self.call(Some(plan.classified), |conn| {
            conn.exec_drop(statement, params)
        });
        ran.await.map_err(translate)?;
        Ok(self.affected_rows())
    }

    async fn execute_many(&mut self, cached: &mut Slot, sets: Sets<'_>) -> Result<u64> {
        let method = Method::choose(&cached.sql, self.origin.is_mariadb);
        let mut changed = 0;
        if matches!(method, Method::OneByOne) {
            for set in sets.iter() {
                changed += self.execute(cached, set).await?;
            }
            return Ok(changed);
        }
        let scales = self.admit(cached, sets).await?;
        let plan = self.plan(cached, &scales).await?;
        let mut bound = Vec::with_capacity(sets.count);
        for set in sets.iter() {
            bound.push(plan.bind(set)?);
        }
        let mut sets = bound.into_iter();
        while sets.len() > 0 {
            let count = method.next_group(sets.as_slice());
            let group: Vec<_> = sets.by_ref().take(count).collect();
            let ran = if let (Method::Rows(row), 2..) = (&method, count) {
                let params: Vec<_> = group.into_iter().flatten().collect();
                self.exec_drop(repeat_row(&cached.sql, row, count), params)
                    .await
            } else {
                let plan = self.plan(cached, &scales).await?;
                let statement = plan.statement.clone();
                let ran = self.call(Some(plan.classified), |conn| {
                    match <[_; 1]>::try_from(group) {
                        Ok([params]) => conn.exec_drop(statement, params),
                        Err(group) => conn.exec_batch(statement, group),
                    }
                });
                ran.await
            };
            ran.map_err(translate)?;
            changed += self.affected_rows();
        }
        Ok(changed)
    }

    async fn query(
        &mut self,
        cached: &mut Slot,
        params: &[Value<'_>],
        keep: usize,
    ) -> Result<Found> {
        let plan = self.plan_for(cached, params).await?;
        self.run_query(plan, params, keep).await
    }

    async fn stream<'a>(
        &'a mut self,
        cached: &mut Slot,
        params: &[Value<'_>],
    ) -> Result<Self::Rows<'a>> {
        let plan = self.plan_for(cached, params).await?;
        let (statement, params) = (plan.statement.clone(), Params::from(plan.bind(params)?));
        let sql = plan.classified;
        let started = self.call(Some(sql), |conn| {
            Box::pin(async move { Ok(conn.exec_iter(statement, params).await?.columns()) })
        });
        let native = started.await.map_err(translate)?.unwrap_or_default();
        let columns = Arc::clone(plan.columns.of(native, self.is_local()));
        let rows = stream::unfold(self, move |this| async move {
            Some((this.fetch(sql).await.transpose()?, this))
        });
        let wrap = move |row| Row(Cells::Mysql(Arc::clone(&columns), row));
        Ok(rows.map_ok(wrap).map_err(translate).boxed())
    }

    fn streams_need_runtime(&self) -> bool {
        self.query_timeout.is_some()
    }

    async fn begin(&mut self, options: TransactionOptions) -> Result<()> {
        let set =
            |level: crate::Isolation| format!("SET TRANSACTION ISOLATION LEVEL {}; ", level.sql());
        let level = options.isolation.map(set).unwrap_or_default();
        self.script(&format!(
            "{level}START TRANSACTION{}",
            options.access_mode()
        ))
        .await
    }

    async fn transaction_state(&mut self) -> Result<TransactionState> {
        self.catch_up().await?;
        if self.link.is_status_guessed {
            self.script("DO 0").await?;
        }
        Ok(match self.link.in_transaction {
            true => TransactionState::Open,
            false => TransactionState::Idle,
        })
    }

    /// Asking would cost the round trip that a dropped guard cannot wait for.
    async fn needs_rollback(&mut self) -> Result<bool> {
        self.catch_up().await?;
        Ok(self.link.in_transaction || self.link.is_status_guessed)
    }

    fn has_committed(&self) -> bool {
        self.link.has_committed
    }

    fn returning(_: &str) -> Option<String> {
        None
    }
}

#[cold]
fn translate(error: mysql_async::Error) -> Error {
    use mysql_async::Error::{Io, Server};

    let kind = match &error {
        Io(IoError::Io(io))
            if io.kind() == std::io::ErrorKind::TimedOut && io.get_ref().is_some() =>
        {
            return Error::new(ErrorKind::Timeout, io).caused_by(error);
        }
        error if is_fatal(error) => ErrorKind::ConnectionLost,
        Server(reply) => match reply.code {
            1022 | 1062 | 1169 | 1586 => ErrorKind::UniqueViolation,
            1216 | 1217 | 1451 | 1452 => ErrorKind::ForeignKeyViolation,
            // The last is a missing value without a default.
            1048 | 1263 | 1364 => ErrorKind::NotNullViolation,
            // MySQL's and MariaDB's.
            3819 => ErrorKind::CheckViolation,
            4025 if reply.state == "23000" => ErrorKind::CheckViolation,
            // A row that changed after the snapshot, and a deadlock.
            1020 | 1213 => ErrorKind::TransactionConflict,
            // A lock wait, KILL QUERY, each server's statement timeout, and NOWAIT.
            1205 | 1317 | 1969 | 3024 | 3572 => ErrorKind::Timeout,
            1792 | 1836 | 1874 => ErrorKind::ReadOnly,
            1290 if reply.message.contains("read-only") => ErrorKind::ReadOnly,
            _ => ErrorKind::Database,
        },
        _ => ErrorKind::Database,
    };
    match &error {
        Server(reply) => Error::new(kind, &reply.message).in_state(&reply.state),
        other => Error::new(kind, other),
    }
    .caused_by(error)
}
