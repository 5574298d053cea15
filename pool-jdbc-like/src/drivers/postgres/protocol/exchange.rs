//! One request of a data source, and its reply.

use std::future::poll_fn;
use std::task::{Context, Poll, ready};

use bytes::{Bytes, BytesMut};
use postgres_protocol::message::backend::*;

use super::channel::next_message;
use super::framing::HEADER;
use super::io_task::IoTask;
use super::request::Request;
use crate::backend::{Error, ErrorKind, Result};
use crate::drivers::postgres::connection::AsyncPostgresConnection;
use crate::drivers::postgres::error::{connection_lost, server_error, translate};

/// The caller's own task does the I/O. If this is dropped early, the I/O task finishes the work.
pub struct Exchange<'c> {
    /// This is `None` once the exchange has ended.
    io: Option<&'c IoTask>,
    incoming: BytesMut,
    /// The messages that `read_ahead` has taken into memory.
    buffered: std::vec::IntoIter<Bytes>,
    failure: Option<Error>,
}

impl AsyncPostgresConnection {
    /// Waits until the server has answered everything, so that the session's state is known.
    #[inline]
    pub(crate) async fn wait_until_idle(&self) -> Result<()> {
        let io = &self.io;
        io.flush().map_err(connection_lost)?;
        while !io.channel.lock().is_idle() {
            let ping = Box::pin(self.client.check_connection());
            ping.await.map_err(translate)?;
            io.flush().map_err(connection_lost)?;
        }
        Ok(())
    }

    /// Starts an exchange, once tokio-postgres is done with the channel.
    pub(crate) async fn send(&self, request: Request) -> Result<Exchange<'_>> {
        loop {
            if let channel = &mut *self.io.channel.lock()
                && channel.is_idle()
            {
                return Ok(Exchange {
                    io: Some(&self.io),
                    incoming: channel.start_exchange(self.preparer.with_closes(request.finish())),
                    buffered: Default::default(),
                    failure: None,
                });
            }
            self.wait_until_idle().await?;
        }
    }
}

impl Exchange<'_> {
    /// The reply's next message. An error comes last, once the session's new state is known.
    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        poll_fn(|context| self.poll_next(context)).await
    }

    #[inline]
    fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Result<Option<Bytes>>> {
        while let Some(io) = self.io {
            let Some(message) = next_message(&mut self.incoming) else {
                let incoming = &mut self.incoming;
                let polled = io.channel.lock().poll_exchange(context, incoming);
                if let Err(error) = ready!(polled) {
                    let ended = self.end(false);
                    let reason = ended.map_or_else(connection_lost, |()| connection_lost(error));
                    self.failure.get_or_insert(reason);
                }
                continue;
            };
            match message[0] {
                READY_FOR_QUERY_TAG => _ = self.end(true),
                ERROR_RESPONSE_TAG => self.failure = Some(server_error(&message[HEADER..])),
                NOTIFICATION_RESPONSE_TAG | NOTICE_RESPONSE_TAG => {
                    io.channel.lock().forward(&message)
                }
                // The channel has already shown it to the session's state.
                PARAMETER_STATUS_TAG => {}
                COPY_OUT_RESPONSE_TAG => {
                    let message = "COPY TO STDOUT needs the native connection's `copy_out`";
                    self.end(false).ok();
                    self.failure = Some(Error::new(ErrorKind::Misuse, message));
                }
                _ => return Poll::Ready(Ok(Some(message))),
            }
        }
        Poll::Ready(self.failure.take().map_or(Ok(self.buffered.next()), Err))
    }

    /// Takes the rest of the reply into memory, which frees the connection for another request.
    pub async fn read_ahead(&mut self) -> Result<()> {
        let mut messages = Vec::new();
        while let Some(message) = self.next().await? {
            messages.push(message);
        }
        self.buffered = messages.into_iter();
        Ok(())
    }

    /// Skips to the next message with this tag.
    pub async fn find(&mut self, tag: u8) -> Result<Option<Bytes>> {
        poll_fn(|context| self.poll_find(context, tag)).await
    }

    #[inline]
    pub fn poll_find(&mut self, context: &mut Context<'_>, tag: u8) -> Poll<Result<Option<Bytes>>> {
        loop {
            match ready!(self.poll_next(context))? {
                Some(message) if message[0] != tag => {}
                found => return Poll::Ready(Ok(found)),
            }
        }
    }

    /// Gives the channel back, and fails if the connection has ended.
    fn end(&mut self, is_answered: bool) -> crate::session::Result<()> {
        let Some(io) = self.io.take() else {
            return Ok(());
        };
        let incoming = std::mem::take(&mut self.incoming);
        io.channel.lock().end_exchange(incoming, is_answered);
        io.flush()
    }
}

impl Drop for Exchange<'_> {
    fn drop(&mut self) {
        self.end(false).ok();
    }
}
