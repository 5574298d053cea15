//! SQL connection factories for [`pool_core`]. What one borrower leaves behind does not reach the
//! next.
//!
//! | Database | Feature | Factory |
//! |---|---|---|
//! | SQLite | `sqlite` (default) | `SqliteFactory` |

#[cfg(feature = "sqlite")]
mod sqlite;

pub use pool_core;
#[cfg(feature = "sqlite")]
pub use {rusqlite, sqlite::SqliteFactory};
