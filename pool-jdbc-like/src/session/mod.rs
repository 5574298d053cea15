//! Cleaning a connection between borrowers, for any driver.
//!
//! A driver implements [`Session`], which reports what a borrower has left and runs the pool's own
//! SQL. [`ServerFactory`] then lends its connections, blocking or async, under
//! the same rules as the drivers of this crate: it applies the settings, rolls back, wipes or
//! replaces a dirty session, stops an abandoned query and follows a failover.
//!
//! To give a [`DataSource`](crate::DataSource) such connections, also implement
//! [`Backend`](crate::backend::Backend). The example `custom_backend` does both.

mod blocking;
mod cancel;
mod cleaning;
mod contract;
mod error;
mod factory;
mod lifecycle;
mod monitor;
mod reset;
mod server;
mod settings;
mod stored_code;
mod tracker;
mod watchdog;

pub use blocking::Blocking;
pub(crate) use blocking::PrivateRuntime;
pub use cancel::{Cancel, CancelToken};
pub use contract::{Session, TextRow};
pub use error::FactoryError;
pub use factory::ServerFactory;
pub(crate) use lifecycle::Lifecycle;
pub(crate) use monitor::{Activity, Monitored};
pub use reset::{ResetCounts, SessionReset};
pub(crate) use server::{ask, is_replica, wipe_postgres};
pub(crate) use settings::AfterConnect;
pub use settings::{BoxFuture, Settings};
pub(crate) use stored_code::StatementNames;
pub use tracker::Tracker;
pub(crate) use watchdog::SILENT;
pub use watchdog::Watchdog;

pub use crate::sql::Dirt;

pub(crate) type Result<T, E = FactoryError> = std::result::Result<T, E>;
