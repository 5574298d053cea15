//! What an async borrower gets.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Client, Error, Notification, Row, Statement, Transaction};

use super::protocol::io_task::IoTask;
use super::statement::prepare::Preparer;
use super::wipe::timer::WipeTimer;
use crate::backend::lru::Cache;
use crate::session::{CancelToken, Settings};
use crate::sql::postgres::plan_context::{PlanContext, reads_the_clock};

/// What an `AsyncPostgresFactory` lends. It dereferences to tokio-postgres's [`Client`], and
/// observes everything that is done through it.
pub struct AsyncPostgresConnection {
    /// This must be dropped before `io`, which sends Terminate only once the client is gone.
    pub(super) client: Client,
    pub(super) io: IoTask,
    pub(super) cache: NativeStatements,
    pub(super) settings: Arc<Settings>,
    pub(super) preparer: Preparer,
    pub(super) wipe_timer: Arc<WipeTimer>,
}

/// The statements of `prepare_cached`, each with the context that it is valid in.
type NativeStatements = Mutex<Cache<(Statement, PlanContext)>>;

impl AsyncPostgresConnection {
    /// Prepares a statement, unless it is among this connection's most recently used. The cache
    /// survives resets. A statement is prepared again after the server has reported one as stale, and
    /// under other settings than it was prepared in.
    ///
    /// # Errors
    ///
    /// The driver's, here and in the other methods.
    pub async fn prepare_cached(&self, sql: &str) -> Result<Statement, Error> {
        prepare_cached(&self.client, &self.io, &self.cache, sql).await
    }

    /// [`Client::query`] on a cached statement. Outside a transaction, a statement that a schema
    /// change has made stale is prepared again: the server refuses it before it runs.
    pub async fn query_cached(
        &self,
        sql: &str,
        params: &[&(dyn ToSql + Sync)],
    ) -> Result<Vec<Row>, Error> {
        let statement = self.prepare_cached(sql).await?;
        match self.client.query(&statement, params).await {
            Err(stale) if is_stale_plan(&stale) => match self.prepare_cached(sql).await {
                Ok(fresh) => self.client.query(&fresh, params).await,
                Err(_) => Err(stale),
            },
            outcome => outcome,
        }
    }

    /// [`Client::transaction`], with access to the statement cache.
    pub async fn transaction(&mut self) -> Result<AsyncPostgresTransaction<'_>, Error> {
        Ok(AsyncPostgresTransaction {
            native: self.client.transaction().await?,
            io: &self.io,
            cache: &self.cache,
        })
    }

    /// The notifications that arrive from now until this loan ends, after a `LISTEN`. A second call
    /// ends the first receiver.
    pub fn notifications(&self) -> UnboundedReceiver<Notification> {
        let (sender, receiver) = unbounded_channel();
        self.io.set_listener(Some(sender));
        receiver
    }

    /// A way to cancel this loan's queries. Use it instead of the driver's own token, which does
    /// not know the way to the server.
    pub fn cancel_token(&self) -> CancelToken {
        self.io.state().tracker.cancel_token()
    }

    /// Has the session reset when this loan ends.
    pub fn mark_dirty(&self) {
        self.io.state().tracker.mark_dirty();
    }
}

/// No code means only "stale plan", so this goes by the server's routine. A function that the
/// statement calls can raise the same error after doing work, but then the error has a context.
fn is_stale_plan(error: &Error) -> bool {
    error.as_db_error().is_some_and(|error| {
        *error.code() == SqlState::FEATURE_NOT_SUPPORTED
            && error.routine() == Some("RevalidateCachedQuery")
            && error.where_().is_none()
    })
}

async fn prepare_cached(
    client: &Client,
    io: &IoTask,
    cache: &NativeStatements,
    sql: &str,
) -> Result<Statement, Error> {
    let context = io.state().plan_context.current();
    if let cache = &mut *cache.lock()
        && cache.touch(sql)
        && cache.latest().1 == context
    {
        return Ok(cache.latest().0.clone());
    }
    let statement = client.prepare(sql).await?;
    if !reads_the_clock(sql) {
        let entry = (statement.clone(), context);
        cache.lock().insert(sql.into(), entry);
    }
    Ok(statement)
}

impl Deref for AsyncPostgresConnection {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl DerefMut for AsyncPostgresConnection {
    fn deref_mut(&mut self) -> &mut Client {
        &mut self.client
    }
}

impl fmt::Debug for AsyncPostgresConnection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("AsyncPostgresConnection")
    }
}

/// A transaction, rolled back if it is dropped. It dereferences to tokio-postgres's [`Transaction`].
pub struct AsyncPostgresTransaction<'a> {
    native: Transaction<'a>,
    pub(super) io: &'a IoTask,
    cache: &'a NativeStatements,
}

impl AsyncPostgresTransaction<'_> {
    /// [`AsyncPostgresConnection::prepare_cached`].
    pub async fn prepare_cached(&self, sql: &str) -> Result<Statement, Error> {
        prepare_cached(self.native.client(), self.io, self.cache, sql).await
    }

    /// [`Transaction::transaction`]: a savepoint.
    pub async fn transaction(&mut self) -> Result<AsyncPostgresTransaction<'_>, Error> {
        Ok(AsyncPostgresTransaction {
            native: self.native.transaction().await?,
            io: self.io,
            cache: self.cache,
        })
    }

    /// [`Transaction::commit`].
    pub async fn commit(self) -> Result<(), Error> {
        self.native.commit().await
    }

    /// [`Transaction::rollback`].
    pub async fn rollback(self) -> Result<(), Error> {
        self.native.rollback().await
    }
}

impl<'a> Deref for AsyncPostgresTransaction<'a> {
    type Target = Transaction<'a>;

    fn deref(&self) -> &Transaction<'a> {
        &self.native
    }
}

impl<'a> DerefMut for AsyncPostgresTransaction<'a> {
    fn deref_mut(&mut self) -> &mut Transaction<'a> {
        &mut self.native
    }
}

impl fmt::Debug for AsyncPostgresTransaction<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("AsyncPostgresTransaction")
    }
}
