//! What an engine does differently as one key of a keyed pool: its half of the talk with the
//! [`broker`](super::allocator), and knowing when it may be forgotten.

use super::allocator::{Counts, Hunger, Need, Order, Standing, Terms};
use super::creator::Purpose;
use super::{Effect, Engine, Kind};
use crate::SharedLimit;
use crate::stats::Reason;
use crate::time::{MILLISECOND, NEVER, Nanos, SECOND};

/// How long a successful create speaks for its key.
const PROOF_LASTS: Nanos = 60 * SECOND;

/// Moving a slot costs a destroy and a create. If keys that both have objects took slots from each
/// other in strict order, every other loan would pay that. So the waiter of a key that has objects
/// ranks as if it had come this many creates later, up to a limit.
const HANDICAP_CREATES: u64 = 4;
const MAX_HANDICAP: Nanos = 100 * MILLISECOND;

/// The waiters that jobs work for are skipped one by one, so there is a limit.
const MAX_SKIPPED: usize = 32;

#[derive(Default)]
pub(super) struct Share {
    terms: Terms,
    /// A slot that the broker has just granted.
    grant: Option<Need>,
    hunger: Option<Hunger>,
    idle_since: Option<Nanos>,
    /// It had nothing to evict, so every return passes the lock until the shortage is over.
    is_watched: bool,
    /// Since when it has had no objects and no borrowers.
    quiet_since: Option<Nanos>,
    /// It has been quiet since a destroyer run, and has no jobs.
    is_at_rest: bool,
}

impl<T> Engine<T> {
    /// Comes before each change of a key.
    pub fn accept(&mut self, terms: Terms) {
        let share = self.share.get_or_insert_default();
        share.terms = terms;
        share.is_watched &= terms.is_short;
    }

    /// Comes after each change of a key.
    pub fn standing(&mut self) -> Standing {
        let (need, creating) = (self.need_of_a_borrower(), self.jobs.count(Kind::Create));
        let counts = Counts {
            slots: self.slots,
            freeing: self.jobs.covering_of(Kind::Destroy),
            unproven: if need == Need::Proven { 0 } else { creating },
            doubtful: if need == Need::Doubtful { creating } else { 0 },
            written_off: self.written_off,
        };
        let (has_objects, has_waiters) = (!self.registry.is_empty(), !self.waiters.is_empty());
        let share = self.share.get_or_insert_default();

        let on_the_stack = self.idle.oldest().filter(|_| !has_waiters);
        let unseen = (has_objects && !share.is_watched).then_some(self.now.wall);
        let unseen = unseen.map(|now| share.idle_since.unwrap_or(now));
        let on_the_stack = on_the_stack.map(|entry| entry.last_used.min(self.now.wall));
        share.idle_since = on_the_stack.into_iter().chain(unseen).min();

        let is_quiet = !has_objects && !has_waiters;
        share.quiet_since = is_quiet.then(|| share.quiet_since.unwrap_or(self.now.mono));
        share.is_at_rest &= is_quiet && self.jobs.is_empty();
        Standing {
            counts,
            hunger: share.hunger.filter(|_| !self.closed),
            idle_since: share.idle_since,
        }
    }

    pub fn obey(&mut self, order: Order) {
        match order {
            Order::Create(need) => {
                self.share().grant = Some(need);
                self.balance();
                self.share().grant = None;
            }
            Order::Evict(unused_since) => {
                self.evict(unused_since);
                self.balance();
            }
        }
    }

    /// The statistics of a key at rest do not change by themselves, and it has no objects to count.
    pub fn is_at_rest(&self) -> bool {
        self.share.as_ref().is_some_and(|share| share.is_at_rest)
    }

    /// Whether the key has had no objects or borrowers for `min_evictable_idle_time`.
    pub fn may_be_forgotten(&self) -> bool {
        self.is_deserted() && self.jobs.is_empty() && !self.creator.refused
    }

    /// Whether a create may take a slot. If not, the broker will hear of it.
    pub(super) fn claim_shared_slot(&mut self, purpose: Purpose) -> bool {
        if self.share.is_none() {
            return true;
        }
        // Otherwise the attempts to keep `min_idle` would keep a dead key for ever.
        if self.is_deserted() && matches!(purpose, Purpose::Stock) {
            return false;
        }
        let hunger = self.hunger_for(purpose);
        let share = self.share();
        let is_granted = share.grant.take() == Some(hunger.need);
        if !is_granted {
            share.hunger.get_or_insert(hunger);
        }
        is_granted
    }

    pub(super) fn forget_hunger(&mut self) {
        if let Some(share) = &mut self.share {
            share.hunger = None;
        }
    }

