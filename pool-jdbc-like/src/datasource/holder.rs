//! What happens around each statement, for every back end, blocking or async.

use std::any::Any;
use std::fmt::Debug;
use std::sync::Arc;

use super::cache::{Caches, StatementCache};
use super::mode::{Mode, poll_once};
use super::nesting::{Level, Nesting};
use super::rows::ObservedRows;
use crate::backend::{
    Backend, Columns, Error, ErrorKind, GuardKind, ParamSets, QueryResult, Result, Value,
};
use crate::filter::{ObservedStatement, Run};
use crate::session::BoxFuture;
use crate::sql::{
    Database, Lexemes, Script, Syntax, TransactionOptions, has_returning, with_returning,
};

/// What a data source keeps for one connection, like Druid's `DruidConnectionHolder`.
pub struct Holder<F, B: Backend> {
    cache: StatementCache<B::Plan>,
    nesting: Nesting,
    pub backend: B,
    /// The driver's factory, which checks, resets and closes the back end.
    pub factory: Arc<F>,
}

type Params<'a> = &'a [Value<'a>];
type Reply<'a, M, T> = <M as Mode>::Output<'a, Result<T>>;

/// A [`Holder`] as a borrower uses it, whatever its back end.
pub trait Statements<M: Mode>: Send {
    fn execute<'a>(&'a mut self, sql: &'a str, params: Params<'a>) -> Reply<'a, M, u64>;

    fn execute_batch<'a>(&'a mut self, sql: &'a str) -> Reply<'a, M, ()>;

    /// Keeps the first `keep` rows.
    fn query<'a>(
        &'a mut self,
        sql: &'a str,
        params: Params<'a>,
        keep: usize,
    ) -> Reply<'a, M, QueryResult>;

    fn insert<'a>(
        &'a mut self,
        sql: &'a str,
        params: Params<'a>,
        key: &'a str,
    ) -> Reply<'a, M, QueryResult>;

    fn query_stream<'c: 'a, 'a>(
        &'c mut self,
        sql: &'a str,
        params: Params<'a>,
    ) -> Reply<'a, M, ObservedRows<'c>>;

    fn describe<'a>(&'a mut self, sql: &'a str) -> Reply<'a, M, Arc<Columns>>;

    /// Starts an `execute_many`, and says how many sets a chunk may have.
    fn start_many<'a>(&'a mut self, sql: &'a str) -> BoxFuture<'a, Result<(Run, usize)>>;

    fn execute_chunk<'a>(
        &'a mut self,
        sql: &'a str,
        sets: ParamSets<'a>,
    ) -> BoxFuture<'a, Result<u64>>;

    fn native(&mut self) -> Reply<'_, M, &mut dyn Any>;

    fn begin(&mut self, options: TransactionOptions) -> Reply<'_, M, Level>;

    fn commit(&mut self, level: Level) -> Reply<'_, M, ()>;

    fn roll_back(&mut self, level: Level) -> Reply<'_, M, ()>;

    /// Notes that a guard is gone. With `starts_rollback`, it also rolls back as far as it can
    /// without awaiting.
    fn abandon(&mut self, level: Level, starts_rollback: bool);
}

impl<F, B: Backend> Holder<F, B> {
    pub fn new(factory: Arc<F>, backend: B, caches: Arc<Caches>) -> Self {
        Self {
            cache: StatementCache::new(caches),
            nesting: Nesting::default(),
            backend,
            factory,
        }
    }

    #[inline]
    pub fn end_loan(&mut self) {
        self.nesting = Nesting::default();
        self.cache.end_loan();
    }

    /// Brings the transaction in step with its guards. It comes before each statement.
    #[inline]
    async fn ready(&mut self) -> Result<()> {
        self.backend.set_guard(self.nesting.guard());
        if self.nesting.is_ready(&mut self.backend) {
            return Ok(());
        }
        // The rare case is boxed, so that it does not swell every statement's future.
        Box::pin(self.nesting.ready(&mut self.backend)).await
    }

    fn syntax(&self) -> Syntax {
        Syntax::new(
            self.backend.database(),
            self.backend.has_backslash_escapes(),
        )
    }
}

