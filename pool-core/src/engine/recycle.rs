//! Taking objects back, and deciding which of them may be lent again.

use super::backoff::Stage;
use super::{CallFailure, Engine, Entry, Event, JobKind, LaneControl, Poolable};
use crate::stats::Reason;

/// The state of an object at the end of its loan.
pub(crate) enum ReturnState {
    Clean,
    Dirty,
    Unverified,
    Unusable(Reason, Option<Box<CallFailure>>),
    /// The destroyer had already written the loan off.
    Reclaimed,
}

/// Advancing a generation marks all objects at once, lent ones too, without touching them.
#[derive(Default)]
pub(super) struct Generations {
    pub current: u64,
    retired_before: u64,
    suspect_before: u64,
}

impl<T: Poolable> Engine<T> {
    pub fn recycle(&mut self, mut entry: Box<Entry<T>>, state: ReturnState) {
        match state {
            ReturnState::Clean | ReturnState::Dirty | ReturnState::Unverified
                if self.owes_slot() =>
            {
                self.destroy(entry, Reason::Displaced);
            }
            ReturnState::Clean if self.config.test_on_return => self.prepare(JobKind::Check, entry),
            ReturnState::Clean => {
                if std::mem::take(&mut entry.bypasses) == 0 {
                    self.bypass_windows = 0;
                }
                if let Some(entry) = self.keep_if_usable(entry) {
                    return self.pass_on(entry);
                }
            }
            ReturnState::Dirty => self.prepare(JobKind::Reset, entry),
            ReturnState::Unverified => match self.reason_to_destroy(&entry) {
                Some(reason) => self.destroy(entry, reason),
                None => self.start_requested_validation(entry),
            },
            ReturnState::Unusable(reason, failure) => self.reject(entry, reason, failure),
            ReturnState::Reclaimed => self.destroy_written_off(entry, Reason::Abandoned),
        }
        self.balance();
    }

    /// Puts a clean object on the stack if nobody waits, and otherwise returns it to the caller.
    /// This shortcut avoids reading the precise clock.
    pub fn put_idle_uncontended(&mut self, entry: Box<Entry<T>>) -> Option<Box<Entry<T>>> {
        let is_routine = self.waiters.is_empty()
            && !self.config.test_on_return
            && !self.is_over_cap()
            && !self.intercepts_returns()
            && self.lanes.is_current(&entry);
        if !is_routine {
            return Some(entry);
        }
        self.idle.insert(entry);
        self.note_peaks();
        None
    }

    /// Takes back an entry that the fast path could not lend or leave, and all others in the lanes.
    pub fn put_back(&mut self, entry: Box<Entry<T>>) {
        self.sweep_lanes();
        self.put_idle(entry);
        self.balance();
    }

    /// Frees the slot of an object that its borrower keeps for good.
    pub fn detach(&mut self, entry: &Entry<T>, reclaimed: bool) {
        self.unregister(entry);
        self.counters.stats.detached += 1;
        self.free_slot(reclaimed);
        self.balance();
    }

    /// Replaces every object that exists or is being created.
    pub fn retire_all(&mut self) {
        self.generations.retired_before = self.generations.current + 1;
        self.recheck_all();
    }

    /// Examines the idle objects now, and all others when they next reach the lock.
    pub fn recheck_all(&mut self) {
        self.generations.current += 1;
        self.lanes.set_generation(self.generations.current);
        for entry in self.idle.take_all() {
            self.put_idle(entry);
        }
        self.shut_lanes();
        self.balance();
    }

    /// Puts an object on the idle stack if it belongs there.
    pub(super) fn put_idle(&mut self, entry: Box<Entry<T>>) {
        if let Some(mut entry) = self.keep_if_usable(entry) {
            entry.is_new = false;
            self.idle.insert(entry);
        }
    }

    /// Returns the object if it is usable. Otherwise starts to destroy it or, after a fatal error,
    /// to validate it.
    pub(super) fn keep_if_usable(&mut self, mut entry: Box<Entry<T>>) -> Option<Box<Entry<T>>> {
        if let Some(reason) = self.reason_to_destroy(&entry) {
            self.destroy(entry, reason);
            None
        } else if self.is_suspect(&entry) {
            self.start_on(JobKind::Check, entry);
            None
        } else {
            entry.generation = self.generations.current;
            Some(entry)
        }
    }

    /// Destroys an object that failed. After a fatal error, all older objects become suspect.
    pub(super) fn reject(
        &mut self,
        entry: Box<Entry<T>>,
        reason: Reason,
        failure: Option<Box<CallFailure>>,
    ) {
        let (was_suspect, was_new) = (self.is_suspect(&entry), entry.is_new);
        self.destroy(entry, reason);
        let Some(failure) = failure else { return };
        let cause = failure.cause.clone();
        // If the object was already suspect, the others are being validated anyway.
        if failure.fatal && !was_suspect {
            self.counters.stats.fatal_errors += 1;
            self.generations.suspect_before = self.generations.current + 1;
            self.log(Event::Fatal { cause });
        } else {
            self.log(Event::Rejected { reason, cause });
        }
        if was_new {
            self.note_failure(Stage::FirstCheck, &failure);
        }
        if self.generations.suspect_before > self.generations.current {
            self.recheck_all();
        }
    }

    /// Starts a job that makes the object fit for the next borrower, if there will be one.
    pub(super) fn prepare(&mut self, kind: JobKind, entry: Box<Entry<T>>) {
        match self.reason_to_destroy(&entry) {
            Some(reason) => self.destroy(entry, reason),
            None => self.start_on(kind, entry),
        }
    }

    pub(super) fn is_retired(&self, generation: u64) -> bool {
        generation < self.generations.retired_before
    }

    fn is_suspect(&self, entry: &Entry<T>) -> bool {
        entry.generation < self.generations.suspect_before
    }

    fn reason_to_destroy(&self, entry: &Entry<T>) -> Option<Reason> {
        if self.closed {
            Some(Reason::Closed)
        } else if self.is_retired(entry.generation) || entry.object.is_orphaned() {
            Some(Reason::Retired)
        } else if entry.is_worn_out(&self.config) {
            Some(Reason::WornOut)
        } else if !entry.is_new && entry.is_expired(self.now.wall) {
            Some(Reason::Expired)
        } else if self.is_over_cap() {
            Some(Reason::Surplus)
        } else {
            None
        }
    }
}