    pub(super) fn is_hungry(&self) -> bool {
        self.share.as_ref().is_some_and(|s| s.hunger.is_some())
    }

    pub(super) fn is_watched(&self) -> bool {
        self.share.as_ref().is_some_and(|share| share.is_watched)
    }

    pub(super) fn is_total_reached(&self) -> bool {
        self.share.as_ref().is_some_and(|share| share.terms.is_full)
    }

    /// The limit that keeps this key from a create that it wants.
    pub(super) fn shared_limit(&self) -> Option<SharedLimit> {
        self.share
            .as_ref()?
            .terms
            .limit
            .filter(|_| self.is_hungry())
    }

    pub(super) fn shared_write_offs(&self) -> usize {
        self.share
            .as_ref()
            .map_or(usize::MAX, |s| s.terms.write_offs)
    }

    /// Whether a returned object's slot is due to a waiter of another key.
    pub(super) fn owes_a_slot(&self) -> bool {
        let rival = self.share.as_ref().and_then(|share| share.terms.rival);
        let own = || self.waiters.since_of(0).unwrap_or(NEVER);
        rival.is_some_and(|rival| rival <= own())
    }

    /// Ends a destroyer run. A quiet key skips the runs until it can be forgotten, so that
    /// thousands of them cost no time.
    pub(super) fn rest(&mut self) {
        let Some(at) = self.forget_at().filter(|_| self.jobs.in_flight() == 0) else {
            return;
        };
        self.share().is_at_rest = true;
        if at > self.now.mono {
            self.next_shrink = at;
        } else if self.may_be_forgotten() {
            self.effects.push(Effect::Forget);
        }
    }

    /// Ends the rest of a quiet key.
    pub(super) fn stir(&mut self) {
        if let Some(share) = &mut self.share
            && share.quiet_since.take().is_some()
        {
            self.next_shrink = self.next_shrink.min(self.after(self.rules.shrink_period));
            self.tick_at(self.next_shrink);
        }
    }

    fn evict(&mut self, unused_since: Nanos) {
        self.sweep_lanes();
        // Nothing is out of sight now, so the next standing is exact.
        self.share().idle_since = None;
        let wall = self.now.wall;
        if self.idle.is_empty() || !self.waiters.is_empty() {
            self.share().is_watched = true;
        } else if let Some(entry) = self
            .idle
            .pop_if(false, |entry| entry.last_used.min(wall) <= unused_since)
        {
            self.destroy(entry, Reason::Displaced);
        }
    }

    fn hunger_for(&self, purpose: Purpose) -> Hunger {
        // One more create that hangs would keep its slot for good.
        let has_hung_too_often = self.jobs.written_off_creates() > 0 && !self.may_write_off();
        let need = match (self.need_of_a_borrower(), purpose) {
            (Need::Proven, Purpose::Borrower) => Need::Proven,
            (Need::Proven, Purpose::Stock) => Need::Refill,
            (_, Purpose::Stock) => Need::Extra,
            _ if self.jobs.covering_of(Kind::Create) > 0 => Need::Extra,
            _ if self.jobs.count(Kind::Create) > 0 || has_hung_too_often => Need::Stubborn,
            (need, Purpose::Borrower) => need,
        };
        let first_uncovered = self.waiters.since_of(self.jobs.covering().min(MAX_SKIPPED));
        let since = first_uncovered.filter(|_| need.is_urgent());
        let handicap = match self.creator.last_success {
            Some(last) if self.existing() > 0 => last.took.saturating_mul(HANDICAP_CREATES),
            _ => 0,
        };
        let since = since.map_or(NEVER, |since| since + handicap.min(MAX_HANDICAP));
        Hunger { need, since }
    }

    fn need_of_a_borrower(&self) -> Need {
        let is_slow = self.jobs.count(Kind::Create) > self.jobs.covering_of(Kind::Create);
        match self.creator.last_success {
            _ if is_slow || self.creator.backoff.is_failing() => Need::Doubtful,
            // A slow check suggests that the network has died since.
            _ if self.jobs.slow_checks() > 0 => Need::New,
            Some(last) if self.now.mono - last.at < PROOF_LASTS => Need::Proven,
            _ => Need::New,
        }
    }

    fn is_deserted(&self) -> bool {
        self.forget_at().is_some_and(|at| at <= self.now.mono)
    }

    fn forget_at(&self) -> Option<Nanos> {
        let since = self.share.as_ref()?.quiet_since?;
        Some(since.saturating_add(self.rules.min_evictable))
    }

    fn share(&mut self) -> &mut Share {
        self.share.get_or_insert_default()
    }
}
