//! When to stop waiting for a reply.

use std::task::Context;
use std::time::{Duration, Instant};

use pool_net::socket::SocketHandle;
use tokio::time::sleep;

use super::channel::Traffic;
use crate::session::{Activity, BoxFuture, Monitored, Watchdog};

/// A large request gets extra time at this rate, in bytes a second, because the server is silent
/// until it has all of it.
const MIN_UPLOAD_RATE: u64 = 64 * 1024;

pub enum Expiry {
    /// No byte has moved for longer than the query timeout.
    TimedOut,
    /// The watchdog has given up on the server.
    Silent,
}

pub struct ReplyTimer {
    socket: SocketHandle,
    pub watchdog: Option<Watchdog>,
    /// The server enforces the query timeout, but its error cannot cross a dead network.
    limit: Option<Duration>,
    /// The running timer, and the channel's progress when it started. Any progress restarts it.
    alarm: Option<(u64, BoxFuture<'static, ()>)>,
}

impl ReplyTimer {
    pub fn new(socket: &SocketHandle, limit: Option<Duration>) -> Self {
        Self {
            socket: socket.clone(),
            watchdog: None,
            limit,
            alarm: None,
        }
    }

    /// `None` means that the wait goes on, and that the task is woken when that may change.
    pub fn poll(&mut self, context: &mut Context<'_>, traffic: &Traffic) -> Option<Expiry> {
        let progress = traffic.awaits_server().then_some(traffic.progress);
        self.alarm.take_if(|(since, _)| Some(*since) != progress);
        if let (Some(limit), Some(progress)) = (self.limit, progress) {
            let (_, alarm) = self.alarm.get_or_insert_with(|| {
                let monitored = self.watchdog.as_ref().map(|it| it.connection.clone());
                let may_outlast = traffic.state.may_outlast_limit;
                (progress, Box::pin(overdue(limit, monitored, may_outlast)))
            });
            if alarm.as_mut().poll(context).is_ready() {
                return Some(Expiry::TimedOut);
            }
        }
        let allowance = Duration::from_secs(traffic.unanswered_bytes / MIN_UPLOAD_RATE);
        let has_given_up = self.watchdog.as_mut()?.poll(context, progress, allowance);
        // The reply may be there, for a caller that is busy elsewhere.
        (has_given_up.is_ready() && self.socket.is_silent()).then_some(Expiry::Silent)
    }
}

/// Ends when the reply is overdue. A borrower may have raised the server's limit, so the monitor is
/// asked whether the session is working. If it cannot tell, `may_outlast` decides.
async fn overdue(limit: Duration, monitored: Option<Monitored>, may_outlast: bool) {
    sleep(limit).await;
    let Some(connection) = monitored.filter(|it| it.session.is_some()) else {
        return;
    };
    let (activity, _) = connection.activity(Instant::now()).await;
    if activity == Activity::Working || activity == Activity::Unknown && may_outlast {
        // From here on, only the watchdog ends the wait.
        std::future::pending().await
    }
}
