//! SQLite's answers to a data source. They are plain blocking calls.

use std::sync::Arc;

use futures_util::stream::{self, Iter};
use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{Batch, CachedStatement, Statement, StatementStatus, ffi};

use super::SqliteConnection;
use super::page::{Flat, Page, Room};
use crate::datasource::{Backend, Cached, Found, Sets, TransactionState};
use crate::row::Columns;
use crate::{Column, Error, ErrorKind, Result, TransactionOptions, Value};

/// The statement itself is in rusqlite's cache.
#[derive(Clone, Default)]
pub struct Plan {
    /// With how often SQLite had compiled the statement again, for a new schema, by then.
    columns: Option<(Arc<Columns>, i32)>,
}

impl Plan {
    /// Only right after a step, which is when SQLite notices a new schema.
    #[inline]
    fn columns(&mut self, statement: &Statement<'_>) -> Arc<Columns> {
        let version = statement.get_status(StatementStatus::RePrepare);
        self.columns.take_if(|(columns, known)| {
            *known != version || columns.list.len() != statement.column_count()
        });
        let read = || (read_columns(statement), version);
        Arc::clone(&self.columns.get_or_insert_with(read).0)
    }
}

#[cold]
fn read_columns(statement: &Statement<'_>) -> Arc<Columns> {
    let column = |c: rusqlite::Column<'_>| Column::new(c.name(), c.decl_type().unwrap_or_default());
    Arc::new(statement.columns().map(column).collect())
}

impl SqliteConnection {
    pub(super) fn run_script(&self, sql: &str) -> Result<()> {
        refuse_nul(sql)?;
        // Without the NUL, SQLite copies the rest of the script for each statement.
        let script = format!("{sql}\0");
        let mut statements = Batch::new(&self.native, &script);
        while let Some(mut statement) = statements.next().map_err(translate)? {
            let admitted = self.limits.admit(&self.native, &statement);
            let ran = admitted.and_then(|()| run_to_end(&mut statement));
            self.limits.end(&self.native);
            ran?;
        }
        Ok(())
    }

    pub(super) fn run_describe(&self, cached: &mut Cached<Plan>) -> Result<Arc<Columns>> {
        // Not from the cache, whose statement may be for an older schema.
        let statement = self.native.prepare(&cached.sql).map_err(translate)?;
        Ok(read_columns(&statement))
    }

    #[inline]
    pub(super) fn run_many(&self, cached: &mut Cached<Plan>, sets: Sets<'_>) -> Result<u64> {
        let mut running = self.start(cached)?;
        let mut changed = 0;
        for params in sets.iter() {
            running.bind(params)?;
            let before = self.native.total_changes();
            run_to_end(&mut running.statement)?;
            // A statement that is not a write leaves the count of the last that was.
            if self.native.total_changes() != before {
                changed += self.native.changes();
            }
        }
        Ok(changed)
    }

    #[inline]
    pub(super) fn run_query(
        &self,
        cached: &mut Cached<Plan>,
        params: &[Value<'_>],
        keep: usize,
    ) -> Result<Found> {
        let mut running = self.start(cached)?;
        running.bind(params)?;
        let mut found = Found::default();
        let (mut page, mut room) = (None, Room::default());
        let mut rows = running.statement.raw_query();
        while let Some(row) = rows.next().map_err(translate)? {
            found.count += 1;
            if found.count <= keep as u64 {
                let new = || Page::new(cached.plan.columns(row.as_ref()), room);
                page.get_or_insert_with(new).push(row).map_err(translate)?;
                if let Some(full) = page.take_if(|page| page.is_full()) {
                    room = full.room();
                    found.rows.extend(full.into_rows());
                }
            }
        }
        if let Some(last) = page {
            found.rows.extend(last.into_rows());
        }
        Ok(found)
    }

    pub(super) fn run_stream(
        &self,
        cached: &mut Cached<Plan>,
        params: &[Value<'_>],
    ) -> Result<Pages<'_>> {
        let mut running = self.start(cached)?;
        running.bind(params)?;
        Ok(Pages {
            running: Some(running),
            plan: cached.plan.clone(),
            failure: None,
            room: Room::default(),
        })
    }

    pub(super) fn run_begin(&self, options: TransactionOptions) -> Result<()> {
        if options.read_only == Some(true) {
            self.run_script("BEGIN DEFERRED")?;
            self.limits.is_read_only.set(true);
            return Ok(());
        }
        // A transaction that takes the write lock later fails at once if another has it by then.
        match self.run_script("BEGIN IMMEDIATE") {
            Err(error) if error.kind() == ErrorKind::ReadOnly => self.run_script("BEGIN DEFERRED"),
            outcome => outcome,
        }
    }

    pub(super) fn state(&self) -> TransactionState {
        // The borrower may have ended a transaction through the native connection.
        self.limits.end(&self.native);
        match self.native.is_autocommit() {
            true => TransactionState::Idle,
            false => TransactionState::Open,
        }
    }

    #[inline]
    fn start(&self, cached: &mut Cached<Plan>) -> Result<Running<'_>> {
        let statement = self.native.prepare_cached(&cached.sql).map_err(translate)?;
        let is_known = statement.get_status(StatementStatus::Run) != 0;
        cached.count(is_known);
        if !is_known {
            refuse_nul(&cached.sql)?;
            cached.plan = Plan::default();
            // The only way to be rid of the last large one.
            if cached.is_large() {
                self.native.flush_prepared_statement_cache();
            }
        }
        let running = Running {
            connection: self,
            statement,
        };
        self.limits.admit(&self.native, &running.statement)?;
        Ok(running)
    }
}

