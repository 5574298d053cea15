//! What the network adapters of [`pool_core`] share: logins, TLS set-up and socket checks.
//!
//! The `socket` and `tls` modules each need the feature of the same name.

#![cfg_attr(docsrs, feature(doc_cfg))]
#![forbid(unsafe_code)]

mod credentials;
mod secret;
#[cfg(feature = "socket")]
pub mod socket;
#[cfg(feature = "tls")]
pub mod tls;

pub use credentials::{Credentials, CredentialsCallback};
pub use secret::{MASK, Secret};
