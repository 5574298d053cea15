//! MySQL and MariaDB, through mysql_async.
//!
//! mysql_async has no hook between itself and its socket, and a command that is dropped halfway
//! ruins its connection. So borrowers get a wrapper with the same method names, which sees each
//! statement and keeps an abandoned one going.
//!
//! | Job | Files |
//! |---|---|
//! | The pool's two traits | `session`, `backend` |
//! | A factory's API | `connection`, `transaction`, `blocking` |
//! | Connecting | `target` and `jdbc` (the URL), `connect`, `socket` |
//! | Running a command | `call`, `timeout`, `tracked::command`, `error` |
//! | Knowing the session's state | `tracked`, `transaction_end`, `size` |
//! | Preparing | `rewrite`, `text_cache`, `statement_cache` |
//! | A data source's statements | `plan`, `casts`, `values`, `bulk`, `insert_key`, `table` |

mod backend;
mod blocking;
mod bulk;
mod call;
mod casts;
mod connect;
mod connection;
mod error;
mod insert_key;
mod jdbc;
mod plan;
mod rewrite;
mod session;
mod size;
mod socket;
mod statement_cache;
mod table;
mod target;
mod text_cache;
mod timeout;
mod tracked;
mod transaction;
mod transaction_end;
mod values;

pub use self::blocking::{MysqlConnection, MysqlTransaction};
pub use self::connection::{AsyncMysqlConnection, MysqlStatement};
pub use self::target::Target;
pub use self::transaction::AsyncMysqlTransaction;
use crate::session::ServerFactory;

/// Lends blocking MySQL or MariaDB connections.
///
/// ```no_run
/// use pool_core::{Pool, PoolConfig};
/// use pool_jdbc_like::MysqlFactory;
///
/// let factory = MysqlFactory::new("mysql://app:secret@localhost/shop")?;
/// let pool = Pool::new(factory, PoolConfig::default())?;
/// let name: Option<String> = pool.get()?.exec_first("SELECT name FROM item WHERE id = ?", (7,))?;
/// # Ok::<(), pool_core::BoxError>(())
/// ```
pub type MysqlFactory = ServerFactory<MysqlConnection>;

/// Lends async MySQL or MariaDB connections.
///
/// ```no_run
/// use pool_core::{AsyncPool, PoolConfig};
/// use pool_jdbc_like::AsyncMysqlFactory;
///
/// # async fn example() -> Result<(), pool_core::BoxError> {
/// let factory = AsyncMysqlFactory::new("mysql://app:secret@localhost/shop")?;
/// let pool = AsyncPool::new(factory, PoolConfig::default()).await?;
/// let names: Vec<String> = pool.get().await?.query("SELECT name FROM item").await?;
/// # Ok(()) }
/// ```
pub type AsyncMysqlFactory = ServerFactory<AsyncMysqlConnection>;
