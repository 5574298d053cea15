//! The streams under tokio-postgres: `ClientStream`, the `Channel`, any TLS, and `SocketStream`.

use std::cell::Cell;
use std::future::{self, Ready};
use std::io::{self, Read};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::task::{Context, Poll, ready};

use parking_lot::Mutex;
use pool_net::socket::SocketHandle;
use tokio::io::{AsyncRead, AsyncWrite, Join, ReadBuf, join};
use tokio_postgres::tls::{ChannelBinding, TlsConnect, TlsStream};

use super::channel::{Channel, Stream};
use crate::drivers::postgres::connect::require_auth::AllowedMethods;
use crate::drivers::socket::SocketGuard;

/// tokio-postgres's end of a [`Channel`].
pub struct ClientStream {
    pub channel: Arc<Mutex<Channel>>,
    binding: Cell<Option<ChannelBinding>>,
    /// Names and values to add to the start-up message, each ended by a NUL.
    pub startup_parameters: Option<String>,
    /// Reading fails at a request for any other method, before tokio-postgres can answer it.
    pub allowed_methods: Option<AllowedMethods>,
    /// Shutting down waits for the server to close first.
    pub waits_for_close: bool,
}

impl ClientStream {
    pub fn new(stream: Box<dyn Stream>, binding: Option<ChannelBinding>) -> Self {
        Self {
            channel: Arc::new(Mutex::new(Channel::new(stream))),
            binding: Cell::new(binding),
            startup_parameters: None,
            allowed_methods: None,
            waits_for_close: false,
        }
    }
}

impl AsyncRead for ClientStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let start = buffer.filled().len();
        ready!(self.channel.lock().poll_read_for_client(context, buffer))?;
        if let Some(allowed) = &mut self.allowed_methods {
            let received = &buffer.filled()[start..];
            allowed.check(received).map_err(io::Error::other)?;
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for ClientStream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let Some(more) = self.startup_parameters.take() else {
            return self.channel.lock().poll_write_for_client(context, bytes);
        };
        // tokio-postgres writes the whole message at once: its length, its body and a last NUL.
        let length = (bytes.len() + more.len()) as u32;
        let body = &bytes[4..bytes.len() - 1];
        let message = [&length.to_be_bytes(), body, more.as_bytes(), b"\0"].concat();
        self.channel.lock().queue(message[..].into());
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.channel.lock().poll_flush_for_client(context)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let stream = &mut self.channel.lock().stream;
        if self.waits_for_close {
            // The server may close without ending its TLS session, which reads as an error.
            let closed = Pin::new(stream).poll_read(context, &mut ReadBuf::new(&mut [0]));
            return closed.map(|_| Ok(()));
        }
        Pin::new(stream).poll_shutdown(context)
    }
}

impl Drop for ClientStream {
    fn drop(&mut self) {
        self.channel.lock().close();
    }
}

impl TlsStream for ClientStream {
    /// tokio-postgres asks once, during the login.
    fn channel_binding(&self) -> ChannelBinding {
        self.binding.take().unwrap_or_else(ChannelBinding::none)
    }
}

/// A TLS connector that does nothing. TLS is set up below the channel, which has to see clear text.
pub struct TlsDone;

impl TlsConnect<ClientStream> for TlsDone {
    type Stream = ClientStream;
    type Error = io::Error;
    type Future = Ready<io::Result<ClientStream>>;

    fn connect(self, stream: ClientStream) -> Self::Future {
        future::ready(Ok(stream))
    }
}

/// The two halves of a socket. The writing half has to be vectored, so that TLS records leave together:
/// a server that refuses the first hangs up, and a later write would fail before its reason is read.
pub type SocketStream = Join<SocketReader, Box<dyn AsyncWrite + Send + Unpin>>;

/// A socket that can be read on demand. Tokio reads only what its reactor has noticed, and a
/// blocking connection's reactor does not run between calls.
pub struct SocketReader {
    stream: Box<dyn AsyncRead + Send + Unpin>,
    socket: SocketHandle,
    direct_reads: Arc<AtomicU8>,
}

/// The socket's guard, and how many of the next reads go straight to the socket.
pub type SocketControl = (SocketGuard, Arc<AtomicU8>);

pub fn wrap_socket<R, W>(halves: (R, W), guard: SocketGuard) -> (SocketStream, SocketControl)
where
    R: AsyncRead + Send + Unpin + 'static,
    W: AsyncWrite + Send + Unpin + 'static,
{
    let direct_reads = Arc::default();
    let reader = SocketReader {
        stream: Box::new(halves.0),
        socket: guard.clone(),
        direct_reads: Arc::clone(&direct_reads),
    };
    (join(reader, Box::new(halves.1) as _), (guard, direct_reads))
}

impl AsyncRead for SocketReader {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if let left @ 1.. = self.direct_reads.load(Relaxed) {
            self.direct_reads.store(left - 1, Relaxed);
            let room = buffer.initialize_unfilled_to(buffer.remaining().min(1024));
            match (&*self.socket).read(room) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                result => return Poll::Ready(result.map(|length| buffer.advance(length))),
            }
        }
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}
