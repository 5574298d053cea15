//! Why objects are destroyed.

use serde::Serialize;

/// Each reason is described at its counter in [`DestroyCounts`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    Idle,
    Expired,
    WornOut,
    Invalid,
    Broken,
    Unfinished,
    Panicked,
    Discarded,
    Abandoned,
    Retired,
    Surplus,
    Displaced,
    Closed,
}

/// How many objects were destroyed for each reason.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct DestroyCounts {
    /// Idle for too long, or removed by `shrink`.
    pub idle: u64,
    /// Reached `max_lifetime`.
    pub expired: u64,
    /// Reached `max_uses`.
    pub worn_out: u64,
    /// Failed `validate` or `activate`.
    pub invalid: u64,
    /// Found broken by `passivate` or `reset`.
    pub broken: u64,
    /// A call on it outlasted `validation_timeout` or lost its executor.
    pub unfinished: u64,
    /// Its borrower panicked.
    pub panicked: u64,
    /// Its borrower discarded it.
    pub discarded: u64,
    /// Its loan was reclaimed.
    pub abandoned: u64,
    /// Retired by `retire_all`, or by the end of the runtime that made it.
    pub retired: u64,
    /// There was no room for it, after a `resize` or a late create.
    pub surplus: u64,
    /// Another key of a keyed pool needed its slot.
    pub displaced: u64,
    /// The pool closed.
    pub closed: u64,
}

impl DestroyCounts {
    /// Each reason's name and count.
    pub fn iter(&self) -> impl Iterator<Item = (&'static str, u64)> + use<> {
        let mut copy = *self;
        copy.counters().map(|(_, name, n)| (name, *n)).into_iter()
    }

    /// The sum over all reasons.
    pub fn total(&self) -> u64 {
        self.iter().map(|(_, count)| count).sum()
    }

    pub(crate) fn count(&mut self, reason: Reason) {
        let counter = self.counters().into_iter().find(|it| it.0 == reason);
        *counter.expect("each reason has a counter").2 += 1;
    }

    pub(super) fn counters(&mut self) -> [(Reason, &'static str, &mut u64); 13] {
        [
            (Reason::Idle, "idle", &mut self.idle),
            (Reason::Expired, "expired", &mut self.expired),
            (Reason::WornOut, "worn_out", &mut self.worn_out),
            (Reason::Invalid, "invalid", &mut self.invalid),
            (Reason::Broken, "broken", &mut self.broken),
            (Reason::Unfinished, "unfinished", &mut self.unfinished),
            (Reason::Panicked, "panicked", &mut self.panicked),
            (Reason::Discarded, "discarded", &mut self.discarded),
            (Reason::Abandoned, "abandoned", &mut self.abandoned),
            (Reason::Retired, "retired", &mut self.retired),
            (Reason::Surplus, "surplus", &mut self.surplus),
            (Reason::Displaced, "displaced", &mut self.displaced),
            (Reason::Closed, "closed", &mut self.closed),
        ]
    }
}
