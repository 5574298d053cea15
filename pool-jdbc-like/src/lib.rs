//! Pooled connections to SQLite, PostgreSQL, MySQL and MariaDB. What one borrower leaves behind does
//! not reach the next, and a borrower that leaves nothing behind pays no round trip for that.
//!
//! Start with [`DataSource`] or [`AsyncDataSource`]: one API for every database, chosen by its URL.
//!
//! ```
//! use pool_jdbc_like::{DataSource, DataSourceConfig, PoolConfig, params};
//!
//! let config = DataSourceConfig::new("sqlite::memory:").pool(PoolConfig::default().max_active(4));
//! let db = DataSource::new(config)?;
//!
//! let mut conn = db.get_connection()?;
//! conn.execute_batch("CREATE TABLE item (id INTEGER, name TEXT)")?;
//! conn.execute("INSERT INTO item VALUES (?, ?)", params![7, "pen"])?;
//! let name: String = conn.query_one("SELECT name FROM item WHERE id = ?", [7])?.get("name")?;
//! assert_eq!(name, "pen");
//! # Ok::<(), pool_jdbc_like::Error>(())
//! ```
//!
//! To keep a driver's own API, give one of the factories under them to a [`pool_core`] pool.
//!
//! | Database | Feature | For a `Pool` | For an `AsyncPool` |
//! |---|---|---|---|
//! | SQLite | `sqlite` (default) | `SqliteFactory` | |
//! | PostgreSQL | `postgres` | `PostgresFactory` | `AsyncPostgresFactory` |
//! | MySQL, MariaDB | `mysql` | `MysqlFactory` | `AsyncMysqlFactory` |
//!
//! For a driver of your own, implement [`session::Session`] and [`backend::Backend`].
//!
//! The settings of the last four are the methods of `ServerFactory`. The drivers and `pool_core` are
//! re-exported, so there is no version to match.
//!
//! | Other feature | Adds |
//! |---|---|
//! | `chrono`, `time`, `rust_decimal`, `uuid`, `json` | those types as parameters and columns |
//! | `config` | settings from files and the environment |
//! | `metrics` | the pool's statistics through the `metrics` crate |

#![cfg_attr(docsrs, feature(doc_cfg))]
// The lower layers serve every driver, so parts of them are unused unless all are compiled in.
#![cfg_attr(
    not(all(feature = "mysql", feature = "postgres", feature = "sqlite")),
    allow(dead_code, unused_imports)
)]
#![cfg_attr(
    not(any(feature = "mysql", feature = "postgres", feature = "sqlite")),
    allow(unreachable_code, unused_mut, unused_variables)
)]

// The layers, from the top down. Each imports only those below it.
#[cfg(feature = "config")]
mod config;

mod datasource;

mod drivers;

pub mod filter;

pub mod backend;

pub mod session;

mod sql;

pub use backend::error::{Error, Result};
pub use backend::row::{Column, ColumnIndex, Row};
#[cfg(feature = "json")]
pub use backend::value::Json;
pub use backend::value::{Date, FromValue, Params, Time, ToValue, Value};
#[cfg(feature = "config")]
pub use config::{ConfigFormat, ConfigLoader, ConfigSources};
pub use datasource::{
    AsyncConnection, AsyncDataSource, AsyncNative, AsyncRows, AsyncTransaction, ConfigError,
    Connection, ConnectionUrl, DataSource, DataSourceConfig, Native, Rows, Statement,
    StatementCacheStats, Transaction,
};
#[cfg(feature = "mysql")]
pub use drivers::mysql::{
    AsyncMysqlConnection, AsyncMysqlFactory, AsyncMysqlTransaction, MysqlConnection, MysqlFactory,
    MysqlStatement, MysqlTransaction,
};
#[cfg(feature = "postgres")]
pub use drivers::postgres::{
    AsyncPostgresConnection, AsyncPostgresFactory, AsyncPostgresTransaction, PostgresConnection,
    PostgresFactory, PostgresTransaction,
};
#[cfg(feature = "sqlite")]
pub use drivers::sqlite::{AsyncSqliteConnection, SqliteConnection, SqliteFactory};
pub use filter::{Ending, Execution, Filter, Outcome, SqlStats, StatementStats};
#[cfg(feature = "mysql")]
pub use mysql_async;
#[doc(no_inline)]
pub use pool_core::{self, BoxError, PoolConfig};
pub use pool_net::{Credentials, Secret};
#[cfg(feature = "sqlite")]
pub use rusqlite;
pub use session::{
    Blocking, BoxFuture, CancelToken, FactoryError, ResetCounts, ServerFactory, SessionReset,
};
pub use sql::{Database, ErrorKind, Isolation, ResetCause, TransactionOptions};
#[cfg(feature = "postgres")]
pub use tokio_postgres;
