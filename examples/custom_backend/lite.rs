//! A back end on plain rusqlite. `Session` lets the pool clean it, and `Backend` runs statements.

use std::future::ready;
use std::ops::DerefMut;
use std::sync::Arc;
use std::time::Instant;

use futures_util::future::BoxFuture;
use futures_util::{StreamExt, stream};
use pool_jdbc_like::backend::{Backend, CachedStatement, Columns, RowStream, TransactionStatus};
use pool_jdbc_like::session::{Dirt, Session, Settings, TextRow, Tracker};
use pool_jdbc_like::{Database, FactoryError, ResetCause, Result, TransactionOptions, Value};
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::{Connection, params_from_iter};
use tokio::sync::{Mutex, mpsc};

use super::convert::{bind, columns, read, text_rows, translate, without_nul};

/// Its plan says whether it has run before. rusqlite's own cache keeps the prepared statement.
type Statement = CachedStatement<bool>;

pub struct Lite {
    /// A running call holds the lock, so the next one waits for it even if its future was dropped.
    native: Arc<Mutex<Connection>>,
    tracker: Tracker,
    origin: (Arc<String>, Arc<Settings>),
    is_read_only: bool,
}

impl Session for Lite {
    type Target = String;
    type Native = Arc<Mutex<Connection>>;
    const DATABASE: Database = Database::Sqlite;

    fn parse_url(url: &str, _: &mut Settings) -> Result<String, FactoryError> {
        let path = url.strip_prefix("lite:").map(String::from);
        path.ok_or_else(|| FactoryError::permanent("the URL must start with lite:"))
    }

    async fn connect(path: &Arc<String>, settings: &Arc<Settings>) -> Result<Self, FactoryError> {
        let mut native = Connection::open(&**path).map_err(translate)?;
        native.execute_batch("PRAGMA journal_mode = WAL").ok();
        native.authorizer(Some(hide_ids)).map_err(translate)?;
        let (mut tracker, handle) = (Tracker::default(), native.get_interrupt_handle());
        tracker.set_hides_ids();
        tracker.set_cancel(Arc::new(move || {
            handle.interrupt();
            ready(Ok(()))
        }));
        Ok(Self {
            native: Arc::new(Mutex::new(native)),
            tracker,
            origin: (Arc::clone(path), Arc::clone(settings)),
            is_read_only: false,
        })
    }

    fn tracker(&mut self) -> impl DerefMut<Target = Tracker> {
        &mut self.tracker
    }

    fn native(&mut self) -> Result<&mut Self::Native, FactoryError> {
        Ok(&mut self.native)
    }

    fn inspect(&mut self) -> Result<Dirt, FactoryError> {
        Ok(match self.native.try_lock() {
            Ok(idle) => Dirt::NONE.with(ResetCause::Transaction, !idle.is_autocommit()),
            Err(_) => ResetCause::RunningQuery.into(),
        })
    }

    async fn run(&mut self, sql: &str) -> Result<Vec<TextRow>, FactoryError> {
        Ok(self.start(sql, text_rows).await?.await?)
    }

    /// SQLite has no session reset, but opening the file again is cheap.
    async fn wipe(&mut self, _: Dirt) -> Result<bool, FactoryError> {
        *self = Self::connect(&self.origin.0, &self.origin.1).await?;
        Ok(true)
    }
}

impl Backend for Lite {
    type Plan = bool;

    fn database(&self) -> Database {
        Database::Sqlite
    }

    async fn execute_batch(&mut self, sql: &str) -> Result<()> {
        self.start(sql, Connection::execute_batch).await?.await
    }

    async fn describe(&mut self, it: &mut Statement) -> Result<Arc<Columns>> {
        let work = |native: &Connection, sql: &str| Ok(columns(&native.prepare(sql)?));
        self.start(&it.sql, work).await?.await
    }

