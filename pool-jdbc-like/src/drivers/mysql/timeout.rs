//! When to stop waiting for a reply.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use futures_util::task::AtomicWaker;
use tokio::time::sleep;

use crate::session::Watchdog;

/// Counts wake-ups as a measure of progress. mysql_async reports none, but is woken when bytes
/// move.
#[derive(Default)]
struct WakeCounter {
    count: AtomicU64,
    task: AtomicWaker,
}

impl Wake for WakeCounter {
    fn wake(self: Arc<Self>) {
        self.count.fetch_add(1, Relaxed);
        self.task.wake();
    }
}

/// Applies the query timeout and the watchdog to a wait for the server.
#[derive(Default)]
pub struct ReplyTimer {
    pub watchdog: Option<Watchdog>,
    wakes: Arc<WakeCounter>,
    /// A call is waiting for its reply. The pool's interrupter reads this from another thread.
    pub is_waiting: Arc<AtomicBool>,
}

pub enum NoReply {
    TimedOut(Duration),
    Silent,
}

impl ReplyTimer {
    /// Runs the work, unless it takes longer than the limit or the connection goes silent.
    #[inline(always)]
    pub fn wait<T>(
        &mut self,
        mut work: Pin<&mut impl Future<Output = T>>,
        limit: Option<Duration>,
    ) -> impl Future<Output = Result<T, NoReply>> {
        let (mut alarm, mut counts_wakes) = (None, false);
        poll_fn(move |context| {
            let polled = if counts_wakes {
                self.wakes.task.register(context.waker());
                let counter = Waker::from(Arc::clone(&self.wakes));
                work.as_mut().poll(&mut Context::from_waker(&counter))
            } else {
                work.as_mut().poll(context)
            };
            self.is_waiting.store(polled.is_pending(), Relaxed);
            if polled.is_ready() {
                return polled.map(Ok);
            }
            if let Some(limit) = limit
                && alarm
                    .get_or_insert_with(|| Box::pin(sleep(limit)))
                    .as_mut()
                    .poll(context)
                    .is_ready()
            {
                return Poll::Ready(Err(NoReply::TimedOut(limit)));
            }
            self.poll_watchdog(context, &mut counts_wakes)
                .map(|()| Err(NoReply::Silent))
        })
    }

    /// Counting wake-ups has a cost, so it starts only once a wait has lasted to the watchdog's
    /// next tick. Until then each poll counts as progress.
    fn poll_watchdog(&mut self, context: &mut Context<'_>, counts_wakes: &mut bool) -> Poll<()> {
        let Some(watchdog) = &mut self.watchdog else {
            return Poll::Pending;
        };
        let step = u64::from(!*counts_wakes);
        let progress = self.wakes.count.fetch_add(step, Relaxed) + step;
        let verdict = watchdog.poll(context, Some(progress), Duration::ZERO);
        if watchdog.is_alert() && !std::mem::replace(counts_wakes, true) {
            context.waker().wake_by_ref();
        }
        verdict
    }
}
