//! Shares `max_total` slots between the engines of a keyed pool.
//!
//! Each key's engine keeps all its own rules, and adds one: it starts a create only when the broker
//! grants it a slot. After every change the engine states its [`Standing`], and the broker gives
//! [`Order`]s until nothing more can be done:
//!
//! 1. A free slot goes to the key whose waiter has waited longest.
//! 2. With none free or on its way, the key with the longest-idle object gives that up.
//! 3. With none idle, every key is told of the waiter, and gives up the next object that returns
//!    unless a waiter of its own came first.
//!
//! The engine's half is in [`share`](super::share).

use std::collections::BTreeSet;

use slab::Slab;
use smallvec::SmallVec;

use crate::SharedLimit;
use crate::time::{NEVER, Nanos};

/// Why a key wants a slot, and how likely it is to make good use of one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Need {
    /// For a borrower, and its creates work.
    Proven,
    /// For a borrower, and it has no recent create to judge by.
    New,
    /// For a borrower, and its creates fail or are slow.
    Doubtful,
    /// For `min_idle` or the warm-up, and its creates work.
    Refill,
    /// Anything more for a key that is new or doubtful.
    Extra,
}

/// The needs that may take the slot of another key's object.
const URGENT: [Need; 3] = [Need::Proven, Need::New, Need::Doubtful];
const NEEDS: [Need; 5] = [
    Need::Proven,
    Need::New,
    Need::Doubtful,
    Need::Refill,
    Need::Extra,
];

/// A create that lacks only a slot.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Hunger {
    pub need: Need,
    /// When its waiter came, or [`NEVER`] if it has none.
    pub since: Nanos,
}

/// What the broker knows of a key.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Standing {
    pub counts: Counts,
    pub hunger: Option<Hunger>,
    /// No idle object was last used before this wall time. Lanes change without the lock, so
    /// whether there is one at all shows only when the key is asked for it. `None` if there is none
    /// and the next will be reported.
    pub idle_since: Option<Nanos>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Counts {
    pub slots: usize,
    /// Those of the slots whose destroys can be counted on to end soon.
    pub freeing: usize,
    /// Those of the slots that hold the creates of new and doubtful keys, and of doubtful ones alone.
    pub unproven: usize,
    pub doubtful: usize,
    pub written_off: usize,
}

impl Counts {
    fn replace(&mut self, old: Self, new: Self) {
        self.slots = self.slots - old.slots + new.slots;
        self.freeing = self.freeing - old.freeing + new.freeing;
        self.unproven = self.unproven - old.unproven + new.unproven;
        self.doubtful = self.doubtful - old.doubtful + new.doubtful;
        self.written_off = self.written_off - old.written_off + new.written_off;
    }
}

/// What a key knows of the others, for the length of one change.
#[derive(Clone, Copy, Default)]
pub(crate) struct Terms {
    pub is_full: bool,
    /// Whether some borrower, of any key, can be served only when a loan ends.
    pub is_short: bool,
    /// When the first such borrower came, if it is another key's.
    pub rival: Option<Nanos>,
    /// The limit that stands between this key and its next slot.
    pub limit: Option<SharedLimit>,
    /// How many slots this key may have written off.
    pub write_offs: usize,
}

#[derive(Clone, Copy)]
pub(crate) enum Order {
    /// Start the create that was reported with this need.
    Create(Need),
    /// Destroy the oldest idle object, if it has been unused since this wall time.
    Evict(Nanos),
}

/// A key's place. A forgotten key's place is used again.
pub(crate) type Seat = usize;

/// A hunger's time, a serial number to break ties, and its key.
type Rank = (Nanos, u64, Seat);

pub(crate) struct Broker {
    max_total: usize,
    closed: bool,
    /// Each key's standing, and the serial number of its hunger.
    seats: Slab<(Standing, u64)>,
    total: Counts,
    /// By need.
    hungry: [BTreeSet<Rank>; NEEDS.len()],
    serial: u64,
    idle: BTreeSet<(Nanos, Seat)>,
}

impl Broker {
    pub fn new(max_total: usize) -> Self {
        Self {
            max_total,
            closed: false,
            seats: Slab::new(),
            total: Counts::default(),
            hungry: Default::default(),
            serial: 0,
            idle: BTreeSet::new(),
        }
    }

    pub fn join(&mut self) -> Seat {
        self.seats.insert(Default::default())
    }

