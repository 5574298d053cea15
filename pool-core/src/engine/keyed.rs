//! What an engine does differently as one key of a keyed pool: it asks the
//! [`allocator`](super::allocator) for slots, and works out when the key may be forgotten.

use super::allocator::{Command, GroupStatus, KeyStatus, RequestClass, SlotCounts, SlotRequest};
use super::creator::Purpose;
use super::{Engine, Entry, JobKind, Poolable, SideEffect};
use crate::stats::{Reason, SharedLimit};
use crate::time::{MILLISECOND, NEVER, Nanos, SECOND};

/// How long a key counts as proven after a successful create.
const PROVEN_FOR: Nanos = 60 * SECOND;

/// The waiter of a key that has objects ranks as if it had come four creates later: 20 ms, if a
/// create takes 5 ms. Otherwise two busy keys would move a slot, at the cost of a destroy and a
/// create, on every other loan.
const PENALTY_CREATES: u64 = 4;
const MAX_PENALTY: Nanos = 100 * MILLISECOND;

/// Finding the first uncovered waiter walks the queue under the lock, so the walk is limited.
const MAX_SKIPPED: usize = 32;

#[derive(Default)]
pub(super) struct KeyState {
    group: GroupStatus,
    /// A slot that the allocator has just granted.
    grant: Option<RequestClass>,
    request: Option<SlotRequest>,
    idle_since: Option<Nanos>,
    /// The key had nothing to evict, so every return takes the lock until the shortage is over.
    intercepts_returns: bool,
    /// Since when the key has had no objects and no borrowers.
    unused_since: Option<Nanos>,
    /// The key has been unused since a destroyer run, and has no jobs.
    is_dormant: bool,
}

impl<T: Poolable> Engine<T> {
    /// The group calls this before each change of a key.
    pub fn set_group_status(&mut self, group: GroupStatus) {
        let keyed = self.keyed.get_or_insert_default();
        keyed.group = group;
        keyed.intercepts_returns &= group.has_shortage;
    }

    /// The group calls this after each change of a key.
    pub fn status(&mut self) -> KeyStatus {
        let (class, creating) = (self.borrower_class(), self.jobs.count(JobKind::Create));
        let counts = SlotCounts {
            slots: self.slots,
            freeing: self.jobs.covering_of(JobKind::Destroy),
            unproven: creating * usize::from(class != RequestClass::Proven),
            failing: creating * usize::from(class == RequestClass::Failing),
            written_off: self.written_off,
        };
        let (has_objects, has_waiters) = (!self.registry.is_empty(), !self.waiters.is_empty());
        let keyed = self.keyed.get_or_insert_default();

        let on_the_stack = self.idle.oldest().filter(|_| !has_waiters);
        let unseen = (has_objects && !keyed.intercepts_returns).then_some(self.now.wall);
        let unseen = unseen.map(|now| keyed.idle_since.unwrap_or(now));
        let on_the_stack = on_the_stack.map(|entry| entry.last_used.min(self.now.wall));
        keyed.idle_since = on_the_stack.into_iter().chain(unseen).min();

        let is_unused = !has_objects && !has_waiters;
        keyed.unused_since = is_unused.then(|| keyed.unused_since.unwrap_or(self.now.mono));
        keyed.is_dormant &= is_unused && self.jobs.is_empty();
        KeyStatus {
            counts,
            request: keyed.request.filter(|_| !self.closed),
            idle_since: keyed.idle_since,
        }
    }

    pub fn execute(&mut self, command: Command) {
        match command {
            Command::Create(class) => {
                self.keyed().grant = Some(class);
                self.balance();
                self.keyed().grant = None;
            }
            Command::Evict(cutoff) => {
                self.evict(cutoff);
                self.balance();
            }
        }
    }

    /// A dormant key's statistics do not change, so the group need not read them again.
    pub fn is_dormant(&self) -> bool {
        self.keyed.as_ref().is_some_and(|keyed| keyed.is_dormant)
    }

    /// Whether the key has had no objects or borrowers for `min_evictable_idle_time`.
    pub fn may_be_forgotten(&self) -> bool {
        self.has_idled_out() && self.jobs.is_empty() && !self.creator.refused
    }

    /// Whether a create may take a slot. If not, the next status requests one.
    pub(super) fn claim_shared_slot(&mut self, purpose: Purpose) -> bool {
        if self.keyed.is_none() {
            return true;
        }
        // Otherwise the attempts to keep `min_idle` would keep a dead key for ever.
        if self.has_idled_out() && matches!(purpose, Purpose::Prefill) {
            return false;
        }
        let request = self.slot_request_for(purpose);
        let keyed = self.keyed();
        let is_granted = keyed.grant.take() == Some(request.class);
        if !is_granted {
            keyed.request.get_or_insert(request);
        }
        is_granted
    }

