//! A second handle on a connection's socket, beside the driver's.

use std::mem::MaybeUninit;
use std::net::{Shutdown, SocketAddr};
use std::sync::Arc;
use std::time::Duration;
use std::{io, ops};

use pool_core::Interrupter;
use socket2::{SockRef, Socket, TcpKeepalive};

use super::Settings;

/// Lets the adapter look at a socket, and cut it off, without the driver or a runtime. Dropping it
/// ends the connection, whoever else still has the socket.
pub struct Lifeline(Arc<Socket>);

impl Lifeline {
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

    pub fn interrupter(&self) -> Interrupter {
        let socket = Arc::downgrade(&self.0);
        Box::new(move || {
            if let Some(socket) = socket.upgrade() {
                socket.shutdown(Shutdown::Both).ok();
            }
        })
    }
}

impl ops::Deref for Lifeline {
    type Target = Arc<Socket>;

    fn deref(&self) -> &Arc<Socket> {
        &self.0
    }
}

impl Drop for Lifeline {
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
