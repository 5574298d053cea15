//! What happens around each statement, for every database and flavour.

use std::fmt::Debug;
use std::sync::Arc;

use super::cache::{Caches, StatementCache};
use super::nesting::{Level, Nesting};
use super::stream::RowStream;
use super::{Backend, Found, Guard, Sets, TransactionOptions};
use crate::filter::{Run, Watched};
use crate::row::Columns;
use crate::sql::{Dialect, Lexemes, Script, Syntax, has_returning, with_returning};
use crate::value::{Values, bind};
use crate::{Error, ErrorKind, Params, Result, Value};

/// `execute_many` takes sets until their values have this many bytes.
const CHUNK_BYTES: usize = 1 << 20;

/// What a data source's pool holds.
pub struct Session<B: Backend> {
    cache: StatementCache<B::Plan>,
    pub backend: B,
    pub nesting: Nesting,
}

/// Runs `$work` on a cached `$statement`, between the filters' two looks at it.
macro_rules! filtered {
    ($session:ident, $sql:ident, $params:expr, |$statement:ident| $work:expr, $rows:expr) => {{
        $session.ready().await?;
        let ($statement, watched) = $session.cache.get($sql);
        let run = start(watched, $params)?;
        let outcome = $work.await;
        report(run, outcome.as_ref().map($rows));
        outcome
    }};
}

impl<B: Backend> Session<B> {
    pub fn new(backend: B, caches: &Arc<Caches>) -> Self {
        Self {
            cache: StatementCache::new(Arc::clone(caches)),
            backend,
            nesting: Nesting::default(),
        }
    }

    #[inline]
    pub fn end_loan(&mut self) {
        self.nesting = Nesting::default();
        self.cache.end_loan();
    }

