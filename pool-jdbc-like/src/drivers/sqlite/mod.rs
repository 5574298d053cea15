//! SQLite, through rusqlite.
//!
//! | Job | Files |
//! |---|---|
//! | Opening a database | `url`, `target`, `factory`, `async_factory` |
//! | What a borrower gets | `connection`, `native_methods`, `async_connection` |
//! | Seeing and cleaning what it leaves | `session`, `hooks`, `snapshot` |
//! | Running a data source's statements | `backend`, `execute`, `stream`, `cache_budget`, `error` |
//! | Binding their values | `parameters`, `schema` |
//! | Timeouts and the write lock | `rules`, `writer_queue`, `interrupt` |
//! | Noticing deleted or replaced files | `files` |

mod async_connection;
mod async_factory;
mod backend;
mod cache_budget;
mod connection;
mod error;
mod execute;
mod factory;
mod files;
mod hooks;
mod interrupt;
mod native_methods;
mod parameters;
mod rules;
mod schema;
mod session;
mod snapshot;
mod stream;
mod target;
mod url;
mod writer_queue;

pub use async_connection::AsyncSqliteConnection;
pub use async_factory::AsyncSqliteFactory;
pub use connection::SqliteConnection;
pub use factory::SqliteFactory;
pub use target::Target;
