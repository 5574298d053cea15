//! The statistics of a whole pool.

use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::Serialize;

use super::destroyed::DestroyCounts;
use super::histogram::Histogram;
use super::usage::write_nonzero;
use crate::time::Nanos;

/// A snapshot of a pool. Counters run from the pool's start, and reading never resets them.
///
/// `Display` writes a few lines for a person; `Serialize` writes every field.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct PoolStats {
    /// The pool's name.
    pub name: String,
    /// The current cap on all objects.
    pub max_active: usize,
    /// Whether the pool is closed.
    pub closed: bool,

    /// Objects that are lent.
    pub active: usize,
    /// Objects that wait for a borrower.
    pub idle: usize,
    /// Objects assigned to a waiter that has yet to wake up.
    pub assigned: usize,
    /// Objects being created.
    pub creating: usize,
    /// Objects being validated.
    pub validating: usize,
    /// Objects being reset.
    pub resetting: usize,
    /// Objects being destroyed.
    pub destroying: usize,
    /// Overdue calls and reclaimed loans that no longer count towards `max_active`.
    pub written_off: usize,
    /// Borrowers in the queue.
    pub waiting: usize,

    /// The most objects lent or assigned at once.
    pub active_peak: Peak,
    /// The most idle objects seen at once. This one is sampled: at least at each eviction run and
    /// each snapshot.
    pub idle_peak: Peak,
    /// The longest queue.
    pub waiting_peak: Peak,

    /// Loans begun.
    pub borrows: u64,
    /// Loans ended: returned, discarded or detached.
    pub returns: u64,
    /// Borrows that reached their deadline.
    pub timeouts: u64,
    /// Borrows turned away by `max_waiters`, `fail_fast`, a permanent error or a closed pool.
    pub refusals: u64,
    /// Objects created.
    pub created: u64,
    /// Creates that failed, panicked or timed out, or whose object failed its first check.
    pub create_errors: u64,
    /// The latest of those failures.
    pub last_create_error: Option<String>,
    /// Objects destroyed, by reason.
    pub destroyed: DestroyCounts,
    /// Objects that borrowers took for good.
    pub detached: u64,
    /// Validations that the pool has started, for whichever reason of its own.
    pub validations: u64,
    /// Those of the validations that were keep-alive checks.
    pub keep_alive_checks: u64,
    /// Further validations, which the factory asked for after a loan.
    pub requested_validations: u64,
    /// Resets started.
    pub resets: u64,
    /// Times that a fatal error put all older objects under suspicion.
    pub fatal_errors: u64,
    /// Factory calls that outlasted their timeout.
    pub overdue_calls: u64,
    /// Loans that outlasted `remove_abandoned_timeout`, if the pool looks for them.
    pub abandoned: u64,

    /// Time in the queue, for each borrow that had to wait, however it ended.
    pub wait_time: Histogram,
    /// The length of each loan, on a clock that ticks every few milliseconds.
    pub hold_time: Histogram,
    /// The length of each successful create.
    pub create_time: Histogram,
}

impl PoolStats {
    /// What a forked child sees of its parent's pool.
    pub(crate) fn inherited(name: &str) -> Self {
        Self {
            name: name.into(),
            closed: true,
            ..Self::default()
        }
    }

    /// The objects that count towards `max_active`.
    pub fn total(&self) -> usize {
        let in_jobs = self.creating + self.validating + self.resetting + self.destroying;
        self.active + self.idle + self.assigned + in_jobs
    }
}

impl fmt::Display for PoolStats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let closed = if self.closed { " (closed)" } else { "" };
        writeln!(f, "pool {:?}{closed}", self.name)?;

        write!(f, "  objects    {} of {}: ", self.total(), self.max_active)?;
        write!(f, "{} active, {} idle", self.active, self.idle)?;
        let busy = [
            (self.assigned, "assigned"),
            (self.creating, "being created"),
            (self.validating, "being validated"),
            (self.resetting, "being reset"),
            (self.destroying, "being destroyed"),
            (self.written_off, "written off"),
        ];
        write_nonzero(f, busy)?;

        let [active, idle, waiting] =
            [self.active_peak, self.idle_peak, self.waiting_peak].map(|peak| peak.value);
        write!(f, "\n  peaks      {active} active, {idle} idle, ")?;
        write!(f, "{waiting} waiting")?;

        write!(f, "\n  borrows    {} lent, ", self.borrows)?;
        write!(f, "{} returned, {} waiting", self.returns, self.waiting)?;
        let unusual = [
            (self.timeouts, "timed out"),
            (self.refusals, "refused"),
            (self.abandoned, "abandoned"),
            (self.detached, "detached"),
        ];
        write_nonzero(f, unusual)?;

        write!(f, "\n  factory    {} created", self.created)?;
        let calls = [
            (self.create_errors, "failed to create"),
            (self.validations, "validated"),
            (self.keep_alive_checks, "of them for keep-alive"),
            (self.requested_validations, "validated on request"),
            (self.resets, "reset"),
            (self.fatal_errors, "fatal"),
            (self.overdue_calls, "overdue"),
        ];
        write_nonzero(f, calls)?;
        if let Some(error) = &self.last_create_error {
            write!(f, "\n  last error {error:?}")?;
        }

        write!(f, "\n  destroyed  {} in all", self.destroyed.total())?;
        write_nonzero(f, self.destroyed.iter().map(|(why, count)| (count, why)))?;

        write!(f, "\n  wait time  {}", self.wait_time)?;
        write!(f, "\n  hold time  {}", self.hold_time)?;
        write!(f, "\n  creation   {}", self.create_time)
    }
}

/// The highest value of a gauge.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Peak {
    /// The value.
    pub value: usize,
    /// When it was first reached, unless it is zero.
    pub at: Option<SystemTime>,
}

impl Peak {
    pub(crate) fn observe(&mut self, value: usize, wall: Nanos) {
        if value > self.value {
            self.value = value;
            self.at = UNIX_EPOCH.checked_add(Duration::from_nanos(wall));
        }
    }
}
