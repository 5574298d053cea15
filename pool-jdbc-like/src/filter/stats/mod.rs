//! Statistics for each statement.

mod counters;
mod table;

use std::fmt;

use pool_core::Histogram;
use serde::Serialize;

pub(super) use counters::Recorder;
pub(super) use table::Table;

/// What the statements of a data source have done since it was opened.
///
/// Its `Display` form is a table. No form of it holds a literal or a parameter.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct SqlStats {
    /// The statements, the greatest total time first.
    pub statements: Vec<StatementStats>,
    /// The sum of the rarely run statements that were dropped to make room. Its `sql` is empty.
    pub others: StatementStats,
}

/// The runs of all statements that differ only in their literals, comments and length of lists.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct StatementStats {
    /// The text, with `?` for each value.
    pub sql: String,
    /// The runs that have ended, in any way.
    pub count: u64,
    /// Those that failed.
    pub errors: u64,
    /// Those whose future or rows were dropped before the end.
    pub abandoned: u64,
    /// How long the runs took. Its `sum` is the total, and its `max` the longest.
    pub time: Histogram,
    /// The rows returned or changed.
    pub rows: u64,
    /// The most rows in one run.
    pub max_rows: u64,
    /// The runs under way.
    pub running: usize,
    /// The most runs that were under way at once.
    pub max_running: usize,
}

impl fmt::Display for SqlStats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("     count  errors     total      mean       max       rows  statement")?;
        let listed = self.statements.iter().map(|each| (each, &*each.sql));
        let others = (self.others.count > 0).then_some((&self.others, "(others)"));
        for (stats, sql) in listed.chain(others) {
            let (count, errors, rows) = (stats.count, stats.errors, stats.rows);
            let (total, mean, max) = (stats.time.sum, stats.time.mean(), stats.time.max);
            write!(f, "\n{count:>10} {errors:>7} {total:>9.1?} ")?;
            write!(f, "{mean:>9.1?} {max:>9.1?} {rows:>10}  {sql}")?;
        }
        Ok(())
    }
}
