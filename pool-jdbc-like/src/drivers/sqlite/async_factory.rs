//! The factory under an async data source. It runs the blocking factory on tokio's blocking threads.

use std::sync::Arc;

use pool_core::{AsyncPooledObjectFactory, Condition, Interrupter, PooledObjectFactory};
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;

use super::SqliteFactory;
use super::async_connection::{AsyncSqliteConnection, join};
use crate::session::ResetCounts;
use crate::sql::ResetCause;

pub struct AsyncSqliteFactory(Arc<SqliteFactory>);

impl From<SqliteFactory> for AsyncSqliteFactory {
    fn from(factory: SqliteFactory) -> Self {
        Self(Arc::new(factory))
    }
}

impl AsyncSqliteFactory {
    pub fn reset_counts(&self) -> ResetCounts {
        self.0.reset_counts()
    }
}

impl AsyncPooledObjectFactory for AsyncSqliteFactory {
    type Object = AsyncSqliteConnection;
    type Error = rusqlite::Error;

    async fn create(&self) -> rusqlite::Result<AsyncSqliteConnection> {
        let factory = Arc::clone(&self.0);
        let connection = join(spawn_blocking(move || factory.create())).await?;
        Ok(AsyncSqliteConnection {
            activity: Arc::clone(&connection.limits.activity),
            chunk: None,
            shared: Arc::new(Mutex::new(Some(connection))),
        })
    }

    async fn validate(&self, connection: &mut AsyncSqliteConnection) -> rusqlite::Result<()> {
        let factory = Arc::clone(&self.0);
        connection.call(move |conn| factory.validate(conn)).await
    }

    async fn reset(&self, connection: &mut AsyncSqliteConnection) -> rusqlite::Result<Condition> {
        let factory = Arc::clone(&self.0);
        connection
            .stop(factory.0.settings.abandoned_query_grace)
            .await;
        let reset = move |conn: &mut _| match factory.passivate(conn)? {
            Condition::NeedsReset => factory.reset(conn),
            settled => Ok(settled),
        };
        connection.call(reset).await
    }

    async fn destroy(&self, connection: AsyncSqliteConnection) {
        let factory = Arc::clone(&self.0);
        connection
            .stop(factory.0.settings.abandoned_query_grace)
            .await;
        let native = connection.shared.lock().await.take();
        join(spawn_blocking(move || native.map(|it| factory.destroy(it)))).await;
    }

    fn activate(&self, connection: &mut AsyncSqliteConnection) -> rusqlite::Result<()> {
        match connection.shared.try_lock().as_deref_mut() {
            Ok(Some(idle)) => self.0.activate(idle),
            _ => unreachable!("no call runs between loans"),
        }
    }

    fn passivate(&self, connection: &mut AsyncSqliteConnection) -> rusqlite::Result<Condition> {
        match connection.shared.try_lock().as_deref_mut() {
            Ok(Some(idle)) => self.0.passivate(idle),
            _ => {
                self.0.0.resets.record(ResetCause::RunningQuery.into());
                Ok(Condition::NeedsReset)
            }
        }
    }

    fn is_fatal(&self, error: &rusqlite::Error) -> bool {
        self.0.is_fatal(error)
    }

    fn is_permanent(&self, error: &rusqlite::Error) -> bool {
        self.0.is_permanent(error)
    }

    fn interrupter(&self, connection: &AsyncSqliteConnection) -> Option<Interrupter> {
        Some(connection.activity.interrupter())
    }
}
