//! PostgreSQL, through tokio-postgres.
//!
//! Native borrowers use tokio-postgres's `Client`, which hides the session's state. So a channel
//! between it and the socket observes every message. A data source needs more than `Client` offers
//! (typed parameters, a format for each column, a check in the same request as a statement), so it
//! writes its own requests to that channel.
//!
//! | Files | Job |
//! |---|---|
//! | `session.rs` | Implements `Session`. A dirty session is wiped by its `wipe` or `defer_wipe`. |
//! | `wipe/` | Sends a deferred wipe with the next request, or on a timer, and hides its replies. |
//! | `backend.rs` | Implements `Backend`, which runs a data source's statements. |
//! | `statement/` | Prepares and caches those statements, and chooses their parameters' types. |
//! | `protocol/` | Moves the bytes, and deduces the session's state from them in `state.rs`. |
//! | `connect/` | Reads the URL, picks a host, sets TLS up and logs in. |
//! | `connection.rs`, `blocking.rs` | Define the connections that native borrowers get. |
//! | `error.rs` | Turns tokio-postgres's errors into ours. |
//!
//! The wipe's SQL is in `sql/postgres/wipe.rs`, and `classify.rs` beside it says what is dirty. A wipe
//! that is not deferred is sent by `wipe_postgres` in `session/server.rs`, which serves any driver.

mod backend;
mod blocking;
mod connection;
mod error;
mod session;

mod connect {
    pub mod hosts;
    mod jdbc;
    pub mod require_auth;
    pub mod target;
    pub mod tls;
    mod verifier;
}
mod protocol {
    pub mod channel;
    pub mod exchange;
    pub mod framing;
    pub mod io_task;
    mod reply_timer;
    pub mod request;
    pub mod state;
    pub mod streams;
}
mod statement {
    pub mod columns;
    pub mod encode;
    pub mod param_types;
    pub mod plan;
    pub mod prepare;
    pub mod schema_check;
    pub mod types;
}
mod wipe {
    pub mod deferred;
    pub mod pipeline;
    pub mod timer;
}

pub use self::blocking::{PostgresConnection, PostgresTransaction};
pub use self::connect::target::Target;
pub use self::connection::{AsyncPostgresConnection, AsyncPostgresTransaction};
use crate::session::ServerFactory;

/// Lends blocking PostgreSQL connections.
///
/// ```no_run
/// use pool_core::{Pool, PoolConfig};
/// use pool_jdbc_like::PostgresFactory;
///
/// let factory = PostgresFactory::new("postgres://app:secret@localhost/shop")?;
/// let pool = Pool::new(factory, PoolConfig::default())?;
/// let rows = pool.get()?.query_cached("SELECT name FROM item WHERE id = $1", &[&7])?;
/// # Ok::<(), pool_core::BoxError>(())
/// ```
pub type PostgresFactory = ServerFactory<PostgresConnection>;

/// Lends async PostgreSQL connections.
///
/// ```no_run
/// use pool_core::{AsyncPool, PoolConfig};
/// use pool_jdbc_like::AsyncPostgresFactory;
///
/// # async fn example() -> Result<(), pool_core::BoxError> {
/// let factory = AsyncPostgresFactory::new("postgres://app:secret@localhost/shop")?;
/// let pool = AsyncPool::new(factory, PoolConfig::default()).await?;
/// let connection = pool.get().await?;
/// let find = connection.prepare_cached("SELECT name FROM item WHERE id = $1").await?;
/// let name: String = connection.query_one(&find, &[&7]).await?.get(0);
/// # Ok(()) }
/// ```
pub type AsyncPostgresFactory = ServerFactory<AsyncPostgresConnection>;
