//! Driving the half of tokio-postgres that does the I/O.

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
use super::reply_timer::{Silence, Verdict};
use super::state::SessionState;
use super::streams::{SocketControl, Tap};
use crate::backend::{Error, ErrorKind};
use crate::drivers::postgres::error::refusal;
use crate::drivers::socket::SocketGuard;
use crate::session::{FactoryError, Result, SILENT, Watchdog};
use crate::sql::Grade;

/// Enough to reach the end of the stream behind a goodbye, and too few to keep a borrower busy.
const DIRECT_READS: u8 = 8;

/// A task moves the bytes, as usual. But a request may still be in the driver's queue, where the tap
/// cannot see it, so the pool can also take a turn itself.
pub struct Pump {
    engine: Arc<Mutex<Engine>>,
    pub channel: Arc<Mutex<Channel>>,
    direct_reads: Arc<AtomicU8>,
    task: AbortHandle,
    pub socket: SocketGuard,
}

struct Engine {
    /// `None` once it has ended.
    connection: Option<Connection<Tap, Tap>>,
    /// The task's, so that a turn taken for it leaves it subscribed to the socket.
    waker: Waker,
    listener: Option<UnboundedSender<Notification>>,
    failure: Option<FactoryError>,
    silence: Silence,
}

impl Pump {
    /// `max_silence` is how long a reply can take under the query timeout.
    pub fn start(
        connection: Connection<Tap, Tap>,
        channel: Arc<Mutex<Channel>>,
        (socket, direct_reads): SocketControl,
        max_silence: Option<Duration>,
    ) -> Self {
        // The server's own error always crosses a Unix socket.
        let max_silence = max_silence.filter(|_| socket.peer().is_some());
        let engine = Arc::new(Mutex::new(Engine {
            connection: Some(connection),
            waker: Waker::noop().clone(),
            listener: None,
            failure: None,
            silence: Silence::new(&socket, max_silence),
        }));
        channel.lock().has_timeout = max_silence.is_some();
        let (running, task_channel) = (Running(Arc::clone(&engine)), Arc::clone(&channel));
        let task = poll_fn(move |context| running.0.lock().poll_task(context, &task_channel));
        Self {
            engine,
            channel,
            direct_reads,
            task: tokio::spawn(task).abort_handle(),
            socket,
        }
    }

    pub fn watch(&self, watchdog: Watchdog) {
        let mut engine = self.engine.lock();
        engine.silence.watchdog = Some(watchdog);
        engine.waker.wake_by_ref();
    }

    pub fn traffic(&self) -> MappedMutexGuard<'_, Traffic> {
        MutexGuard::map(self.channel.lock(), |channel| &mut channel.traffic)
    }

    pub fn state(&self) -> MappedMutexGuard<'_, SessionState> {
        MappedMutexGuard::map(self.traffic(), |traffic| &mut traffic.session)
    }

    /// Sends what is queued, and fails if the connection has ended. Does not wait.
    pub fn flush(&self) -> Result<()> {
        self.take_turn(0)
    }

    /// The same, and also reads whatever has reached the socket.
    pub fn catch_up(&self) -> Result<()> {
        self.take_turn(DIRECT_READS)
    }

    /// The server's own error, if it ended the connection with one while no request was there to get it.
    #[cold]
    pub fn explain(&self, error: Error) -> Error {
        match &self.state().fatal {
            Some(body) if error.kind() == ErrorKind::ConnectionLost => refusal(body),
            _ => error,
        }
    }

    pub fn set_listener(&self, listener: Option<UnboundedSender<Notification>>) {
        self.engine.lock().listener = listener;
    }

    fn take_turn(&self, direct_reads: u8) -> Result<()> {
        let mut engine = self.engine.lock();
        self.direct_reads.store(direct_reads, Relaxed);
        engine.turn();
        self.direct_reads.store(0, Relaxed);
        if let Some(body) = &self.state().fatal {
            return Err(FactoryError::closed().caused_by(refusal(body).to_string()));
        }
        match engine.connection {
            Some(_) => Ok(()),
            None => Err(engine.failure.take().unwrap_or_else(FactoryError::closed)),
        }
    }
}

impl Drop for Pump {
    fn drop(&mut self) {
        // With the client gone, this says goodbye.
        self.engine.lock().turn();
        self.task.abort();
    }
}

impl Engine {
    /// The body of the task, which is ready once the connection has ended.
    fn poll_task(&mut self, context: &mut Context<'_>, channel: &Mutex<Channel>) -> Poll<()> {
        self.waker.clone_from(context.waker());
        self.turn();
        let verdict = self.silence.poll(context, &channel.lock().traffic);
        match verdict {
            None => {}
            Some(Verdict::TimedOut) => {
                self.end(FactoryError::fatal("no answer within query_timeout"))
            }
            Some(Verdict::Silent) => {
                channel.lock().fail(SILENT);
                self.turn();
                self.end(FactoryError::fatal(SILENT));
            }
        }
        match self.connection {
            Some(_) => Poll::Pending,
            None => Poll::Ready(()),
        }
    }

    fn turn(&mut self) {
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
struct Running(Arc<Mutex<Engine>>);

impl Drop for Running {
    fn drop(&mut self) {
        let failure = FactoryError::transient("the connection's runtime has shut down");
        self.0.lock().end(failure);
    }
}
