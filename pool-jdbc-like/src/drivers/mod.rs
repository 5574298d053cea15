//! The drivers. Each implements [`Session`](crate::session::Session) in its `session.rs`, and
//! [`Backend`](crate::backend::Backend) in its `backend.rs`.

#[cfg(feature = "mysql")]
pub mod mysql;
#[cfg(feature = "postgres")]
pub mod postgres;
#[cfg(feature = "_server")]
mod socket;
#[cfg(feature = "sqlite")]
pub mod sqlite;
#[cfg(feature = "_server")]
mod url;

/// A driver's buffers never shrink, so a connection is replaced after a message longer than this.
#[cfg(feature = "_server")]
const MAX_KEPT_BUFFER: usize = 4 << 20;
