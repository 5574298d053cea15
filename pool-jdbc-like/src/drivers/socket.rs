//! A second handle on a connection's socket, beside the driver's, and what its failures mean.

use std::error::Error;
use std::{io, ops};

use pool_core::Interrupter;
use pool_net::socket::{SocketHandle, keepalive};
use pool_net::tls;
use socket2::{SockRef, Socket};

use crate::session::{FactoryError, Settings};
use crate::sql::Grade;

/// Lets the adapter look at a socket, and cut it off, without the driver or a runtime. Dropping it
/// ends the connection, whoever else still has the socket.
pub struct SocketGuard(SocketHandle);

impl SocketGuard {
    /// Duplicates a non-blocking socket and applies the TCP settings to it.
    pub fn new(socket: &SockRef<'_>, settings: &Settings) -> io::Result<Self> {
        let socket = socket.try_clone()?;
        if socket.local_addr()?.as_socket().is_some() {
            tune(&socket, settings)?;
        }
        Ok(Self(SocketHandle::new(socket)))
    }

    /// `is_waiting` says whether a request has been sent whose reply has not been read.
    pub fn interrupter(
        &self,
        is_waiting: impl Fn() -> bool + Send + Sync + 'static,
    ) -> Interrupter {
        // A reply that lies unread is one that the borrower has stopped waiting for.
        (self.0).interrupter(move |socket| is_waiting() && socket.is_silent())
    }
}

impl ops::Deref for SocketGuard {
    type Target = SocketHandle;

    fn deref(&self) -> &SocketHandle {
        &self.0
    }
}

impl Drop for SocketGuard {
    fn drop(&mut self) {
        self.0.close();
    }
}

fn tune(socket: &Socket, settings: &Settings) -> io::Result<()> {
    if let Some(idle) = settings.tcp_keepalive {
        let (interval, retries) = (
            settings.tcp_keepalive_interval,
            settings.tcp_keepalive_retries,
        );
        socket.set_tcp_keepalive(&keepalive(idle, interval, retries))?;
    }
    if let Some(_timeout) = settings.tcp_user_timeout {
        #[cfg(target_os = "linux")]
        socket.set_tcp_user_timeout(Some(_timeout))?;
    }
    Ok(())
}

pub fn grade_io(error: io::Error) -> FactoryError {
    match tls::is_bad_certificate(&error) {
        true => FactoryError::wrap(Grade::Permanent, error),
        false => FactoryError::wrap(Grade::Fatal, error),
    }
}

/// A permanent error that says why, if a failure of TLS would only recur.
pub fn explain_tls(error: &(dyn Error + 'static)) -> Option<FactoryError> {
    let if_self_signed =
        "for PostgreSQL put it in sslrootcert, and for MySQL issue it again with CA:FALSE";
    tls::explain(error, if_self_signed).map(FactoryError::permanent)
}
