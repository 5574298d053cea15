//! Everything around the engine that acts: the lock, the fast path, the clock, threads and tasks.

mod block_on;
mod borrow;
mod budget;
mod clock;
mod directory;
mod fast_path;
mod group;
mod inner;
mod job;
mod lane_cache;
mod lifecycle;
mod logger;
#[cfg(all(test, pool_loom))]
mod models;
mod pooled;
mod process;
#[cfg(feature = "metrics")]
mod publisher;
mod runner;
mod timer;
#[cfg(feature = "tokio")]
mod tokio;
mod workers;

#[cfg(feature = "testing")]
pub(crate) use block_on::Signal;
pub(crate) use block_on::block_on;
pub use borrow::Borrow;
pub(crate) use clock::Clock;
pub(crate) use directory::Directory;
pub(crate) use fast_path::{BoxedEntry, ReturnKind, detach, recycle};
pub(crate) use inner::{Environment, PoolInner};
pub use pooled::Pooled;
pub(crate) use runner::Runner;
pub use runner::{Job, Spawner};
