//! The clear-text stream to the server, which tokio-postgres (the client) and a data source's
//! exchanges use one at a time. Every message that passes updates the session's state.

use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker, ready};
use std::time::Instant;

use bytes::{Buf, Bytes, BytesMut};
use postgres_protocol::message::backend::*;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};

use super::framing::{Framer, frame, message_length};
use super::state::SessionState;
use crate::drivers::MAX_KEPT_BUFFER;
use crate::sql::Dirt;

/// The least and the most room that a read is given, unless one message needs more.
const MIN_READ: usize = 2 * 1024;
const MAX_READ: usize = 64 * 1024;
/// The most of a request that is copied, to be written together with a wipe.
const MAX_AFTER_WIPE: usize = 8 * 1024;
/// The I/O task yields after this many reads of an abandoned reply, so that other tasks can run.
const READS_PER_POLL: usize = 8;

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// What has passed through the channel.
#[derive(Default)]
pub struct Traffic {
    pub state: SessionState,
    owner: Owner,
    /// There are bytes that could not be written yet.
    write_backlog: bool,
    /// The last read got bytes and none has followed, so the reader is waiting for its consumer.
    read_backlog: bool,
    /// The count of bytes moved, by which the reply timer tells a slow reply from none.
    pub progress: u64,
    /// The bytes that have been sent since the server last sent any.
    pub unanswered_bytes: u64,
    /// The client has handled a message so large that its buffers should not be kept.
    pub has_grown_buffers: bool,
    /// When the server last sent something.
    pub last_received_at: Option<Instant>,
}

/// Who may read and write now.
#[derive(Clone, Copy, Default, PartialEq)]
enum Owner {
    #[default]
    Client,
    Exchange,
    /// An exchange was dropped, so the I/O task sends the rest of its request and discards the
    /// reply.
    Abandoned,
}

impl Traffic {
    pub fn is_running(&self) -> bool {
        self.state.is_running()
            || self.write_backlog
            || self.read_backlog
            || self.owner != Owner::Client
    }

    pub fn awaits_server(&self) -> bool {
        (self.state.awaits_reply() || self.write_backlog) && !self.read_backlog
    }
}

/// One connection's stream, with the buffers of whoever is not using it now.
pub struct Channel {
    pub stream: Box<dyn Stream>,
    pub traffic: Traffic,
    /// The I/O task runs the reply timer, so it has to be woken whenever an exchange starts to
    /// wait.
    pub has_timeout: bool,
    requests: Framer,
    replies: Framer,
    /// The unsent part of an exchange's request, or of the start-up message.
    outgoing: BytesMut,
    /// The unsent part of a wipe and of the request behind it. The state has already observed both.
    wipe: BytesMut,
    /// The message that is being read answers a wipe.
    is_hiding: bool,
    /// The wipe timer has this channel in its queue.
    is_scheduled: bool,
    /// The read buffer of exchanges, which is kept here between them.
    incoming: BytesMut,
    /// Messages that an exchange has read and that belong to the client.
    for_client: BytesMut,
    client_waker: Waker,
    exchange_waker: Waker,
    is_closed: bool,
}

impl Channel {
    pub fn new(stream: Box<dyn Stream>) -> Self {
        Self {
            stream,
            traffic: Traffic::default(),
            has_timeout: false,
            requests: Framer::for_client(),
            replies: Framer::default(),
            outgoing: BytesMut::new(),
            wipe: BytesMut::new(),
            is_hiding: false,
            is_scheduled: false,
            incoming: BytesMut::new(),
            for_client: BytesMut::new(),
            client_waker: Waker::noop().clone(),
            exchange_waker: Waker::noop().clone(),
            is_closed: false,
        }
    }

    /// Whether the next message in either direction would be the first of an exchange.
    pub fn is_idle(&self) -> bool {
        !self.traffic.is_running()
            && !self.traffic.state.awaits_reply()
            && self.replies.is_between_messages()
    }

    pub fn queue(&mut self, request: BytesMut) {
        self.outgoing = request;
    }

    /// Defers a wipe. False means that this dirt needs a wipe that is waited for.
    pub fn defer_wipe(&mut self, dirt: Dirt) -> bool {
        let is_arranged = self.traffic.state.defer_wipe(dirt, &mut self.wipe);
        self.send_wipe();
        is_arranged
    }

    /// True once for each time that the timer has to call [`flush_wipe`](Self::flush_wipe).
    pub fn needs_wipe_timer(&mut self) -> bool {
        self.traffic.state.has_full_wipe_pending()
            && !std::mem::replace(&mut self.is_scheduled, true)
    }

    /// Sends a full wipe that is still pending, because other sessions may be waiting for its
    /// locks.
    pub fn flush_wipe(&mut self) {
        self.is_scheduled = false;
        if self.traffic.state.has_full_wipe_pending() && self.traffic.owner == Owner::Client {
            self.traffic.state.write_wipe_alone(&mut self.wipe);
            self.send_wipe();
        }
    }

