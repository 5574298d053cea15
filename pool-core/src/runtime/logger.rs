//! The pool's log lines. Text from users and factories goes in fields, where it is escaped.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tracing::{debug, info, warn};

use crate::engine::Event;
use crate::lock::Mutex;
use crate::stats::PoolStats;
use crate::time::{Nanos, SECOND};

/// An outage repeats its events, so each kind is logged once in this time, with a count.
const THROTTLE_PERIOD: Nanos = 10 * SECOND;

pub(super) struct Logger {
    pub name: Arc<str>,
    throttles: [Mutex<Throttle>; 5],
}

#[derive(Default)]
struct Throttle {
    muted_until: Nanos,
    suppressed: u64,
}

impl Logger {
    pub fn new(name: Arc<str>) -> Self {
        let throttles = Default::default();
        Self { name, throttles }
    }

    pub fn event(&self, event: &Event, now: Nanos) {
        let pool = &*self.name;
        let Some(suppressed) = self.admit(event, now) else {
            return;
        };
        match event {
            Event::CreateFailed { cause, in_a_row } => {
                let error = cause.to_string();
                warn!(pool, error, in_a_row, suppressed, "create failed");
            }
            Event::CreateRecovered => info!(pool, suppressed, "create works again"),
            Event::Rejected { reason, cause } => {
                let error = cause.to_string();
                debug!(pool, error, ?reason, suppressed, "destroying an object");
            }
            Event::Fatal { cause } => {
                let error = cause.to_string();
                warn!(pool, error, suppressed, "fatal error: checking all objects");
            }
            Event::Overdue { kind, after } => {
                warn!(pool, call = ?kind, ?after, suppressed, "factory call timed out");
            }
            Event::Abandoned { site, held } => warn!(pool, %site, ?held, "abandoned loan"),
        }
    }

    /// This is Druid's `LogStatsThread`, except that logging does not reset the counters.
    pub fn stats(&self, stats: &PoolStats) {
        info!(
            pool = &*self.name,
            max_active = stats.max_active,
            active = stats.active,
            idle = stats.idle,
            waiting = stats.waiting,
            written_off = stats.written_off,
            active_peak = stats.active_peak.value,
            waiting_peak = stats.waiting_peak.value,
            borrows = stats.borrows,
            timeouts = stats.timeouts,
            refusals = stats.refusals,
            created = stats.created,
            create_errors = stats.create_errors,
            destroyed = stats.destroyed.total(),
            validations = stats.validations,
            resets = stats.resets,
            abandoned = stats.abandoned,
            waits = stats.wait_time.count,
            wait_p99 = ?stats.wait_time.quantile(0.99),
            hold_p99 = ?stats.hold_time.quantile(0.99),
            "pool statistics",
        );
    }

    /// Returns how many events of this kind were suppressed, or `None` to suppress this one too.
    fn admit(&self, event: &Event, now: Nanos) -> Option<u64> {
        let kind = match event {
            Event::CreateFailed { .. } => 0,
            Event::CreateRecovered => 1,
            Event::Rejected { .. } => 2,
            Event::Fatal { .. } => 3,
            Event::Overdue { .. } => 4,
            Event::Abandoned { .. } => return Some(0),
        };
        let mut throttle = self.throttles[kind].lock();
        if now < throttle.muted_until {
            throttle.suppressed += 1;
            return None;
        }
        throttle.muted_until = now.saturating_add(THROTTLE_PERIOD);
        Some(std::mem::take(&mut throttle.suppressed))
    }
}

/// The name of a new pool: the configured one, or else `pool-1`, `pool-2`...
pub(super) fn name_or_number(name: &str) -> Arc<str> {
    static UNNAMED: AtomicUsize = AtomicUsize::new(1);
    match name {
        "" => format!("pool-{}", UNNAMED.fetch_add(1, Relaxed)).into(),
        name => name.into(),
    }
}
