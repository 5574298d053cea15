//! Sockets, plain or under TLS. This is all that differs between a blocking and an async connection.
//!
//! The `redis` crate packs the commands and parses the replies, but its connections hide their
//! sockets. The pool needs the socket to see a close without a round trip, and to interrupt a call.

pub(crate) mod blocking;
pub(crate) mod tls;
#[cfg(feature = "tokio")]
pub(crate) mod tokio;

use std::io;
use std::time::Duration;

use pool_net::socket::SocketHandle;
use redis::{ConnectionAddr, RedisResult, Value};
use socket2::{Socket, TcpKeepalive};

use tls::Tls;

/// Reads are buffered because the parser takes small pieces, which would cost a system call each.
pub(crate) const READ_BUFFER: usize = 64 * 1024;

/// A blocking transport's futures finish in their first poll, so its callers are written once. A
/// timeout of `Duration::MAX` means no limit.
pub(crate) trait Transport: Send + Sized {
    fn open(
        address: &ConnectionAddr,
        tls: &Tls,
        timeout: Duration,
    ) -> impl Future<Output = RedisResult<Self>> + Send;

    fn send(
        &mut self,
        bytes: &[u8],
        timeout: Duration,
    ) -> impl Future<Output = RedisResult<()>> + Send;

    /// Reads one value. No input is lost if this times out or is dropped.
    fn receive(&mut self, timeout: Duration) -> impl Future<Output = RedisResult<Value>> + Send;

    fn socket(&self) -> &SocketHandle;

    /// Whether input has been read beyond the last value. Checking may consume that input.
    fn has_buffered_input(&mut self) -> bool;

    /// Frees the parser's buffer, which grows to hold the longest string. It must be empty.
    fn renew_parser(&mut self);

    /// Fails if the server has closed the socket or sent unrequested data. It does not wait.
    fn check_silent(&self) -> io::Result<()> {
        let why = "the server closed the idle connection, or sent data that nobody asked for";
        match self.socket().is_silent() {
            true => Ok(()),
            false => Err(io::Error::new(io::ErrorKind::ConnectionAborted, why)),
        }
    }
}

/// These settings detect a dead server within a minute, even during a `BLPOP` with no limit.
pub(crate) fn keepalive() -> TcpKeepalive {
    pool_net::socket::keepalive(Duration::from_secs(30), Duration::from_secs(10), 3)
}

fn set_tcp_options(socket: &Socket) -> io::Result<()> {
    socket.set_tcp_nodelay(true)?;
    socket.set_tcp_keepalive(&keepalive())
}

pub(crate) fn timed_out(timeout: Duration) -> io::Error {
    let message = format!("the server did not respond within {timeout:?}");
    io::Error::new(io::ErrorKind::TimedOut, message)
}

fn unsupported(address: &ConnectionAddr) -> redis::RedisError {
    crate::error::config("this platform cannot connect to the address", address)
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    async fn assert_tuned<T: Transport>() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let address = ConnectionAddr::Tcp("127.0.0.1".into(), port);
        let transport = T::open(&address, &Tls::default(), Duration::MAX).await;
        let transport = transport.unwrap();
        assert!(transport.socket().tcp_nodelay().unwrap());
        assert!(transport.socket().keepalive().unwrap());
    }

    #[test]
    fn a_blocking_socket_has_nodelay_and_keepalive() {
        pollster::block_on(assert_tuned::<blocking::BlockingTransport>());
    }

    #[cfg(feature = "tokio")]
    #[test]
    fn an_async_socket_has_nodelay_and_keepalive() {
        let mut runtime = ::tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_all().build().unwrap();
        runtime.block_on(assert_tuned::<tokio::TokioTransport>());
    }
}
