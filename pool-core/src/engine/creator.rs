//! Work on demand: one job for each waiter, and creates for warm-up, `fill` and `min_idle`.

use super::backoff::{self, Outage};
use super::{Effect, Engine, Event, Fault, Kind, Rules};
use crate::time::Nanos;
use crate::{Cause, PoolError, config};

#[derive(Default)]
pub(super) struct Creator {
    /// Nothing is opened ahead of demand until the pool is first used.
    started: bool,
    /// How many objects the warm-up wants, until they exist.
    warm_up: usize,
    /// Likewise for `fill`, which also stops at a failure.
    goal: usize,
    /// A borrow was refused without waiting, and no job has started since.
    refused: bool,
    /// The last create was dropped by its executor.
    lacks_executor: bool,
    outage: Option<Outage>,
    /// A run of new objects that failed their first check. Their creates succeeded, and each of
    /// those ended the outage, so this run is counted apart.
    stillbirths: Option<Outage>,
    /// The latest failure was a stillbirth, so the next create's success will prove nothing.
    on_probation: bool,
    /// No create starts before this, while the object of that create has its first check.
    held_until: Nanos,
    pub last_error: Option<Cause>,
}

impl Creator {
    pub fn note_refusal(&mut self) {
        self.refused = true;
    }

    fn start(&mut self, rules: &Rules) {
        if !self.started {
            self.started = true;
            self.warm_up = rules.initial_size;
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

impl<T> Engine<T> {
    /// Starts creating the initial objects, and keeps trying until they exist.
    pub fn warm_up(&mut self) {
        self.creator.start(&self.rules);
        self.balance();
    }

    pub fn begin_fill(&mut self, target: usize) -> Result<Fill, PoolError> {
        let target = target.min(self.max_active);
        config::check_eager("fill", target)?;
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
        let (existing, cap) = (self.existing(), self.max_active);
        for wish in [&mut self.creator.warm_up, &mut self.creator.goal] {
            if *wish != 0 && existing >= cap.min(*wish) {
                *wish = 0;
            }
        }
        if self.is_saturated() {
            self.creator.refused = false;
            return;
        }
        self.cover_waiters();
        self.fail_fast();

        let min_idle = usize::from(self.creator.started) * self.rules.min_idle;
        let wanted = min_idle.max(self.creator.warm_up).max(self.creator.goal);
        while self.live() < wanted && self.try_create() {}
    }

    /// Whether the pool is simply busy: nothing to lend, no room to create, and nothing failing.
    pub(super) fn is_saturated(&self) -> bool {
        self.idle.is_empty() && !self.has_free_slot() && self.creator.outage.is_none()
    }

    /// Validates an idle object for each waiter if there is one, and creates otherwise.
    fn cover_waiters(&mut self) {
        let owed_to_refused = self.creator.refused && self.jobs.covering() == 0;
        let demand = self.waiters.len().max(usize::from(owed_to_refused));

        // A slow check suggests a dead network, where the next idle object would hang as well.
        if self.jobs.slow_checks() > 0 {
            while demand > self.jobs.covering() && self.try_create() {}
            if demand > self.jobs.covering() && !self.has_free_slot() {
                while self.try_validate(Kind::Check) {}
            }
        }
        // A check beats a create that is under way, unless that create replaced a slow check.
        let has_slow_checks = self.jobs.slow_checks() > 0;
        let covered = |engine: &Self| match has_slow_checks {
            true => engine.jobs.covering(),
            false => engine.jobs.covering_checks(),
        };
        while demand > covered(self) && self.try_validate(Kind::Validate) {}
        while demand > self.jobs.covering() && self.try_create() {}

        // A refused borrower's job is put off only by the back-off.
        let is_paused = self.creator.outage.is_some() || self.now.mono < self.creator.held_until;
        self.creator.refused &= self.jobs.covering() == 0 && is_paused;
    }

    /// Refuses the waiters that only a create could serve, while creates keep failing.
    fn fail_fast(&mut self) {
        let hopeful = self.idle.len() + self.jobs.covering_checks();
        if self.rules.fail_fast
            && !self.creator.lacks_executor
            && self.waiters.len() > hopeful
            && let Some(outage) = self.outage().filter(|outage| outage.failures > 1)
        {
            let source = outage.cause.clone();
            self.refuse_waiters(hopeful, &PoolError::Create { source });
            self.creator.refused |= self.jobs.covering() == 0;
        }
    }

    fn try_validate(&mut self, kind: Kind) -> bool {
        let next = self.pop_unexpired(self.rules.lifo, |_| true);
        next.map(|entry| self.start_on(kind, entry)).is_some()
    }

    fn try_create(&mut self) -> bool {
        if !self.has_free_slot() || !self.has_free_create_task() {
            return false;
        }
        let retry_at = self.creator.outage.as_ref().map(|outage| outage.retry_at);
        let start_at = retry_at.unwrap_or(self.creator.held_until);
        if self.now.mono < start_at {
            self.tick_at(start_at);
            return false;
        }
        self.start_create();
        true
    }

    /// During an outage there is one probe at a time. A create that is past hope does not count.
    fn has_free_create_task(&self) -> bool {
        let limit = match self.creator.outage {
            Some(_) => 1,
            None => self.rules.max_create_tasks,
        };
        self.jobs.count(Kind::Create) - self.jobs.stuck_creates() < limit
    }

    /// The run of failures, if it is what keeps the pool from growing.
    pub(super) fn outage(&self) -> Option<&Outage> {
        let wants_to_grow = self.existing() < self.max_active;
        self.creator.outage.as_ref().filter(|_| wants_to_grow)
    }

    /// Somebody has come for an object.
    pub(super) fn note_demand(&mut self) {
        self.creator.start(&self.rules);
        let Some(outage) = &self.creator.outage else {
            return;
        };
        let is_dormant = self.waiters.is_empty() && self.jobs.count(Kind::Create) == 0;
        // A caller has an executor, so it should not pay for the lack of one.
        if self.creator.lacks_executor
            || (is_dormant && outage.is_old_news(self.now.mono, self.rules.max_backoff))
        {
            // Its cause is also `last_error`, so this drops no foreign value under the lock.
            self.creator.outage = None;
        }
    }

    pub(super) fn note_create_success(&mut self) {
        self.counters.stats.created += 1;
        let was_failing = self.creator.outage.take().is_some();
        if std::mem::take(&mut self.creator.on_probation)
            && let Some(run) = &self.creator.stillbirths
        {
            let pause = backoff::pause(run.failures, self.rules.max_backoff, &mut self.rng);
            self.creator.held_until = self.after(pause);
        } else if was_failing {
            self.log(Event::CreateRecovered);
        }
    }

    pub(super) fn note_create_failure(&mut self, fault: &Fault) {
        let before = self.creator.outage.as_ref();
        self.extend_outage(fault, before.map_or(0, |outage| outage.failures));
    }

    pub(super) fn note_lost_create(&mut self) {
        self.note_create_failure(&Fault::new("no executor is running the pool's jobs"));
        self.creator.lacks_executor = true;
    }

    pub(super) fn note_stillbirth(&mut self, fault: &Fault) {
        let (now, max_pause) = (self.now.mono, self.rules.max_backoff);
        let run = self.creator.stillbirths.as_ref();
        let run = run.filter(|run| !run.is_old_news(now, max_pause));
        let failures = run.map_or(0, |run| run.failures);
        let retry_at = self.extend_outage(fault, failures);
        self.creator.on_probation = true;
        let earlier = self.creator.stillbirths.replace(Outage {
            cause: fault.cause.clone(),
            failures: failures.saturating_add(1),
            retry_at,
        });
        self.effects.push(Effect::Drop(Box::new(earlier)));
    }

    /// Returns the time of the next attempt.
    fn extend_outage(&mut self, fault: &Fault, failures_before: u32) -> Nanos {
        let (cause, failures) = (&fault.cause, failures_before.saturating_add(1));
        let pause = backoff::pause(failures, self.rules.max_backoff, &mut self.rng);
        let retry_at = self.after(pause);
        self.creator.outage = Some(Outage {
            cause: cause.clone(),
            failures,
            retry_at,
        });
        self.creator.lacks_executor = false;
        let earlier = self.creator.last_error.replace(cause.clone());
        self.effects.push(Effect::Drop(Box::new(earlier)));
        self.counters.stats.create_errors += 1;
        self.log(Event::CreateFailed {
            cause: cause.clone(),
            in_a_row: failures,
        });
        if fault.permanent {
            let source = cause.clone();
            self.refuse_waiters(self.jobs.covering_checks(), &PoolError::Create { source });
        }
        retry_at
    }

    /// The objects that have been created and are not being destroyed.
    fn existing(&self) -> usize {
        self.live() - self.jobs.count(Kind::Create)
    }
}