    /// The I/O task sends what the socket does not take now, and any error recurs there.
    fn send_wipe(&mut self) {
        if !self.wipe.is_empty() && !self.is_closed {
            let waker = self.client_waker.clone();
            let _ = self.poll_flush(&mut Context::from_waker(&waker));
        }
    }

    /// Gives the channel to a request that ends with its only Sync. Returns a buffer for the reply.
    pub fn start_exchange(&mut self, request: BytesMut) -> BytesMut {
        self.traffic.owner = Owner::Exchange;
        self.queue(request);
        std::mem::take(&mut self.incoming)
    }

    /// Sends what it can of the request, and appends more of the reply.
    pub fn poll_exchange(
        &mut self,
        context: &mut Context<'_>,
        incoming: &mut BytesMut,
    ) -> Poll<io::Result<()>> {
        if self.is_closed {
            return Poll::Ready(Err(io::ErrorKind::NotConnected.into()));
        }
        let polled = self.poll_fill(context, incoming);
        if polled.is_pending() {
            self.exchange_waker.clone_from(context.waker());
            if self.has_timeout {
                self.client_waker.wake_by_ref();
            }
        }
        polled
    }

    /// Passes a message to the client, through which notices are logged and notifications
    /// delivered.
    pub fn forward(&mut self, message: &[u8]) {
        self.for_client.extend_from_slice(message);
        self.client_waker.wake_by_ref();
    }

    /// Returns the channel to the client, which has to be polled next so that it watches the
    /// socket.
    pub fn end_exchange(&mut self, mut incoming: BytesMut, is_answered: bool) {
        self.traffic.owner = Owner::Abandoned;
        if is_answered {
            self.traffic.owner = Owner::Client;
            self.for_client.extend_from_slice(&incoming);
            incoming.clear();
        }
        if !is_answered || !incoming.try_reclaim(2 * MAX_READ + 1) {
            self.incoming = incoming;
        }
    }

    /// Fakes a fatal error from the server, so that whoever waits is told the reason.
    pub fn fail(&mut self, reason: &str) {
        let body = format!("SFATAL\0VFATAL\0C08006\0M{reason}\0\0");
        if self.traffic.owner != Owner::Client || self.replies.is_between_messages() {
            self.forward(&frame(ERROR_RESPONSE_TAG, body.as_bytes()));
        }
        self.traffic.state.fatal = Some(body.as_bytes().into());
    }

    /// Fails any exchange, because the client's connection has ended.
    pub fn close(&mut self) {
        self.is_closed = true;
        self.exchange_waker.wake_by_ref();
    }

    pub fn poll_read_for_client(
        &mut self,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.client_waker.clone_from(context.waker());
        if self.traffic.owner == Owner::Abandoned && self.for_client.is_empty() {
            ready!(self.poll_discard(context))?;
        }
        if !self.for_client.is_empty() {
            let length = self.for_client.len().min(buffer.remaining());
            buffer.put_slice(&self.for_client.split_to(length));
            return Poll::Ready(Ok(()));
        }
        match self.traffic.owner {
            Owner::Client => {
                let polled = Pin::new(&mut *self).poll_read(context, buffer);
                self.traffic.has_grown_buffers |= self.replies.room() > MAX_KEPT_BUFFER;
                polled
            }
            _ => Poll::Pending,
        }
    }

    pub fn poll_write_for_client(
        &mut self,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.traffic.has_grown_buffers |= bytes.len() > MAX_KEPT_BUFFER;
        match self.traffic.owner {
            Owner::Client => self.poll_write(context, bytes),
            _ => Poll::Pending,
        }
    }

    pub fn poll_flush_for_client(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        match self.traffic.owner {
            Owner::Client => self.poll_flush(context),
            _ => Poll::Ready(Ok(())),
        }
    }

    /// Discards an abandoned reply up to its ReadyForQuery, and forwards the notices in it.
    fn poll_discard(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut incoming = std::mem::take(&mut self.incoming);
        let mut reads = 0..READS_PER_POLL;
        let polled = loop {
            match next_message(&mut incoming).as_deref() {
                Some([READY_FOR_QUERY_TAG, ..]) => {
                    self.end_exchange(incoming, true);
                    return Poll::Ready(Ok(()));
                }
                Some(message @ [NOTIFICATION_RESPONSE_TAG | NOTICE_RESPONSE_TAG, ..]) => {
                    self.forward(message)
                }
                Some(_) => {}
                None if reads.next().is_none() => {
                    context.waker().wake_by_ref();
                    break Poll::Pending;
                }
                None => match self.poll_fill(context, &mut incoming) {
                    Poll::Ready(Ok(())) => {}
                    stopped => break stopped,
                },
            }
        };
        self.incoming = incoming;
        polled
    }

