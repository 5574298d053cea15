//! Keeping prepared statements within a memory budget, and within the server's limit.
//!
//! mysql_async's own cache only counts them. This mirrors it, and closes what exceeds the budget.

use std::sync::Arc;

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Result, Statement};
use parking_lot::Mutex;

use super::error::code;
use crate::backend::lru::Cache;

/// The server has `max_prepared_stmt_count` statements, over all of its sessions.
const TOO_MANY_STATEMENTS: u16 = 1461;

/// It is shared because a command may outlive its caller, and so cannot borrow it.
#[derive(Clone)]
pub struct StatementCache(Arc<Mutex<Cache<Statement>>>);

impl StatementCache {
    pub fn new(capacity: usize) -> Self {
        Self(Arc::new(Mutex::new(Cache::new(capacity))))
    }

    /// Prepares the text unless it is cached. That may close any other statement.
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

    /// Forgets the statements after a reset, which has closed them on the server.
    pub fn clear(&self) {
        self.0.lock().remove_all();
    }

    /// Closes all statements, and from now on keeps half as many, to leave room for other sessions.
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
