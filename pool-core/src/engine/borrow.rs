//! Lending: who gets which object, who waits, and who is turned away.
//!
//! Handing each returned object to a sleeping waiter is fair but costs a context switch per loan.
//! So at first a return only wakes the first waiter, and a running newcomer may take the object.
//! That waiter's *turn* comes after [`OVERTAKING`], and from then on objects are assigned in queue
//! order.

use std::task::Waker;

use super::waiters::Answer;
use super::{Engine, Entry, LaneControl, Poolable, SideEffect, Ticket};
use crate::error::PoolError;
use crate::stats::Reason;
use crate::time::{MICROSECOND, MILLISECOND, Nanos, SECOND, between};

/// How long the first waiter may be overtaken.
const OVERTAKING: Nanos = MILLISECOND;

/// Turns are rounded up to this, so that a long queue is served in batches. Otherwise the pool would
/// switch between overtaking and assigning, and wake the timer, for every waiter.
const TURN_STEP: Nanos = 250 * MICROSECOND;

#[derive(Clone, Copy)]
pub(crate) struct Request {
    /// The monotonic time of the borrow's first visit to the lock.
    pub since: Option<Nanos>,
    pub timeout: Nanos,
}

pub(crate) enum BorrowStart<T: Poolable> {
    Answered(Result<Box<Entry<T>>, PoolError>),
    /// `is_short_wait` is false if the waiter only stands behind others in a busy pool.
    Queued {
        ticket: Ticket,
        is_short_wait: bool,
    },
}

pub(crate) enum Claim<T: Poolable> {
    Answered(Result<Box<Entry<T>>, PoolError>),
    /// The assigned object went bad before it was claimed, so the borrow must start again.
    Invalidated,
    Pending,
    /// The waiter is still pending, and must call again with a clone of its waker.
    NeedsWaker,
}

impl<T: Poolable> Engine<T> {
    /// Takes a ready object if nobody waits. This shortcut avoids reading the precise clock.
    pub fn take_uncontended(&mut self, wall: Nanos) -> Option<Box<Entry<T>>> {
        if !self.waiters.is_empty() || self.config.test_on_borrow {
            return None;
        }
        self.now.wall = wall;
        let stale_after = self.config.stale_after;
        let entry = self.idle.pop_if(self.config.lifo, |entry| {
            !entry.is_expired(wall) && !entry.is_stale(wall, stale_after)
        })?;
        self.note_peaks();
        Some(entry)
    }

    pub fn try_borrow(&mut self) -> Result<Option<Box<Entry<T>>>, PoolError> {
        self.admit()?;
        self.sweep_lanes();
        let entry = self.overtake(false);
        if entry.is_none() {
            self.creator.refused = true;
        }
        self.balance();
        Ok(entry)
    }

    /// Starts a borrow. If the borrow has to wait, the engine takes `waker`.
    pub fn borrow(&mut self, request: &mut Request, waker: &mut Option<Waker>) -> BorrowStart<T> {
        let is_retry = request.since.is_some();
        let since = *request.since.get_or_insert(self.now.mono);
        let deadline = since.saturating_add(request.timeout);
        let is_late = deadline <= self.now.mono;
        if is_late || (!is_retry && self.waiters.len() >= self.config.max_waiters) {
            let found = self.try_borrow().transpose();
            let answer = found.unwrap_or_else(|| Err(self.count_refusal(since, is_late)));
            return BorrowStart::Answered(answer);
        }
        if let Err(error) = self.admit() {
            return BorrowStart::Answered(Err(error));
        }
        let had_waiters = !self.waiters.is_empty();
        let found = self.overtake(true);
        let found = found.ok_or_else(|| self.waiters.join(since, deadline));
        // A new waiter behind others in a saturated pool changes nothing, and `balance` would end
        // the bypass window early.
        if had_waiters && self.is_saturated() {
            self.note_peaks();
        } else {
            self.balance();
        }
        let ticket = match found {
            Ok(entry) => return BorrowStart::Answered(Ok(entry)),
            Err(ticket) => ticket,
        };
        if self.waiters.is_answered(ticket) {
            let answer = self.waiters.leave(ticket).expect("it is answered");
            return BorrowStart::Answered(answer.map_err(|error| *error));
        }
        self.waiters[ticket].waker = waker.take();
        self.waiters[ticket].is_waiting = true;
        self.tick_at(self.waiters.next_deadline());
        BorrowStart::Queued {
            ticket,
            is_short_wait: self.waiters.len() == 1 || !self.jobs.is_empty(),
        }
    }

    /// Takes an assigned object if it is still good. This shortcut avoids reading the precise
    /// clock.
    pub fn claim_assigned(&mut self, ticket: Ticket, wall: Nanos) -> Option<Box<Entry<T>>> {
        let entry = self.waiters.assigned_to(ticket)?;
        self.is_still_good(entry, wall)
            .then(|| self.waiters.leave(ticket)?.ok())?
    }

