//! Publishes a pool's statistics through the `metrics` facade, under OpenTelemetry's names for a
//! connection pool. It reads them once a second on the timer thread, so a borrow pays nothing.

use std::sync::{Arc, Weak};
use std::time::Duration;

use metrics::{Label, Unit, counter, gauge, histogram};
use metrics::{describe_counter, describe_gauge, describe_histogram};

use super::clock::Clock;
use super::panics::ignore_panic;
use super::timer::Alarm;
use super::whole_pool::WholePool;
use crate::lock::Mutex;
use crate::stats::{Histogram, PoolStats};
use crate::time::{NEVER, Nanos, SECOND};

const PERIOD: Nanos = SECOND;

/// A histogram is scaled down to this many samples in a period. Recorders take samples one at a
/// time, so more would make the timer miss deadlines.
const MAX_SAMPLES: u64 = 50_000;

pub(super) struct Publisher {
    clock: Clock,
    min_idle: usize,
    alarm: Weak<dyn Alarm>,
    /// `None` before the start and after the stop.
    running: Mutex<Option<Running>>,
}

struct Running {
    pool: Weak<dyn WholePool>,
    due: Nanos,
    published: PoolStats,
}

impl Publisher {
    pub fn new(clock: &Clock, min_idle: usize) -> Arc<Self> {
        Arc::new_cyclic(|this: &Weak<Self>| Self {
            clock: clock.clone(),
            min_idle,
            alarm: this.clone(),
            running: Mutex::new(None),
        })
    }

    pub fn start(&self, pool: Weak<dyn WholePool>) {
        let mut running = self.running.lock();
        let running = running.insert(Running {
            pool,
            due: NEVER,
            published: PoolStats::default(),
        });
        self.schedule(running, self.clock.mono());
    }

    /// Publishes for the last time, with the gauges at zero.
    pub fn stop(&self) {
        let running = self.running.lock().take();
        if let Some(mut running) = running {
            self.schedule(&mut running, NEVER);
            ignore_panic(|| self.publish(&mut running));
        }
    }

    fn schedule(&self, running: &mut Running, due: Nanos) {
        let was_due = std::mem::replace(&mut running.due, due);
        // If the thread cannot start, the alarm stays set for when the pool starts it.
        self.clock.timer.reschedule(&self.alarm, was_due, due).ok();
    }

    fn publish(&self, running: &mut Running) {
        let Some(pool) = running.pool.upgrade() else {
            return;
        };
        let before = std::mem::replace(&mut running.published, pool.stats());
        let now = &running.published;
        let labels = Labels(&now.name);
        publish_gauges(now, self.min_idle, labels);
        publish_counters(now, &before, labels);
        publish_histograms(now, &before, labels);
    }
}

impl Alarm for Publisher {
    fn fire(&self) {
        // The pool is dropped after the lock, because its last reference runs the factory's `Drop`.
        let _pool;
        let mut running = self.running.lock();
        if let Some(running) = &mut *running {
            _pool = running.pool.upgrade();
            self.schedule(running, self.clock.mono() + PERIOD);
            self.publish(running);
        }
    }
}

/// The pool's name.
#[derive(Clone, Copy)]
struct Labels<'a>(&'a str);

impl Labels<'_> {
    fn and(self, other: Option<(&'static str, &'static str)>) -> Vec<Label> {
        let name = Label::new("db.client.connection.pool.name", self.0.to_owned());
        let other = other.map(|(key, value)| Label::new(key, value));
        [name].into_iter().chain(other).collect()
    }
}

#[rustfmt::skip]
fn publish_gauges(now: &PoolStats, min_idle: usize, labels: Labels<'_>) {
    let state = |state| Some(("db.client.connection.state", state));
    let used = now.total() - now.idle - now.creating;
    for (name, label, value, help) in [
        ("db.client.connection.count", state("idle"), now.idle, "Objects in each state."),
        ("db.client.connection.count", state("used"), used, "Objects in each state."),
        ("db.client.connection.max", None, now.max_active, "The cap on all objects."),
        ("db.client.connection.idle.max", None, now.max_active, "The cap on idle objects."),
        ("db.client.connection.idle.min", None, min_idle, "Idle objects that eviction leaves."),
        ("db.client.connection.pending_requests", None, now.waiting, "Borrowers that wait."),
        ("pool.creating", None, now.creating, "Creates in flight."),
        ("pool.written_off", None, now.written_off, "Overdue calls and reclaimed loans."),
    ] {
        describe_gauge!(name, help);
        gauge!(name, labels.and(label)).set(if now.closed { 0.0 } else { value as f64 });
    }
}

#[rustfmt::skip]
fn publish_counters(now: &PoolStats, before: &PoolStats, labels: Labels<'_>) {
    let add = |name: &'static str, label, more, help: &'static str| {
        describe_counter!(name, help);
        counter!(name, labels.and(label)).increment(more);
    };
    let count = |name, of: fn(&PoolStats) -> u64, help| add(name, None, of(now) - of(before), help);
    count("db.client.connection.timeouts", |s| s.timeouts, "Borrows that reached their deadline.");
    count("pool.borrows", |s| s.borrows, "Loans begun.");
    count("pool.refusals", |s| s.refusals, "Borrows turned away before their deadline.");
    count("pool.creates", |s| s.created, "Objects created.");
    count("pool.create_errors", |s| s.create_errors, "Creates that failed or timed out.");
    count("pool.validations", |s| s.validations, "Validations started.");
    count("pool.resets", |s| s.resets, "Resets started.");
    count("pool.fatal_errors", |s| s.fatal_errors, "Errors that put all objects under suspicion.");
    count("pool.overdue_calls", |s| s.overdue_calls, "Factory calls that outlasted their timeout.");
    count("pool.abandoned", |s| s.abandoned, "Loans that outlasted remove_abandoned_timeout.");
    for ((reason, count), (_, before)) in now.destroyed.iter().zip(before.destroyed.iter()) {
        add("pool.destroys", Some(("reason", reason)), count - before, "Objects destroyed.");
    }
}

#[rustfmt::skip]
fn publish_histograms(now: &PoolStats, before: &PoolStats, labels: Labels<'_>) {
    let new = |of: fn(&PoolStats) -> &Histogram| of(now).samples_since(of(before));
    // OpenTelemetry's wait time counts every borrow, and ours only those that had to wait.
    let unwaited = |s: &PoolStats| (s.borrows + s.timeouts) as i64 - s.wait_time.count as i64;
    let mut waits = new(|s| &s.wait_time);
    waits.push((Duration::ZERO, (unwaited(now) - unwaited(before)).max(0) as u64));
    for (name, samples, help) in [
        ("db.client.connection.wait_time", waits, "The time that each borrow waited."),
        ("db.client.connection.use_time", new(|s| &s.hold_time), "The length of each loan."),
        ("db.client.connection.create_time", new(|s| &s.create_time), "The length of each create."),
    ] {
        describe_histogram!(name, Unit::Seconds, help);
        let histogram = histogram!(name, labels.and(None));
        let all = samples.iter().map(|&(_, count)| count).sum::<u64>();
        let share = (MAX_SAMPLES as f64 / all as f64).min(1.0);
        for (value, count) in samples {
            histogram.record_many(value, (count as f64 * share).ceil() as usize);
        }
    }
}
