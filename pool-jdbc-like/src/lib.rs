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
//! The settings of the last four are the methods of `ServerFactory`. The drivers and `pool_core` are
//! re-exported, so there is no version to match.
//!
//! | Other feature | Adds |
//! |---|---|
//! | `chrono`, `time`, `rust_decimal`, `uuid`, `json` | those types as parameters and columns |
//! | `config` | settings from files and the environment |
//! | `metrics` | the pool's statistics through the `metrics` crate |

#![cfg_attr(docsrs, feature(doc_cfg))]
// Without a driver, every URL is refused with the name of its feature, and nothing past that runs.
#![cfg_attr(
    not(any(feature = "mysql", feature = "postgres", feature = "sqlite")),
    allow(
        unused,
        unfulfilled_lint_expectations,
        clippy::diverging_sub_expression
    )
)]

mod cache;
mod config;
mod datasource;
mod error;
mod filter;
#[cfg(feature = "mysql")]
mod mysql;
#[cfg(feature = "postgres")]
mod postgres;
mod reset;
mod row;
#[cfg(any(feature = "mysql", feature = "postgres"))]
mod server;
mod settings;
mod sql;
#[cfg(feature = "sqlite")]
mod sqlite;
mod value;

pub use config::{ConfigError, ConnectionUrl, DataSourceConfig, Database};
#[cfg(feature = "config")]
pub use config::{ConfigFormat, ConfigLoader, ConfigSources};
pub use datasource::{
    AsyncConnection, AsyncDataSource, AsyncNative, AsyncRows, AsyncTransaction, Connection,
    DataSource, Native, Rows, Statement, StatementCacheStats, Transaction, TransactionOptions,
};
pub use error::{Error, ErrorKind, Result};
pub use filter::{Ending, Execution, Filter, Outcome, SqlStats, StatementStats};
#[doc(no_inline)]
pub use pool_core::{self, BoxError, PoolConfig};
pub use pool_net::{Credentials, Secret};
pub use reset::{ResetCause, ResetCounts, SessionReset};
pub use row::{Column, ColumnIndex, Row};
#[cfg(any(feature = "mysql", feature = "postgres"))]
pub use server::{Blocking, CancelToken, FactoryError, ServerFactory};
pub use settings::{BoxFuture, Isolation};
#[cfg(feature = "json")]
pub use value::Json;
pub use value::{Date, FromValue, Params, Time, ToValue, Value};
#[cfg(feature = "mysql")]
pub use {mysql::api::*, mysql_async};
#[cfg(feature = "postgres")]
pub use {postgres::api::*, tokio_postgres};
#[cfg(feature = "sqlite")]
pub use {
    rusqlite,
    sqlite::{AsyncSqliteConnection, SqliteConnection, SqliteFactory},
};
