//! When to stop waiting for a reply.

use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use pool_net::socket::SocketHandle;
use tokio::time::sleep;

use super::channel::Traffic;
use crate::session::{Activity, BoxFuture, Monitored, Watchdog};

/// The slowest that a request is taken to travel, in bytes a second. The server waits for all of it.
const MIN_UPLOAD_RATE: u64 = 64 * 1024;

pub enum Verdict {
    TimedOut,
    Silent,
}

pub struct Silence {
    socket: SocketHandle,
    watchdog: Option<Watchdog>,
    /// The server enforces the query timeout, but its error cannot cross a dead network.
    limit: Option<Duration>,
    /// With the progress at which it was set.
    alarm: Option<(u64, BoxFuture<'static, ()>)>,
}

impl Silence {
    pub fn new(socket: &SocketHandle, limit: Option<Duration>) -> Self {
        Self {
            socket: socket.clone(),
            watchdog: None,
            limit,
            alarm: None,
        }
    }

    pub fn watch(&mut self, watchdog: Watchdog) {
        self.watchdog = Some(watchdog);
    }

    pub fn poll(&mut self, context: &mut Context<'_>, traffic: &Traffic) -> Poll<Verdict> {
        let progress = traffic.awaits_server().then_some(traffic.progress);
        self.alarm.take_if(|(since, _)| Some(*since) != progress);
        if let (Some(limit), Some(progress)) = (self.limit, progress) {
            let new = || {
                (
                    progress,
                    Box::pin(overdue(
                        limit,
                        self.watchdog.as_ref().map(|it| it.connection.clone()),
                        traffic.session.may_outlast_limit,
                    )) as _,
                )
            };
            if self
                .alarm
                .get_or_insert_with(new)
                .1
                .as_mut()
                .poll(context)
                .is_ready()
            {
                return Poll::Ready(Verdict::TimedOut);
            }
        }
        let allowance = Duration::from_secs(traffic.unanswered_bytes / MIN_UPLOAD_RATE);
        match self
            .watchdog
            .as_mut()
            .map(|it| it.poll(context, progress, allowance))
        {
            // The reply may be there, for a caller that is busy elsewhere.
            Some(Poll::Ready(())) if self.socket.is_silent() => Poll::Ready(Verdict::Silent),
            _ => Poll::Pending,
        }
    }
}

/// The server may have been told another limit. If it cannot be asked, `may_outlast` decides.
async fn overdue(limit: Duration, monitored: Option<Monitored>, may_outlast: bool) {
    sleep(limit).await;
    let Some(connection) = monitored.filter(|it| it.session.is_some()) else {
        return;
    };
    let (activity, _) = connection.activity(Instant::now()).await;
    if activity == Activity::Working || activity == Activity::Unknown && may_outlast {
        // From here on it is the watchdog's.
        std::future::pending().await
    }
}
