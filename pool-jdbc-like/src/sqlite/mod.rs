//! SQLite, through rusqlite.

mod asynchronous;
mod backend;
mod columns;
mod connection;
mod factory;
mod limits;
mod page;
mod parameters;
mod turnstile;

pub use asynchronous::{AsyncSqliteConnection, AsyncSqliteFactory};
pub use connection::SqliteConnection;
pub use factory::SqliteFactory;
pub use page::PageRow;
