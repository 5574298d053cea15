//! The pause between failed creates.

use crate::Cause;
use crate::time::{MILLISECOND, Nanos, SECOND};

const FIRST_PAUSE: Nanos = 10 * MILLISECOND;

/// An unbroken run of failures.
pub(super) struct Outage {
    pub cause: Cause,
    pub failures: u32,
    pub retry_at: Nanos,
}

impl Outage {
    /// Whether nobody has tried for so long that the failure says nothing about the present.
    pub fn is_old_news(&self, now: Nanos, max_pause: Nanos) -> bool {
        now.saturating_sub(self.retry_at) >= max_pause.max(SECOND)
    }
}

/// Doubles with each failure up to `max`. Jitter takes off up to a quarter, so that the clients of
/// a server that comes back do not arrive together.
pub(super) fn pause(failures: u32, max: Nanos, rng: &mut fastrand::Rng) -> Nanos {
    let doublings = failures.saturating_sub(1);
    let full = FIRST_PAUSE
        .saturating_mul(2_u64.saturating_pow(doublings))
        .min(max);
    full - rng.u64(..=full / 4)
}
