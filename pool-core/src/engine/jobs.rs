//! The life of a factory call: its start, its timeouts, and what its outcome leads to.

use std::sync::Arc;
use std::task::Waker;

use super::backoff::Stage;
use super::entry::Registration;
use super::job_table::{JobState, Phase};
use super::{CallFailure, Engine, Entry, Event, JobId, JobKind, Poolable, SideEffect};
use crate::stats::Reason;
use crate::time::{MILLISECOND, NEVER, Nanos, SECOND, between};

/// How long a create, and any other job, covers a waiter before that waiter gets a second job.
const CREATE_COVERS: Nanos = SECOND;
const CHECK_COVERS: Nanos = 100 * MILLISECOND;

/// How long an overdue async job has to stop before its slot is written off. It cannot stop if its
/// executor is blocked or no longer driven.
const GRACE: Nanos = 100 * MILLISECOND;

/// A timeout blames the factory once a check takes this many times as long as the last one.
const CHECK_SLACK: Nanos = 4;

/// How the latest validation or reset ended. It tells an overloaded pool from a failing factory.
#[derive(Clone, Copy)]
pub(super) enum LastCheck {
    Passed { at: Nanos, took: Nanos },
    Failed,
}

pub(crate) struct NewObject<T: Poolable> {
    pub object: T,
    pub record: Arc<T::Record>,
}

pub(crate) enum Outcome<T: Poolable> {
    Created(NewObject<T>),
    NotCreated(Box<CallFailure>),
    /// A validation or a reset left the object ready.
    Passed(Box<Entry<T>>),
    Failed(Box<Entry<T>>, Option<Box<CallFailure>>),
    Destroyed,
    /// The call was dropped at its timeout, or by its executor.
    Dropped(Option<Box<Entry<T>>>),
}

impl<T: Poolable> Engine<T> {
    pub(super) fn start_create(&mut self) {
        self.slots += 1;
        let job = self.new_job(JobKind::Create, None);
        self.launch(job, None);
    }

    /// Starts a validation or a reset.
    pub(super) fn start_on(&mut self, kind: JobKind, entry: Box<Entry<T>>) {
        let job = self.new_job(kind, Some(&entry));
        match kind {
            JobKind::Reset => self.counters.stats.resets += 1,
            _ => self.counters.stats.validations += 1,
        }
        self.launch(job, Some(entry));
    }

    /// These validations are counted apart, since they say nothing about the pool's health.
    pub(super) fn start_requested_validation(&mut self, entry: Box<Entry<T>>) {
        let job = self.new_job(JobKind::Check, Some(&entry));
        self.counters.stats.requested_validations += 1;
        self.launch(job, Some(entry));
    }

    pub(super) fn destroy(&mut self, entry: Box<Entry<T>>, reason: Reason) {
        self.start_destroy(entry, reason, false);
    }

    pub(super) fn destroy_written_off(&mut self, entry: Box<Entry<T>>, reason: Reason) {
        self.start_destroy(entry, reason, true);
    }

    /// Stores the waker of a pending job. Returns whether the job is overdue and should stop
    /// instead.
    pub fn suspend_job(&mut self, id: JobId, waker: &mut Option<Waker>) -> bool {
        std::mem::swap(self.jobs.waker(id), waker);
        self.config.cancellable && self.jobs.get(id).phase >= Phase::Overdue
    }

    pub fn finish_job(&mut self, id: JobId, outcome: Outcome<T>) {
        let job = self.end_job(id);
        let is_late = job.phase >= Phase::Overdue;
        match outcome {
            Outcome::Created(object) => self.adopt(&job, object),
            Outcome::NotCreated(failure) => {
                self.free_slot(job.written_off);
                // A late failure has been counted already, as a timeout.
                if !is_late {
                    self.note_failure(Stage::Create, &failure);
                }
                self.effects.push(SideEffect::Drop(failure));
            }
            Outcome::Passed(entry) if !is_late => self.reinstate(&job, entry),
            Outcome::Failed(entry, failure) if !is_late => {
                if failure.is_some() {
                    self.last_check = Some(LastCheck::Failed);
                }
                let reason = match job.kind {
                    JobKind::Reset => Reason::Broken,
                    _ => Reason::Invalid,
                };
                self.reject(entry, reason, failure);
            }
            Outcome::Failed(entry, failure) => {
                self.effects.push(SideEffect::Drop(Box::new(failure)));
                self.abort(&job, Some(entry));
            }
            Outcome::Passed(entry) => self.abort(&job, Some(entry)),
            Outcome::Dropped(entry) => self.abort(&job, entry),
            Outcome::Destroyed => self.abort(&job, None),
        }
        self.write_off_stuck_jobs();
        self.balance();
    }

