//! Fixtures for the cross-crate tests and the benchmarks.

mod proxy;
mod server;
mod wait;

pub use proxy::Proxy;
pub use server::{Server, find_program};
pub use wait::{PATIENCE, wait_until};
