//! Calls the filters and the statistics around each run of a statement.
//!
//! [`FilterChain::observe`] does the slow work once for each text. A run then writes only to memory that
//! no other thread is using, and allocates nothing.

use std::error::Error;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use pool_core::BoxError;
use quanta::Clock;

use super::merge::merge;
use super::slow_log::{Excerpt, SlowLog};
use super::stats::{Recorder, SqlStats, Table};
use super::{Ending, Execution, Filter, Outcome};
use crate::sql::Database;

/// What a [`FilterChain`] does. The default keeps statistics and logs slow statements.
#[derive(Clone)]
#[non_exhaustive]
pub struct FilterSettings {
    /// The most statements that have statistics at once. `None` turns the statistics off.
    pub max_statements: Option<usize>,
    /// A statement that takes this long is logged. `None` turns the slow log off.
    pub slow_threshold: Option<Duration>,
    /// Whether the slow log shows literals and parameters.
    pub log_values: bool,
    /// The filters, outermost first.
    pub filters: Vec<Arc<dyn Filter>>,
}

impl FilterSettings {
    pub(crate) const DEFAULT_MAX_STATEMENTS: usize = 1000;
}

impl Default for FilterSettings {
    fn default() -> Self {
        Self {
            max_statements: Some(Self::DEFAULT_MAX_STATEMENTS),
            slow_threshold: Some(Duration::from_secs(3)),
            log_values: false,
            filters: Vec::new(),
        }
    }
}

/// The filters and statistics of one pool. Clones share them.
#[derive(Clone)]
pub struct FilterChain(Arc<Chain>);

struct Chain {
    database: Database,
    filters: Vec<Arc<dyn Filter>>,
    table: Option<Table>,
    /// Whether any filter may look at the raw text, which can be large.
    keeps_sql: bool,
    keeps_parameters: bool,
    clock: Clock,
}

impl FilterChain {
    /// A chain for statements in this database's dialect.
    pub fn new(database: Database, settings: FilterSettings) -> Self {
        Self::with_clock(database, settings, Clock::new())
    }

    pub(super) fn with_clock(database: Database, settings: FilterSettings, clock: Clock) -> Self {
        let mut filters = settings.filters;
        let keeps_sql = settings.log_values || !filters.is_empty();
        if let Some(threshold) = settings.slow_threshold {
            filters.push(Arc::new(SlowLog {
                threshold,
                log_values: settings.log_values,
            }));
        }
        Self(Arc::new(Chain {
            database,
            filters,
            table: settings.max_statements.map(Table::new),
            keeps_sql,
            keeps_parameters: settings.log_values,
            clock,
        }))
    }

    /// Makes a statement ready to run any number of times. It reads the text, so keep the result.
    pub fn observe(&self, sql: &str) -> ObservedStatement {
        let chain = &self.0;
        let merged = || merge(sql, chain.database);
        // Most statements have no literal, and so are their own key.
        let recorder = (chain.table.as_ref())
            .map(|table| table.find(sql).unwrap_or_else(|| table.intern(&merged())));
        let merged_sql = match &recorder {
            Some(recorder) => Arc::clone(recorder.sql()),
            None if chain.filters.is_empty() => Arc::default(),
            None => merged().into(),
        };
        let sql = if chain.keeps_sql { sql } else { "" }.into();
        ObservedStatement(Arc::new(Statement {
            chain: Arc::clone(chain),
            sql,
            merged_sql,
            recorder,
        }))
    }

    /// The statistics of each statement so far.
    pub fn stats(&self) -> SqlStats {
        self.0.table.as_ref().map(Table::stats).unwrap_or_default()
    }
}

/// A statement that a [`FilterChain`] has read. Keep one for each connection: sharing works, but
/// the threads then contend for it.
#[derive(Clone)]
pub struct ObservedStatement(Arc<Statement>);

/// It is aligned, so that its reference count shares a cache line with nothing.
#[repr(align(64))]
struct Statement {
    chain: Arc<Chain>,
    sql: Box<str>,
    merged_sql: Arc<str>,
    recorder: Option<Recorder>,
}

impl Statement {
    fn execution<'a>(&'a self, parameters: Option<&'a dyn Debug>) -> Execution<'a> {
        Execution {
            sql: &self.sql,
            merged_sql: &self.merged_sql,
            parameters,
        }
    }
}

impl ObservedStatement {
    /// Begins a run with these parameters.
    ///
    /// # Errors
    ///
    /// The error of a filter that refuses it. The statement must then not be sent.
    #[inline]
    pub fn start(&self, parameters: &dyn Debug) -> Result<Run, BoxError> {
        let Statement {
            chain, recorder, ..
        } = &*self.0;
        // From here on the filters that were entered are left, even if a later one panics.
        let mut run = Run {
            statement: Arc::clone(&self.0),
            entered: 0,
            shard: None,
            started: None,
            rows: 0,
            parameters: None,
        };
        if chain.keeps_parameters {
            run.parameters = Some(Excerpt::of(format_args!("{parameters:?}")));
        }
        let execution = self.0.execution(Some(parameters));
        for filter in &chain.filters {
            filter.before(&execution)?;
            run.entered += 1;
        }
        run.shard = recorder.as_ref().map(Recorder::begin);
        if run.shard.is_some() || run.entered > 0 {
            run.started = Some(chain.clock.raw());
        }
        Ok(run)
    }
}

/// A statement that is running. If it is dropped, it counts as abandoned.
#[must_use]
pub struct Run {
    statement: Arc<Statement>,
    /// How many filters are owed their `after`.
    entered: usize,
    shard: Option<usize>,
    started: Option<u64>,
    rows: u64,
    parameters: Option<Excerpt>,
}

impl Run {
    /// Counts rows that it has returned or changed.
    #[inline]
    pub fn add_rows(&mut self, rows: u64) {
        self.rows = self.rows.saturating_add(rows);
    }

    /// Reports that it ran to its end.
    #[inline]
    pub fn finish(mut self) {
        self.end(Ending::Finished);
    }

    /// Reports that it failed.
    pub fn fail(mut self, error: &(dyn Error + 'static)) {
        self.end(Ending::Failed(error));
    }

    #[inline]
    fn end(&mut self, ending: Ending<'_>) {
        let Statement {
            chain, recorder, ..
        } = &*self.statement;
        let since = |started| chain.clock.delta_as_nanos(started, chain.clock.raw());
        let nanos = self.started.map_or(0, since);
        if let (Some(recorder), Some(shard)) = (recorder, self.shard.take()) {
            recorder.end(shard, ending, nanos, self.rows);
        }
        let outcome = Outcome {
            ending,
            elapsed: Duration::from_nanos(nanos),
            rows: self.rows,
        };
        let execution = (self.statement).execution(self.parameters.as_ref().map(|kept| kept as _));
        while self.entered > 0 {
            self.entered -= 1;
            chain.filters[self.entered].after(&execution, &outcome);
        }
    }

    #[cold]
    fn end_early(&mut self) {
        self.end(self.started.map_or(Ending::Refused, |_| Ending::Abandoned));
    }
}

impl Drop for Run {
    #[inline]
    fn drop(&mut self) {
        if self.entered > 0 || self.shard.is_some() {
            self.end_early();
        }
    }
}