impl<M: Mode, F: Send + Sync, B: Backend> Statements<M> for Holder<F, B> {
    fn execute<'a>(&'a mut self, sql: &'a str, params: Params<'a>) -> Reply<'a, M, u64> {
        M::run(async move {
            self.ready().await?;
            let (statement, observed) = self.cache.get(sql);
            let run = start(observed, &params)?;
            report(
                run,
                self.backend.execute(statement, params).await,
                u64::clone,
            )
        })
    }

    fn execute_batch<'a>(&'a mut self, sql: &'a str) -> Reply<'a, M, ()> {
        M::run(async move {
            self.ready().await?;
            if sql.trim().is_empty() {
                return Ok(());
            }
            let syntax = self.syntax();
            // MySQL's back end turns autocommit off instead.
            let may_autocommit =
                self.nesting.guard() != GuardKind::None && syntax.database != Database::Mysql;
            if may_autocommit && Script::outlasts_its_transaction(sql, syntax) {
                let message = "the script ends the guard's transaction, and the statements after \
                               that would commit on their own: run it outside the transaction";
                return Err(Error::new(ErrorKind::Misuse, message));
            }
            let run = start(&self.cache.shared.filters.observe(sql), &[(); 0])?;
            report(run, self.backend.execute_batch(sql).await, |()| 0)
        })
    }

    fn query<'a>(
        &'a mut self,
        sql: &'a str,
        params: Params<'a>,
        keep: usize,
    ) -> Reply<'a, M, QueryResult> {
        M::run(async move {
            self.ready().await?;
            let (statement, observed) = self.cache.get(sql);
            let run = start(observed, &params)?;
            let outcome = self.backend.query(statement, params, keep).await;
            report(run, outcome, QueryResult::size)
        })
    }

    fn insert<'a>(
        &'a mut self,
        sql: &'a str,
        params: Params<'a>,
        key: &'a str,
    ) -> Reply<'a, M, QueryResult> {
        M::run(async move {
            let returning = returning(sql, key, self.syntax());
            self.ready().await?;
            let (statement, observed) = self.cache.get(returning.as_deref().unwrap_or(sql));
            let run = start(observed, &params)?;
            let outcome = self.backend.insert(statement, params).await;
            report(run, outcome, QueryResult::size)
        })
    }

    fn query_stream<'c: 'a, 'a>(
        &'c mut self,
        sql: &'a str,
        params: Params<'a>,
    ) -> Reply<'a, M, ObservedRows<'c>> {
        M::run(async move {
            self.ready().await?;
            let (statement, observed) = self.cache.get(sql);
            let run = start(observed, &params)?;
            match self.backend.query_stream(statement, params).await {
                Ok(rows) => Ok(ObservedRows::new(rows, run)),
                Err(error) => {
                    run.fail(&error);
                    Err(error)
                }
            }
        })
    }

    fn describe<'a>(&'a mut self, sql: &'a str) -> Reply<'a, M, Arc<Columns>> {
        M::run(async move {
            self.ready().await?;
            self.backend.describe(&mut self.cache.get(sql).0).await
        })
    }

    fn start_many<'a>(&'a mut self, sql: &'a str) -> BoxFuture<'a, Result<(Run, usize)>> {
        Box::pin(async move {
            self.ready().await?;
            Ok((start(&self.cache.get(sql).1, &"many sets")?, B::MAX_SETS))
        })
    }

    fn execute_chunk<'a>(
        &'a mut self,
        sql: &'a str,
        sets: ParamSets<'a>,
    ) -> BoxFuture<'a, Result<u64>> {
        Box::pin(self.backend.execute_many(&mut self.cache.get(sql).0, sets))
    }

    fn native(&mut self) -> Reply<'_, M, &mut dyn Any> {
        M::run(async move {
            self.ready().await?;
            Ok(&mut self.backend as _)
        })
    }

    fn begin(&mut self, options: TransactionOptions) -> Reply<'_, M, Level> {
        M::run(self.nesting.begin(&mut self.backend, options))
    }

    fn commit(&mut self, level: Level) -> Reply<'_, M, ()> {
        M::run(self.nesting.commit(&mut self.backend, level))
    }

    fn roll_back(&mut self, level: Level) -> Reply<'_, M, ()> {
        M::run(self.nesting.roll_back(&mut self.backend, level))
    }

    fn abandon(&mut self, level: Level, starts_rollback: bool) {
        self.nesting.abandon(level);
        if starts_rollback {
            drop(poll_once(self.nesting.undo(&mut self.backend)));
        }
    }
}

#[inline(always)]
fn start(statement: &ObservedStatement, params: &dyn Debug) -> Result<Run> {
    statement.start(params).map_err(|reason| {
        let message = format!("a filter refused the statement: {reason}");
        Error::new(ErrorKind::Refused, message).caused_by(reason)
    })
}

/// Tells the filters how a statement has ended, and passes its outcome on.
#[inline(always)]
pub fn report<T>(mut run: Run, outcome: Result<T>, rows: impl FnOnce(&T) -> u64) -> Result<T> {
    match &outcome {
        Ok(output) => {
            run.add_rows(rows(output));
            run.finish();
        }
        Err(error) => run.fail(error),
    }
    outcome
}

/// The `INSERT` that returns this column last. `None` if MySQL's reply will carry the key.
fn returning(sql: &str, key: &str, syntax: Syntax) -> Option<String> {
    let lexemes = Lexemes::new(sql, syntax);
    let column = match syntax.database {
        Database::Mysql if !has_returning(&lexemes) => return None,
        Database::Postgres => format!("\"{}\"", key.replace('"', "\"\"")),
        // In double quotes, a name that does not exist would be taken for a string.
        Database::Mysql | Database::Sqlite => format!("`{}`", key.replace('`', "``")),
    };
    Some(with_returning(sql, &lexemes, &column))
}
