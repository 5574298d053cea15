//! SQL connection factories for [`pool_core`]. What one borrower leaves behind does not reach the
//! next, and a borrower that leaves nothing behind pays no round trip for that.
//!
//! | Database | Feature | For a `Pool` | For an `AsyncPool` |
//! |---|---|---|---|
//! | SQLite | `sqlite` (default) | `SqliteFactory` | |
//! | PostgreSQL | `postgres` | `PostgresFactory` | `AsyncPostgresFactory` |
//! | MySQL, MariaDB | `mysql` | `MysqlFactory` | `AsyncMysqlFactory` |
//!
//! The settings of the last four are the methods of `ServerFactory`.

#[cfg(any(feature = "mysql", feature = "postgres", feature = "sqlite"))]
mod config;
#[cfg(any(feature = "mysql", feature = "postgres", feature = "sqlite"))]
mod datasource;
#[cfg(any(feature = "mysql", feature = "postgres", feature = "sqlite"))]
mod error;
#[cfg(any(feature = "mysql", feature = "postgres", feature = "sqlite"))]
mod filter;
#[cfg(feature = "mysql")]
mod mysql;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(any(feature = "mysql", feature = "postgres", feature = "sqlite"))]
mod reset;
#[cfg(any(feature = "mysql", feature = "postgres", feature = "sqlite"))]
mod row;
#[cfg(any(feature = "mysql", feature = "postgres"))]
mod server;
#[cfg(any(feature = "mysql", feature = "postgres", feature = "sqlite"))]
mod settings;
#[cfg(feature = "sqlite")]
mod sqlite;
#[cfg(any(feature = "mysql", feature = "postgres", feature = "sqlite"))]
mod value;

#[cfg(any(feature = "mysql", feature = "postgres", feature = "sqlite"))]
pub use config::{ConfigError, ConnectionUrl, DataSourceConfig, Secret};
#[cfg(feature = "config")]
pub use config::{ConfigFormat, ConfigLoader, ConfigSources};
#[cfg(any(feature = "mysql", feature = "postgres", feature = "sqlite"))]
pub use filter::{Ending, Execution, Filter, Outcome, SqlStats, StatementStats};
pub use pool_core;
#[cfg(any(feature = "mysql", feature = "postgres", feature = "sqlite"))]
pub use reset::{ResetCause, ResetCounts, SessionReset};
#[cfg(any(feature = "mysql", feature = "postgres"))]
pub use server::{Blocking, CancelToken, FactoryError, ServerFactory};
#[cfg(any(feature = "mysql", feature = "postgres", feature = "sqlite"))]
pub use settings::{BoxFuture, Credentials, Isolation};
#[cfg(all(
    feature = "json",
    any(feature = "mysql", feature = "postgres", feature = "sqlite")
))]
pub use value::Json;
#[cfg(any(feature = "mysql", feature = "postgres", feature = "sqlite"))]
pub use {
    config::Database,
    datasource::{
        AsyncConnection, AsyncDataSource, AsyncNative, AsyncRows, AsyncTransaction, Connection,
        DataSource, Native, Rows, Statement, StatementCacheStats, Transaction, TransactionOptions,
    },
    error::{Error, ErrorKind, Result},
    row::{Column, ColumnIndex, Row},
    value::{Date, FromValue, Params, Time, ToValue, Value},
};
#[cfg(feature = "mysql")]
pub use {mysql::api::*, mysql_async};
#[cfg(feature = "postgres")]
pub use {postgres::api::*, tokio_postgres};
#[cfg(feature = "sqlite")]
pub use {
    rusqlite,
    sqlite::{AsyncSqliteConnection, SqliteConnection, SqliteFactory},
};
