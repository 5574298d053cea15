//! SQLite, through rusqlite.

mod activity;
mod asynchronous;
mod backend;
mod columns;
mod connection;
mod factory;
mod files;
mod limits;
mod methods;
mod parameters;
mod prepared;
mod session;
mod settings;
mod target;
mod turnstile;
mod url;

pub use asynchronous::{AsyncSqliteConnection, AsyncSqliteFactory};
pub use connection::SqliteConnection;
pub use factory::SqliteFactory;
pub use target::Target;
