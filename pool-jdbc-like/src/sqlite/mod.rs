//! SQLite, through rusqlite.

mod connection;
mod factory;

pub use connection::SqliteConnection;
pub use factory::SqliteFactory;
