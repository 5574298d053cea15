//! What a data source's connection remembers about a statement, and preparing it for some values.

use std::sync::Arc;

use mysql_async::consts::ColumnType::{MYSQL_TYPE_DATETIME, MYSQL_TYPE_TIMESTAMP};
use mysql_async::{Column, Statement};

use super::bulk::BatchMethod;
use super::casts::{Cast, ParameterTyping};
use super::connection::AsyncMysqlConnection;
use super::error::{code, translate};
use super::values::{encode, read_column};
use crate::backend::row::Cells;
use crate::backend::uuids::{NamedColumn, check_uuids, compared_uuids};
use crate::backend::value::NOT_UTC;
use crate::backend::{CachedStatement, Columns, Error, Result, Row, Value};
use crate::session::StatementNames;
use crate::sql::mysql::{Classified, classify, diagnostics::OUTCOME};
use crate::sql::{Database, Lexemes, Placeholders, Role, Syntax};

const CANNOT_BE_PREPARED: u16 = 1295;

pub type CachedPlan = CachedStatement<Option<Plan>>;

/// A plan outlives a schema change, because the server prepares the statement again by itself.
pub struct Plan {
    syntax: Syntax,
    pub placeholders: Placeholders,
    pub classified: Classified,
    pub names: StatementNames,
    typing: ParameterTyping,
    /// The statement cannot be prepared, and runs as plain text.
    pub is_unprepared: bool,
    /// The cast that each placeholder needed for the latest values.
    casts: Vec<Cast>,
    /// This is `None` until the first prepare, and for a statement that runs as plain text.
    pub statement: Option<Statement>,
    /// While this is the connection's generation, `statement` is open and has these casts.
    generation: Option<u64>,
    /// The columns that UUIDs are compared with. They are read again after a check has failed.
    columns_for_uuids: Option<Vec<NamedColumn>>,
    pub method: BatchMethod,
    pub columns: ResultColumns,
}

/// The columns of the latest result.
#[derive(Clone, Default)]
pub struct ResultColumns(Option<(Arc<[Column]>, Arc<Columns>)>);

impl ResultColumns {
    pub fn of(&mut self, native: Arc<[Column]>, is_local: bool) -> &Arc<Columns> {
        let is_known = |known: &Arc<_>| Arc::ptr_eq(known, &native) || *known == native;
        let columns = match self.0.take() {
            Some((known, columns)) if is_known(&known) && columns.is_local == is_local => columns,
            _ => {
                let mut columns: Columns = native.iter().map(read_column).collect();
                columns.is_local = is_local;
                Arc::new(columns)
            }
        };
        &self.0.insert((native, columns)).1
    }

    /// Adds the columns to a row. They are checked each time, as a `CALL` can have several results.
    #[inline]
    pub fn wrap(&mut self, row: mysql_async::Row, is_local: bool) -> Row {
        let is_known = |native: &[Column]| std::ptr::eq(native, row.columns_ref());
        let columns = match &self.0 {
            Some((native, columns)) if is_known(native) && columns.is_local == is_local => columns,
            _ => self.of(row.columns(), is_local),
        };
        Row(Cells::Mysql(Arc::clone(columns), row))
    }
}

impl Plan {
    fn new(sql: &str, conn: &AsyncMysqlConnection) -> Self {
        let syntax = conn.syntax();
        let classified = classify(sql, syntax);
        let lexemes = Lexemes::new(sql, syntax);
        let placeholders = Placeholders::find(sql, &lexemes, Database::Mysql);
        let is_alone = !lexemes.windows(2).any(|pair| pair[0].is_symbol(";"));
        // Preparing it would overwrite the warnings or the row count that it reads.
        let is_unprepared =
            is_alone && placeholders.count == 0 && classified.reads.intersects(OUTCOME);
        Self {
            syntax,
            placeholders,
            classified,
            names: conn.tracked.names_in(sql),
            typing: ParameterTyping::of(&lexemes, &conn.login),
            is_unprepared,
            casts: Vec::new(),
            statement: None,
            generation: None,
            columns_for_uuids: None,
            method: BatchMethod::OneByOne,
            columns: ResultColumns::default(),
        }
    }

    pub fn native_columns(&self) -> Arc<[Column]> {
        (self.statement.as_ref()).map_or_else(Arc::default, Statement::columns)
    }

