//! The diagnosis in a timeout's error.

use std::fmt;
use std::panic::Location;
use std::time::Duration;

/// How many call sites a message names.
const SITES_SHOWN: usize = 5;

/// Where a pool's objects were when something timed out.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Usage {
    /// The pool's name.
    pub name: String,
    /// The cap on all objects.
    pub max_active: usize,
    /// Objects that were lent.
    pub active: usize,
    /// Objects assigned to a waiter that had yet to wake up.
    pub assigned: usize,
    /// Objects being created.
    pub creating: usize,
    /// Objects being validated.
    pub validating: usize,
    /// Objects being reset.
    pub resetting: usize,
    /// Objects being destroyed.
    pub destroying: usize,
    /// Those of the calls above that were overdue and still held their slots.
    pub stuck: usize,
    /// Overdue calls and reclaimed loans that no longer held a slot.
    pub written_off: usize,
    /// Borrowers in the queue.
    pub waiting: usize,
    /// In a keyed pool, the limit over all keys that kept this key from creating an object.
    pub shared_limit: Option<SharedLimit>,
    /// The loans by call site, the longest held first.
    pub holders: Vec<Holder>,
}

/// A limit that the keys of a keyed pool share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SharedLimit {
    /// `max_total`.
    Total(usize),
    /// The slots for the creates of keys that have had no recent success: half of `max_total`.
    UnprovenCreates(usize),
}

/// The loans of one call site.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Holder {
    /// Where the objects were borrowed.
    pub site: &'static Location<'static>,
    /// How many were still held.
    pub loans: usize,
    /// The age of the oldest loan.
    pub longest: Duration,
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, active, .. } = self;
        write!(f, "{name:?} has {active} of {} lent", self.max_active)?;
        let others = [
            (self.assigned, "assigned to a waiter that is not running"),
            (self.creating, "being created"),
            (self.validating, "being validated"),
            (self.resetting, "being reset"),
            (self.destroying, "being destroyed"),
            (self.stuck, "overdue and still holding a slot"),
            (self.written_off, "written off"),
            (self.waiting, "waiting"),
        ];
        write_nonzero(f, others)?;
        if let Some(limit) = self.shared_limit {
            write!(f, "; {limit}")?;
        }
        for holder in self.holders.iter().take(SITES_SHOWN) {
            write!(f, "; {holder}")?;
        }
        match self.holders.len().saturating_sub(SITES_SHOWN) {
            0 => Ok(()),
            more => write!(f, "; {more} more call sites"),
        }
    }
}

impl fmt::Display for SharedLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Total(max) => write!(f, "all keys together have reached max_total ({max})"),
            Self::UnprovenCreates(max) => write!(
                f,
                "keys with no recent success are using their share of max_total ({max}) to create"
            ),
        }
    }
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} held by {} ", self.loans, self.site)?;
        write!(f, "for up to {:.1?}", self.longest)
    }
}

pub(super) fn write_nonzero<N: Default + PartialEq + fmt::Display>(
    f: &mut fmt::Formatter<'_>,
    counts: impl IntoIterator<Item = (N, &'static str)>,
) -> fmt::Result {
    counts
        .into_iter()
        .filter(|(count, _)| *count != N::default())
        .try_for_each(|(count, what)| write!(f, ", {count} {what}"))
}
