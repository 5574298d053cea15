//! When the next create may start, after some have failed.

use fastrand::Rng;

use crate::time::{MILLISECOND, Nanos, SECOND};

const FIRST_PAUSE: Nanos = 10 * MILLISECOND;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    Create,
    /// A new object failed its first check.
    FirstCheck,
}

#[derive(Default)]
pub(super) struct Backoff {
    max_pause: Nanos,
    outage: Option<Streak>,
    /// Failed first checks are counted apart, because the create before each one ends `outage`.
    first_checks: Option<Streak>,
    /// The latest failure was a first check, so a successful create does not yet prove recovery.
    is_unconfirmed: bool,
    /// No create starts before this time, which leaves room for that object's first check.
    held_until: Nanos,
}

/// Consecutive failures.
#[derive(Clone, Copy)]
struct Streak {
    failures: u32,
    retry_at: Nanos,
}

impl Backoff {
    pub fn new(max_pause: Nanos) -> Self {
        Self {
            max_pause,
            ..Self::default()
        }
    }

    pub fn is_failing(&self) -> bool {
        self.outage.is_some()
    }

    pub fn failures(&self) -> u32 {
        self.outage.map_or(0, |streak| streak.failures)
    }

    pub fn next_attempt(&self) -> Nanos {
        self.outage.map_or(self.held_until, |it| it.retry_at)
    }

    /// Whether nobody has tried for so long that the outage says nothing about the present.
    pub fn is_stale(&self, now: Nanos) -> bool {
        self.outage.is_some_and(|it| self.has_lapsed(it, now))
    }

    pub fn forget_outage(&mut self) {
        self.outage = None;
    }

    /// Returns whether this proves that an outage is over.
    pub fn note_success(&mut self, now: Nanos, rng: &mut Rng) -> bool {
        let was_failing = self.outage.take().is_some();
        match (std::mem::take(&mut self.is_unconfirmed), self.first_checks) {
            (true, Some(streak)) => {
                self.held_until = now.saturating_add(self.pause(streak.failures, rng));
                false
            }
            _ => was_failing,
        }
    }

    pub fn note_failure(&mut self, stage: Stage, now: Nanos, rng: &mut Rng) {
        let before = match stage {
            Stage::Create => self.outage,
            Stage::FirstCheck => self.first_checks.filter(|&it| !self.has_lapsed(it, now)),
        };
        let failures = before.map_or(1, |streak| streak.failures.saturating_add(1));
        let retry_at = now.saturating_add(self.pause(failures, rng));
        self.outage = Some(Streak { failures, retry_at });
        if stage == Stage::FirstCheck {
            (self.first_checks, self.is_unconfirmed) = (self.outage, true);
        }
    }

    fn has_lapsed(&self, streak: Streak, now: Nanos) -> bool {
        now.saturating_sub(streak.retry_at) >= self.max_pause.max(SECOND)
    }

    /// The pause doubles with each failure. Jitter takes off up to a quarter, so that the clients
    /// of a server that comes back do not arrive together.
    fn pause(&self, failures: u32, rng: &mut Rng) -> Nanos {
        let doublings = failures.saturating_sub(1);
        let full = FIRST_PAUSE
            .saturating_mul(2_u64.saturating_pow(doublings))
            .min(self.max_pause);
        full - rng.u64(..=full / 4)
    }
}
