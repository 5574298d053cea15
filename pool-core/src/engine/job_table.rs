//! The factory calls in flight: how many of each kind, and which is due next.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::task::Waker;

use slab::Slab;

use crate::stats::Reason;
use crate::time::{NEVER, Nanos};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct JobId(usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum JobKind {
    Create,
    /// A validation for a borrower. It counts as a use of the object.
    Validate,
    /// Any other validation. The object keeps its idle age and its place.
    Check,
    Reset,
    Destroy,
}

/// The kinds that end with an existing object ready to lend.
const CHECKS: [JobKind; 3] = [JobKind::Validate, JobKind::Check, JobKind::Reset];

impl JobKind {
    pub fn is_check(self) -> bool {
        CHECKS.contains(&self)
    }
}

/// A job passes through these in order, for as long as it lasts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    /// The job is expected to end soon, so a waiter that it *covers* gets no second job.
    Covering,
    /// The job is within its timeout, but too slow to cover a waiter.
    Slow,
    /// The job is past its timeout and has been told to stop.
    Overdue,
    /// The job has not stopped. It holds its slot until that can be written off.
    Stuck,
}

pub(super) struct JobState<R> {
    pub kind: JobKind,
    pub phase: Phase,
    /// When it enters its next phase.
    pub due: Nanos,
    pub written_off: bool,
    pub started: Nanos,
    /// The pool's generation when it started.
    pub generation: u64,
    /// The object's record, for all but a create.
    pub record: Option<Arc<R>>,
    /// Why the object is being destroyed.
    pub reason: Option<Reason>,
    pub waker: Option<Waker>,
}

pub(super) struct JobTable<R> {
    jobs: Slab<JobState<R>>,
    due: BTreeSet<(Nanos, JobId)>,
    stuck: BTreeSet<JobId>,
    /// The jobs that hold a slot, by kind and phase.
    counts: [[usize; 4]; 5],
    in_flight: usize,
    written_off_creates: usize,
}

impl<R> JobTable<R> {
    pub fn new() -> Self {
        Self {
            jobs: Slab::new(),
            due: BTreeSet::new(),
            stuck: BTreeSet::new(),
            counts: Default::default(),
            in_flight: 0,
            written_off_creates: 0,
        }
    }

    pub fn insert(&mut self, job: JobState<R>) -> JobId {
        let id = JobId(self.jobs.insert(job));
        self.index(id);
        id
    }

    pub fn remove(&mut self, id: JobId) -> JobState<R> {
        self.unindex(id);
        self.jobs.remove(id.0)
    }

    pub fn get(&self, id: JobId) -> &JobState<R> {
        &self.jobs[id.0]
    }

    pub fn waker(&mut self, id: JobId) -> &mut Option<Waker> {
        &mut self.jobs[id.0].waker
    }

    pub fn change(&mut self, id: JobId, change: impl FnOnce(&mut JobState<R>)) {
        self.unindex(id);
        change(&mut self.jobs[id.0]);
        self.index(id);
    }

    /// Whether there is no job at all, not even a written-off one.
    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty()
    }

    /// The jobs that hold a slot. The counts below also leave out written-off jobs.
    pub fn in_flight(&self) -> usize {
        self.in_flight
    }

    pub fn count(&self, kind: JobKind) -> usize {
        self.counts[kind as usize].iter().sum()
    }

    pub fn covering_of(&self, kind: JobKind) -> usize {
        self.counts[kind as usize][Phase::Covering as usize]
    }

    /// The jobs that a waiter can count on for an object.
    pub fn covering(&self) -> usize {
        self.covering_of(JobKind::Create) + self.covering_checks()
    }

    pub fn covering_checks(&self) -> usize {
        CHECKS.into_iter().map(|kind| self.covering_of(kind)).sum()
    }

    pub fn slow_checks(&self) -> usize {
        let all: usize = CHECKS.into_iter().map(|kind| self.count(kind)).sum();
        all - self.covering_checks()
    }

    pub fn oldest_check_start(&self) -> Option<Nanos> {
        let jobs = self.jobs.iter().map(|(_, job)| job);
        let checks = jobs.filter(|job| !job.written_off && job.kind.is_check());
        checks.map(|job| job.started).min()
    }

    pub fn stuck(&self) -> usize {
        self.stuck.len()
    }

    pub fn stuck_creates(&self) -> usize {
        self.counts[JobKind::Create as usize][Phase::Stuck as usize]
    }

    pub fn written_off_creates(&self) -> usize {
        self.written_off_creates
    }

    pub fn first_stuck(&self) -> Option<JobId> {
        self.stuck.first().copied()
    }

    pub fn next_due(&self) -> Nanos {
        self.due.first().map_or(NEVER, |&(due, _)| due)
    }

    pub fn first_due(&self, now: Nanos) -> Option<JobId> {
        let &(due, id) = self.due.first()?;
        (due <= now).then_some(id)
    }

    fn index(&mut self, id: JobId) {
        let job = &self.jobs[id.0];
        if job.due != NEVER {
            self.due.insert((job.due, id));
        }
        if !job.written_off {
            self.counts[job.kind as usize][job.phase as usize] += 1;
            self.in_flight += 1;
            if job.phase == Phase::Stuck {
                self.stuck.insert(id);
            }
        } else if job.kind == JobKind::Create {
            self.written_off_creates += 1;
        }
    }

    fn unindex(&mut self, id: JobId) {
        let job = &self.jobs[id.0];
        self.due.remove(&(job.due, id));
        if !job.written_off {
            self.counts[job.kind as usize][job.phase as usize] -= 1;
            self.in_flight -= 1;
            self.stuck.remove(&id);
        } else if job.kind == JobKind::Create {
            self.written_off_creates -= 1;
        }
    }
}
