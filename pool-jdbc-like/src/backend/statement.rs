//! What goes into a back end's calls, and what comes out.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use smallvec::SmallVec;

use super::{Error, ErrorKind, FromValue, Result, Row, ToValue, Value};
use crate::sql::{Database, Lexemes, Placeholders, Syntax};

/// A statement in a connection's cache.
#[derive(Clone, Debug)]
pub struct CachedStatement<P> {
    /// Its text, with `?` for each parameter.
    pub sql: Arc<str>,
    /// What the back end remembers about it. It starts at its default.
    pub plan: P,
    pub(crate) counter: Arc<HitCounter>,
}

impl<P> CachedStatement<P> {
    /// Its text with PostgreSQL's `$1`, `$2` and so on in place of `?`, and how many there are.
    pub fn postgres_sql(&self) -> (String, usize) {
        let lexemes = Lexemes::new(&self.sql, Syntax::default_for(Database::Postgres));
        let found = Placeholders::find(&self.sql, &lexemes, Database::Postgres);
        let text = found.rewrite(&self.sql, |text, it| *text += &format!("${}", it.index + 1));
        (text, found.count)
    }

    /// Counts a run for the cache's statistics, as a hit if it did not have to be prepared.
    #[inline]
    pub fn count(&self, is_hit: bool) {
        let HitCounter { hits, misses } = &*self.counter;
        let counter = if is_hit { hits } else { misses };
        counter.store(counter.load(Relaxed) + 1, Relaxed);
    }
}

/// Only one connection writes to it, so counting needs no locked instruction.
#[derive(Debug, Default)]
#[repr(align(128))]
pub struct HitCounter {
    pub hits: AtomicU64,
    pub misses: AtomicU64,
}

/// One chunk of the parameter sets of an `execute_many`.
#[derive(Clone, Copy, Debug)]
pub struct ParamSets<'a> {
    /// The sets, which are of equal length, end to end.
    pub(crate) values: &'a [Value<'a>],
    /// At least 1.
    pub(crate) count: usize,
    /// A back end may leave any chunk but the last running, and add its count to the next one's.
    pub(crate) is_first: bool,
    pub(crate) is_last: bool,
}

impl<'a> ParamSets<'a> {
    /// Each set in turn.
    pub fn iter(self) -> impl Iterator<Item = &'a [Value<'a>]> + Send {
        let width = self.values.len() / self.count;
        (0..self.count).map(move |set| &self.values[set * width..][..width])
    }

    pub(crate) fn one(values: &'a [Value<'a>]) -> Self {
        Self {
            values,
            count: 1,
            is_first: true,
            is_last: true,
        }
    }
}

/// What a query returned.
#[derive(Debug, Default)]
pub struct QueryResult {
    pub(crate) rows: SmallVec<[Row; 1]>,
    /// It includes the rows that were not kept.
    pub(crate) count: u64,
    /// The first key and the number of rows of an `INSERT` that does not return its key.
    pub(crate) generated: Option<(i128, u64)>,
}

impl QueryResult {
    /// Counts a row, and keeps it if it is among the first `keep`.
    pub fn push(&mut self, row: Row, keep: usize) {
        self.count += 1;
        if self.rows.len() < keep {
            self.rows.push(row);
        }
    }

    /// For an `INSERT` that does not return its key: sets the first key and the number of new rows.
    pub fn set_generated(&mut self, first_key: i128, rows: u64) {
        self.generated = Some((first_key, rows));
    }

    #[inline]
    pub(crate) fn at_most_one(mut self) -> Result<Option<Row>> {
        match self.count {
            0 | 1 => Ok(self.rows.pop()),
            count => {
                let message = format_args!("the query returned {count} rows instead of one");
                Err(Error::new(ErrorKind::TooManyRows, message))
            }
        }
    }

    #[inline]
    pub(crate) fn exactly_one(self) -> Result<Row> {
        let row = self.at_most_one()?;
        row.ok_or_else(|| Error::new(ErrorKind::NoRows, "the query returned no row"))
    }

    pub(crate) fn key<K: for<'a> FromValue<'a>>(self, column: &str) -> Result<K> {
        match (self.rows.first(), self.generated) {
            (Some(row), None) => row.get(row.columns().len() - 1),
            (_, Some((key, _))) => key.to_value().and_then(K::from_value).map_err(|reason| {
                let wanted = std::any::type_name::<K>();
                let message =
                    format!("cannot read key {column:?} (an integer) as {wanted}: {reason}");
                Error::new(ErrorKind::Conversion, message).caused_by(reason)
            }),
            (None, None) => Err(Error::new(
                ErrorKind::NoRows,
                "the statement generated no key",
            )),
        }
    }

    /// The rows that it returned or inserted.
    pub(crate) fn size(&self) -> u64 {
        self.generated.map_or(self.count, |(_, rows)| rows)
    }
}
