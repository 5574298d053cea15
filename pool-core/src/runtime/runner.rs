//! Where jobs run.

use std::pin::Pin;

use super::workers::Workers;
use crate::engine::RuntimeAlive;

/// One call to a factory, to be run to completion in the background. It is safe to drop one.
pub type Job = Pin<Box<dyn Future<Output = ()> + Send>>;

/// Runs an [`AsyncPool`](crate::AsyncPool)'s jobs on an executor. That is all that a pool needs
/// from one: it keeps its own time.
///
/// Any `Fn(Job)` is a spawner, such as `|job| smol::spawn(job).detach()`. With the `tokio` feature,
/// so is a runtime's `Handle`.
pub trait Spawner: Send + Sync + 'static {
    /// Starts the job and returns at once. It is called from any thread, also from outside the
    /// executor.
    fn spawn(&self, job: Job);
}

impl<F: Fn(Job) + Send + Sync + 'static> Spawner for F {
    fn spawn(&self, job: Job) {
        self(job);
    }
}

pub(crate) enum Runner {
    Threads(Workers),
    Spawner(Box<dyn Spawner>),
    #[cfg(feature = "tokio")]
    Tokio(super::tokio::Runtimes),
}

impl Runner {
    pub fn threads() -> Self {
        Self::Threads(Workers::default())
    }

    #[cfg(feature = "tokio")]
    pub fn tokio() -> Self {
        Self::Tokio(Default::default())
    }
}

impl<T> super::PoolInner<T> {
    pub fn has_workers(&self) -> bool {
        matches!(*self.runner, Runner::Threads(_))
    }

    pub(super) fn spawn(&self, job: Job) {
        match &*self.runner {
            Runner::Threads(workers) => workers.spawn(job),
            Runner::Spawner(spawner) => spawner.spawn(self.process.guard_job(job)),
            #[cfg(feature = "tokio")]
            Runner::Tokio(runtimes) => runtimes.spawn(self.process.guard_job(job), &self.whole),
        }
    }

    /// Makes the caller's runtime, if the pool follows runtimes, the one for jobs that start
    /// outside any. Returns its lifeline.
    pub(super) fn register_runtime(&self) -> Option<RuntimeAlive> {
        match &*self.runner {
            #[cfg(feature = "tokio")]
            Runner::Tokio(runtimes) => runtimes.register(&self.whole),
            _ => None,
        }
    }
}
