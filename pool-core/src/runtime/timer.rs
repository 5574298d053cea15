//! The thread that keeps every deadline, and does the work of Druid's destroyer and stats logger.
//! It runs only while an alarm is set, and needs no async runtime.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Weak};
use std::time::Instant;
use std::{io, thread};

use super::panics::ignore_panic;
use crate::lock::{Mutex, wait};
use crate::time::{NEVER, Nanos, between, nanos};

pub(super) trait Alarm: Send + Sync {
    fn fire(&self);
}

pub(super) struct Timer {
    /// The start of the system clock. A manual clock has none, and fires the alarms itself.
    origin: Option<Instant>,
    schedule: Mutex<Schedule>,
    changed: Condvar,
}

#[derive(Default)]
struct Schedule {
    /// The key is the due time and the alarm's address.
    alarms: BTreeMap<(Nanos, usize), Weak<dyn Alarm>>,
    has_thread: bool,
    /// When the thread will look at the alarms again without being told.
    wakes_at: Nanos,
}

impl Timer {
    pub fn new(origin: Option<Instant>) -> Self {
        Self {
            origin,
            schedule: Mutex::default(),
            changed: Condvar::new(),
        }
    }

    /// Moves an alarm. Either time may be [`NEVER`].
    pub fn reschedule(
        self: &Arc<Self>,
        alarm: &Weak<dyn Alarm>,
        from: Nanos,
        to: Nanos,
    ) -> io::Result<()> {
        let address = alarm.as_ptr().addr();
        let mut schedule = self.schedule.lock();
        schedule.alarms.remove(&(from, address));
        if to != NEVER {
            schedule.alarms.insert((to, address), Weak::clone(alarm));
        }
        if schedule.has_thread {
            if to < schedule.wakes_at || schedule.alarms.is_empty() {
                self.changed.notify_one();
            }
        } else if let Some(origin) = self.origin.filter(|_| to != NEVER) {
            let timer = Arc::clone(self);
            let builder = thread::Builder::new().name("pool-timer".into());
            builder.spawn(move || timer.run(origin))?;
            schedule.has_thread = true;
        }
        Ok(())
    }

    /// Fires the earliest alarm, and returns false instead if none is due.
    pub fn fire_next(&self, now: Nanos) -> bool {
        let mut schedule = self.schedule.lock();
        let Some(first) = schedule.alarms.first_entry().filter(|it| it.key().0 <= now) else {
            return false;
        };
        let due = first.remove();
        drop(schedule);
        if let Some(alarm) = due.upgrade() {
            // This may drop the pool's last reference, and the factory's `Drop` may panic.
            ignore_panic(move || alarm.fire());
        }
        true
    }

    fn run(&self, origin: Instant) {
        let mut schedule = self.schedule.lock();
        while let Some((&(next, _), _)) = schedule.alarms.first_key_value() {
            let now = nanos(origin.elapsed());
            if next <= now {
                drop(schedule);
                self.fire_next(now);
                schedule = self.schedule.lock();
            } else {
                schedule.wakes_at = next;
                (schedule, _) = wait(&self.changed, schedule, between(now, next));
            }
        }
        schedule.has_thread = false;
    }
}
