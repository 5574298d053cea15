//! Retires the connections to a primary when another takes over.

pub(crate) mod sentinel;

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// Counts the changes of primary. Only connections of the current generation are lent.
#[derive(Default)]
pub(crate) struct Generations {
    current: AtomicU64,
    /// When a READONLY last retired a generation, and the pause before another may.
    last_retirement: Mutex<Option<(Instant, Duration)>>,
}

impl Generations {
    pub fn current(&self) -> u64 {
        self.current.load(Relaxed)
    }

    /// Retires a generation's connections, unless that has been done.
    pub fn retire(&self, generation: u64) {
        self.current.fetch_max(generation + 1, Relaxed);
    }

    /// Retires a generation after READONLY, since the address may now lead to a new primary. The
    /// server may instead be a replica on purpose, so the pause between retirements doubles.
    pub fn retire_with_backoff(&self, generation: u64, now: Instant) {
        let mut last_retirement =
            (self.last_retirement.lock()).unwrap_or_else(PoisonError::into_inner);
        if generation != self.current() {
            return;
        }
        let pause = match last_retirement.map(|(then, pause)| (now - then, pause)) {
            Some((since, pause)) if since < pause => return,
            Some((since, pause)) if since < 2 * LONGEST_PAUSE => LONGEST_PAUSE.min(2 * pause),
            _ => SHORTEST_PAUSE,
        };
        *last_retirement = Some((now, pause));
        self.retire(generation);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn constant_refusals_cause_ever_rarer_reconnects_until_they_stop() {
        let (generations, start) = (Generations::default(), Instant::now());
        let retires = |&second: &u64| {
            let generation = generations.current();
            generations.retire_with_backoff(generation, start + Duration::from_secs(second));
            generations.current() != generation
        };
        let reconnects: Vec<_> = (0..100).chain(500..504).filter(retires).collect();
        assert_eq!(reconnects, [0, 1, 3, 7, 15, 31, 61, 91, 500, 501, 503]);
    }

    #[test]
    fn a_refusal_from_an_earlier_generation_is_ignored() {
        let generations = Generations::default();
        generations.retire(0);
        generations.retire(0);
        generations.retire_with_backoff(0, Instant::now());
        assert_eq!(generations.current(), 1);
    }
}