    pub(super) fn clear_slot_request(&mut self) {
        if let Some(keyed) = &mut self.keyed {
            keyed.request = None;
        }
    }

    pub(super) fn wants_slot(&self) -> bool {
        self.keyed.as_ref().is_some_and(|it| it.request.is_some())
    }

    pub(super) fn intercepts_returns(&self) -> bool {
        self.keyed.as_ref().is_some_and(|it| it.intercepts_returns)
    }

    pub(super) fn is_total_reached(&self) -> bool {
        self.keyed.as_ref().is_some_and(|keyed| keyed.group.is_full)
    }

    /// The limit that keeps this key from a create that it wants.
    pub(super) fn shared_limit(&self) -> Option<SharedLimit> {
        let keyed = self.keyed.as_ref()?;
        keyed.request.and(keyed.group.limit)
    }

    pub(super) fn shared_write_offs(&self) -> usize {
        (self.keyed.as_ref()).map_or(usize::MAX, |keyed| keyed.group.write_offs)
    }

    /// Whether a returned object's slot is due to a waiter of another key.
    pub(super) fn owes_slot(&self) -> bool {
        let other = self.keyed.as_ref().and_then(|it| it.group.starving_since);
        let own = || self.waiters.since_of(0).unwrap_or(NEVER);
        other.is_some_and(|other| other <= own())
    }

    /// Lets an unused key skip the destroyer's runs until it can be forgotten, so that thousands of
    /// such keys cost no time.
    pub(super) fn go_dormant(&mut self) {
        let Some(at) = self.forget_at().filter(|_| self.jobs.in_flight() == 0) else {
            return;
        };
        self.keyed().is_dormant = true;
        if at > self.now.mono {
            self.next_shrink = at;
        } else if self.may_be_forgotten() {
            self.effects.push(SideEffect::Forget);
        }
    }

    pub(super) fn end_dormancy(&mut self) {
        if let Some(keyed) = &mut self.keyed
            && keyed.unused_since.take().is_some()
        {
            self.next_shrink = self.next_shrink.min(self.after(self.config.shrink_period));
            self.tick_at(self.next_shrink);
        }
    }

    fn evict(&mut self, cutoff: Nanos) {
        self.sweep_lanes();
        // The lanes are empty now, so the next status is exact.
        self.keyed().idle_since = None;
        let is_old_enough = |entry: &Entry<T>| entry.last_used.min(self.now.wall) <= cutoff;
        if self.idle.is_empty() || !self.waiters.is_empty() {
            self.keyed().intercepts_returns = true;
        } else if let Some(entry) = self.idle.pop_if(false, is_old_enough) {
            self.destroy(entry, Reason::Displaced);
        }
    }

    fn slot_request_for(&self, purpose: Purpose) -> SlotRequest {
        // Another hung create could not be written off, so it would keep its slot for good.
        let has_hung_too_often = self.jobs.written_off_creates() > 0 && !self.may_write_off();
        let class = match (self.borrower_class(), purpose) {
            (RequestClass::Proven, Purpose::Borrower) => RequestClass::Proven,
            (RequestClass::Proven, Purpose::Prefill) => RequestClass::Refill,
            (_, Purpose::Prefill) => RequestClass::Extra,
            _ if self.jobs.covering_of(JobKind::Create) > 0 => RequestClass::Extra,
            _ if self.jobs.count(JobKind::Create) > 0 || has_hung_too_often => RequestClass::Hung,
            (class, Purpose::Borrower) => class,
        };
        let first_uncovered = self.waiters.since_of(self.jobs.covering().min(MAX_SKIPPED));
        let since = first_uncovered.filter(|_| class.is_urgent());
        let penalty = match self.creator.last_success {
            Some(last) if self.existing() > 0 => last.took.saturating_mul(PENALTY_CREATES),
            _ => 0,
        };
        let since = since.map_or(NEVER, |since| since + penalty.min(MAX_PENALTY));
        SlotRequest { class, since }
    }

    fn borrower_class(&self) -> RequestClass {
        let is_slow = self.jobs.count(JobKind::Create) > self.jobs.covering_of(JobKind::Create);
        match self.creator.last_success {
            _ if is_slow || self.creator.backoff.is_failing() => RequestClass::Failing,
            // A slow check suggests that the network has died since.
            _ if self.jobs.slow_checks() > 0 => RequestClass::New,
            Some(last) if self.now.mono - last.at < PROVEN_FOR => RequestClass::Proven,
            _ => RequestClass::New,
        }
    }

    fn has_idled_out(&self) -> bool {
        self.forget_at().is_some_and(|at| at <= self.now.mono)
    }

    fn forget_at(&self) -> Option<Nanos> {
        let since = self.keyed.as_ref()?.unused_since?;
        Some(since.saturating_add(self.config.min_evictable))
    }

    fn keyed(&mut self) -> &mut KeyState {
        self.keyed.get_or_insert_default()
    }
}
