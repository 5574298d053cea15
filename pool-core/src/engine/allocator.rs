//! Shares `max_total` slots between the engines of a keyed pool.
//!
//! A key's engine starts a create only when the allocator grants it a slot. After every change the
//! engine reports its [`KeyStatus`], and the allocator issues [`Command`]s until none applies:
//!
//! 1. A free slot goes to the key whose waiter has waited longest.
//! 2. If no slot is free or being freed, the longest-idle object of any key is destroyed.
//! 3. If none is idle, a key destroys its next returned object, unless its own waiter came first.
//!
//! The engine's half is in [`keyed`](super::keyed).

use std::collections::BTreeSet;

use slab::Slab;
use smallvec::SmallVec;

use self::RequestClass::{Extra, Failing, Hung, New, Proven, Refill};
use crate::stats::SharedLimit;
use crate::time::{NEVER, Nanos};

/// Why a key wants a slot, and how likely it is to make good use of one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RequestClass {
    /// A borrower waits, and the key's creates work.
    Proven,
    /// A borrower waits, and the key has no recent create to judge by.
    New,
    /// A borrower waits, and the key's creates fail or are slow.
    Failing,
    /// A borrower waits, and the key's earlier creates still hang.
    Hung,
    /// `min_idle` or the warm-up wants an object, and the key's creates work.
    Refill,
    /// A key that is not proven wants to prefill, or to start a second create.
    Extra,
}

const CLASSES: [RequestClass; 6] = [Proven, New, Failing, Hung, Refill, Extra];

/// The classes that may take the slot of another key's object.
const URGENT: [RequestClass; 4] = [Proven, New, Failing, Hung];

impl RequestClass {
    pub(super) fn is_urgent(self) -> bool {
        URGENT.contains(&self)
    }
}

