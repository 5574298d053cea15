//! Tells the pool when a borrower is waiting for the server, so that its loan is not reclaimed.

use std::sync::{Arc, Weak};

use pool_core::{Interrupt, Interrupter};
use pool_net::socket::SocketHandle;

/// Counts a connection's running calls. Each holds an `Arc`, so a dropped future stops counting.
#[derive(Default)]
pub(crate) struct RunningCalls(Arc<()>);

impl RunningCalls {
    /// The call runs until the result is dropped.
    #[must_use]
    pub fn begin(&self) -> Arc<()> {
        Arc::clone(&self.0)
    }

    /// `socket` is `None` for a cluster, whose client hides its sockets.
    pub fn interrupter(&self, socket: Option<&SocketHandle>) -> Interrupter {
        let calls = CallWatcher(Arc::downgrade(&self.0));
        match socket {
            Some(socket) => socket.interrupter(move |_| calls.is_busy()),
            None => Box::new(calls),
        }
    }
}

struct CallWatcher(Weak<()>);

impl Interrupt for CallWatcher {
    fn interrupt(&self) {}

    fn is_busy(&self) -> bool {
        self.0.strong_count() > 1
    }
}
