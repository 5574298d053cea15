//! Tells the pool when a borrower is waiting for the server, so that its loan is not reclaimed.

use std::sync::{Arc, Weak};

use pool_core::Interrupt;

/// Counts a connection's running calls. Each holds an `Arc`, so a dropped future stops counting.
#[derive(Default)]
pub(crate) struct RunningCalls(Arc<()>);

impl RunningCalls {
    /// The call runs until the result is dropped.
    #[must_use]
    pub fn begin(&self) -> Arc<()> {
        Arc::clone(&self.0)
    }

    pub fn watcher(&self) -> CallWatcher {
        CallWatcher(Arc::downgrade(&self.0))
    }
}

/// This alone serves a cluster, whose client hides its sockets, so that none can be interrupted.
pub(crate) struct CallWatcher(Weak<()>);

impl Interrupt for CallWatcher {
    fn interrupt(&self) {}

    fn is_busy(&self) -> bool {
        self.0.strong_count() > 1
    }
}
