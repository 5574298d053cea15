//! The handles of keyed pools.

mod asynchronous;
mod blocking;

pub use asynchronous::AsyncKeyedPool;
pub use blocking::KeyedPool;