    /// Collects a waiter's answer. `clone`, if given, is a clone of `waker` for the engine to keep.
    pub fn claim(&mut self, ticket: Ticket, waker: &Waker, clone: &mut Option<Waker>) -> Claim<T> {
        if !self.waiters.is_answered(ticket) {
            self.recheck_waiter(ticket, clone.is_none());
        }
        if !self.waiters.is_answered(ticket) {
            let kept = &mut self.waiters[ticket].waker;
            if clone.is_some() {
                std::mem::swap(kept, clone);
            } else if !kept.as_ref().is_some_and(|kept| kept.will_wake(waker)) {
                return Claim::NeedsWaker;
            }
            return Claim::Pending;
        }
        match self.waiters.leave(ticket).expect("it is answered") {
            Ok(entry) if !self.is_still_good(&entry, self.now.wall) => {
                self.put_idle(entry);
                Claim::Invalidated
            }
            answer => Claim::Answered(answer.map_err(|error| *error)),
        }
    }

    /// Removes a waiter. Any object that it was assigned or offered goes to the next.
    pub fn cancel(&mut self, ticket: Ticket) {
        self.end_wait(ticket);
        if let Some(waker) = self.waiters[ticket].waker.take() {
            self.effects.push(SideEffect::DropWaker(waker));
        }
        match self.waiters.leave(ticket) {
            Some(Ok(entry)) => self.put_idle(entry),
            Some(Err(error)) => self.effects.push(SideEffect::Drop(error)),
            None => {}
        }
        self.balance();
    }

    /// Passes a usable, returned object on. Before its turn, the first waiter is only woken.
    pub(super) fn pass_on(&mut self, entry: Box<Entry<T>>) {
        match (self.waiters.first(), self.upcoming_turn()) {
            (Some(first), Some(turn)) if !self.config.test_on_borrow => {
                self.idle.insert(entry);
                self.waiters[first].offered = true;
                self.wake(first);
                self.leave_unassigned_until(turn, turn);
            }
            (Some(first), None) if !self.config.test_on_borrow && self.is_saturated() => {
                self.answer(first, Ok(entry));
                if self.waiters.is_empty() || self.lanes.gate().is_some() {
                    self.balance();
                }
            }
            _ => {
                self.idle.insert(entry);
                self.balance();
            }
        }
    }

    /// Assigns the ready objects in queue order.
    pub(super) fn serve_waiters(&mut self) {
        while !self.idle.is_empty()
            && let Some(first) = self.waiters.first()
        {
            let turn = self.upcoming_turn();
            let Some(entry) = self.pop_ready(true, turn.is_none()) else {
                // In FIFO order a ready object may lie behind one that is being validated.
                if let Some(turn) = turn.filter(|_| !self.config.lifo) {
                    self.tick_at(turn);
                }
                return;
            };
            self.answer(first, Ok(entry));
        }
    }

    /// Wakes a waiter, because its poll registers a live executor. The jobs' own may have stopped.
    pub(super) fn wake_for_executor(&mut self) {
        if let Some(last) = self.waiters.last().filter(|_| self.config.cancellable) {
            self.wake(last);
        }
    }

    pub(super) fn expire_waiters(&mut self) {
        let mut diagnosis = None;
        while let Some(ticket) = self.waiters.pop_overdue(self.now.mono) {
            let waited = between(self.waiters[ticket].since, self.now.mono);
            let error = diagnosis.get_or_insert_with(|| self.diagnose());
            self.counters.stats.timeouts += 1;
            self.answer(ticket, Err(Box::new(error.after(waited))));
        }
        self.tick_at(self.waiters.next_deadline());
    }

    /// Refuses the waiters from the back, until `keep` are left.
    pub(super) fn refuse_waiters(&mut self, keep: usize, error: &PoolError) {
        while self.waiters.len() > keep
            && let Some(last) = self.waiters.last()
        {
            self.refuse(last, error);
        }
    }

    /// Refuses every waiter, including those that have an object to claim.
    pub(super) fn refuse_all_waiters(&mut self, error: &PoolError) {
        self.refuse_waiters(0, error);
        for ticket in self.waiters.with_objects() {
            self.refuse(ticket, error);
        }
    }

    fn refuse(&mut self, ticket: Ticket, error: &PoolError) {
        self.counters.stats.refusals += 1;
        self.answer(ticket, Err(Box::new(error.clone())));
    }

    /// Acts on what an unanswered waiter may have woken for: its deadline, or an offer.
    fn recheck_waiter(&mut self, ticket: Ticket, is_new_poll: bool) {
        if self.waiters[ticket].deadline <= self.now.mono {
            self.expire_waiters();
            self.balance();
        } else if std::mem::take(&mut self.waiters[ticket].offered) {
            self.balance();
            self.begin_bypass_window();
        } else if is_new_poll && self.lanes.gate().is_some() {
            // The waiter is running anyway, so it need not wait for the bypass window to end.
            self.balance();
        }
    }

