//! The public handles: thin types over one shared engine.

mod asynchronous;
mod blocking;
mod keyed;

pub use asynchronous::AsyncPool;
pub use blocking::Pool;
pub use keyed::{AsyncKeyedPool, KeyedPool};
