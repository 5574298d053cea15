//! A pool's objects, one by one.

use std::panic::Location;
use std::time::Duration;

use serde::{Serialize, Serializer};

/// An object that is lent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Loan {
    /// Where it was borrowed. It is serialized as `file:line:column`.
    #[serde(serialize_with = "as_text")]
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct IdleObject {
    /// How long it has been unused.
    pub idle: Duration,
    /// How long ago it was created.
    pub age: Duration,
    /// How many loans it has had.
    pub uses: u64,
}

fn as_text<S: Serializer>(site: &Location<'_>, to: S) -> Result<S::Ok, S::Error> {
    to.collect_str(site)
}
