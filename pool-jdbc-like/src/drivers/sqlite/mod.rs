//! SQLite, through rusqlite.

mod async_connection;
mod backend;
mod cache_budget;
mod connection;
mod factory;
mod files;
mod interrupt;
mod native_methods;
mod parameters;
mod rules;
mod schema;
mod session;
mod snapshot;
mod target;
mod url;
mod writer_queue;

pub use async_connection::{AsyncSqliteConnection, AsyncSqliteFactory};
pub use connection::SqliteConnection;
pub use factory::SqliteFactory;
pub use target::Target;
