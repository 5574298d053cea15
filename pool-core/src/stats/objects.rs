//! A pool's objects, one by one.

use std::panic::Location;
use std::time::Duration;

/// An object that is lent.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Loan {
    /// Where it was borrowed.
    pub site: &'static Location<'static>,
    /// How long ago that was.
    pub held: Duration,
    /// How long ago the object was created.
    pub age: Duration,
    /// How many loans it has had, with this one.
    pub uses: u64,
    /// Whether `remove_abandoned` has taken its slot back.
    pub reclaimed: bool,
}

/// An object that waits for a borrower.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct IdleObject {
    /// How long it has been unused.
    pub idle: Duration,
    /// How long ago it was created.
    pub age: Duration,
    /// How many loans it has had.
    pub uses: u64,
}
