//! Telling whether a loan may have run stored code that touches the session.
//!
//! `postgres` and `mysql` list the server's routines, and the triggers, views, policies and defaults
//! that lead to them. The `Catalog` follows those links, so that a statement's footprint can be
//! looked up by the names that it mentions. A pool's connections share one catalog, and
//! [`CatalogCache`] says when to refresh it.

mod cache;
mod catalog;
mod mysql;
mod postgres;
mod usage;

pub use cache::{CatalogCache, Followup, Lookups, unknown_code};
pub use usage::{CodeUsage, StatementNames};
