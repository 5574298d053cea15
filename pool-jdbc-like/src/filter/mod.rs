//! What happens around each statement: the user's filters, the statistics and the slow log.
//!
//! A data source has its own [`FilterChain`]. Any other driver can feed one:
//!
//! ```
//! use pool_jdbc_like::Database;
//! use pool_jdbc_like::filter::{FilterChain, FilterSettings};
//!
//! let chain = FilterChain::new(Database::Postgres, FilterSettings::default());
//! let statement = chain.observe("DELETE FROM item WHERE price > 100");
//!
//! let mut run = statement.start(&())?;
//! run.add_rows(3); // The driver runs the statement here.
//! run.finish();
//!
//! let stats = &chain.stats().statements[0];
//! assert_eq!((&*stats.sql, stats.rows), ("DELETE FROM item WHERE price > ?", 3));
//! # Ok::<(), pool_jdbc_like::BoxError>(())
//! ```

mod chain;
mod merge;
mod slow_log;
mod stats;
#[cfg(test)]
mod tests;

use std::error::Error;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use pool_core::BoxError;

pub use chain::{FilterChain, FilterSettings, ObservedStatement, Run};
pub use stats::{SqlStats, StatementStats};

/// Sees each statement of a data source before and after it runs, and may refuse it.
///
/// Filters nest: `before` is called in the order in which they were added, and `after` in the
/// reverse. Both run on the caller's thread or task, so they should not block.
///
/// ```
/// use pool_jdbc_like::pool_core::BoxError;
/// use pool_jdbc_like::{Execution, Filter};
///
/// struct NoTruncate;
///
/// impl Filter for NoTruncate {
///     fn before(&self, execution: &Execution<'_>) -> Result<(), BoxError> {
///         if execution.merged_sql().to_uppercase().starts_with("TRUNCATE") {
///             return Err("this service never truncates".into());
///         }
///         Ok(())
///     }
/// }
/// ```
pub trait Filter: Send + Sync + 'static {
    /// Called before anything is sent to the database. An error refuses the statement, and is the
    /// source of the error that the caller gets.
    fn before(&self, execution: &Execution<'_>) -> Result<(), BoxError> {
        let _ = execution;
        Ok(())
    }

    /// Called exactly once for each statement that [`before`](Self::before) let through, however
    /// it ends.
    fn after(&self, execution: &Execution<'_>, outcome: &Outcome<'_>) {
        let _ = (execution, outcome);
    }
}

/// Lets the caller keep a handle to a filter that collects something.
impl<F: Filter + ?Sized> Filter for Arc<F> {
    fn before(&self, execution: &Execution<'_>) -> Result<(), BoxError> {
        F::before(self, execution)
    }

    fn after(&self, execution: &Execution<'_>, outcome: &Outcome<'_>) {
        F::after(self, execution, outcome);
    }
}

/// One run of a statement. Its `Debug` form shows no literal or parameter.
#[derive(Clone, Copy)]
pub struct Execution<'a> {
    sql: &'a str,
    merged_sql: &'a str,
    parameters: Option<&'a dyn fmt::Debug>,
}

impl<'a> Execution<'a> {
    /// The text as the caller wrote it, which may hold secrets.
    pub fn sql(&self) -> &'a str {
        self.sql
    }

    /// The text without literals and comments, which is fit for a log or a label. It is cut short
    /// where the statement is very long or malformed.
    pub fn merged_sql(&self) -> &'a str {
        self.merged_sql
    }

    /// The bound values. [`Filter::before`] always has them, and [`Filter::after`] only if the
    /// data source is set to log values.
    pub fn parameters(&self) -> Option<&'a dyn fmt::Debug> {
        self.parameters
    }
}

impl fmt::Debug for Execution<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Execution").field(&self.merged_sql).finish()
    }
}

/// What came of an [`Execution`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Outcome<'a> {
    /// How it ended.
    pub ending: Ending<'a>,
    /// How long it took, up to the last row.
    pub elapsed: Duration,
    /// The rows that it returned or changed.
    pub rows: u64,
}

/// How an [`Execution`] ended.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Ending<'a> {
    /// It ran to its end.
    Finished,
    /// It failed. A database's error may quote the statement's values.
    Failed(&'a (dyn Error + 'static)),
    /// The caller dropped its future, or its rows before the last.
    Abandoned,
    /// A later filter refused it, so it did not run.
    Refused,
}
