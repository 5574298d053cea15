//! What is done for a plain pool, or once for all keys of a keyed pool.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

#[cfg(feature = "metrics")]
use crate::stats::PoolStats;

/// A pool as its user sees it: one engine, or the group of a keyed pool.
pub(crate) trait WholePool: Send + Sync {
    #[cfg(feature = "metrics")]
    fn stats(&self) -> PoolStats;

    /// Retires the objects of a runtime that has shut down.
    #[cfg(feature = "tokio")]
    fn runtime_ended(&self);
}

/// True until the async runtime that an object was made on shuts down.
pub(super) type RuntimeAlive = Arc<AtomicBool>;
