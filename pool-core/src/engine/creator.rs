//! Work on demand: one job for each waiter, and creates for warm-up, `fill` and `min_idle`.

use super::backoff::{Backoff, Stage};
use super::{CallFailure, Engine, EngineConfig, Event, JobKind, Poolable, SideEffect};
use crate::config::check_eager;
use crate::error::{Cause, PoolError};
use crate::time::Nanos;

#[derive(Default)]
pub(super) struct Creator {
    /// Nothing is opened ahead of demand until the pool is first used.
    started: bool,
    /// How many objects the warm-up wants, until they exist.
    warm_up: usize,
    /// How many objects `fill` wants, until they exist or a create fails.
    goal: usize,
    /// A borrow was refused without waiting, and no job has started since.
    pub refused: bool,
    /// The last create was dropped by its executor.
    lacks_executor: bool,
    pub backoff: Backoff,
    /// The latest create, if it worked.
    pub last_success: Option<Success>,
    pub last_error: Option<Cause>,
}

#[derive(Clone, Copy)]
pub(super) struct Success {
    pub at: Nanos,
    pub took: Nanos,
}

#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Borrower,
    /// `min_idle`, the warm-up or `fill`.
    Prefill,
}

impl Creator {
    pub fn new(config: &EngineConfig) -> Self {
        Self {
            backoff: Backoff::new(config.max_backoff),
            ..Self::default()
        }
    }

    fn start(&mut self, config: &EngineConfig) {
        if !self.started {
            self.started = true;
            self.warm_up = config.initial_size;
        }
    }
}

/// A `fill` in progress: its target, and the counts when it began.
pub(crate) struct Fill {
    target: usize,
    missing: usize,
    created: u64,
    create_errors: u64,
}

impl<T: Poolable> Engine<T> {
    /// Starts creating the initial objects, and keeps trying until they exist.
    pub fn warm_up(&mut self) {
        self.creator.start(&self.config);
        self.balance();
    }

    pub fn begin_fill(&mut self, target: usize) -> Result<Fill, PoolError> {
        let target = target.min(self.max_active);
        check_eager("fill", target)?;
        self.check_open()?;
        let fill = Fill {
            target,
            missing: target.saturating_sub(self.existing()),
            created: self.counters.stats.created,
            create_errors: self.counters.stats.create_errors,
        };
        self.note_demand();
        self.creator.goal = self.creator.goal.max(target);
        self.balance();
        Ok(fill)
    }

    /// The number of objects that the fill created, once it is over.
    pub fn poll_fill(&mut self, fill: &Fill) -> Option<Result<usize, PoolError>> {
        let stats = &self.counters.stats;
        let created = fill.missing.min((stats.created - fill.created) as usize);
        let reachable = fill.target.min(self.max_active);
        if self.closed {
            Some(Err(PoolError::Closed))
        } else if created == fill.missing || self.existing() >= reachable {
            Some(Ok(created))
        } else if stats.create_errors > fill.create_errors {
            self.creator.goal = 0;
            let source = self.creator.last_error.clone()?;
            Some(Err(PoolError::Create { source }))
        } else if !self.has_free_slot() && self.jobs.stuck() == self.jobs.in_flight() {
            Some(Err(self.diagnose().after(Default::default())))
        } else {
            // Another fill that failed, or a destroy just after the goal was met, may have cleared it.
            self.creator.goal = self.creator.goal.max(fill.target);
            self.run_creator();
            None
        }
    }

    pub(super) fn run_creator(&mut self) {
        self.clear_slot_request();
        let (existing, cap) = (self.existing(), self.max_active);
        for target in [&mut self.creator.warm_up, &mut self.creator.goal] {
            if *target != 0 && existing >= cap.min(*target) {
                *target = 0;
            }
        }
        if self.is_saturated() {
            self.creator.refused = false;
            return;
        }
        self.cover_waiters();
        self.fail_fast();

        let min_idle = usize::from(self.creator.started) * self.config.min_idle;
        let wanted = min_idle.max(self.creator.warm_up).max(self.creator.goal);
        while self.live() < wanted && self.try_create(Purpose::Prefill) {}
    }

    /// Whether the pool is simply busy: nothing to lend, no room to create, and nothing failing.
    pub(super) fn is_saturated(&self) -> bool {
        self.idle.is_empty() && !self.has_free_slot() && !self.creator.backoff.is_failing()
    }

