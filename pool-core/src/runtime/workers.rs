//! The threads that run a blocking factory's calls: started on demand, ended when idle.
//!
//! Any job may hang, so none is left queued behind a running one. But only one worker is woken at a
//! time, and it wakes the next, so a burst of quick jobs is done by a few threads.

use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Condvar, MutexGuard};
use std::task::{Context, Waker};
use std::thread;
use std::time::Duration;

use super::block_on::spin_until;
use super::panics::ignore_panic;
use super::spawner::Job;
use crate::lock::{Mutex, wait};

/// How long an idle worker waits for another job, and how many may do so.
const IDLE_TIMEOUT: Duration = Duration::from_millis(250);
const MAX_ASLEEP: usize = 16;

#[derive(Default)]
pub(crate) struct Workers(Arc<WorkerPool>);

#[derive(Default)]
struct WorkerPool {
    queue: Mutex<Queue>,
    /// A spinning worker reads this instead of taking the lock.
    has_jobs: AtomicBool,
    wake: Condvar,
}

#[derive(Default)]
struct Queue {
    jobs: VecDeque<Job>,
    /// Workers that will look at the queue before they sleep.
    searching: usize,
    asleep: usize,
    is_shut_down: bool,
}

impl Workers {
    pub(super) fn spawn(&self, job: Job) {
        let mut queue = self.0.queue.lock();
        queue.jobs.push_back(job);
        self.0.wake_worker(queue);
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.0.queue.lock().is_shut_down = true;
        self.0.wake.notify_all();
    }
}

impl WorkerPool {
    /// Makes sure that some worker will look at the queued jobs.
    fn wake_worker(self: &Arc<Self>, mut queue: MutexGuard<'_, Queue>) {
        self.has_jobs.store(!queue.jobs.is_empty(), Relaxed);
        if queue.jobs.is_empty() || queue.searching > 0 {
            return;
        }
        if queue.asleep > 0 {
            self.wake.notify_one();
            return;
        }
        queue.searching += 1;
        drop(queue);
        let workers = Arc::clone(self);
        let builder = thread::Builder::new().name("pool-worker".into());
        if let Err(error) = builder.spawn(move || workers.work()) {
            // The job stays queued under its timeout, and the next one tries again.
            self.queue.lock().searching -= 1;
            tracing::error!(%error, "could not start a worker thread");
        }
    }

    fn work(self: Arc<Self>) {
        while let Some(mut job) = self.next_job() {
            // A blocking job finishes in its first poll.
            ignore_panic(move || job.as_mut().poll(&mut Context::from_waker(Waker::noop())));
            self.queue.lock().searching += 1;
            // With test_on_borrow the next job is a moment away, and a wake-up costs more.
            spin_until(|| self.has_jobs.load(Relaxed));
        }
    }

    fn next_job(self: &Arc<Self>) -> Option<Job> {
        let mut queue = self.queue.lock();
        queue.searching -= 1;
        let mut has_timed_out = false;
        loop {
            if let Some(job) = queue.jobs.pop_front() {
                self.wake_worker(queue);
                return Some(job);
            }
            if has_timed_out || queue.is_shut_down || queue.asleep == MAX_ASLEEP {
                return None;
            }
            queue.asleep += 1;
            (queue, has_timed_out) = wait(&self.wake, queue, IDLE_TIMEOUT);
            queue.asleep -= 1;
        }
    }
}
