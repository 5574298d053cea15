//! Everything around the engine that acts: the lock, the fast path, the clock, threads and tasks.

mod block_on;
mod borrow;
mod budget;
mod clock;
mod directory;
mod environment;
mod group;
mod inner;
mod job;
mod lane_cache;
mod lend;
mod lifecycle;
mod logger;
#[cfg(all(test, pool_loom))]
mod models;
mod panics;
mod pooled;
mod process;
#[cfg(feature = "metrics")]
mod publisher;
mod recycle;
mod spawner;
mod timer;
#[cfg(feature = "tokio")]
mod tokio;
mod whole_pool;
mod workers;

pub(crate) use block_on::block_on;
pub use borrow::Borrow;
pub(crate) use directory::Directory;
pub use directory::Key;
pub(crate) use environment::{Environment, Runner};
pub(crate) use group::LockedEngine;
pub(crate) use inner::PoolInner;
pub use pooled::Pooled;
pub use spawner::{Job, Spawner};
#[cfg(feature = "testing")]
pub(crate) use {block_on::Signal, clock::Clock};
