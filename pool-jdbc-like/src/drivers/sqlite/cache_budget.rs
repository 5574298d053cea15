//! Bounds the memory of rusqlite's statement cache, which can only be emptied as a whole.

use std::cell::Cell;

use rusqlite::{CachedStatement, Connection, Result, StatementStatus};

use crate::backend::lru::{BUDGET, LARGE, OVERSIZED, weight};

/// The total [`weight`] of the statements compiled since the cache was last empty.
#[derive(Default)]
pub struct CacheBudget {
    ordinary: Cell<usize>,
    large: Cell<usize>,
}

impl CacheBudget {
    /// Prepares a statement through the cache, and says whether it was a hit.
    #[inline]
    pub fn prepare<'c>(
        &self,
        native: &'c Connection,
        sql: &str,
    ) -> Result<(CachedStatement<'c>, bool)> {
        let statement = native.prepare_cached(sql)?;
        let is_hit = statement.get_status(StatementStatus::Run) != 0;
        if !is_hit {
            self.add(native, weight(sql));
        }
        Ok((statement, is_hit))
    }

    #[inline]
    pub fn end_loan(&self, native: &Connection) {
        if self.large.get() > OVERSIZED {
            self.flush(native);
        }
    }

    fn add(&self, native: &Connection, weight: usize) {
        let (total, is_full) = match weight > LARGE {
            true => (&self.large, self.large.get() > 0),
            false => (&self.ordinary, self.ordinary.get() + weight > BUDGET),
        };
        if is_full {
            self.flush(native);
        }
        total.set(total.get() + weight);
    }

    fn flush(&self, native: &Connection) {
        native.flush_prepared_statement_cache();
        self.ordinary.set(0);
        self.large.set(0);
    }
}
