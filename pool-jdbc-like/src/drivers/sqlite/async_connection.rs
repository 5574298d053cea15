//! SQLite for async code: every call that may block runs on one of tokio's blocking threads.

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, panic};

use futures_util::{StreamExt, stream};
use tokio::sync::{Mutex, OwnedMappedMutexGuard, OwnedMutexGuard, mpsc};
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::timeout;

use super::SqliteConnection;
use super::backend::{Cached, Plan};
use super::interrupt::InterruptState;
use super::stream::Pages;
use crate::backend::{
    Backend, Columns, ParamSets, QueryResult, Result, RowStream, TransactionStatus, Value,
};
use crate::sql::{Database, TransactionOptions};

/// SQLite loses an interrupt that comes between two statements, so it is repeated this often.
const INTERRUPT_INTERVAL: Duration = Duration::from_millis(10);
/// The most pages of a stream that cross between the threads at once.
const MAX_BATCH: usize = 16;

type ConnectionGuard = OwnedMappedMutexGuard<Option<SqliteConnection>, SqliteConnection>;

/// The SQLite connection under an [`AsyncConnection`](crate::AsyncConnection).
pub struct AsyncSqliteConnection {
    /// A call holds this lock on its thread, so even after a dropped future the next call waits for
    /// it. It holds `None` once the connection is destroyed.
    pub(super) shared: Arc<Mutex<Option<SqliteConnection>>>,
    pub(super) interrupts: Arc<InterruptState>,
    /// The running chunk of an `execute_many`. It returns its values, so that the caller's thread
    /// frees them.
    pub(super) chunk: Option<JoinHandle<(Result<u64>, Vec<Value<'static>>)>>,
}

impl AsyncSqliteConnection {
    /// Runs blocking code on the connection, off the runtime. It runs to its end even if the future
    /// is dropped.
    pub async fn call<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut SqliteConnection) -> T + Send + 'static,
    ) -> T {
        let (mut connection, interrupts) = (self.lock().await, Arc::clone(&self.interrupts));
        let call = move || {
            let _call = interrupts.begin_call();
            work(&mut connection)
        };
        join(spawn_blocking(call)).await
    }

    async fn lock(&self) -> ConnectionGuard {
        let guard = Arc::clone(&self.shared).lock_owned().await;
        OwnedMutexGuard::map(guard, |slot| slot.as_mut().expect("it is not destroyed"))
    }

    /// Runs code that does not block, or returns `None` if a call is still running.
    pub(super) fn if_idle<T>(&self, work: impl FnOnce(&mut SqliteConnection) -> T) -> Option<T> {
        self.shared.try_lock().ok()?.as_mut().map(work)
    }

    /// Runs a statement off the runtime. The thread gets a copy of it, which then replaces the
    /// original.
    async fn call_with<T: Send + 'static>(
        &mut self,
        cached: &mut Cached,
        params: &[Value<'_>],
        work: impl FnOnce(&SqliteConnection, &mut Cached, &[Value<'_>]) -> T + Send + 'static,
    ) -> T {
        let (mut copy, params) = (cached.clone(), owned(params));
        // A dropped future loses the copy, so the original forgets columns that may go out of date.
        cached.plan.forget_columns();
        let call = move |conn: &mut _| (work(conn, &mut copy, &params), copy);
        let (output, copy) = self.call(call).await;
        *cached = copy;
        output
    }

    /// Waits this long for a running call, and then interrupts it until it ends.
    pub(super) async fn stop(&self, mut wait: Duration) {
        while self.shared.try_lock().is_err() {
            if timeout(wait, self.shared.lock()).await.is_err() {
                self.interrupts.interrupt();
            }
            wait = INTERRUPT_INTERVAL;
        }
    }
}

pub async fn join<T>(task: JoinHandle<T>) -> T {
    match task.await.map_err(|error| error.try_into_panic()) {
        Ok(output) => output,
        Err(Ok(payload)) => panic::resume_unwind(payload),
        // The runtime is shutting down, and drops this task next.
        Err(Err(_)) => std::future::pending().await,
    }
}

fn owned(values: &[Value<'_>]) -> Vec<Value<'static>> {
    values.iter().cloned().map(Value::into_owned).collect()
}

impl Backend for AsyncSqliteConnection {
    type Plan = Plan;

    const MAX_SETS: usize = 4096;

    fn database(&self) -> Database {
        Database::Sqlite
    }

    async fn execute_batch(&mut self, sql: &str) -> Result<()> {
        let sql = sql.to_owned();
        self.call(move |conn| conn.run_script(&sql)).await
    }

    async fn describe(&mut self, cached: &mut Cached) -> Result<Arc<Columns>> {
        self.call_with(cached, &[], |conn, cached, _| conn.run_describe(cached))
            .await
    }

    async fn execute(&mut self, cached: &mut Cached, values: &[Value<'_>]) -> Result<u64> {
        self.call_with(cached, values, |conn, cached, values| {
            conn.run_many(cached, ParamSets::one(values))
        })
        .await
    }

    /// A chunk is left running while the caller prepares the next.
    async fn execute_many(&mut self, cached: &mut Cached, sets: ParamSets<'_>) -> Result<u64> {
        let (values, count, mut changed) = (owned(sets.values), sets.count, 0);
        if let Some(earlier) = self.chunk.take().filter(|_| !sets.is_first) {
            changed += join(earlier).await.0?;
        }
        cached.plan.forget_columns();
        let (mut copy, connection) = (cached.clone(), self.lock().await);
        let chunk = spawn_blocking(move || {
            let mut sets = ParamSets::one(&values);
            sets.count = count;
            (connection.run_many(&mut copy, sets), values)
        });
        match sets.is_last {
            true => changed += join(chunk).await.0?,
            false => self.chunk = Some(chunk),
        }
        Ok(changed)
    }

    async fn query(
        &mut self,
        cached: &mut Cached,
        params: &[Value<'_>],
        keep: usize,
    ) -> Result<QueryResult> {
        self.call_with(cached, params, move |conn, cached, params| {
            conn.run_query(cached, params, keep)
        })
        .await
    }

    async fn insert(&mut self, cached: &mut Cached, params: &[Value<'_>]) -> Result<QueryResult> {
        self.call_with(cached, params, SqliteConnection::run_insert)
            .await
    }

    /// The thread stays a few pages ahead of the reader, and ends when the reader is dropped.
    async fn query_stream<'a>(
        &'a mut self,
        cached: &mut Cached,
        params: &[Value<'_>],
    ) -> Result<RowStream<'a>> {
        let (mut copy, params) = (cached.clone(), owned(params));
        cached.plan.forget_columns();
        let (sender, mut receiver) = mpsc::channel(2);
        let mut connection = self.lock().await;
        let task = spawn_blocking(move || {
            let mut pages = Pages::start(&mut connection, &mut copy, &params)?.peekable();
            // Waking the reader costs as much as reading a page, so pages go in growing batches.
            let mut size = 1;
            while pages.peek().is_some() {
                let batch: Vec<_> = pages.by_ref().take(size).collect();
                if sender.blocking_send(batch).is_err() {
                    break;
                }
                size = MAX_BATCH.min(2 * size);
            }
            Ok(())
        });
        let batches = stream::poll_fn(move |context| receiver.poll_recv(context));
        let failure = stream::once(join(task)).filter_map(|end| ready(Result::err(end).map(Err)));
        let pages = batches.flat_map(stream::iter).chain(failure);
        Ok(RowStream::of_pages(pages))
    }

    async fn begin(&mut self, options: TransactionOptions) -> Result<()> {
        self.call(move |conn| conn.run_begin(options)).await
    }

    async fn transaction_status(&mut self) -> Result<TransactionStatus> {
        Ok(self.lock().await.read_status())
    }

    fn is_in_same_transaction(&mut self) -> bool {
        self.if_idle(Backend::is_in_same_transaction) == Some(true)
    }
}

impl fmt::Debug for AsyncSqliteConnection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("AsyncSqliteConnection")
    }
}