    pub fn leave(&mut self, seat: Seat) {
        self.record(seat, Standing::default());
        self.seats.remove(seat);
    }

    pub fn close(&mut self) {
        self.closed = true;
    }

    pub fn has_slots(&self, seat: Seat) -> bool {
        let Counts {
            slots, written_off, ..
        } = self.seats[seat].0.counts;
        slots + written_off > 0
    }

    pub fn record(&mut self, seat: Seat, new: Standing) {
        let (standing, serial) = &mut self.seats[seat];
        let old = std::mem::replace(standing, new);
        self.total.replace(old.counts, new.counts);
        if old.idle_since != new.idle_since {
            if let Some(time) = old.idle_since {
                self.idle.remove(&(time, seat));
            }
            self.idle.extend(new.idle_since.map(|time| (time, seat)));
        }
        if old.hunger != new.hunger {
            if let Some(Hunger { need, since }) = old.hunger {
                self.hungry[need as usize].remove(&(since, *serial, seat));
            }
            if let Some(Hunger { need, since }) = new.hunger {
                self.serial += 1;
                *serial = self.serial;
                self.hungry[need as usize].insert((since, *serial, seat));
            }
        }
    }

    pub fn terms(&self, seat: Seat) -> Terms {
        let (standing, _) = &self.seats[seat];
        let unserved = self.first_unserved();
        let others_written_off = self.total.written_off - standing.counts.written_off;
        let limit = match standing.hunger {
            Some(Hunger { need, .. }) if self.room(need) == 0 => {
                Some(SharedLimit::UnprovenCreates(self.max_unproven()))
            }
            _ => self.is_full().then_some(SharedLimit::Total(self.max_total)),
        };
        Terms {
            is_full: self.is_full(),
            is_short: unserved.is_some(),
            rival: unserved.and_then(|(since, _, other)| (other != seat).then_some(since)),
            limit,
            write_offs: super::max_written_off(self.max_total) - others_written_off,
        }
    }

    pub fn next_order(&self) -> Option<(Seat, Order)> {
        if self.closed {
            return None;
        }
        if !self.is_full() {
            let admitted = NEEDS.into_iter().filter(|&need| self.room(need) > 0);
            let firsts =
                admitted.filter_map(|need| Some((self.hungry[need as usize].first()?, need)));
            let (&(.., seat), need) = firsts.min_by_key(|&(&(since, serial, _), need)| {
                (since, !URGENT.contains(&need), serial)
            })?;
            return Some((seat, Order::Create(need)));
        }
        let mut idle = self.idle.iter();
        let &(_, seat) = idle.next().filter(|_| self.first_unserved().is_some())?;
        let runner_up = idle.next().map_or(NEVER, |&(time, _)| time);
        Some((seat, Order::Evict(runner_up)))
    }

    fn is_full(&self) -> bool {
        self.total.slots >= self.max_total
    }

    /// The oldest urgent hunger that neither a free slot nor a destroy in flight will satisfy.
    fn first_unserved(&self) -> Option<Rank> {
        let supply = self.max_total.saturating_sub(self.total.slots) + self.total.freeing;
        let count = |need: Need| self.hungry[need as usize].len().min(self.room(need));
        let unproven = (count(Need::New) + count(Need::Doubtful)).min(self.room(Need::New));
        if count(Need::Proven) + unproven <= supply {
            return None;
        }
        let firsts = |need: Need| {
            let hungry = self.hungry[need as usize].iter().copied();
            hungry.take(count(need).min(supply + 1))
        };
        let mut ranks: SmallVec<[Rank; 8]> = URGENT.into_iter().flat_map(firsts).collect();
        Some(*ranks.select_nth_unstable(supply).1)
    }

    /// How many more creates of this kind may be in flight. Unproven ones share half of the slots.
    /// Doubtful keys leave a third of those to new ones, and extras leave half.
    fn room(&self, need: Need) -> usize {
        let max = self.max_unproven();
        let left = max.saturating_sub(self.total.unproven);
        match need {
            Need::Proven | Need::Refill => usize::MAX,
            Need::New => left,
            Need::Doubtful => left.min((max - max / 3).saturating_sub(self.total.doubtful)),
            Need::Extra => (max / 2).max(1).saturating_sub(self.total.unproven),
        }
    }

    fn max_unproven(&self) -> usize {
        (self.max_total / 2).max(1)
    }
}
