//! Runs a data source's statements with blocking calls, for both back ends.

use std::sync::Arc;

use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::{Batch, Statement};

use super::SqliteConnection;
use super::backend::{Cached, read_columns};
use super::error::{files_moved, translate};
use super::parameters::bind;
use super::schema::inserts_into_virtual_table;
use crate::backend::row::sqlite::PageWriter;
use crate::backend::{
    Columns, Error, ErrorKind, ParamSets, QueryResult, Result, Row, TransactionEnds,
    TransactionState, TransactionStatus, Value,
};
use crate::sql::TransactionOptions;

impl SqliteConnection {
    pub(super) fn run_script(&self, sql: &str) -> Result<()> {
        let _call = self.rules.interrupts.begin_call();
        refuse_nul(sql)?;
        // Without the NUL, SQLite copies the rest of the script for each statement.
        let script = format!("{sql}\0");
        let mut statements = Batch::new(&self.native, &script);
        while let Some(mut statement) = statements.next().map_err(translate)? {
            let begun = self.rules.begin(&self.native, &statement);
            let ran = begun.and_then(|()| self.run_to_end(&mut statement));
            self.rules.end(&self.native);
            ran?;
        }
        Ok(())
    }

    pub(super) fn run_describe(&self, cached: &mut Cached) -> Result<Arc<Columns>> {
        // This bypasses the cache, whose statement may have been compiled for an older schema.
        let statement = self.native.prepare(&cached.sql).map_err(translate)?;
        Ok(read_columns(&statement))
    }

    #[inline]
    pub(super) fn run_many(&self, cached: &mut Cached, sets: ParamSets<'_>) -> Result<u64> {
        let _call = self.rules.interrupts.begin_call();
        let (mut running, mut changed) = (None, 0);
        cached.plan.parameters.is_schema_checked = false;
        for params in sets.iter() {
            if self.choose_text(cached, params)? {
                running = None;
            }
            let running = match &mut running {
                Some(running) => running,
                empty => empty.insert(self.prepare_run(cached)?),
            };
            bind(&mut running.statement, params)?;
            let before = self.native.total_changes();
            self.run_to_end(&mut running.statement)?;
            // After a statement that changes no row, `changes()` may still count an earlier one.
            if self.native.total_changes() != before {
                changed += self.native.changes();
            }
        }
        Ok(changed)
    }

