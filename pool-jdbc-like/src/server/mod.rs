//! What the client-server databases share.
//!
//! A database supplies one async [`Driver`], which observes a connection and speaks its dialect.
//! `lifecycle` decides what to do with what the driver reports, and [`Blocking`] runs both on a
//! private runtime. So each rule is written once for every database and flavour.

mod backend;
mod blocking;
mod cancel;
mod cleaning;
mod driver;
mod error;
mod factory;
mod lifecycle;
mod monitor;
mod socket;
mod stored_code;
mod url;
mod watchdog;

pub use blocking::Blocking;
pub(crate) use blocking::{PrivateRuntime, blocking_methods};
pub(crate) use cancel::Cancel;
pub use cancel::CancelToken;
pub(crate) use driver::{Driver, Effect, Flavour, Ledger};
pub use error::FactoryError;
pub use factory::ServerFactory;
#[cfg(feature = "postgres")]
pub(crate) use monitor::Activity;
pub(crate) use monitor::{Monitored, SessionId};
pub(crate) use socket::SocketGuard;
#[cfg(feature = "postgres")]
pub(crate) use stored_code::LOGIN;
pub(crate) use stored_code::{Definition, Exposure, Footprint, Listing, Statement};
pub(crate) use url::Url;
pub(crate) use watchdog::{SILENT, Watchdog};

pub(crate) use crate::settings::{BoxFuture, Isolation, Settings};

/// A driver's buffers never shrink, so a connection is replaced after a message longer than this.
pub(crate) const MAX_KEPT_BUFFER: usize = 4 << 20;

pub(crate) type Result<T, E = FactoryError> = std::result::Result<T, E>;
