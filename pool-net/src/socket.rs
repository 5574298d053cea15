//! Checking a connection's socket, and shutting it down, without its driver or a runtime.

use std::net::{Shutdown, SocketAddr};
use std::ops::Deref;
use std::sync::{Arc, Weak};
use std::time::Duration;

use pool_core::{Interrupt, Interrupter};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use socket2::{Socket, TcpKeepalive};

/// A shared handle on a socket, blocking or not. The descriptor closes with the last clone.
#[derive(Clone, Debug)]
pub struct SocketHandle(Arc<Socket>);

impl SocketHandle {
    /// Takes over a socket, or a duplicate of one that a driver owns.
    pub fn new(socket: Socket) -> Self {
        Self(Arc::new(socket))
    }

    /// Whether the socket is open and has nothing to read. This is one system call, which neither
    /// waits nor consumes anything.
    pub fn is_silent(&self) -> bool {
        // A `peek` would wait on a blocking socket, and would clear a pending error.
        let mut socket = [PollFd::new(&self.0, PollFlags::IN)];
        rustix::io::retry_on_intr(|| poll(&mut socket, Some(&Timespec::default()))) == Ok(0)
    }

    /// The server's address, or `None` for a Unix socket or one that has been disconnected.
    pub fn peer(&self) -> Option<SocketAddr> {
        self.0.peer_addr().ok()?.as_socket()
    }

    /// Ends the connection for every holder of the socket, and wakes any that waits on it.
    pub fn close(&self) {
        self.0.shutdown(Shutdown::Both).ok();
    }

    /// Lets the pool [`close`](Self::close) the socket, without keeping it open. `is_busy` answers
    /// [`Interrupt::is_busy`] for as long as the socket exists.
    pub fn interrupter(
        &self,
        is_busy: impl Fn(&Self) -> bool + Send + Sync + 'static,
    ) -> Interrupter {
        let socket = Arc::downgrade(&self.0);
        Box::new(SocketInterrupt { socket, is_busy })
    }
}

impl Deref for SocketHandle {
    type Target = Socket;

    fn deref(&self) -> &Socket {
        &self.0
    }
}

struct SocketInterrupt<F> {
    socket: Weak<Socket>,
    is_busy: F,
}

impl<F: Fn(&SocketHandle) -> bool + Send + Sync> Interrupt for SocketInterrupt<F> {
    fn interrupt(&self) {
        if let Some(socket) = self.socket.upgrade() {
            SocketHandle(socket).close();
        }
    }

    fn is_busy(&self) -> bool {
        (self.socket.upgrade()).is_some_and(|socket| (self.is_busy)(&SocketHandle(socket)))
    }
}

/// TCP keep-alive that probes after `idle` and then every `interval`, and gives up after `retries`
/// probes. Each value is brought into the range that Linux accepts.
pub fn keepalive(idle: Duration, interval: Duration, retries: u32) -> TcpKeepalive {
    let clamp = |time: Duration| time.clamp(Duration::from_secs(1), Duration::from_secs(32_767));
    TcpKeepalive::new()
        .with_time(clamp(idle))
        .with_interval(clamp(interval))
        .with_retries(retries.clamp(1, 127))
}