    /// Ends a job that its executor dropped. The timer starts any next job, because starting it
    /// here would probably have it dropped too, and recurse.
    pub fn lose_job(&mut self, id: JobId, entry: Option<Box<Entry<T>>>) {
        let job = self.end_job(id);
        if job.kind == JobKind::Create && job.phase < Phase::Overdue {
            self.note_lost_create();
            self.wake_for_executor();
        }
        self.abort(&job, entry);
        self.tick_at(self.now.mono);
    }

    /// Moves each job whose time has come on to its next phase.
    pub(super) fn age_jobs(&mut self) {
        while let Some(id) = self.jobs.first_due(self.now.mono) {
            let job = self.jobs.get(id);
            let (phase, due) = match job.phase {
                Phase::Covering => (Phase::Slow, self.timeout_of(job.kind, job.started)),
                Phase::Slow => {
                    self.stop_overdue_job(id);
                    let grace = if self.config.cancellable { GRACE } else { 0 };
                    (Phase::Overdue, self.after(grace))
                }
                Phase::Overdue | Phase::Stuck => (Phase::Stuck, NEVER),
            };
            self.jobs
                .change(id, |job| (job.phase, job.due) = (phase, due));
        }
        self.write_off_stuck_jobs();
    }

    /// How many validations and resets are running at a normal speed.
    pub(super) fn healthy_checks(&self) -> usize {
        let Some(oldest) = self.jobs.oldest_check_start() else {
            return 0;
        };
        let is_within = |since: Nanos, limit| self.now.mono.saturating_sub(since) < limit;
        let resets = self.jobs.count(JobKind::Reset);
        let all = resets + self.validating();
        match self.last_check {
            Some(LastCheck::Passed { at, took }) => {
                let limit = CHECK_COVERS.max(took.saturating_mul(CHECK_SLACK));
                if is_within(at.max(oldest), limit) {
                    all
                } else {
                    0
                }
            }
            Some(LastCheck::Failed) => 0,
            None if is_within(oldest, CHECK_COVERS) => all,
            // No check has ended yet to compare with. An object in a reset worked a moment ago.
            None => resets,
        }
    }

    pub(super) fn unregister(&mut self, entry: &Entry<T>) {
        self.counters.absorb(&*entry.record);
        self.registry.remove(entry.index);
    }

    fn start_destroy(&mut self, entry: Box<Entry<T>>, reason: Reason, written_off: bool) {
        self.unregister(&entry);
        let job = JobState {
            reason: Some(reason),
            written_off,
            ..self.new_job(JobKind::Destroy, Some(&entry))
        };
        self.launch(job, Some(entry));
    }

    fn new_job(&self, kind: JobKind, entry: Option<&Entry<T>>) -> JobState<T::Record> {
        let covers = match kind {
            JobKind::Create => CREATE_COVERS,
            _ => CHECK_COVERS,
        };
        JobState {
            kind,
            phase: Phase::Covering,
            due: self.after(covers).min(self.timeout_of(kind, self.now.mono)),
            written_off: false,
            started: self.now.mono,
            generation: self.generations.current,
            record: entry.map(|entry| Arc::clone(&entry.record)),
            reason: None,
            waker: None,
        }
    }

    fn timeout_of(&self, kind: JobKind, started: Nanos) -> Nanos {
        started.saturating_add(match kind {
            JobKind::Create => self.config.create_timeout,
            _ => self.config.validation_timeout,
        })
    }

    fn launch(&mut self, job: JobState<T::Record>, entry: Option<Box<Entry<T>>>) {
        self.tick_at(job.due);
        let (kind, id) = (job.kind, self.jobs.insert(job));
        self.effects.push(SideEffect::Run(id, kind, entry));
    }

    fn end_job(&mut self, id: JobId) -> JobState<T::Record> {
        let mut job = self.jobs.remove(id);
        // After a destroy, dropping the record drops the user's interrupter, so it leaves the lock
        // first.
        let record = job.record.take().filter(|_| job.kind == JobKind::Destroy);
        if job.waker.is_some() || record.is_some() {
            let leftovers = (job.waker.take(), record);
            self.effects.push(SideEffect::Drop(Box::new(leftovers)));
        }
        job
    }

