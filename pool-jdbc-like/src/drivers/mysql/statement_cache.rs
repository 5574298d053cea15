//! Keeping the driver's prepared statements within a budget, and within the server's limit.
//!
//! The driver's own cache only counts them. This follows it, and closes what weighs too much.

use std::sync::Arc;

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Result, Statement};
use parking_lot::Mutex;

use super::error::code;
use crate::backend::lru::Cache;

/// The server has `max_prepared_stmt_count` statements, over all of its sessions.
const TOO_MANY_STATEMENTS: u16 = 1461;

/// A command takes a handle along, since it goes on without its caller.
#[derive(Clone)]
pub struct StatementCache(Arc<Mutex<Cache<Statement>>>);

impl StatementCache {
    pub fn new(capacity: usize) -> Self {
        Self(Arc::new(Mutex::new(Cache::new(capacity))))
    }

    /// Any other statement may be closed by it.
    pub async fn get(self, conn: &mut Conn, text: Arc<str>) -> Result<Statement> {
        let statement = match conn.prep(Arc::clone(&text)).await {
            Err(error) if code(&error) == Some(TOO_MANY_STATEMENTS) => {
                Box::pin(self.make_room(conn)).await?;
                conn.prep(Arc::clone(&text)).await?
            }
            prepared => prepared?,
        };
        let evicted = {
            let cache = &mut *self.0.lock();
            match cache.touch(&text) && cache.latest().id() == statement.id() {
                true => return Ok(statement),
                false => cache.insert(text, statement.clone()),
            }
        };
        close(conn, evicted).await.map(|()| statement)
    }

    /// After a reset, which has closed them.
    pub fn clear(&self) {
        self.0.lock().remove_all();
    }

    /// From now on this connection keeps half as many, which leaves room for the others.
    async fn make_room(&self, conn: &mut Conn) -> Result<()> {
        let all = {
            let cache = &mut *self.0.lock();
            let all = cache.remove_all();
            cache.capacity = (all.len() / 2).max(1);
            all
        };
        close(conn, all).await
    }
}

/// The server ignores a statement that is closed already.
async fn close(conn: &mut Conn, statements: Vec<Statement>) -> Result<()> {
    for statement in statements {
        conn.close(statement).await?;
    }
    Ok(())
}