    /// Validates an idle object for each waiter if there is one, and creates otherwise.
    fn cover_waiters(&mut self) {
        let owed_to_refused = self.creator.refused && self.jobs.covering() == 0;
        let demand = self.waiters.len().max(usize::from(owed_to_refused));

        // A slow check suggests a dead network, where the next idle object would hang as well.
        if self.jobs.slow_checks() > 0 {
            while demand > self.jobs.covering() && self.try_create(Purpose::Borrower) {}
            if demand > self.jobs.covering() && !self.has_free_slot() {
                while self.try_validate(JobKind::Check) {}
            }
        }
        // A validation is faster than a create in flight, so it starts anyway, unless checks are
        // slow.
        let has_slow_checks = self.jobs.slow_checks() > 0;
        let covered = |engine: &Self| match has_slow_checks {
            true => engine.jobs.covering(),
            false => engine.jobs.covering_checks(),
        };
        while demand > covered(self) && self.try_validate(JobKind::Validate) {}
        while demand > self.jobs.covering() && self.try_create(Purpose::Borrower) {}

        // A refusal is remembered only while the back-off or the lack of a shared slot delays its
        // job.
        let backoff = &self.creator.backoff;
        let is_paused = backoff.is_failing() || self.now.mono < backoff.next_attempt();
        self.creator.refused &= self.jobs.covering() == 0 && (is_paused || self.wants_slot());
    }

    /// Withdraws the slot request of a refused borrower, which is no longer there to use the slot.
    pub(super) fn forget_refusal(&mut self) {
        self.creator.refused &= !self.wants_slot();
    }

    /// Refuses the waiters that only a create could serve, while creates keep failing.
    fn fail_fast(&mut self) {
        let servable = self.idle.len() + self.jobs.covering_checks();
        if self.config.fail_fast
            && !self.creator.lacks_executor
            && self.waiters.len() > servable
            && self.creator.backoff.failures() > 1
            && let Some(source) = self.outage().cloned()
        {
            self.refuse_waiters(servable, &PoolError::Create { source });
            self.creator.refused |= self.jobs.covering() == 0;
        }
    }

    fn try_validate(&mut self, kind: JobKind) -> bool {
        let next = self.pop_unexpired(self.config.lifo, |_| true);
        next.map(|entry| self.start_on(kind, entry)).is_some()
    }

    fn try_create(&mut self, purpose: Purpose) -> bool {
        if !self.has_free_slot() || !self.has_free_create_task() {
            return false;
        }
        let start_at = self.creator.backoff.next_attempt();
        if self.now.mono < start_at {
            self.tick_at(start_at);
            return false;
        }
        let may_start = self.claim_shared_slot(purpose);
        if may_start {
            self.start_create();
        }
        may_start
    }

    /// An outage allows one create at a time. Stuck creates do not count, or they would block
    /// retries.
    fn has_free_create_task(&self) -> bool {
        let limit = match self.creator.backoff.is_failing() {
            true => 1,
            false => self.config.max_create_tasks,
        };
        self.jobs.count(JobKind::Create) - self.jobs.stuck_creates() < limit
    }

    /// The latest create error, if failing creates are what keeps the pool from growing.
    pub fn outage(&self) -> Option<&Cause> {
        let is_below_cap = self.creator.backoff.is_failing() && self.existing() < self.max_active;
        self.creator.last_error.as_ref().filter(|_| is_below_cap)
    }

    /// Starts the warm-up on first use, and forgets an outage that no longer says anything.
    pub(super) fn note_demand(&mut self) {
        self.creator.start(&self.config);
        self.end_dormancy();
        if !self.creator.backoff.is_failing() {
            return;
        }
        let is_inactive = self.waiters.is_empty() && self.jobs.count(JobKind::Create) == 0;
        // This caller brings an executor, so a failure for lack of one must not delay it.
        if self.creator.lacks_executor
            || (is_inactive && self.creator.backoff.is_stale(self.now.mono))
        {
            self.creator.backoff.forget_outage();
        }
    }

    pub(super) fn note_create_success(&mut self, started: Nanos) {
        let (at, took) = (self.now.mono, self.now.mono - started);
        self.counters.stats.created += 1;
        self.counters.create_time.record(took);
        self.creator.last_success = Some(Success { at, took });
        self.end_dormancy();
        if self.creator.backoff.note_success(at, &mut self.rng) {
            self.log(Event::CreateRecovered);
        }
    }

    pub(super) fn note_lost_create(&mut self) {
        let failure = CallFailure::new("no executor is running the pool's jobs");
        self.note_failure(Stage::Create, &failure);
        self.creator.lacks_executor = true;
    }

    pub(super) fn note_failure(&mut self, stage: Stage, failure: &CallFailure) {
        let creator = &mut self.creator;
        (creator.backoff).note_failure(stage, self.now.mono, &mut self.rng);
        (creator.lacks_executor, creator.last_success) = (false, None);
        let earlier = creator.last_error.replace(failure.cause.clone());
        self.effects.push(SideEffect::Drop(Box::new(earlier)));
        self.counters.stats.create_errors += 1;
        self.log(Event::CreateFailed {
            cause: failure.cause.clone(),
            in_a_row: self.creator.backoff.failures(),
        });
        if failure.permanent {
            let source = failure.cause.clone();
            self.refuse_waiters(self.jobs.covering_checks(), &PoolError::Create { source });
        }
    }

    /// The objects that have been created and are not being destroyed.
    pub(super) fn existing(&self) -> usize {
        self.live() - self.jobs.count(JobKind::Create)
    }
}
