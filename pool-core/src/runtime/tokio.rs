//! Following tokio runtimes as they come and go, as they do under a `static` pool in tests.

use std::sync::Weak;
use std::sync::atomic::Ordering::{Acquire, Release};

use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::spawner::{Job, Spawner};
use super::whole_pool::{RuntimeAlive, WholePool};
use crate::lock::Mutex;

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
    is_alive: RuntimeAlive,
    /// Dropping this with the pool ends the task that holds the [`ShutdownGuard`].
    _cancel: oneshot::Sender<()>,
}

/// A task holds this, so that it is dropped when its runtime shuts down.
struct ShutdownGuard {
    is_alive: RuntimeAlive,
    pool: Weak<dyn WholePool>,
}

impl Drop for ShutdownGuard {
    fn drop(&mut self) {
        self.is_alive.store(false, Release);
        if let Some(pool) = self.pool.upgrade() {
            pool.runtime_ended();
        }
    }
}

impl Runtimes {
    /// Spawns on the caller's runtime, else on the last live one. With none, the job is dropped.
    pub(super) fn spawn(&self, job: Job, pool: &Weak<dyn WholePool>) {
        let current = self.current(pool).filter(|(_, alive)| alive.load(Acquire));
        let last_live = current.map(|(handle, _)| handle).or_else(|| {
            let runtimes = self.0.lock();
            let live = runtimes.iter().rfind(|known| known.is_alive.load(Acquire));
            live.map(|runtime| runtime.handle.clone())
        });
        if let Some(handle) = last_live {
            handle.spawn(job);
        }
    }

    /// Makes the caller's runtime the most recent. A return must not call this, because a caller
    /// that only drops a guard may never drive its runtime again.
    pub(super) fn register(&self, pool: &Weak<dyn WholePool>) -> Option<RuntimeAlive> {
        let (handle, is_alive) = self.current(pool)?;
        let (id, mut runtimes) = (handle.id(), self.0.lock());
        if let Some(place) = runtimes.iter().rposition(|it| it.handle.id() == id) {
            runtimes[place..].rotate_left(1);
        }
        Some(is_alive)
    }

    /// The caller's runtime, which is watched from now on.
    fn current(&self, pool: &Weak<dyn WholePool>) -> Option<(Handle, RuntimeAlive)> {
        let handle = Handle::try_current().ok()?;
        let (id, mut runtimes) = (handle.id(), self.0.lock());
        if let Some(known) = runtimes.iter().rfind(|it| it.handle.id() == id) {
            return Some((handle, known.is_alive.clone()));
        }

        let ended: Vec<_> = runtimes
            .extract_if(.., |known| !known.is_alive.load(Acquire))
            .collect();
        let is_alive = RuntimeAlive::new(true.into());
        let (_cancel, cancelled) = oneshot::channel();
        let runtime = Runtime {
            handle: handle.clone(),
            is_alive: is_alive.clone(),
            _cancel,
        };
        runtimes.insert(0, runtime);
        // A runtime that is shutting down drops the guard at once, which takes this lock again.
        drop(runtimes);
        drop(ended);

        let guard = ShutdownGuard {
            is_alive: is_alive.clone(),
            pool: Weak::clone(pool),
        };
        handle.spawn(async move {
            let _guard = guard;
            cancelled.await.ok();
        });
        Some((handle, is_alive))
    }
}
