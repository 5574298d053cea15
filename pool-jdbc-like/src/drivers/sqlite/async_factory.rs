//! The async data source's factory, which runs the blocking one on tokio's blocking threads.

use std::sync::Arc;

use pool_core::{AsyncPooledObjectFactory, Condition, Interrupter, PooledObjectFactory};
use rusqlite::{Error, Result};
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;

use super::SqliteFactory;
use super::async_connection::{AsyncSqliteConnection, join};
use crate::session::ResetCounts;
use crate::sql::ResetCause;

pub struct AsyncSqliteFactory {
    blocking: Arc<SqliteFactory>,
}

impl From<SqliteFactory> for AsyncSqliteFactory {
    fn from(factory: SqliteFactory) -> Self {
        let blocking = Arc::new(factory);
        Self { blocking }
    }
}

impl AsyncSqliteFactory {
    pub fn reset_counts(&self) -> ResetCounts {
        self.blocking.reset_counts()
    }
}

impl AsyncPooledObjectFactory for AsyncSqliteFactory {
    type Object = AsyncSqliteConnection;
    type Error = Error;

    async fn create(&self) -> Result<AsyncSqliteConnection> {
        let factory = Arc::clone(&self.blocking);
        let connection = join(spawn_blocking(move || factory.create())).await?;
        Ok(AsyncSqliteConnection {
            interrupts: Arc::clone(&connection.rules.interrupts),
            chunk: None,
            shared: Arc::new(Mutex::new(Some(connection))),
        })
    }

    async fn validate(&self, connection: &mut AsyncSqliteConnection) -> Result<()> {
        let factory = Arc::clone(&self.blocking);
        connection.call(move |conn| factory.validate(conn)).await
    }

    async fn reset(&self, connection: &mut AsyncSqliteConnection) -> Result<Condition> {
        let factory = Arc::clone(&self.blocking);
        connection.stop(factory.abandoned_query_grace()).await;
        let reset = move |conn: &mut _| match factory.passivate(conn)? {
            Condition::NeedsReset => factory.reset(conn),
            settled => Ok(settled),
        };
        connection.call(reset).await
    }

    async fn destroy(&self, connection: AsyncSqliteConnection) {
        let factory = Arc::clone(&self.blocking);
        connection.stop(factory.abandoned_query_grace()).await;
        let native = connection.shared.lock().await.take();
        join(spawn_blocking(move || native.map(|it| factory.destroy(it)))).await;
    }

    fn activate(&self, connection: &mut AsyncSqliteConnection) -> Result<()> {
        let activated = connection.if_idle(|idle| self.blocking.activate(idle));
        activated.expect("no call runs between loans")
    }

    fn passivate(&self, connection: &mut AsyncSqliteConnection) -> Result<Condition> {
        let passivated = connection.if_idle(|idle| self.blocking.passivate(idle));
        passivated.unwrap_or_else(|| {
            let SqliteFactory(lifecycle) = &*self.blocking;
            lifecycle.resets.record(ResetCause::RunningQuery.into());
            Ok(Condition::NeedsReset)
        })
    }

    fn is_fatal(&self, error: &Error) -> bool {
        self.blocking.is_fatal(error)
    }

    fn is_permanent(&self, error: &Error) -> bool {
        self.blocking.is_permanent(error)
    }

    fn interrupter(&self, connection: &AsyncSqliteConnection) -> Option<Interrupter> {
        Some(connection.interrupts.interrupter())
    }
}
