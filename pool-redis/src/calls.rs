//! Showing the pool that a borrower is waiting for the server, so that its loan is not abandoned.

use std::net::Shutdown;
use std::sync::{Arc, Weak};

use pool_core::{Interrupt, Interrupter};
use socket2::Socket;

/// Counts a connection's running calls. Each holds a reference, which a dropped future gives back.
#[derive(Default)]
pub(crate) struct Calls(Arc<()>);

impl Calls {
    /// The call runs until the result is dropped.
    #[must_use]
    pub fn begin(&self) -> Arc<()> {
        Arc::clone(&self.0)
    }

    /// A cluster's client hides its sockets, so there is none to shut down.
    pub fn interrupter(&self, socket: Option<&Arc<Socket>>) -> Interrupter {
        Box::new(Handle {
            calls: Arc::downgrade(&self.0),
            socket: socket.map(Arc::downgrade).unwrap_or_default(),
        })
    }
}

struct Handle {
    calls: Weak<()>,
    socket: Weak<Socket>,
}

impl Interrupt for Handle {
    fn interrupt(&self) {
        if let Some(socket) = self.socket.upgrade() {
            socket.shutdown(Shutdown::Both).ok();
        }
    }

    fn is_busy(&self) -> bool {
        self.calls.strong_count() > 1
    }
}