    fn admit(&mut self) -> Result<(), PoolError> {
        self.check_open()
            .inspect_err(|_| self.counters.stats.refusals += 1)?;
        self.note_demand();
        Ok(())
    }

    fn count_refusal(&mut self, since: Nanos, is_late: bool) -> PoolError {
        if is_late {
            self.counters.stats.timeouts += 1;
            return self.diagnose().after(between(since, self.now.mono));
        }
        self.counters.stats.refusals += 1;
        let max_waiters = self.config.max_waiters;
        PoolError::TooManyWaiters { max_waiters }
    }

    /// A ready object for a newcomer, unless it is a waiter's turn.
    fn overtake(&mut self, can_wait: bool) -> Option<Box<Entry<T>>> {
        if self.idle.is_empty() || (!self.waiters.is_empty() && self.upcoming_turn().is_none()) {
            return None;
        }
        self.pop_ready(can_wait, !can_wait)
    }

    /// Takes the next idle object if it can be lent unchecked. With `any`, it falls back to the
    /// newest where FIFO order would validate the oldest.
    fn pop_ready(&mut self, can_wait: bool, any: bool) -> Option<Box<Entry<T>>> {
        let (wall, config) = (self.now.wall, &self.config);
        // With test_on_borrow, only a borrower that cannot wait accepts an earlier validation.
        let (test, stale_after) = (config.test_on_borrow, config.stale_after);
        let is_ready = |entry: &Entry<T>| {
            !entry.is_stale(wall, stale_after) && (!test || (entry.is_validated && !can_wait))
        };
        self.pop_unexpired(self.config.lifo, is_ready)
            .or_else(|| any.then(|| self.pop_unexpired(true, is_ready))?)
    }

    /// Takes the newest or the oldest object if it is `wanted`, destroying expired ones on the way.
    pub(super) fn pop_unexpired(
        &mut self,
        newest: bool,
        wanted: impl Fn(&Entry<T>) -> bool,
    ) -> Option<Box<Entry<T>>> {
        let wall = self.now.wall;
        while let Some(entry) = self.idle.pop_if(newest, |entry| entry.is_expired(wall)) {
            self.destroy(entry, Reason::Expired);
        }
        self.idle.pop_if(newest, wanted)
    }

    /// Whether an assigned object may still be lent, however long its waiter took to run.
    fn is_still_good(&self, entry: &Entry<T>, wall: Nanos) -> bool {
        // Without the floor, strict settings could make every object stale before a slow waiter
        // runs.
        let stale_after = self.config.stale_after.max(SECOND);
        self.lanes.is_current(entry)
            && (entry.is_new || !entry.is_expired(wall))
            && !entry.is_stale(wall, stale_after)
    }

    /// When the first waiter's turn comes, if that is still ahead.
    fn upcoming_turn(&self) -> Option<Nanos> {
        let first = self.waiters.first()?;
        let turn = self.waiters[first].since.saturating_add(OVERTAKING);
        let turn = turn.checked_next_multiple_of(TURN_STEP)?;
        (self.now.mono < turn).then_some(turn)
    }

    /// Starts a *bypass window*, in which returns go to the lanes and wake nobody. While borrowers
    /// take objects straight back, the windows grow (4, 16, 64 µs...) up to the waiter's turn.
    fn begin_bypass_window(&mut self) {
        if let Some(turn) = self.upcoming_turn() {
            self.bypass_windows = (self.bypass_windows + 1).min(5);
            let window = MICROSECOND << (2 * self.bypass_windows);
            self.leave_unassigned_until(self.after(window).min(turn), turn);
        }
    }

    /// Opens the lanes although somebody waits. At `turn`, the timer collects what is left in them.
    fn leave_unassigned_until(&mut self, until: Nanos, turn: Nanos) {
        if self.may_use_lanes() {
            self.lanes.open_until(until);
        }
        self.tick_at(turn);
    }

    pub(super) fn answer(&mut self, ticket: Ticket, answer: Answer<T>) {
        self.end_wait(ticket);
        self.wake(ticket);
        if let Some(Ok(unclaimed)) = self.waiters.answer(ticket, answer) {
            self.put_idle(unclaimed);
        }
    }

    fn wake(&mut self, ticket: Ticket) {
        if let Some(waker) = self.waiters[ticket].waker.take() {
            self.effects.push(SideEffect::Wake(waker));
        }
    }

    /// Records the wait time, unless the borrow was answered as it arrived.
    fn end_wait(&mut self, ticket: Ticket) {
        let waiter = &mut self.waiters[ticket];
        if std::mem::take(&mut waiter.is_waiting) {
            let waited = self.now.mono - waiter.since;
            self.counters.wait_time.record(waited);
        }
    }
}
