//! How a data source runs statements on SQLite, with plain blocking calls.

use std::sync::Arc;

use futures_util::stream;
use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::{Batch, Connection, Statement, StatementStatus};

use super::parameters::{Parameters, SYNTAX, bind};
use super::{SqliteConnection, files};
use crate::backend::row::sqlite::{Flat, Page, Room};
use crate::backend::{
    Backend, CachedStatement, Column, Columns, Error, ErrorKind, ParamSets, QueryResult, Result,
    Row, RowStream, TransactionEnds, TransactionState, TransactionStatus, Value,
};
use crate::sql::{Database, Insert, Lexemes, Name, TransactionOptions};

/// The statement itself is in rusqlite's cache.
#[derive(Clone, Default)]
pub struct Plan {
    /// With how often SQLite had compiled the statement again, for a new schema, by then.
    columns: Option<(Arc<Columns>, i32)>,
    parameters: Parameters,
}

impl Plan {
    pub fn forget_columns(&mut self) {
        self.columns = None;
    }

    /// Says whether these values need another text than the last did.
    #[inline]
    fn choose_text(
        &mut self,
        native: &Connection,
        sql: &str,
        params: &[Value<'_>],
    ) -> Result<bool> {
        let is_other = self.parameters.admit(native, sql, params)?;
        self.columns.take_if(|_| is_other);
        Ok(is_other)
    }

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
        let _call = self.limits.activity.begin_call();
        refuse_nul(sql)?;
        // Without the NUL, SQLite copies the rest of the script for each statement.
        let script = format!("{sql}\0");
        let mut statements = Batch::new(&self.native, &script);
        while let Some(mut statement) = statements.next().map_err(translate)? {
            let admitted = self.limits.admit(&self.native, &statement);
            let ran = admitted.and_then(|()| self.run_to_end(&mut statement));
            self.limits.end(&self.native);
            ran?;
        }
        Ok(())
    }

    pub(super) fn run_describe(&self, cached: &mut CachedStatement<Plan>) -> Result<Arc<Columns>> {
        // Not from the cache, whose statement may be for an older schema.
        let statement = self.native.prepare(&cached.sql).map_err(translate)?;
        Ok(read_columns(&statement))
    }

