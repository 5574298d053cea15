//! Telling whether a loan may have run stored code that touches the session.
//!
//! A driver lists the server's routines, and the triggers, views, policies and defaults that lead
//! to them. The [`Catalog`] follows those links, so that a statement is judged by the names that
//! it mentions. A pool's connections share one catalog, and [`StoredCode`] says when to read it
//! again.

mod catalog;
mod exposure;
mod shared;

#[cfg(feature = "postgres")]
pub use catalog::LOGIN;
pub use catalog::{Definition, Footprint, Listing};
pub use exposure::{Exposure, Reach, Statement};
pub use shared::{Review, StoredCode, unknown_code};
