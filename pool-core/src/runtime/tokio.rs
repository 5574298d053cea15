//! Following tokio runtimes as they come and go, as they do under a `static` pool in tests.

use std::sync::Weak;
use std::sync::atomic::Ordering::{Acquire, Release};

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::timer::Alarm;
use super::{Job, Spawner};
use crate::engine::Lifeline;

/// Runs every job on this one runtime, whichever runtime the borrower is on.
impl Spawner for Handle {
    fn spawn(&self, job: Job) {
        Handle::spawn(self, job);
    }
}

/// The runtimes that have used a pool, the most recent last.
#[derive(Default)]
pub(crate) struct Runtimes(Mutex<Vec<Runtime>>);

struct Runtime {
    handle: Handle,
    lifeline: Lifeline,
    /// Ends the sentinel's task when the pool is gone.
    _dismissal: oneshot::Sender<()>,
}

/// Lives in a task, so that it is dropped when its runtime shuts down.
struct Sentinel {
    lifeline: Lifeline,
    pool: Weak<dyn Alarm>,
}

impl Drop for Sentinel {
    fn drop(&mut self) {
        self.lifeline.store(false, Release);
        if let Some(pool) = self.pool.upgrade() {
            pool.runtime_ended();
        }
    }
}

impl Runtimes {
    /// Spawns on the caller's runtime, else on the last live one. With none, the job is dropped.
    pub(super) fn spawn(&self, job: Job, pool: &Weak<dyn Alarm>) {
        self.enlist(pool);
        let last_live = {
            let runtimes = self.0.lock();
            let live = runtimes.iter().rfind(|known| known.lifeline.load(Acquire));
            live.map(|runtime| runtime.handle.clone())
        };
        if let Some(handle) = last_live {
            handle.spawn(job);
        }
    }

    pub(super) fn enlist(&self, pool: &Weak<dyn Alarm>) -> Option<Lifeline> {
        let handle = Handle::try_current().ok()?;
        let id = handle.id();
        let mut runtimes = self.0.lock();
        if let Some(place) = runtimes.iter().rposition(|known| known.handle.id() == id) {
            runtimes[place..].rotate_left(1);
            return runtimes.last().map(|known| known.lifeline.clone());
        }

        let ended: Vec<_> = runtimes
            .extract_if(.., |known| !known.lifeline.load(Acquire))
            .collect();
        let lifeline = Lifeline::new(true.into());
        let (_dismissal, dismissed) = oneshot::channel();
        runtimes.push(Runtime {
            handle: handle.clone(),
            lifeline: lifeline.clone(),
            _dismissal,
        });
        // A runtime that is shutting down drops the sentinel at once, and that comes back here.
        drop(runtimes);
        drop(ended);

        let sentinel = Sentinel {
            lifeline: lifeline.clone(),
            pool: Weak::clone(pool),
        };
        handle.spawn(async move {
            let _sentinel = sentinel;
            dismissed.await.ok();
        });
        Some(lifeline)
    }
}
