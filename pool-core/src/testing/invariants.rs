//! The pool's invariants, as checks on what can be seen from outside. They carry the numbers that
//! they have in the manual.

use std::time::Duration;

use super::ledger::{LedgerState, ObjectState};
use crate::config::PoolConfig;
use crate::error::PoolError;
use crate::stats::PoolStats;

/// The longest that a waiter may be overtaken, or left beside a ready object.
const TURN: Duration = Duration::from_micros(1250);

/// Returns the message as an error unless the condition holds.
macro_rules! require {
    ($holds:expr, $($message:tt)+) => {
        let holds: bool = $holds;
        if !holds {
            return Err(format!($($message)+));
        }
    };
}

pub(super) use require;

/// A pending borrow.
#[derive(Clone, Copy)]
pub(super) struct Waiter {
    pub number: usize,
    pub since: Duration,
    pub timeout: Option<Duration>,
    /// How many polls have left it pending.
    pub polls: usize,
    /// A waiter that has been answered is woken, so one that is not is still in the queue.
    pub is_woken: bool,
}

impl Waiter {
    fn is_overdue(&self, now: Duration) -> bool {
        self.timeout.is_some_and(|limit| now - self.since >= limit)
    }

    fn has_its_turn(&self, now: Duration) -> bool {
        !self.is_woken && now - self.since >= TURN
    }
}

#[derive(Default)]
pub(super) struct Auditor {
    config: PoolConfig,
    pub closed: bool,
    /// The statistics after the last step.
    before: PoolStats,
    /// The limit on objects: `max_active`, or more while loans from before a resize are out.
    ceiling: usize,
    largest_cap: usize,
    /// Whether anybody has ever asked for an object.
    has_demand: bool,
    /// The latest time at which a back-off may have begun.
    paused_at: Option<Duration>,
    /// Whether a create has failed since one last succeeded.
    is_failing: bool,
    /// The step of the last fatal error.
    last_fatal_error: u64,
    timeouts_seen: u64,
}

impl Auditor {
    pub fn new(config: &PoolConfig) -> Self {
        Self {
            config: config.clone(),
            ceiling: config.max_active,
            largest_cap: config.max_active,
            has_demand: config.initial_size > 0,
            ..Self::default()
        }
    }

    pub fn note_demand(&mut self) {
        self.has_demand = true;
    }

    pub fn on_loan(
        &self,
        now: Duration,
        borrower: &Waiter,
        ahead: &[Waiter],
        id: usize,
        entry: &ObjectState,
    ) -> Result<(), String> {
        let (config, number) = (&self.config, borrower.number);
        require!(!self.closed, "invariant 9: a closed pool lent object {id}");

        // A waiter that was polled twice may have lost its object and rejoined after the others.
        let is_overtaken =
            |other: &&Waiter| other.has_its_turn(now) && (other.polls == 1 || borrower.polls == 0);
        if let Some(Waiter { number: other, .. }) = ahead.iter().find(is_overtaken) {
            return Err(format!("invariant 5: borrower {number} overtook {other}"));
        }

        let is_first_loan = entry.uses == 1;
        let is_checked = entry.validated_since_loan;
        // An assigned object stays valid for a second, because its waiter may be slow to wake up.
        let slack = Duration::from_secs(u64::from(borrower.polls > 0));
        let stale_after = config.time_between_eviction_runs.max(slack);
        let age = now - entry.created_at;
        let flaw = if !is_first_loan && config.max_lifetime.is_some_and(|max| age >= max) {
            "it was past max_lifetime"
        } else if config.max_uses.is_some_and(|max| entry.uses > max) {
            "it was past max_uses"
        } else if config.test_on_borrow && !is_checked {
            "test_on_borrow had not validated it"
        } else if config.test_on_return && !is_first_loan && !is_checked {
            "test_on_return had not validated it"
        } else if config.test_while_idle && now - entry.last_good >= stale_after {
            "it had been idle and was not validated"
        } else if entry.validated_step < self.last_fatal_error {
            "it had not been validated since a fatal error"
        } else {
            return Ok(());
        };
        Err(format!("invariant 6: object {id} was lent although {flaw}"))
    }

    pub fn on_error(
        &mut self,
        now: Duration,
        borrower: &Waiter,
        error: &PoolError,
    ) -> Result<(), String> {
        let (number, is_closed) = (borrower.number, matches!(error, PoolError::Closed));
        self.timeouts_seen += u64::from(error.is_timeout());
        require!(
            !error.is_timeout() || borrower.is_overdue(now),
            "invariant 4: borrower {number} timed out before its deadline"
        );
        require!(
            is_closed == self.closed || (self.closed && borrower.polls > 0),
            "invariant 9: borrower {number} was wrongly told: {error}"
        );
        Ok(())
    }

