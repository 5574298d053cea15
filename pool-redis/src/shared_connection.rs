//! A handle that clones, for the parts of the `redis` crate that ask for one.

use std::sync::Arc;

use redis::aio::ConnectionLike;
use redis::{Cmd, Pipeline, RedisFuture, Value};
use tokio::sync::Mutex;

/// Lets an async connection be cloned, as [`redis::aio::transaction_async`] requires. The clones
/// take turns on the connection, and cannot outlive its loan.
///
/// ```no_run
/// use pool_redis::SharedConnection;
/// use redis::AsyncCommands;
/// use redis::aio::transaction_async;
///
/// # async fn example(pool: pool_core::AsyncPool<pool_redis::AsyncRedisFactory>) -> Result<(), pool_core::BoxError> {
/// let mut guard = pool.get().await?;
/// let connection = SharedConnection::new(&mut *guard);
/// let () = transaction_async(connection, &["price"], |mut connection, mut pipe| async move {
///     let price: u64 = connection.get("price").await?;
///     pipe.set("price", price * 2).query_async(&mut connection).await
/// })
/// .await?;
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
pub struct SharedConnection<'loan, C> {
    connection: Arc<Mutex<&'loan mut C>>,
    database: i64,
}

impl<'loan, C: ConnectionLike> SharedConnection<'loan, C> {
    /// Shares the connection until the last clone is dropped.
    pub fn new(connection: &'loan mut C) -> Self {
        Self {
            database: connection.get_db(),
            connection: Arc::new(Mutex::new(connection)),
        }
    }
}

impl<C> Clone for SharedConnection<'_, C> {
    fn clone(&self) -> Self {
        Self {
            connection: Arc::clone(&self.connection),
            database: self.database,
        }
    }
}

impl<C: ConnectionLike + Send> ConnectionLike for SharedConnection<'_, C> {
    fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
        Box::pin(async {
            let mut connection = self.connection.lock().await;
            connection.req_packed_command(command).await
        })
    }

    fn req_packed_commands<'a>(
        &'a mut self,
        pipeline: &'a Pipeline,
        skip: usize,
        count: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        Box::pin(async move {
            let mut connection = self.connection.lock().await;
            connection.req_packed_commands(pipeline, skip, count).await
        })
    }

    fn get_db(&self) -> i64 {
        self.database
    }
}
