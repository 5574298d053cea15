//! One API over every back end, blocking and async.
//!
//! A data source's pool holds `Holder`s. Each has a driver's connection, and adds what all back
//! ends share: the statement cache, the filters and the nesting of transactions. That is written
//! once, as async code, and `mode` says how the blocking and the async API each run it.

mod async_connection;
mod async_source;
mod batch;
mod cache;
mod config;
mod connection;
mod factory;
mod holder;
mod mode;
mod native;
mod nesting;
mod rows;
mod source;
mod statement;
mod transaction;

pub use async_connection::AsyncConnection;
pub use async_source::AsyncDataSource;
pub use cache::StatementCacheStats;
#[cfg(feature = "config")]
pub(crate) use config::sets_password;
pub use config::{ConfigError, ConnectionUrl, DataSourceConfig};
pub use connection::Connection;
pub use native::{AsyncNative, Native};
pub use rows::{AsyncRows, Rows};
pub use source::DataSource;
pub use statement::Statement;
pub use transaction::{AsyncTransaction, Transaction};
