//! Detects that a pool has been inherited by a forked child.
//!
//! After `fork()` the child has a copy of the pool, but none of its threads, and perhaps a lock that
//! one of them held. Its sockets are still the parent's. So the child takes none of the pool's locks,
//! runs none of the factory's code, and leaks whatever it would have dropped.

use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll};

use super::spawner::Job;
use crate::error::PoolError;

/// The process that a pool belongs to.
#[derive(Clone)]
pub(crate) struct Process(forkguard::Guard);

impl Process {
    pub fn current() -> Self {
        Self(forkguard::new())
    }

    /// Whether the caller is in a descendant of this process. It costs one relaxed load.
    #[inline(always)]
    pub fn is_forked(&self) -> bool {
        // A guard reports each fork only once, so this asks a copy.
        self.0.clone().detected_fork()
    }

    pub fn check(&self) -> Result<(), PoolError> {
        match self.is_forked() {
            true => Err(PoolError::Forked),
            false => Ok(()),
        }
    }

    /// Stops a job from running in a child, which may poll or drop the executor that it inherits.
    pub fn guard_job(&self, job: Job) -> Job {
        let (process, job) = (self.clone(), Some(job));
        Box::pin(GuardedJob { process, job })
    }
}

struct GuardedJob {
    process: Process,
    job: Option<Job>,
}

impl Future for GuardedJob {
    type Output = ();

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        let Self { process, job } = self.get_mut();
        match job {
            Some(job) if !process.is_forked() => job.as_mut().poll(context),
            _ => Poll::Ready(()),
        }
    }
}

impl Drop for GuardedJob {
    fn drop(&mut self) {
        if self.process.is_forked() {
            mem::forget(self.job.take());
        }
    }
}
