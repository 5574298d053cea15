//! Leaving a primary behind when another takes over.

mod sentinel;

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

pub(crate) use sentinel::Sentinels;

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// Counts the changes of primary. A connection is lent only during the term in which it was made.
#[derive(Default)]
pub(crate) struct Terms {
    current: AtomicU64,
    /// When a READONLY last ended a term, and how long the next must wait.
    last_doubt: Mutex<Option<(Instant, Duration)>>,
}

impl Terms {
    pub fn current(&self) -> u64 {
        self.current.load(Relaxed)
    }

    /// Ends the term, unless it is over already.
    pub fn end(&self, term: u64) {
        self.current.fetch_max(term + 1, Relaxed);
    }

    /// Ends the term in the hope that the address now leads to a new primary. It may as well be a
    /// replica on purpose, so the pause between such tries keeps doubling.
    pub fn doubt(&self, term: u64, now: Instant) {
        let mut last_doubt = (self.last_doubt.lock()).unwrap_or_else(PoisonError::into_inner);
        if term != self.current() {
            return;
        }
        let pause = match last_doubt.map(|(then, pause)| (now - then, pause)) {
            Some((since, pause)) if since < pause => return,
            Some((since, pause)) if since < 2 * LONGEST_PAUSE => LONGEST_PAUSE.min(2 * pause),
            _ => SHORTEST_PAUSE,
        };
        *last_doubt = Some((now, pause));
        self.end(term);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn constant_refusals_cause_ever_rarer_reconnects_until_they_stop() {
        let (terms, start) = (Terms::default(), Instant::now());
        let ends_term = |&second: &u64| {
            let term = terms.current();
            terms.doubt(term, start + Duration::from_secs(second));
            terms.current() != term
        };
        let reconnects: Vec<_> = (0..100).chain(500..504).filter(ends_term).collect();
        assert_eq!(reconnects, [0, 1, 3, 7, 15, 31, 61, 91, 500, 501, 503]);
    }

    #[test]
    fn a_refusal_from_an_earlier_term_is_old_news() {
        let terms = Terms::default();
        terms.end(0);
        terms.end(0);
        terms.doubt(0, Instant::now());
        assert_eq!(terms.current(), 1);
    }
}
