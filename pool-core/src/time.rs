//! Time as the engine sees it: plain nanoseconds that saturate, so no setting can overflow.

use std::time::Duration;

pub(crate) type Nanos = u64;

/// A time that does not come, or a limit that is not reached.
pub(crate) const NEVER: Nanos = Nanos::MAX;
pub(crate) const MICROSECOND: Nanos = 1_000;
pub(crate) const MILLISECOND: Nanos = 1_000_000;
pub(crate) const SECOND: Nanos = 1_000_000_000;

/// One reading of both clocks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Now {
    /// Deadlines use this clock, because it is precise and never steps.
    pub mono: Nanos,
    /// Ages use this clock, because it is cheap to read and runs on through a suspend.
    pub wall: Nanos,
}

pub(crate) fn nanos(duration: Duration) -> Nanos {
    duration.as_nanos().try_into().unwrap_or(NEVER)
}

pub(crate) fn nanos_or_never(duration: Option<Duration>) -> Nanos {
    duration.map_or(NEVER, nanos)
}

/// The time from `earlier` to `later`, or zero if they are the other way round.
pub(crate) fn between(earlier: Nanos, later: Nanos) -> Duration {
    Duration::from_nanos(later.saturating_sub(earlier))
}
