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
mod page;
mod parameters;
mod prepared;
mod settings;
mod turnstile;

pub use asynchronous::{AsyncSqliteConnection, AsyncSqliteFactory};
pub use connection::SqliteConnection;
pub use factory::SqliteFactory;
pub use page::PageRow;
