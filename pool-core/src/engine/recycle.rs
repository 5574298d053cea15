//! Taking objects back, and deciding which of them may be lent again.

use std::sync::atomic::Ordering::Acquire;

use super::backoff::Failure;
use super::{Engine, Entry, Event, Fault, Kind};
use crate::stats::Reason;

/// What the end of a loan leaves.
pub(crate) enum Verdict {
    Clean,
    Dirty,
    Doubtful,
    Unfit(Reason, Option<Box<Fault>>),
    /// The destroyer had already written the loan off.
    Reclaimed,
}

/// Marks all objects at once, lent ones too, without touching them.
#[derive(Default)]
pub(super) struct Generations {
    pub current: u64,
    retired_before: u64,
    suspect_before: u64,
}

impl<T> Engine<T> {
    pub fn recycle(&mut self, mut entry: Box<Entry<T>>, verdict: Verdict) {
        match verdict {
            Verdict::Clean | Verdict::Dirty | Verdict::Doubtful if self.owes_a_slot() => {
                self.destroy(entry, Reason::Displaced);
            }
            Verdict::Clean if self.rules.test_on_return => self.prepare(Kind::Check, entry),
            Verdict::Clean => {
                if std::mem::take(&mut entry.laps) == 0 {
                    self.lulls = 0;
                }
                if let Some(entry) = self.screen(entry) {
                    return self.pass_on(entry);
                }
            }
            Verdict::Dirty => self.prepare(Kind::Reset, entry),
            Verdict::Doubtful => match self.reason_to_destroy(&entry) {
                Some(reason) => self.destroy(entry, reason),
                None => self.start_requested_validation(entry),
            },
            Verdict::Unfit(reason, fault) => self.reject(entry, reason, fault),
            Verdict::Reclaimed => self.destroy_written_off(entry, Reason::Abandoned),
        }
        self.balance();
    }

    /// The part of a clean return that needs no clock: shelves a sound object if nobody waits, and
    /// otherwise gives it back.
    pub fn shelve_uncontended(&mut self, entry: Box<Entry<T>>) -> Option<Box<Entry<T>>> {
        let is_routine = self.waiters.is_empty()
            && !self.rules.test_on_return
            && !self.is_over_cap()
            && !self.is_watched()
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
        self.shelve(entry);
        self.balance();
    }

    /// The borrower keeps the object for good.
    pub fn detach(&mut self, entry: &Entry<T>, reclaimed: bool) {
        self.unregister(entry);
        self.counters.stats.detached += 1;
        self.free_slot(reclaimed);
        self.balance();
    }

    /// Replaces every object that exists or is being created.
    pub fn retire_all(&mut self) {
        self.generations.retired_before = self.generations.current + 1;
        self.review();
    }

    /// Examines the idle objects now, and all others when they next come by.
    pub fn review(&mut self) {
        self.generations.current += 1;
        self.lanes.set_generation(self.generations.current);
        for entry in self.idle.take_all() {
            self.shelve(entry);
        }
        self.shut_lanes();
        self.balance();
    }

    /// Puts an object on the idle stack if it belongs there.
    pub(super) fn shelve(&mut self, entry: Box<Entry<T>>) {
        if let Some(mut entry) = self.screen(entry) {
            entry.newborn = false;
            self.idle.insert(entry);
        }
    }

    /// Returns the object if it is sound. Otherwise has it destroyed or, if it is only suspect,
    /// validated.
    pub(super) fn screen(&mut self, mut entry: Box<Entry<T>>) -> Option<Box<Entry<T>>> {
        if let Some(reason) = self.reason_to_destroy(&entry) {
            self.destroy(entry, reason);
            None
        } else if self.is_suspect(&entry) {
            self.start_on(Kind::Check, entry);
            None
        } else {
            entry.generation = self.generations.current;
            Some(entry)
        }
    }

    /// Destroys an object that failed, and draws the consequences for the others.
    pub(super) fn reject(
        &mut self,
        entry: Box<Entry<T>>,
        reason: Reason,
        fault: Option<Box<Fault>>,
    ) {
        let (was_suspect, was_newborn) = (self.is_suspect(&entry), entry.newborn);
        self.destroy(entry, reason);
        let Some(fault) = fault else { return };
        let cause = fault.cause.clone();
        // A suspect's failure is old news: its siblings are being checked already.
        if fault.fatal && !was_suspect {
            self.counters.stats.fatal_errors += 1;
            self.generations.suspect_before = self.generations.current + 1;
            self.log(Event::Fatal { cause });
        } else {
            self.log(Event::Rejected { reason, cause });
        }
        if was_newborn {
            self.note_failure(Failure::Stillbirth, &fault);
        }
        if self.generations.suspect_before > self.generations.current {
            self.review();
        }
    }

    /// Starts a job that makes the object fit for the next borrower, if there will be one.
    pub(super) fn prepare(&mut self, kind: Kind, entry: Box<Entry<T>>) {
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
        let is_orphan = || entry.lifeline.as_ref().is_some_and(|on| !on.load(Acquire));
        if self.closed {
            Some(Reason::Closed)
        } else if self.is_retired(entry.generation) || is_orphan() {
            Some(Reason::Retired)
        } else if entry.is_worn_out(&self.rules) {
            Some(Reason::WornOut)
        } else if !entry.newborn && entry.is_expired(self.now.wall) {
            Some(Reason::Expired)
        } else if self.is_over_cap() {
            Some(Reason::Surplus)
        } else {
            None
        }
    }
}