    #[inline]
    pub async fn execute(&mut self, sql: &str, params: &[Value<'_>]) -> Result<u64> {
        filtered!(
            self,
            sql,
            &params,
            |statement| self.backend.execute(statement, params),
            u64::clone
        )
    }

    #[inline]
    pub async fn query(&mut self, sql: &str, params: &[Value<'_>], keep: usize) -> Result<Found> {
        filtered!(
            self,
            sql,
            &params,
            |statement| self.backend.query(statement, params, keep),
            Found::size
        )
    }

    pub async fn insert(&mut self, sql: &str, params: &[Value<'_>], key: &str) -> Result<Found> {
        let returning = returning(sql, key, self.backend.syntax());
        let sql = returning.as_deref().unwrap_or(sql);
        filtered!(
            self,
            sql,
            &params,
            |statement| self.backend.insert(statement, params),
            Found::size
        )
    }

    /// The caller has opened a transaction for it.
    pub async fn execute_many<P: Params>(
        &mut self,
        sql: &str,
        sets: impl Iterator<Item = P>,
    ) -> Result<u64> {
        let mut sets = sets.fuse();
        filtered!(
            self,
            sql,
            &"many sets",
            |statement| async {
                let (mut next, mut is_first, mut changed) = (sets.next(), true, 0);
                while next.is_some() {
                    let chunk = boxcar::Vec::new();
                    let mut rest = next.take().into_iter().chain(&mut sets);
                    let values = bind_chunk(&mut rest, &chunk, B::MAX_SETS)?;
                    next = rest.next();
                    let sets = Sets {
                        values: &values,
                        count: chunk.count(),
                        is_first,
                        is_last: next.is_none(),
                    };
                    changed += self.backend.execute_many(statement, sets).await?;
                    is_first = false;
                }
                Ok(changed)
            },
            u64::clone
        )
    }

    pub async fn script(&mut self, sql: &str) -> Result<()> {
        self.ready().await?;
        if sql.trim().is_empty() {
            return Ok(());
        }
        let syntax = self.backend.syntax();
        // MySQL's backend turns autocommit off instead.
        let may_autocommit =
            self.nesting.guard() != Guard::None && syntax.dialect != Dialect::Mysql;
        if may_autocommit && Script::outlasts_its_transaction(sql, syntax) {
            let message = "the script ends the guard's transaction, and the statements after that \
                           would commit on their own: run it outside the transaction";
            return Err(Error::new(ErrorKind::Misuse, message));
        }
        let run = start(&self.cache.shared.chain.watch(sql), &[(); 0])?;
        let outcome = self.backend.script(sql).await;
        report(run, outcome.as_ref().map(|()| 0));
        outcome
    }

    pub async fn stream(
        &mut self,
        sql: &str,
        params: &[Value<'_>],
    ) -> Result<RowStream<B::Rows<'_>>> {
        self.ready().await?;
        let (statement, watched) = self.cache.get(sql);
        let run = start(watched, &params)?;
        match self.backend.stream(statement, params).await {
            Ok(rows) => Ok(RowStream::new(rows, run)),
            Err(error) => {
                run.fail(&error);
                Err(error)
            }
        }
    }

    pub async fn describe(&mut self, sql: &str) -> Result<Arc<Columns>> {
        self.ready().await?;
        self.backend.describe(&mut self.cache.get(sql).0).await
    }

    pub async fn native(&mut self) -> Result<&mut B> {
        self.ready().await?;
        Ok(&mut self.backend)
    }

    pub async fn begin(&mut self, options: TransactionOptions) -> Result<Level> {
        self.nesting.begin(&mut self.backend, options).await
    }

    pub async fn commit(&mut self, level: Level) -> Result<()> {
        self.nesting.commit(&mut self.backend, level).await
    }

    pub async fn roll_back(&mut self, level: Level) -> Result<()> {
        self.nesting.roll_back(&mut self.backend, level).await
    }

    pub async fn undo(&mut self) -> Result<()> {
        self.nesting.undo(&mut self.backend).await
    }

    #[inline]
    async fn ready(&mut self) -> Result<()> {
        self.backend.set_guard(self.nesting.guard());
        if self.nesting.is_ready(&mut self.backend) {
            return Ok(());
        }
        // Boxed, so that the rare case does not swell every statement's future.
        Box::pin(self.nesting.ready(&mut self.backend)).await
    }
}

#[inline(always)]
fn start(watched: &Watched, params: &dyn Debug) -> Result<Run> {
    watched.start(params).map_err(|reason| {
        let message = format!("a filter refused the statement: {reason}");
        Error::new(ErrorKind::Refused, message).caused_by(reason)
    })
}

#[inline]
fn report(mut run: Run, rows: Result<u64, &Error>) {
    match rows {
        Ok(rows) => {
            run.add_rows(rows);
            run.finish();
        }
        Err(error) => run.fail(error),
    }
}

/// The `INSERT` that returns this column last. `None` if MySQL's reply will carry the key.
fn returning(sql: &str, key: &str, syntax: Syntax) -> Option<String> {
    let lexemes = Lexemes::new(sql, syntax);
    let column = match syntax.dialect {
        Dialect::Mysql if !has_returning(&lexemes) => return None,
        Dialect::Postgres => format!("\"{}\"", key.replace('"', "\"\"")),
        // In double quotes, a name that does not exist would be taken for a string.
        Dialect::Mysql | Dialect::Sqlite => format!("`{}`", key.replace('`', "``")),
    };
    Some(with_returning(sql, &lexemes, &column))
}

/// Moves sets into `chunk` until it is full, and returns their values, which borrow from it.
fn bind_chunk<P: Params>(
    sets: impl Iterator<Item = P>,
    chunk: &boxcar::Vec<P>,
    most: usize,
) -> Result<Values<'_>> {
    let (mut values, mut width, mut bytes) = (Values::new(), None, 0);
    for set in sets.take(most) {
        let start = values.len();
        bind(&chunk[chunk.push(set)], &mut values)?;
        let bound = &values[start..];
        if *width.get_or_insert(bound.len()) != bound.len() {
            let message = "the parameter sets differ in length";
            return Err(Error::new(ErrorKind::Misuse, message));
        }
        bytes += bound.iter().map(Value::size).sum::<usize>();
        if bytes >= CHUNK_BYTES {
            break;
        }
    }
    Ok(values)
}