    async fn execute(&mut self, it: &mut Statement, params: &[Value<'_>]) -> Result<u64> {
        self.step(it, params, |_| Ok(true)).await?.await
    }

    async fn query_stream<'a>(
        &'a mut self,
        it: &mut Statement,
        params: &[Value<'_>],
    ) -> Result<RowStream<'a>> {
        let (sender, mut receiver) = mpsc::channel(64);
        let send = move |row: &rusqlite::Row<'_>| Ok(sender.blocking_send(Ok(read(row)?)).is_ok());
        let end = stream::once(self.step(it, params, send).await?);
        let failure = end.filter_map(|end| ready(end.err().map(Err)));
        let rows = stream::poll_fn(move |context| receiver.poll_recv(context));
        Ok(RowStream::new(rows.chain(failure)))
    }

    async fn transaction_status(&mut self) -> Result<TransactionStatus> {
        let is_open = !self.native.lock().await.is_autocommit();
        Ok(TransactionStatus::open_if(is_open))
    }

    /// SQLite has no read-only transactions, but it has a read-only mode, which `start` ends.
    async fn begin(&mut self, options: TransactionOptions) -> Result<()> {
        let (is_always, is_now) = (self.origin.1.read_only, options.is_read_only());
        let begin = match (is_always, is_now) {
            (true, _) => "BEGIN",
            (false, true) => "BEGIN; PRAGMA query_only = ON",
            (false, false) => "BEGIN IMMEDIATE",
        };
        let end = self.start(begin, Connection::execute_batch).await?;
        self.is_read_only = is_now && !is_always;
        end.await
    }
}

impl Lite {
    /// Starts a statement that gives `take` each row, until that returns false.
    async fn step(
        &mut self,
        it: &mut Statement,
        params: &[Value<'_>],
        take: impl Fn(&rusqlite::Row<'_>) -> rusqlite::Result<bool> + Send + 'static,
    ) -> Result<BoxFuture<'static, Result<u64>>> {
        let (cells, was_prepared) = (bind(params)?, std::mem::replace(&mut it.plan, true));
        it.count(was_prepared);
        let work = move |native: &Connection, sql: &str| {
            let (before, mut statement) = (native.total_changes(), native.prepare_cached(sql)?);
            let mut rows = statement.query(params_from_iter(cells))?;
            while rows.next()?.map_or(Ok(false), &take)? {}
            // A statement that is not a write leaves the count of the last that was.
            Ok(native.changes().min(native.total_changes() - before))
        };
        self.start(&it.sql, work).await
    }

    /// Tells the tracker about some SQL, starts the work on a blocking thread, and returns its end.
    async fn start<T: Send + 'static>(
        &mut self,
        sql: &str,
        work: impl FnOnce(&Connection, &str) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<BoxFuture<'static, Result<T>>> {
        let (sql, mut native) = (without_nul(sql)?, self.native.clone().lock_owned().await);
        self.tracker.note_statement(Database::Sqlite, &sql);
        if native.is_autocommit() && std::mem::take(&mut self.is_read_only) {
            native.execute_batch("PRAGMA query_only = OFF").ok();
        }
        let (start, limit) = (Instant::now(), self.origin.1.query_timeout);
        let is_late = Some(move || limit.is_some_and(|limit| start.elapsed() > limit));
        native.progress_handler(1000, is_late).map_err(translate)?;
        let task = tokio::task::spawn_blocking(move || work(&native, &sql).map_err(translate));
        Ok(Box::pin(async { task.await.expect("it does not panic") }))
    }
}

/// These functions would tell a borrower about an earlier one's writes, so they are refused.
fn hide_ids(context: AuthContext<'_>) -> Authorization {
    let reads_id = |name| ["last_insert_rowid", "changes", "total_changes"].contains(&name);
    match context.action {
        AuthAction::Function { function_name } if reads_id(function_name) => Authorization::Deny,
        _ => Authorization::Allow,
    }
}
