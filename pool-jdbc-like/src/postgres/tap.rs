//! The stream under the driver: `Tap`, then TLS if any, then `Wire`.

use std::cell::Cell;
use std::future::{Ready, ready};
use std::io::{self, Read};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::Instant;

use parking_lot::Mutex;
use socket2::Socket;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_postgres::tls::{ChannelBinding, TlsConnect, TlsStream};

use super::framing::Framer;
use super::pooler::TypeMask;
use super::session::Session;

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// What the tap has seen.
#[derive(Default)]
pub struct Traffic {
    pub session: Session,
    /// The driver has bytes that it could not write yet.
    write_backlog: bool,
    /// The driver has read from the socket and not come back for more: it waits for a consumer.
    read_backlog: bool,
    /// Grows whenever bytes move.
    pub progress: u64,
    /// When the server last sent something.
    pub heard_at: Option<Instant>,
}

impl Traffic {
    pub fn is_running(&self) -> bool {
        self.session.is_running() || self.write_backlog || self.read_backlog
    }

    pub fn awaits_server(&self) -> bool {
        (self.session.awaits_reply() || self.write_backlog) && !self.read_backlog
    }
}

/// Shows the session every message that passes, in clear text.
pub struct Tap {
    stream: Box<dyn Stream>,
    binding: Cell<Option<ChannelBinding>>,
    requests: Framer,
    replies: Framer,
    pub type_mask: Option<TypeMask>,
    /// Shutting down waits for the server to close first.
    pub lingers: bool,
    pub traffic: Arc<Mutex<Traffic>>,
}

impl Tap {
    pub fn new(stream: Box<dyn Stream>, binding: Option<ChannelBinding>) -> Self {
        Self {
            stream,
            binding: Cell::new(binding),
            requests: Framer::for_client(),
            replies: Framer::default(),
            type_mask: None,
            lingers: false,
            traffic: Arc::default(),
        }
    }
}

impl AsyncRead for Tap {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let tap = self.get_mut();
        let start = buffer.filled().len();
        let poll = Pin::new(&mut tap.stream).poll_read(context, buffer);
        if let Some(mask) = &mut tap.type_mask {
            mask.apply(&mut buffer.filled_mut()[start..]);
        }
        let bytes = &buffer.filled()[start..];
        let traffic = &mut *tap.traffic.lock();
        traffic.read_backlog = !bytes.is_empty();
        traffic.progress += bytes.len() as u64;
        if !bytes.is_empty() {
            traffic.heard_at = Some(Instant::now());
        }
        let report = |tag, body: &[u8]| traffic.session.on_reply(tag, body);
        tap.replies.feed(bytes, Session::reply_prefix, report);
        poll
    }
}

impl AsyncWrite for Tap {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let tap = self.get_mut();
        let poll = Pin::new(&mut tap.stream).poll_write(context, bytes);
        let written = match poll {
            Poll::Ready(Ok(length)) => &bytes[..length],
            _ => &[],
        };
        let traffic = &mut *tap.traffic.lock();
        traffic.progress += written.len() as u64;
        let report = |tag, body: &[u8]| traffic.session.on_request(tag, body);
        tap.requests.feed(written, Session::request_prefix, report);
        traffic.write_backlog = written.len() < bytes.len() || !tap.requests.is_between_messages();
        poll
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.lingers {
            // It may close without ending its TLS session, which reads as an error.
            let closed = Pin::new(&mut self.stream).poll_read(context, &mut ReadBuf::new(&mut [0]));
            return closed.map(|_| Ok(()));
        }
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

impl TlsStream for Tap {
    /// The driver asks once, during the login.
    fn channel_binding(&self) -> ChannelBinding {
        self.binding.take().unwrap_or_else(ChannelBinding::none)
    }
}

/// Tells the driver that TLS is already seen to, so that the tap can sit above it.
pub struct Negotiated;

impl TlsConnect<Tap> for Negotiated {
    type Stream = Tap;
    type Error = io::Error;
    type Future = Ready<io::Result<Tap>>;

    fn connect(self, tap: Tap) -> Self::Future {
        ready(Ok(tap))
    }
}

/// A socket that can be read on demand. Tokio reads only what its reactor has noticed, and a
/// blocking connection's reactor does not run between calls.
pub struct Wire {
    pub stream: Box<dyn Stream>,
    pub socket: Arc<Socket>,
    /// How many of the next reads go straight to the socket.
    pub direct_reads: Arc<AtomicU8>,
}

impl AsyncRead for Wire {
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

impl AsyncWrite for Wire {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