    /// Returns a waiter that has no job, which is legal only if a limit over all keys prevents one.
    pub fn after_step(
        &mut self,
        now: Duration,
        stats: &PoolStats,
        state: &LedgerState,
        loans: usize,
        queue: &[Waiter],
    ) -> Result<Option<Waiter>, String> {
        // After an object that failed its first check, the next is followed by a pause as well.
        let has_failed = stats.create_errors > self.before.create_errors;
        if has_failed || (self.is_failing && stats.created > self.before.created) {
            (self.paused_at, self.is_failing) = (Some(now), has_failed);
        }
        if stats.fatal_errors > self.before.fatal_errors {
            self.last_fatal_error = state.step;
        }
        state.violation.clone().map_or(Ok(()), Err)?;
        let uncovered = self
            .check_capacity(stats, state)
            .and_then(|()| self.check_statistics(stats, state, loans, queue))
            .and_then(|()| self.check_waiters(now, stats, queue))
            .map_err(|rule| format!("{rule}\n{stats}"))?;
        self.before = stats.clone();
        Ok(uncovered)
    }

    fn check_capacity(&mut self, stats: &PoolStats, state: &LedgerState) -> Result<(), String> {
        let ceiling = self.ceiling.max(stats.max_active);
        let in_use = state.alive() + state.creating;
        require!(
            stats.total() <= ceiling && in_use <= ceiling + stats.written_off,
            "invariant 2: {in_use} objects exist under a cap of {ceiling}"
        );
        self.ceiling = stats.max_active.max(stats.total());
        self.largest_cap = self.largest_cap.max(stats.max_active);
        require!(
            stats.written_off <= self.largest_cap.max(8),
            "invariant 2: too many slots are written off"
        );
        require!(
            stats.total() - stats.destroying <= stats.max_active || stats.idle == 0,
            "invariant 2: objects lie idle over the cap"
        );
        // A stuck create that cannot be written off no longer counts.
        require!(
            stats.creating <= self.config.max_create_tasks || stats.written_off >= 8,
            "invariant 3: more than max_create_tasks creates are in flight"
        );
        require!(
            self.has_demand || stats.creating + state.creates_begun as usize == 0,
            "invariant 3: an object was created before anybody asked"
        );
        Ok(())
    }

    fn check_waiters(
        &self,
        now: Duration,
        stats: &PoolStats,
        queue: &[Waiter],
    ) -> Result<Option<Waiter>, String> {
        for waiter in queue.iter().filter(|waiter| !waiter.is_woken) {
            let number = waiter.number;
            require!(
                !self.closed,
                "invariant 9: close left borrower {number} waiting"
            );
            require!(
                !waiter.is_overdue(now),
                "invariant 4: borrower {number} sleeps past its deadline"
            );
        }
        let Some(waiter) = queue.iter().find(|waiter| waiter.has_its_turn(now)) else {
            return Ok(None);
        };
        let number = waiter.number;
        let jobs = stats.creating + stats.validating + stats.resetting;
        let needs_no_check = !self.config.test_while_idle && !self.config.test_on_borrow;
        require!(
            stats.idle == 0 || (jobs > 0 && !needs_no_check),
            "invariant 3: an object lies idle while borrower {number} waits"
        );
        let pause = self.config.time_between_connect_error;
        let is_backing_off = self.paused_at.is_some_and(|at| now - at < pause);
        let is_uncovered = stats.total() < stats.max_active && jobs == 0 && !is_backing_off;
        Ok(is_uncovered.then_some(*waiter))
    }

    fn check_statistics(
        &self,
        stats: &PoolStats,
        state: &LedgerState,
        loans: usize,
        queue: &[Waiter],
    ) -> Result<(), String> {
        for (name, reported, counted) in [
            ("created", stats.created, state.objects.len() as u64),
            ("create_time", stats.create_time.count, stats.created),
            ("destroyed", stats.destroyed.total(), state.destroyed),
            ("detached", stats.detached, state.detached),
            ("borrows", stats.borrows, state.borrows),
            ("returns", stats.returns, state.returns),
        ] {
            require!(
                reported == counted,
                "statistics: {name} is {reported}, but the ledger says {counted}"
            );
        }
        // The ledger cannot see which of them are written off, or which waiters are answered.
        let (objects, off) = (stats.total() - stats.creating, stats.written_off);
        let asleep = queue.iter().filter(|waiter| !waiter.is_woken).count();
        let (queued, seen) = (stats.waiting + stats.assigned, self.timeouts_seen as usize);
        for (name, least, value, most) in [
            ("objects", objects, state.alive(), objects + off),
            ("loans", stats.active, loans, stats.active + off),
            ("waiters", asleep, stats.waiting, queue.len()),
            ("waiters and assignees", asleep, queued, queue.len()),
            ("peak", stats.active, stats.active_peak.value, usize::MAX),
            ("timeouts", seen, stats.timeouts as usize, usize::MAX),
        ] {
            require!(
                (least..=most).contains(&value),
                "statistics: {name} should be from {least} to {most}, but is {value}"
            );
        }
        Ok(())
    }
}
