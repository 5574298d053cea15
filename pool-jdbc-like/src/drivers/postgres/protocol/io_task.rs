//! The task that polls tokio-postgres's `Connection`, which does the I/O for its `Client`.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use tokio::sync::mpsc::UnboundedSender;
use tokio::task::AbortHandle;
use tokio_postgres::{AsyncMessage, Connection, Notification};

use super::channel::{Channel, Traffic};
use super::reply_timer::{Expiry, ReplyTimer};
use super::state::SessionState;
use super::streams::{ClientStream, SocketControl};
use crate::backend::{Error, ErrorKind};
use crate::drivers::postgres::error::server_error;
use crate::drivers::socket::SocketGuard;
use crate::session::{FactoryError, Result, SILENT, Watchdog};
use crate::sql::Grade;

/// This many reads find the end of the stream behind a fatal error, and cannot hold a borrower up.
const DIRECT_READS: u8 = 8;

/// A spawned task polls the connection, as usual. But the channel cannot see a request that is
/// still in tokio-postgres's queue, so the pool can also poll the connection itself.
pub struct IoTask {
    poller: Arc<Mutex<Poller>>,
    pub channel: Arc<Mutex<Channel>>,
    direct_reads: Arc<AtomicU8>,
    task: AbortHandle,
    pub socket: SocketGuard,
}

struct Poller {
    /// This is `None` once the connection has ended.
    connection: Option<Connection<ClientStream, ClientStream>>,
    /// Every poll uses the task's waker. With another, the socket would no longer wake the task.
    waker: Waker,
    listener: Option<UnboundedSender<Notification>>,
    failure: Option<FactoryError>,
    reply_timer: ReplyTimer,
}

impl IoTask {
    /// `reply_timeout` is how long a reply can take under the query timeout.
    pub fn start(
        connection: Connection<ClientStream, ClientStream>,
        channel: Arc<Mutex<Channel>>,
        (socket, direct_reads): SocketControl,
        reply_timeout: Option<Duration>,
    ) -> Self {
        // A Unix socket cannot lose the server's own timeout error, so it needs no timer.
        let reply_timeout = reply_timeout.filter(|_| socket.peer().is_some());
        let poller = Arc::new(Mutex::new(Poller {
            connection: Some(connection),
            waker: Waker::noop().clone(),
            listener: None,
            failure: None,
            reply_timer: ReplyTimer::new(&socket, reply_timeout),
        }));
        channel.lock().has_timeout = reply_timeout.is_some();
        let (guard, task_channel) = (EndOnDrop(Arc::clone(&poller)), Arc::clone(&channel));
        let task = poll_fn(move |context| guard.0.lock().poll_task(context, &task_channel));
        Self {
            poller,
            channel,
            direct_reads,
            task: tokio::spawn(task).abort_handle(),
            socket,
        }
    }

    pub fn watch(&self, watchdog: Watchdog) {
        let mut poller = self.poller.lock();
        poller.reply_timer.watchdog = Some(watchdog);
        poller.waker.wake_by_ref();
    }

    pub fn traffic(&self) -> MappedMutexGuard<'_, Traffic> {
        MutexGuard::map(self.channel.lock(), |channel| &mut channel.traffic)
    }

    pub fn state(&self) -> MappedMutexGuard<'_, SessionState> {
        MappedMutexGuard::map(self.traffic(), |traffic| &mut traffic.state)
    }

    /// Sends what is queued, and fails if the connection has ended. Does not wait.
    pub fn flush(&self) -> Result<()> {
        self.poll_now(0)
    }

    /// Flushes, and also reads whatever has reached the socket.
    pub fn flush_and_read(&self) -> Result<()> {
        self.poll_now(DIRECT_READS)
    }

    /// Replaces "connection lost" with the server's fatal error, if one came between requests.
    #[cold]
    pub fn explain(&self, error: Error) -> Error {
        match &self.state().fatal {
            Some(body) if error.kind() == ErrorKind::ConnectionLost => server_error(body),
            _ => error,
        }
    }

    pub fn set_listener(&self, listener: Option<UnboundedSender<Notification>>) {
        self.poller.lock().listener = listener;
    }

    fn poll_now(&self, direct_reads: u8) -> Result<()> {
        let mut poller = self.poller.lock();
        self.direct_reads.store(direct_reads, Relaxed);
        poller.poll_connection();
        self.direct_reads.store(0, Relaxed);
        if let Some(body) = &self.state().fatal {
            return Err(FactoryError::closed().caused_by(server_error(body).to_string()));
        }
        match poller.connection {
            Some(_) => Ok(()),
            None => Err(poller.failure.take().unwrap_or_else(FactoryError::closed)),
        }
    }
}

impl Drop for IoTask {
    fn drop(&mut self) {
        // The client has been dropped, so this poll sends Terminate.
        self.poller.lock().poll_connection();
        self.task.abort();
    }
}

impl Poller {
    /// The body of the task, which is ready once the connection has ended.
    fn poll_task(&mut self, context: &mut Context<'_>, channel: &Mutex<Channel>) -> Poll<()> {
        self.waker.clone_from(context.waker());
        self.poll_connection();
        let expiry = self.reply_timer.poll(context, &channel.lock().traffic);
        match expiry {
            None => {}
            Some(Expiry::TimedOut) => {
                self.end(FactoryError::fatal("no answer within query_timeout"))
            }
            Some(Expiry::Silent) => {
                channel.lock().fail(SILENT);
                self.poll_connection();
                self.end(FactoryError::fatal(SILENT));
            }
        }
        match self.connection {
            Some(_) => Poll::Pending,
            None => Poll::Ready(()),
        }
    }

    fn poll_connection(&mut self) {
        while let Some(connection) = &mut self.connection {
            match connection.poll_message(&mut Context::from_waker(&self.waker)) {
                Poll::Pending => return,
                Poll::Ready(Some(Ok(message))) => self.deliver(message),
                Poll::Ready(Some(Err(error))) => self.end(FactoryError::wrap(Grade::Fatal, error)),
                Poll::Ready(None) => self.end(FactoryError::closed()),
            }
        }
    }

    fn deliver(&self, message: AsyncMessage) {
        match (message, &self.listener) {
            (AsyncMessage::Notification(notification), Some(listener)) => {
                listener.send(notification).ok();
            }
            (AsyncMessage::Notice(notice), _) => {
                let (severity, words) = (notice.severity(), notice.message());
                tracing::debug!(severity, words, "notice from PostgreSQL");
            }
            _ => {}
        }
    }

    /// Dropping the connection fails the requests that wait on it.
    fn end(&mut self, failure: FactoryError) {
        if self.connection.take().is_some() {
            self.failure = Some(failure);
            self.listener = None;
        }
    }
}

/// Ends the connection with its task, as when the runtime shuts down.
struct EndOnDrop(Arc<Mutex<Poller>>);

impl Drop for EndOnDrop {
    fn drop(&mut self) {
        let failure = FactoryError::transient("the connection's runtime has shut down");
        self.0.lock().end(failure);
    }
}