    #[inline]
    pub(super) fn run_many(
        &self,
        cached: &mut CachedStatement<Plan>,
        sets: ParamSets<'_>,
    ) -> Result<u64> {
        let _call = self.limits.activity.begin_call();
        let (mut running, mut changed) = (None, 0);
        cached.plan.parameters.is_schema_checked = false;
        for params in sets.iter() {
            if cached.plan.choose_text(&self.native, &cached.sql, params)? {
                running = None;
            }
            let running = match &mut running {
                Some(running) => running,
                empty => empty.insert(self.admit(cached)?),
            };
            bind(&mut running.statement, params)?;
            let before = self.native.total_changes();
            self.run_to_end(&mut running.statement)?;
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
        cached: &mut CachedStatement<Plan>,
        params: &[Value<'_>],
        keep: usize,
    ) -> Result<QueryResult> {
        let _call = self.limits.activity.begin_call();
        let mut running = self.start(cached, params)?;
        let mut found = QueryResult::default();
        let (mut page, mut room) = (None, Room::default());
        let mut rows = running.statement.raw_query();
        while let Some(row) = rows.next().map_err(|error| self.explain(error))? {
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

    /// A virtual table chooses its rowids after `RETURNING` has looked, which then sees -1 or NULL.
    pub(super) fn run_insert(
        &self,
        cached: &mut CachedStatement<Plan>,
        params: &[Value<'_>],
    ) -> Result<QueryResult> {
        let mut found = self.run_query(cached, params, usize::MAX)?;
        let lacks_key = |row: &Row| {
            let key = row.get(row.columns().len() - 1);
            matches!(key, Ok(Value::Int(-1) | Value::Null))
        };
        if found.rows.first().is_some_and(lacks_key) && self.fills_virtual_table(&cached.sql)? {
            if !found.rows.iter().all(lacks_key) {
                let message = "the rows were inserted, but a virtual table does not say which rowid \
                               it chose for the first when a later one has its own";
                return Err(Error::new(ErrorKind::Misuse, message));
            }
            let last = i128::from(self.native.last_insert_rowid());
            found.generated = Some((last + 1 - i128::from(found.count), found.count));
        }
        Ok(found)
    }

    #[cold]
    fn fills_virtual_table(&self, sql: &str) -> Result<bool> {
        let lexemes = Lexemes::new(sql, SYNTAX);
        let name = Insert::parse(&lexemes).map(|insert| lexemes[insert.table.end - 1]);
        let name = name.map(|name| Name::unquote(&sql[name.start..name.end]));
        let question = "SELECT count(*) > 0 FROM pragma_table_list(?) WHERE type = 'virtual'";
        let answer = self
            .native
            .query_one(question, [name.unwrap_or_default()], |row| row.get(0));
        answer.map_err(translate)
    }

    pub(super) fn run_stream(
        &self,
        cached: &mut CachedStatement<Plan>,
        params: &[Value<'_>],
    ) -> Result<Pages<'_>> {
        let _call = self.limits.activity.begin_call();
        Ok(Pages {
            running: Some(self.start(cached, params)?),
            plan: cached.plan.clone(),
            failure: None,
            room: Room::default(),
        })
    }

    pub(super) fn run_begin(&self, options: TransactionOptions) -> Result<()> {
        if options.is_read_only() {
            self.run_script("BEGIN DEFERRED")?;
            self.limits.is_read_only.set(true);
            return Ok(());
        }
        // A transaction that takes the write lock later fails at once if another has it by then.
        match self.run_script("BEGIN IMMEDIATE") {
            Err(error) if error.kind() == ErrorKind::ReadOnly => {
                *self.notes.endings.lock() = TransactionEnds::default();
                self.run_script("BEGIN DEFERRED")
            }
            outcome => outcome,
        }
    }

    pub(super) fn read_status(&self) -> TransactionStatus {
        // The borrower may have ended a transaction through the native connection.
        self.limits.end(&self.native);
        TransactionStatus {
            state: match self.native.is_autocommit() {
                true => TransactionState::Idle,
                false => TransactionState::Open,
            },
            ends: std::mem::take(&mut self.notes.endings.lock()),
        }
    }

    /// The statement that runs with these values, ready for its first step.
    #[inline]
    fn start(
        &self,
        cached: &mut CachedStatement<Plan>,
        params: &[Value<'_>],
    ) -> Result<Running<'_>> {
        cached.plan.parameters.is_schema_checked = false;
        cached.plan.choose_text(&self.native, &cached.sql, params)?;
        let mut running = self.admit(cached)?;
        bind(&mut running.statement, params)?;
        Ok(running)
    }

    #[inline]
    fn admit(&self, cached: &mut CachedStatement<Plan>) -> Result<Running<'_>> {
        let sql = cached.plan.parameters.text().unwrap_or(&cached.sql);
        let (statement, is_known) = self.prepared.get(&self.native, sql).map_err(translate)?;
        cached.count(is_known);
        if !is_known {
            refuse_nul(&cached.sql)?;
            cached.plan.columns = None;
        }
        let running = Running {
            connection: self,
            statement,
        };
        self.limits.admit(&self.native, &running.statement)?;
        self.check_files_for(&running.statement)
            .map_err(translate)?;
        Ok(running)
    }

    #[inline]
    fn run_to_end(&self, statement: &mut Statement<'_>) -> Result<()> {
        let mut rows = statement.raw_query();
        while rows.next().map_err(|error| self.explain(error))?.is_some() {}
        Ok(())
    }

    /// SQLite calls a refused commit a failed constraint.
    #[cold]
    fn explain(&self, error: rusqlite::Error) -> Error {
        translate(if self.has_lost_files() {
            files::moved()
        } else {
            error
        })
    }
}

/// SQLite would run what comes before it.
fn refuse_nul(sql: &str) -> Result<()> {
    match sql.contains('\0') {
        true => Err(Error::new(ErrorKind::Misuse, "the SQL has a NUL character")),
        false => Ok(()),
    }
}

/// A statement that has been let in.
struct Running<'c> {
    connection: &'c SqliteConnection,
    statement: rusqlite::CachedStatement<'c>,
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
    fn fill(&mut self, page: &mut Option<Page>) -> Result<bool> {
        let Some(running) = &mut self.running else {
            return Ok(false);
        };
        let connection = running.connection;
        let _call = connection.limits.activity.begin_call();
        connection.limits.start_clock();
        let mut rows = running.statement.raw_query();
        while let Some(row) = rows.next().map_err(|error| connection.explain(error))? {
            let page =
                page.get_or_insert_with(|| Page::new(self.plan.columns(row.as_ref()), self.room));
            page.push(row).map_err(translate)?;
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
            Err(error) => (self.running, self.failure) = (None, Some(error)),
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

/// Pages whose connection is borrowed mutably for as long as they live.
struct ExclusivePages<'c>(Pages<'c>);

// SAFETY: `Pages` is not `Send` only because it shares the connection, which is `Send` but not
// `Sync`. Under the mutable borrow nothing else can reach the connection, so the two move as one.
#[expect(unsafe_code)]
unsafe impl Send for ExclusivePages<'_> {}

impl Iterator for ExclusivePages<'_> {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next()
    }
}

impl Backend for SqliteConnection {
    type Plan = Plan;

    fn database(&self) -> Database {
        Database::Sqlite
    }

    async fn execute_batch(&mut self, sql: &str) -> Result<()> {
        self.run_script(sql)
    }

    async fn describe(&mut self, cached: &mut CachedStatement<Plan>) -> Result<Arc<Columns>> {
        self.run_describe(cached)
    }

    #[inline]
    async fn execute(
        &mut self,
        cached: &mut CachedStatement<Plan>,
        values: &[Value<'_>],
    ) -> Result<u64> {
        self.run_many(cached, ParamSets::one(values))
    }

    async fn execute_many(
        &mut self,
        cached: &mut CachedStatement<Plan>,
        sets: ParamSets<'_>,
    ) -> Result<u64> {
        self.run_many(cached, sets)
    }

    #[inline]
    async fn query(
        &mut self,
        cached: &mut CachedStatement<Plan>,
        params: &[Value<'_>],
        keep: usize,
    ) -> Result<QueryResult> {
        self.run_query(cached, params, keep)
    }

    async fn insert(
        &mut self,
        cached: &mut CachedStatement<Plan>,
        params: &[Value<'_>],
    ) -> Result<QueryResult> {
        self.run_insert(cached, params)
    }

    async fn query_stream<'a>(
        &'a mut self,
        cached: &mut CachedStatement<Plan>,
        params: &[Value<'_>],
    ) -> Result<RowStream<'a>> {
        let pages = ExclusivePages(self.run_stream(cached, params)?);
        Ok(Box::pin(Flat::new(stream::iter(pages))))
    }

    async fn begin(&mut self, options: TransactionOptions) -> Result<()> {
        self.run_begin(options)
    }

    async fn transaction_status(&mut self) -> Result<TransactionStatus> {
        Ok(self.read_status())
    }

    #[inline]
    fn is_in_same_transaction(&mut self) -> bool {
        !self.native.is_autocommit() && *self.notes.endings.lock() == TransactionEnds::default()
    }
}

#[cold]
pub(super) fn translate(error: rusqlite::Error) -> Error {
    use rusqlite::Error::{SqlInputError, SqliteFailure};

    let kind = match error {
        // This kind of error quotes the whole SQL, with its literals.
        SqlInputError { error, msg, .. } => return translate(SqliteFailure(error, Some(msg))),
        SqliteFailure(code, ref message) => {
            ErrorKind::from_sqlite(code.extended_code, message.as_deref().unwrap_or_default())
        }
        _ => ErrorKind::Database,
    };
    Error::wrap(kind, error)
}