    /// Reads while it writes. Otherwise a long request would deadlock, because the server stops
    /// reading while its answers go unread.
    fn poll_fill(
        &mut self,
        context: &mut Context<'_>,
        incoming: &mut BytesMut,
    ) -> Poll<io::Result<()>> {
        let _: Poll<()> = self.poll_flush(context)?;
        // A read that filled the buffer has left more behind.
        let has_more = incoming.capacity() == incoming.len() && self.traffic.read_backlog;
        let room = if has_more { MAX_READ } else { MIN_READ };
        let missing = message_length(incoming).map_or(0, |length| length - incoming.len());
        incoming.reserve(room.max(missing));
        match ready!(pin!(self.read_buf(incoming)).poll(context))? {
            0 => Poll::Ready(Err(io::ErrorKind::UnexpectedEof.into())),
            _ => Poll::Ready(Ok(())),
        }
    }

    fn poll_flush(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.outgoing.is_empty() {
            let mut outgoing = std::mem::take(&mut self.outgoing);
            let polled = self.poll_write(context, &outgoing)?;
            if let Poll::Ready(length) = polled {
                outgoing.advance(length);
            }
            if !outgoing.is_empty() {
                self.outgoing = outgoing;
            }
            if ready!(polled) == 0 {
                return Poll::Ready(Err(io::ErrorKind::WriteZero.into()));
            }
        }
        ready!(self.poll_send_wipe(context))?;
        Pin::new(&mut self.stream).poll_flush(context)
    }

    #[inline]
    fn poll_send_wipe(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.wipe.is_empty() {
            self.traffic.write_backlog = true;
            match ready!(Pin::new(&mut self.stream).poll_write(context, &self.wipe))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                length => self.wipe.advance(length),
            }
            self.traffic.write_backlog = !self.requests.is_between_messages();
        }
        Poll::Ready(Ok(()))
    }

    /// Queues the pending wipe and the start of a request, so that they leave in one write.
    fn write_after_wipe(&mut self, bytes: &[u8]) -> usize {
        let bytes = &bytes[..bytes.len().min(MAX_AFTER_WIPE)];
        let observe = |state: &mut SessionState| state.observe_sent(&mut self.requests, bytes);
        let state = &mut self.traffic.state;
        state.write_wipe_before(&mut self.wipe, observe);
        self.wipe.extend_from_slice(bytes);
        self.traffic.progress += bytes.len() as u64;
        self.traffic.write_backlog = true;
        bytes.len()
    }

    /// Observes these bytes and removes a wipe's replies from them. Returns how many are left.
    fn remove_hidden_replies(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let (mut at, mut kept, state) = (0, 0, &mut self.traffic.state);
        while at < bytes.len() {
            if self.replies.is_between_messages() {
                self.is_hiding = state.hides(bytes[at]);
            }
            let end = bytes.len().min(at + self.replies.room());
            state.observe_received(&mut self.replies, &bytes[at..end]);
            if !self.is_hiding {
                bytes.copy_within(at..end, kept);
                kept += end - at;
            } else if state.fatal.is_some() {
                return Err(io::Error::other("the session could not be reset"));
            }
            at = end;
        }
        self.is_hiding &= !self.replies.is_between_messages();
        Ok(kept)
    }

    fn poll_write(&mut self, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        ready!(self.poll_send_wipe(context))?;
        if self.traffic.state.has_pending_wipe() && self.requests.is_between_messages() {
            return Poll::Ready(Ok(self.write_after_wipe(bytes)));
        }
        let poll = Pin::new(&mut self.stream).poll_write(context, bytes);
        let written = match poll {
            Poll::Ready(Ok(length)) => &bytes[..length],
            _ => &[],
        };
        let traffic = &mut self.traffic;
        traffic.progress += written.len() as u64;
        traffic.unanswered_bytes += written.len() as u64;
        traffic.state.observe_sent(&mut self.requests, written);
        traffic.write_backlog = written.len() < bytes.len() || !self.requests.is_between_messages();
        poll
    }
}

impl AsyncRead for Channel {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let channel = self.get_mut();
        let start = buffer.filled().len();
        loop {
            let poll = Pin::new(&mut channel.stream).poll_read(context, buffer);
            let bytes = &mut buffer.filled_mut()[start..];
            let traffic = &mut channel.traffic;
            traffic.read_backlog = !bytes.is_empty();
            if bytes.is_empty() {
                return poll;
            }
            traffic.progress += bytes.len() as u64;
            (traffic.last_received_at, traffic.unanswered_bytes) = (Some(Instant::now()), 0);
            if !channel.is_hiding && !traffic.state.has_hidden_replies() {
                (traffic.state).observe_received(&mut channel.replies, bytes);
                return poll;
            }
            let kept = channel.remove_hidden_replies(bytes)?;
            buffer.set_filled(start + kept);
            // A read that gives nothing would mean the end of the stream.
            if kept > 0 {
                return poll;
            }
        }
    }
}

/// Takes the first message, with its tag and length, if all of it is there.
#[inline]
pub fn next_message(incoming: &mut BytesMut) -> Option<Bytes> {
    let length = message_length(incoming).filter(|&length| length <= incoming.len())?;
    Some(incoming.split_to(length).freeze())
}
