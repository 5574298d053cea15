//! Sends a deferred wipe when no request comes to carry it.
//!
//! A wipe may free locks that other sessions wait for, and nothing polls an idle blocking
//! connection. So each pool runs a thread for as long as it has such wipes.

use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::drivers::postgres::protocol::channel::Channel;

/// How long a wipe waits for a request.
const DELAY: Duration = Duration::from_millis(1);
/// How long the thread waits for more work before it ends.
const LINGER: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct WipeTimer {
    /// The channels to flush, or `None` while no thread runs.
    queue: Mutex<Option<Vec<Weak<Mutex<Channel>>>>>,
    has_work: Condvar,
}

impl WipeTimer {
    pub fn schedule(self: &Arc<Self>, channel: &Arc<Mutex<Channel>>) {
        let mut queue = self.queue.lock();
        if queue.is_none() {
            let this = Arc::clone(self);
            let thread = thread::Builder::new().name("pool-flusher".into());
            if thread.spawn(move || this.run()).is_err() {
                return channel.lock().flush_wipe();
            }
        }
        queue.get_or_insert_default().push(Arc::downgrade(channel));
        self.has_work.notify_one();
    }

    fn run(&self) {
        while self.wait_for_work() {
            thread::sleep(DELAY);
            let channels = self.queue.lock().replace(Vec::new()).unwrap_or_default();
            for channel in channels.iter().filter_map(Weak::upgrade) {
                channel.lock().flush_wipe();
            }
        }
    }

    fn wait_for_work(&self) -> bool {
        let mut queue = self.queue.lock();
        let is_empty = |queue: &mut Option<Vec<_>>| queue.as_ref().is_none_or(Vec::is_empty);
        self.has_work.wait_while_for(&mut queue, is_empty, LINGER);
        queue.take_if(|it| it.is_empty()).is_none()
    }
}