/// SQLite would run what comes before it.
fn refuse_nul(sql: &str) -> Result<()> {
    match sql.contains('\0') {
        true => Err(Error::new(ErrorKind::Misuse, "the SQL has a NUL character")),
        false => Ok(()),
    }
}

#[inline]
fn run_to_end(statement: &mut Statement<'_>) -> Result<()> {
    let mut rows = statement.raw_query();
    while rows.next().map_err(translate)?.is_some() {}
    Ok(())
}

/// A statement that has been let in.
struct Running<'c> {
    connection: &'c SqliteConnection,
    statement: CachedStatement<'c>,
}

impl Running<'_> {
    #[inline]
    fn bind(&mut self, params: &[Value<'_>]) -> Result<()> {
        Error::check_parameter_count(self.statement.parameter_count(), params.len())?;
        for (at, param) in params.iter().enumerate() {
            let text;
            let value = match param {
                Value::Null => ValueRef::Null,
                Value::Bool(value) => ValueRef::Integer((*value).into()),
                Value::Int(int) => ValueRef::Integer(*int),
                Value::Float(float) if float.is_nan() => {
                    return Err(Error::parameter(at, "SQLite would store NaN as NULL"));
                }
                Value::Float(float) => ValueRef::Real(*float),
                Value::Text(text) | Value::Json(text) => ValueRef::Text(text.as_bytes()),
                Value::Bytes(bytes) | Value::Encoded(bytes) => ValueRef::Blob(bytes),
                // As text, a numeric column would round it to a float.
                Value::BigInt(_) => {
                    return Err(Error::parameter(
                        at,
                        "SQLite's integers have 64 bits and a sign",
                    ));
                }
                other => {
                    text = other.spelling().to_string();
                    ValueRef::Text(text.as_bytes())
                }
            };
            let bound = (self.statement).raw_bind_parameter(at + 1, ToSqlOutput::Borrowed(value));
            bound.map_err(translate)?;
        }
        Ok(())
    }
}

impl Drop for Running<'_> {
    #[inline]
    fn drop(&mut self) {
        self.connection.limits.end(&self.connection.native);
    }
}

/// A result that is stepped through one page at a time.
pub struct Pages<'c> {
    running: Option<Running<'c>>,
    plan: Plan,
    /// Reported after the rows that came before it.
    failure: Option<Error>,
    room: Room,
}