    #[inline]
    pub(super) fn run_query(
        &self,
        cached: &mut Cached,
        params: &[Value<'_>],
        keep: usize,
    ) -> Result<QueryResult> {
        let _call = self.rules.interrupts.begin_call();
        let mut running = self.start(cached, params)?;
        let (mut result, mut writer) = (QueryResult::default(), PageWriter::default());
        let mut rows = running.statement.raw_query();
        while let Some(row) = rows.next().map_err(|error| self.step_error(error))? {
            result.count += 1;
            let columns = || cached.plan.columns(row.as_ref());
            let is_full =
                result.count <= keep as u64 && writer.push(row, columns).map_err(translate)?;
            if is_full && let Some(full) = writer.take() {
                result.rows.extend(full.into_rows());
            }
        }
        if let Some(last) = writer.take() {
            result.rows.extend(last.into_rows());
        }
        Ok(result)
    }

    /// A virtual table chooses its rowids after `RETURNING` has been evaluated, so that returns -1
    /// or NULL. The keys are then worked out from the last rowid.
    pub(super) fn run_insert(
        &self,
        cached: &mut Cached,
        params: &[Value<'_>],
    ) -> Result<QueryResult> {
        let mut result = self.run_query(cached, params, usize::MAX)?;
        let lacks_key = |row: &Row| {
            let key = row.get(row.columns().len() - 1);
            matches!(key, Ok(Value::Int(-1) | Value::Null))
        };
        if result.rows.first().is_some_and(lacks_key)
            && inserts_into_virtual_table(&self.native, &cached.sql).map_err(translate)?
        {
            if !result.rows.iter().all(lacks_key) {
                let message = "the rows were inserted, but a virtual table does not say which rowid \
                               it chose for the first when a later one has its own";
                return Err(Error::new(ErrorKind::Misuse, message));
            }
            let last = i128::from(self.native.last_insert_rowid());
            result.generated = Some((last + 1 - i128::from(result.count), result.count));
        }
        Ok(result)
    }

    pub(super) fn run_begin(&self, options: TransactionOptions) -> Result<()> {
        if options.is_read_only() {
            self.run_script("BEGIN DEFERRED")?;
            self.rules.is_read_only.set(true);
            return Ok(());
        }
        // `IMMEDIATE` waits for the write lock, while a later upgrade would fail at once if it is
        // taken. A read-only database refuses `IMMEDIATE`.
        match self.run_script("BEGIN IMMEDIATE") {
            Err(error) if error.kind() == ErrorKind::ReadOnly => {
                *self.hooks.ends.lock() = TransactionEnds::default();
                self.run_script("BEGIN DEFERRED")
            }
            outcome => outcome,
        }
    }

    pub(super) fn read_status(&self) -> TransactionStatus {
        // The borrower may have ended a transaction through the native connection.
        self.rules.end(&self.native);
        let state = match self.native.is_autocommit() {
            true => TransactionState::Idle,
            false => TransactionState::Open,
        };
        let ends = std::mem::take(&mut *self.hooks.ends.lock());
        TransactionStatus { state, ends }
    }

    /// Prepares the statement and binds these values, so that it is ready for its first step.
    #[inline]
    pub(super) fn start(&self, cached: &mut Cached, params: &[Value<'_>]) -> Result<Running<'_>> {
        cached.plan.parameters.is_schema_checked = false;
        self.choose_text(cached, params)?;
        let mut running = self.prepare_run(cached)?;
        bind(&mut running.statement, params)?;
        Ok(running)
    }

    /// Chooses the SQL text for these values, and says whether it differs from the last run's.
    #[inline]
    fn choose_text(&self, cached: &mut Cached, params: &[Value<'_>]) -> Result<bool> {
        let Cached { sql, plan, .. } = cached;
        let is_other = plan.parameters.choose(&self.native, sql, params)?;
        if is_other {
            plan.forget_columns();
        }
        Ok(is_other)
    }

    #[inline]
    fn prepare_run(&self, cached: &mut Cached) -> Result<Running<'_>> {
        let sql = cached.plan.parameters.text().unwrap_or(&cached.sql);
        let prepared = self.cache_budget.prepare(&self.native, sql);
        let (statement, is_hit) = prepared.map_err(translate)?;
        cached.count(is_hit);
        if !is_hit {
            refuse_nul(&cached.sql)?;
            cached.plan.forget_columns();
        }
        let running = Running {
            owner: self,
            statement,
        };
        let statement = &running.statement;
        self.rules.begin(&self.native, statement)?;
        self.check_files_for(statement).map_err(translate)?;
        Ok(running)
    }

    #[inline]
    fn run_to_end(&self, statement: &mut Statement<'_>) -> Result<()> {
        let mut rows = statement.raw_query();
        let failed = |error| self.step_error(error);
        while rows.next().map_err(failed)?.is_some() {}
        Ok(())
    }

    /// SQLite reports a commit that our hook refused as a failed constraint, so this gives the
    /// cause.
    #[cold]
    pub(super) fn step_error(&self, error: rusqlite::Error) -> Error {
        let is_refusal = self.has_lost_files();
        translate(if is_refusal { files_moved() } else { error })
    }
}

/// SQLite would silently ignore the SQL after a NUL.
fn refuse_nul(sql: &str) -> Result<()> {
    match sql.contains('\0') {
        true => Err(Error::new(ErrorKind::Misuse, "the SQL has a NUL character")),
        false => Ok(()),
    }
}

/// A statement in progress. Its drop calls `StatementRules::end`.
pub struct Running<'c> {
    pub owner: &'c SqliteConnection,
    pub statement: rusqlite::CachedStatement<'c>,
}

impl Drop for Running<'_> {
    #[inline]
    fn drop(&mut self) {
        self.owner.rules.end(&self.owner.native);
    }
}