    /// Whether the session's zone decides if these values can be bound, or its columns read.
    fn needs_zone(&self, params: &[Value<'_>]) -> bool {
        let is_time = |it| matches!(it, MYSQL_TYPE_DATETIME | MYSQL_TYPE_TIMESTAMP);
        let is_instant = |it: &Value<'_>| matches!(it, Value::TimestampUtc(..));
        // `RETURNING` and `CALL` do not report their columns until they run.
        self.classified.has_returning
            || self.classified.may_change_zone
            || (self.native_columns().iter()).any(|it| is_time(it.column_type()))
            || params.iter().any(is_instant)
    }

    /// What the placeholder at this index needs for this value.
    #[inline]
    fn cast(&self, sql: &str, at: usize, value: &Value<'_>) -> Result<Cast> {
        let placeholder = &self.placeholders.list[at];
        match (value, self.casts.get(at)) {
            // NULL is the same to a column, whatever its type.
            (Value::Null, Some(cast)) if placeholder.role == Role::Stored => Ok(cast.clone()),
            _ => Cast::choose(sql, placeholder, value, self.typing)
                .map_err(|why| Error::parameter(at, why)),
        }
    }

    /// Whether these values need the same casts as the latest, and so can use the same statement.
    #[inline]
    pub fn fits(&self, sql: &str, params: &[Value<'_>]) -> bool {
        let is_same = |(at, it)| matches!(self.cast(sql, at, it), Ok(it) if it == self.casts[at]);
        self.casts.len() == params.len() && params.iter().enumerate().all(is_same)
    }

    pub fn text(&self, sql: &str) -> String {
        self.placeholders
            .rewrite(sql, |text, it| match self.casts.get(it.index) {
                Some(cast) => cast.write(text),
                None => text.push('?'),
            })
    }

    /// Encodes values that [fit](Self::fits).
    #[inline]
    pub fn bind(&self, params: &[Value<'_>], is_local: bool) -> Result<Vec<mysql_async::Value>> {
        let mut natives = Vec::with_capacity(params.len());
        for (at, value) in params.iter().enumerate() {
            if is_local && matches!(value, Value::TimestampUtc(..)) {
                return Err(Error::parameter(at, NOT_UTC));
            } else if self.casts[at].takes_parameter() {
                natives.push(encode(value).map_err(|reason| Error::parameter(at, reason))?);
            }
        }
        let wanted = self.statement.as_ref().map_or(0, Statement::num_params);
        Error::check_parameter_count(wanted.into(), natives.len())?;
        Ok(natives)
    }
}

impl AsyncMysqlConnection {
    /// The statement's plan, which may not be prepared yet.
    #[inline]
    pub(super) async fn plan<'s>(&mut self, cached: &'s mut CachedPlan) -> Result<&'s mut Plan> {
        self.drain().await?;
        cached.plan.take_if(|plan| plan.syntax != self.syntax());
        let plan = (cached.plan).get_or_insert_with(|| Plan::new(&cached.sql, self));
        if self.tracked.is_utc.is_none() && !plan.is_unprepared {
            Box::pin(self.refresh_zone()).await.map_err(translate)?;
        }
        Ok(plan)
    }

    /// The statement's plan, prepared for these values.
    #[inline]
    pub(super) async fn plan_for<'s>(
        &mut self,
        cached: &'s mut CachedPlan,
        params: &[Value<'_>],
    ) -> Result<&'s mut Plan> {
        let sql = Arc::clone(&cached.sql);
        let plan = self.plan(cached).await?;
        Error::check_parameter_count(plan.placeholders.count, params.len())?;
        if !plan.fits(&sql, params) {
            let cast = |(at, value)| plan.cast(&sql, at, value);
            plan.casts = (params.iter().enumerate().map(cast)).collect::<Result<_>>()?;
            plan.generation = None;
        }
        let plan = self.ensure_prepared(cached).await?;
        if self.tracked.is_zone_stale && plan.needs_zone(params) {
            Box::pin(self.refresh_zone()).await.map_err(translate)?;
        }
        if compared_uuids(&plan.placeholders, params).next().is_some() {
            let columns = match plan.columns_for_uuids.take() {
                Some(columns) => columns,
                None => Box::pin(self.named_columns(&sql)).await?,
            };
            check_uuids(&sql, &plan.placeholders, params, &columns)?;
            plan.columns_for_uuids = Some(columns);
        }
        Ok(plan)
    }

    /// The statement's plan, prepared with the casts that it has.
    #[inline]
    pub(super) async fn ensure_prepared<'s>(
        &mut self,
        cached: &'s mut CachedPlan,
    ) -> Result<&'s mut Plan> {
        let plan = cached.plan.as_mut().expect("it has a plan");
        let is_hit = !plan.is_unprepared
            && (plan.generation == Some(self.tracked.generation)
                || Box::pin(self.prepare(&cached.sql, plan)).await?);
        cached.count(is_hit);
        Ok(cached.plan.as_mut().expect("it has a plan"))
    }

    /// Gets the statement from the cache, and says whether it is the one that the plan already had.
    async fn prepare(&mut self, sql: &str, plan: &mut Plan) -> Result<bool> {
        let text = self.tracked.context.rewrite(&plan.text(sql))?;
        self.tracked.generation += 1;
        let statement = match self.prepare_text(text.into()).await {
            // The server has read it as one statement, so it can run as text.
            Err(error)
                if code(&error) == Some(CANNOT_BE_PREPARED) && plan.placeholders.count == 0 =>
            {
                (plan.is_unprepared, plan.statement) = (true, None);
                return Ok(false);
            }
            prepared => prepared.map_err(translate)?,
        };
        let is_same = plan.statement.as_ref().map(Statement::id) == Some(statement.id());
        // A cache hit has closed nothing, so the other plans stay valid.
        self.tracked.generation -= u64::from(is_same);
        plan.columns_for_uuids.take_if(|_| !is_same);
        (plan.statement, plan.generation) = (Some(statement), Some(self.tracked.generation));
        Ok(is_same)
    }
}
