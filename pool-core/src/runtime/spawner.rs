//! How a pool hands its jobs to an executor.

use std::pin::Pin;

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