    /// Ends a job that leaves nothing to lend.
    fn abort(&mut self, job: &JobState<T::Record>, entry: Option<Box<Entry<T>>>) {
        if let Some(entry) = entry {
            return self.start_destroy(entry, Reason::Unfinished, job.written_off);
        }
        self.free_slot(job.written_off);
        if let Some(reason) = job.reason {
            self.counters.stats.destroyed.count(reason);
        }
    }

    fn stop_overdue_job(&mut self, id: JobId) {
        let job = self.jobs.get(id);
        let (kind, record) = (job.kind, job.record.clone());
        let after = between(job.started, self.timeout_of(kind, job.started));
        self.counters.stats.overdue_calls += 1;
        self.wake_for_executor();
        self.effects.extend(record.map(SideEffect::Interrupt));
        self.effects
            .extend(self.jobs.waker(id).take().map(SideEffect::Wake));
        if kind.is_check() {
            self.last_check = Some(LastCheck::Failed);
        }
        if kind == JobKind::Create {
            let message = format!("create did not finish within create_timeout ({after:?})");
            self.note_failure(Stage::Create, &CallFailure::new(message));
        } else {
            self.log(Event::Overdue { kind, after });
        }
    }

    fn write_off_stuck_jobs(&mut self) {
        while self.may_write_off()
            && let Some(id) = self.jobs.first_stuck()
        {
            self.jobs.change(id, |job| job.written_off = true);
            self.write_off_slot();
        }
    }

    /// Takes in a new object. One whose create was written off is kept only if a slot is free.
    fn adopt(&mut self, job: &JobState<T::Record>, new: NewObject<T>) {
        self.note_create_success(job.started);
        self.last_check
            .take_if(|check| matches!(check, LastCheck::Failed));
        let entry = self.register(new, job.generation);
        if job.written_off {
            if !self.has_free_slot() || self.is_total_reached() {
                return self.destroy_written_off(entry, Reason::Surplus);
            }
            self.written_off -= 1;
            self.slots += 1;
        }
        self.deliver(entry);
    }

    fn register(&mut self, new: NewObject<T>, generation: u64) -> Box<Entry<T>> {
        let lifetime = match self.config.max_lifetime {
            NEVER => NEVER,
            max => max - self.rng.u64(..=max / 10),
        };
        let index = self.registry.insert(Registration {
            record: Arc::clone(&new.record),
            created_at: self.now.mono,
            expires_at: self.after(lifetime),
            reported: None,
            reclaimed: false,
        });
        Box::new(Entry {
            object: new.object,
            record: new.record,
            generation,
            expires_at: self.now.wall.saturating_add(lifetime),
            last_used: self.now.wall,
            last_checked: self.now.wall,
            lane_id: 0,
            bypasses: 0,
            is_new: true,
            is_validated: false,
            index,
        })
    }

    /// Takes back an object that passed its validation or reset.
    fn reinstate(&mut self, job: &JobState<T::Record>, mut entry: Box<Entry<T>>) {
        let (at, took) = (self.now.mono, self.now.mono.saturating_sub(job.started));
        self.last_check = Some(LastCheck::Passed { at, took });
        if job.kind == JobKind::Check {
            entry.last_checked = self.now.wall;
        } else {
            entry.last_used = self.now.wall;
        }
        if job.kind != JobKind::Reset {
            entry.is_validated = true;
            // Passing clears the suspicion from an earlier fatal error, but not a retirement.
            if !self.is_retired(entry.generation) {
                entry.generation = job.generation;
            }
        } else if self.config.test_on_return {
            return self.prepare(JobKind::Check, entry);
        }
        self.deliver(entry);
    }

    /// Hands a job's object straight to a waiter. On the stack, strict settings could find it stale
    /// or expired at once, and nobody would ever get it.
    fn deliver(&mut self, entry: Box<Entry<T>>) {
        let Some(mut entry) = self.keep_if_usable(entry) else {
            return;
        };
        let Some(first) = self.waiters.first() else {
            return self.put_idle(entry);
        };
        if self.config.test_on_borrow && !entry.is_validated {
            return self.start_on(JobKind::Validate, entry);
        }
        entry.last_used = self.now.wall;
        self.answer(first, Ok(entry));
    }
}
