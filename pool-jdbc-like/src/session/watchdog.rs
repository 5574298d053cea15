//! Giving up a connection whose reply will never come.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use tokio::time::{Sleep, sleep, sleep_until};

use super::BoxFuture;
use super::monitor::{Activity, Monitored};

/// The server is asked about a wait that has spanned two of these ticks without progress.
const TICK: Duration = Duration::from_secs(2);
/// The time between two questions about a statement that the server is working on.
const RECHECK_INTERVAL: Duration = Duration::from_secs(5);

pub const SILENT: &str = "the connection has gone silent: the server is not working on the \
                          statement, or cannot be reached";

/// Tells when a reply will never come, by asking the server over a spare connection.
///
/// One timer runs for as long as the connection lives, so a statement does not pay for setting one.
pub struct Watchdog {
    pub(crate) connection: Monitored,
    tick: Pin<Box<Sleep>>,
    /// The progress of the wait that the last tick met.
    marked: Option<u64>,
    inquiry: parking_lot::Mutex<Option<BoxFuture<'static, ()>>>,
}

impl Watchdog {
    pub(super) fn new(connection: Monitored) -> Self {
        Self {
            connection,
            tick: Box::pin(sleep(TICK)),
            marked: None,
            inquiry: None.into(),
        }
    }

    /// Whether the present wait has met a tick, so that its progress matters.
    pub(crate) fn is_alert(&self) -> bool {
        self.marked.is_some()
    }

    /// Ready when the connection should be given up. `progress` is a number that changes whenever
    /// bytes move, or `None` unless a reply is awaited. `allowance` is how long the request may take
    /// to reach the server.
    #[inline]
    pub fn poll(
        &mut self,
        context: &mut Context<'_>,
        progress: Option<u64>,
        allowance: Duration,
    ) -> Poll<()> {
        let inquiry = self.inquiry.get_mut();
        if self
            .marked
            .take_if(|marked| Some(*marked) != progress)
            .is_some()
        {
            *inquiry = None;
        }
        // A blocking stream looks for a row that has arrived before it enters its runtime.
        while self.tick.as_mut().poll(context).is_ready() && Handle::try_current().is_ok() {
            self.tick.as_mut().reset((Instant::now() + TICK).into());
            if std::mem::replace(&mut self.marked, progress).is_some() && inquiry.is_none() {
                *inquiry = Some(Box::pin(until_stopped(self.connection.clone(), allowance)));
            }
        }
        let is_silent = |it: &mut BoxFuture<'_, ()>| {
            Handle::try_current().is_ok() && it.as_mut().poll(context).is_ready()
        };
        match inquiry.take_if(is_silent) {
            Some(_) => Poll::Ready(()),
            None => Poll::Pending,
        }
    }
}

/// It takes two answers, since the reply may have been on its way at the first.
async fn until_stopped(connection: Monitored, allowance: Duration) {
    let mut since = Instant::now() + allowance - TICK;
    sleep(allowance).await;
    let mut had_stopped = false;
    loop {
        let (activity, time) = connection.activity(since).await;
        let has_stopped = activity == Activity::Stopped;
        if has_stopped && had_stopped {
            return;
        }
        (had_stopped, since) = (
            has_stopped,
            time + if has_stopped { TICK } else { RECHECK_INTERVAL },
        );
        sleep_until(since.into()).await;
    }
}