impl Pages<'_> {
    /// Says whether there may be more.
    fn fill(&mut self, page: &mut Option<Page>) -> rusqlite::Result<bool> {
        let Some(running) = &mut self.running else {
            return Ok(false);
        };
        running.connection.limits.start_clock();
        let mut rows = running.statement.raw_query();
        while let Some(row) = rows.next()? {
            let page =
                page.get_or_insert_with(|| Page::new(self.plan.columns(row.as_ref()), self.room));
            page.push(row)?;
            if page.is_full() {
                // It owns nothing, and its drop would reset the statement.
                std::mem::forget(rows);
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Iterator for Pages<'_> {
    type Item = Result<Page>;

    #[inline(never)]
    fn next(&mut self) -> Option<Self::Item> {
        let mut page = None;
        match self.fill(&mut page) {
            Ok(true) => {}
            Ok(false) => self.running = None,
            Err(error) => (self.running, self.failure) = (None, Some(translate(error))),
        }
        let Some(page) = page else {
            return self.failure.take().map(Err);
        };
        self.room = page.room();
        Some(Ok(page))
    }
}

impl Drop for Pages<'_> {
    fn drop(&mut self) {
        if let Some(running) = &mut self.running {
            // Resets it.
            drop(running.statement.raw_query());
        }
    }
}

impl Backend for SqliteConnection {
    type Plan = Plan;
    type Rows<'a> = Flat<Iter<Pages<'a>>>;

    const MAX_SETS: usize = 128;

    async fn script(&mut self, sql: &str) -> Result<()> {
        self.run_script(sql)
    }

    async fn describe(&mut self, cached: &mut Cached<Plan>) -> Result<Arc<Columns>> {
        self.run_describe(cached)
    }

    #[inline]
    async fn execute(&mut self, cached: &mut Cached<Plan>, values: &[Value<'_>]) -> Result<u64> {
        self.run_many(cached, Sets::one(values))
    }

    async fn execute_many(&mut self, cached: &mut Cached<Plan>, sets: Sets<'_>) -> Result<u64> {
        self.run_many(cached, sets)
    }

    #[inline]
    async fn query(
        &mut self,
        cached: &mut Cached<Plan>,
        params: &[Value<'_>],
        keep: usize,
    ) -> Result<Found> {
        self.run_query(cached, params, keep)
    }

    async fn stream<'a>(
        &'a mut self,
        cached: &mut Cached<Plan>,
        params: &[Value<'_>],
    ) -> Result<Self::Rows<'a>> {
        Ok(Flat::new(stream::iter(self.run_stream(cached, params)?)))
    }

    async fn begin(&mut self, options: TransactionOptions) -> Result<()> {
        self.run_begin(options)
    }

    async fn transaction_state(&mut self) -> Result<TransactionState> {
        Ok(self.state())
    }

    /// In double quotes, a name that does not exist would be taken for a string.
    fn returning(column: &str) -> Option<String> {
        Some(format!("RETURNING `{}`", column.replace('`', "``")))
    }
}

#[cold]
fn translate(error: rusqlite::Error) -> Error {
    use rusqlite::Error::{SqlInputError, SqliteFailure};

    let (code, words) = match error {
        // This kind of error quotes the whole SQL, with its literals.
        SqlInputError { error, msg, .. } => return translate(SqliteFailure(error, Some(msg))),
        SqliteFailure(ref code, ref words) => (code.extended_code, words.as_deref()),
        other => return Error::wrap(ErrorKind::Database, other),
    };
    let kind = match (code, code & 0xff) {
        (
            ffi::SQLITE_CONSTRAINT_UNIQUE
            | ffi::SQLITE_CONSTRAINT_PRIMARYKEY
            | ffi::SQLITE_CONSTRAINT_ROWID,
            _,
        ) => ErrorKind::UniqueViolation,
        (ffi::SQLITE_CONSTRAINT_FOREIGNKEY, _) => ErrorKind::ForeignKeyViolation,
        // `RESTRICT` is carried out as a trigger.
        (ffi::SQLITE_CONSTRAINT_TRIGGER, _) if words == Some("FOREIGN KEY constraint failed") => {
            ErrorKind::ForeignKeyViolation
        }
        (ffi::SQLITE_CONSTRAINT_NOTNULL, _) => ErrorKind::NotNullViolation,
        (ffi::SQLITE_CONSTRAINT_CHECK, _) => ErrorKind::CheckViolation,
        (ffi::SQLITE_BUSY_SNAPSHOT, _) => ErrorKind::TransactionConflict,
        (_, ffi::SQLITE_BUSY | ffi::SQLITE_INTERRUPT) => ErrorKind::Timeout,
        (_, ffi::SQLITE_READONLY) => ErrorKind::ReadOnly,
        _ => ErrorKind::Database,
    };
    Error::wrap(kind, error)
}
