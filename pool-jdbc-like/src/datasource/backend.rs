//! What a driver has to supply for a data source.

use std::sync::Arc;

use futures_util::Stream;
use smallvec::SmallVec;

use super::{Cached, TransactionOptions};
use crate::row::Columns;
use crate::sql::Syntax;
use crate::{Error, ErrorKind, FromValue, Result, Row, Value};

/// One database's connection. Any of its futures may be dropped: the next call first waits for
/// whatever that left running.
pub trait Backend: Send + 'static {
    /// What it remembers about a statement. It prepares one when it first needs to, and again
    /// whenever the old one has gone stale.
    type Plan: Default + Send;
    /// A result's rows. It is not polled after an error or its end.
    type Rows<'a>: Stream<Item = Result<Row>> + Unpin + 'a;

    /// The most parameter sets that `execute_many` wants at once.
    const MAX_SETS: usize;
    const COMMIT: &str = "COMMIT";
    const ROLLBACK: &str = "ROLLBACK";

    /// Runs statements without parameters, and discards their rows.
    async fn script(&mut self, sql: &str) -> Result<()>;

    async fn describe(&mut self, statement: &mut Cached<Self::Plan>) -> Result<Arc<Columns>>;

    /// Returns how many rows it changed.
    async fn execute(
        &mut self,
        statement: &mut Cached<Self::Plan>,
        params: &[Value<'_>],
    ) -> Result<u64>;

    /// Called inside a transaction, which is rolled back if it fails.
    async fn execute_many(
        &mut self,
        statement: &mut Cached<Self::Plan>,
        sets: Sets<'_>,
    ) -> Result<u64>;

    /// Runs the statement to its end, and keeps its first `keep` rows.
    async fn query(
        &mut self,
        statement: &mut Cached<Self::Plan>,
        params: &[Value<'_>],
        keep: usize,
    ) -> Result<Found>;

    /// Runs an `INSERT`, whose first key is the last column of its first row, or else `generated`.
    async fn insert(
        &mut self,
        statement: &mut Cached<Self::Plan>,
        params: &[Value<'_>],
    ) -> Result<Found> {
        self.query(statement, params, 1).await
    }

    async fn stream<'a>(
        &'a mut self,
        statement: &mut Cached<Self::Plan>,
        params: &[Value<'_>],
    ) -> Result<Self::Rows<'a>>;

    /// Whether a stream uses the runtime even for a row that has already arrived.
    #[cfg(feature = "_server")]
    fn streams_need_runtime(&self) -> bool {
        false
    }

    async fn begin(&mut self, options: TransactionOptions) -> Result<()>;

    /// Runs a guard's own `COMMIT`, `ROLLBACK` or statement about a savepoint.
    async fn control(&mut self, sql: &str) -> Result<()> {
        self.script(sql).await
    }

    /// Says what guards the borrower's statements from now on.
    fn set_guard(&mut self, _: Guard) {}

    /// Asks the server only if the last reply did not tell. Each ending is reported once.
    async fn status(&mut self) -> Result<Status>;

    /// True only if a transaction is known to be open, and [`status`](Self::status) has no ending
    /// to report.
    fn is_in_same_transaction(&mut self) -> bool;

    /// False only if no transaction is open.
    async fn needs_rollback(&mut self) -> Result<bool> {
        Ok(self.status().await?.state != TransactionState::Idle)
    }

    fn syntax(&self) -> Syntax;
}

/// The outermost guard around a statement.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Guard {
    #[default]
    None,
    /// A savepoint, in a transaction that the borrower began.
    Savepoint,
    Transaction,
}

#[derive(Clone, Copy)]
pub struct Status {
    pub state: TransactionState,
    pub endings: Endings,
}

/// How transactions have ended. Where that is not known, the first two are both true.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Endings {
    pub committed: bool,
    pub rolled_back: bool,
    /// A rollback, perhaps to a savepoint, could not undo everything.
    pub left_changes: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum TransactionState {
    #[default]
    Idle,
    Open,
    /// It refuses everything but a rollback.
    Failed,
}

/// Parameter sets of equal length, end to end.
#[cfg_attr(not(feature = "sqlite"), allow(dead_code))]
#[derive(Clone, Copy)]
pub struct Sets<'a> {
    pub values: &'a [Value<'a>],
    /// At least 1.
    pub count: usize,
    /// Where they stand among the chunks of one call. A backend may leave any but the last running,
    /// and add its count to the next one's.
    pub is_first: bool,
    pub is_last: bool,
}

impl<'a> Sets<'a> {
    #[cfg(feature = "sqlite")]
    pub fn one(values: &'a [Value<'a>]) -> Self {
        Self {
            values,
            count: 1,
            is_first: true,
            is_last: true,
        }
    }

    pub fn iter(self) -> impl Iterator<Item = &'a [Value<'a>]> + Send {
        let width = self.values.len() / self.count;
        (0..self.count).map(move |set| &self.values[set * width..][..width])
    }
}

/// What a query returned.
#[derive(Default)]
pub struct Found {
    pub rows: SmallVec<[Row; 1]>,
    /// Including those that were not kept.
    pub count: u64,
    /// The first key and the number of rows of an `INSERT` that does not return its key.
    pub generated: Option<(i128, u64)>,
}

impl Found {
    #[inline]
    pub fn at_most_one(mut self) -> Result<Option<Row>> {
        match self.count {
            0 | 1 => Ok(self.rows.pop()),
            count => {
                let message = format_args!("the query returned {count} rows instead of one");
                Err(Error::new(ErrorKind::TooManyRows, message))
            }
        }
    }

    pub fn key<K: for<'a> FromValue<'a>>(self, column: &str) -> Result<K> {
        match (self.rows.first(), self.generated) {
            (Some(row), None) => row.get(row.columns().len() - 1),
            (_, Some((key, _))) => crate::ToValue::to_value(&key)
                .and_then(K::from_value)
                .map_err(|reason| {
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
    pub fn size(&self) -> u64 {
        self.generated.map_or(self.count, |(_, rows)| rows)
    }
}
