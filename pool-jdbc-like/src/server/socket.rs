//! A second handle on a connection's socket, beside the driver's.

use std::mem::MaybeUninit;
use std::net::{Shutdown, SocketAddr};
use std::sync::{Arc, Weak};
use std::time::Duration;
use std::{io, ops};

use pool_core::{Interrupt, Interrupter};
use socket2::{SockRef, Socket, TcpKeepalive};

use super::Settings;

/// Lets the adapter look at a socket, and cut it off, without the driver or a runtime. Dropping it
/// ends the connection, whoever else still has the socket.
pub struct SocketGuard(Arc<Socket>);

impl SocketGuard {
    /// Duplicates a non-blocking socket and applies the TCP settings to it.
    pub fn new(socket: &SockRef<'_>, settings: &Settings) -> io::Result<Self> {
        let socket = socket.try_clone()?;
        if socket.local_addr()?.as_socket().is_some() {
            tune(&socket, settings)?;
        }
        Ok(Self(Arc::new(socket)))
    }

    pub fn is_silent(&self) -> bool {
        is_silent(&self.0)
    }

    /// `None` for a Unix socket.
    pub fn peer(&self) -> Option<SocketAddr> {
        self.0.peer_addr().ok()?.as_socket()
    }

    /// `is_waiting` says whether a request has been sent whose reply has not been read.
    pub fn interrupter(
        &self,
        is_waiting: impl Fn() -> bool + Send + Sync + 'static,
    ) -> Interrupter {
        let socket = Arc::downgrade(&self.0);
        Box::new(Handle { socket, is_waiting })
    }
}

struct Handle<F> {
    socket: Weak<Socket>,
    is_waiting: F,
}

impl<F: Fn() -> bool + Send + Sync> Interrupt for Handle<F> {
    fn interrupt(&self) {
        if let Some(socket) = self.socket.upgrade() {
            socket.shutdown(Shutdown::Both).ok();
        }
    }

    /// A reply that lies unread is one that the borrower has stopped waiting for.
    fn is_busy(&self) -> bool {
        (self.is_waiting)()
            && self
                .socket
                .upgrade()
                .is_some_and(|socket| is_silent(&socket))
    }
}

impl ops::Deref for SocketGuard {
    type Target = Arc<Socket>;

    fn deref(&self) -> &Arc<Socket> {
        &self.0
    }
}

impl Drop for SocketGuard {
    fn drop(&mut self) {
        self.0.shutdown(Shutdown::Both).ok();
    }
}

/// Whether a socket is open and has nothing to read.
pub fn is_silent(socket: &Socket) -> bool {
    let peeked = socket.peek(&mut [MaybeUninit::uninit()]);
    peeked.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
}

fn tune(socket: &Socket, settings: &Settings) -> io::Result<()> {
    // The range that Linux accepts.
    let clamp = |time: Duration| time.clamp(Duration::from_secs(1), Duration::from_secs(32_767));
    if let Some(idle) = settings.tcp_keepalive {
        let keepalive = TcpKeepalive::new()
            .with_time(clamp(idle))
            .with_interval(clamp(settings.tcp_keepalive_interval))
            .with_retries(settings.tcp_keepalive_retries.clamp(1, 127));
        socket.set_tcp_keepalive(&keepalive)?;
    }
    if let Some(_timeout) = settings.tcp_user_timeout {
        #[cfg(target_os = "linux")]
        socket.set_tcp_user_timeout(Some(_timeout))?;
    }
    Ok(())
}