/// A create that lacks only a slot.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct SlotRequest {
    pub class: RequestClass,
    /// When its waiter came, or [`NEVER`] if it has none.
    pub since: Nanos,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct KeyStatus {
    pub counts: SlotCounts,
    pub request: Option<SlotRequest>,
    /// A lower bound on the last use of the key's idle objects, in wall time. It is not exact,
    /// because lanes change without the lock. `None` means that the next idle object will be
    /// reported.
    pub idle_since: Option<Nanos>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct SlotCounts {
    pub slots: usize,
    /// The slots whose destroys are expected to end soon.
    pub freeing: usize,
    /// The slots that hold creates of keys that are not proven. `failing` is a part of these.
    pub unproven: usize,
    pub failing: usize,
    pub written_off: usize,
}

impl SlotCounts {
    fn replace(&mut self, old: Self, new: Self) {
        self.slots = self.slots - old.slots + new.slots;
        self.freeing = self.freeing - old.freeing + new.freeing;
        self.unproven = self.unproven - old.unproven + new.unproven;
        self.failing = self.failing - old.failing + new.failing;
        self.written_off = self.written_off - old.written_off + new.written_off;
    }
}

/// What a key knows of the others, for the length of one change.
#[derive(Clone, Copy, Default)]
pub(crate) struct GroupStatus {
    pub is_full: bool,
    /// Whether some borrower, of any key, can be served only when a loan ends.
    pub has_shortage: bool,
    /// When the first such borrower began to wait, if it belongs to another key.
    pub starving_since: Option<Nanos>,
    /// The limit that stands between this key and its next slot.
    pub limit: Option<SharedLimit>,
    /// How many slots this key may have written off. No key gets more than half of the group's
    /// limit.
    pub write_offs: usize,
}

#[derive(Clone, Copy)]
pub(crate) enum Command {
    /// Start the create that was requested with this class.
    Create(RequestClass),
    /// Destroy the oldest idle object, if it has been unused since this wall time.
    Evict(Nanos),
}

/// A forgotten key's number is used again.
pub(crate) type KeyId = usize;

/// Orders requests by their time, then by a serial number that breaks ties.
type Rank = (Nanos, u64, KeyId);

#[derive(Default)]
pub(crate) struct SlotAllocator {
    max_total: usize,
    closed: bool,
    /// Each key's status, and the serial number of its request.
    keys: Slab<(KeyStatus, u64)>,
    total: SlotCounts,
    /// The open requests of each class.
    requests: [BTreeSet<Rank>; CLASSES.len()],
    serial: u64,
    idle: BTreeSet<(Nanos, KeyId)>,
}

impl SlotAllocator {
    pub fn new(max_total: usize) -> Self {
        Self {
            max_total,
            ..Self::default()
        }
    }

    pub fn join(&mut self) -> KeyId {
        self.keys.insert(Default::default())
    }

    pub fn leave(&mut self, id: KeyId) {
        self.record(id, KeyStatus::default());
        self.keys.remove(id);
    }

    pub fn close(&mut self) {
        self.closed = true;
    }

    pub fn record(&mut self, id: KeyId, new: KeyStatus) {
        let (status, serial) = &mut self.keys[id];
        let old = std::mem::replace(status, new);
        self.total.replace(old.counts, new.counts);
        if old.idle_since != new.idle_since {
            if let Some(time) = old.idle_since {
                self.idle.remove(&(time, id));
            }
            self.idle.extend(new.idle_since.map(|time| (time, id)));
        }
        if old.request != new.request {
            if let Some(SlotRequest { class, since }) = old.request {
                self.requests[class as usize].remove(&(since, *serial, id));
            }
            if let Some(SlotRequest { class, since }) = new.request {
                self.serial += 1;
                *serial = self.serial;
                self.requests[class as usize].insert((since, *serial, id));
            }
        }
    }

    pub fn group_status(&self, id: KeyId) -> GroupStatus {
        let (status, _) = &self.keys[id];
        let unserved = self.first_unserved();
        let write_offs = super::max_written_off(self.max_total);
        let others_written_off = self.total.written_off - status.counts.written_off;
        let limit = match status.request {
            Some(SlotRequest { class, .. }) if self.room(class) == 0 => {
                Some(SharedLimit::UnprovenCreates(self.max_unproven()))
            }
            _ => self.is_full().then_some(SharedLimit::Total(self.max_total)),
        };
        GroupStatus {
            is_full: self.is_full(),
            has_shortage: unserved.is_some(),
            starving_since: unserved.and_then(|(since, _, other)| (other != id).then_some(since)),
            limit,
            write_offs: (write_offs - others_written_off).min(write_offs / 2),
        }
    }

    pub fn next_command(&self) -> Option<(KeyId, Command)> {
        if self.closed {
            return None;
        }
        if !self.is_full() {
            let admitted = CLASSES.into_iter().filter(|&class| self.room(class) > 0);
            let firsts =
                admitted.filter_map(|class| Some((self.requests[class as usize].first()?, class)));
            let (&(.., id), class) = firsts
                .min_by_key(|&(&(since, serial, _), class)| (since, !class.is_urgent(), serial))?;
            return Some((id, Command::Create(class)));
        }
        let mut idle = self.idle.iter();
        let &(_, id) = idle.next().filter(|_| self.first_unserved().is_some())?;
        let runner_up = idle.next().map_or(NEVER, |&(time, _)| time);
        Some((id, Command::Evict(runner_up)))
    }

    fn is_full(&self) -> bool {
        self.total.slots >= self.max_total
    }

    /// The oldest urgent request that neither a free slot nor a destroy in flight will satisfy.
    fn first_unserved(&self) -> Option<Rank> {
        let supply = self.max_total.saturating_sub(self.total.slots) + self.total.freeing;
        let count = |class: RequestClass| self.requests[class as usize].len().min(self.room(class));
        let unproven = (count(New) + count(Failing) + count(Hung)).min(self.room(New));
        if count(Proven) + unproven <= supply {
            return None;
        }
        let firsts = |class: RequestClass| {
            let requests = self.requests[class as usize].iter().copied();
            requests.take(count(class).min(supply + 1))
        };
        let mut ranks: SmallVec<[Rank; 8]> = URGENT.into_iter().flat_map(firsts).collect();
        Some(*ranks.select_nth_unstable(supply).1)
    }

    /// How many more creates of this class may start. The limits keep dead hosts from taking every
    /// slot. With a `max_total` of 24, unproven keys share 12 slots, failing keys get 8 of those,
    /// and a hung or extra create starts only while fewer than 6 are in use.
    fn room(&self, class: RequestClass) -> usize {
        let (max, unproven) = (self.max_unproven(), self.total.unproven);
        let left = max.saturating_sub(unproven);
        match class {
            Proven | Refill => usize::MAX,
            New => left,
            Failing => left.min((max - max / 3).saturating_sub(self.total.failing)),
            Hung => max.div_ceil(2).min(max - 1).saturating_sub(unproven),
            Extra => max.div_ceil(2).saturating_sub(unproven),
        }
    }

    fn max_unproven(&self) -> usize {
        (self.max_total / 2).max(1)
    }
}
