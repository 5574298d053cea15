//! A pool's catalog, and when to read it again.
//!
//! No server announces a change to its stored code. So a returned connection reads the catalog, in
//! the background, if its loan used a name for the first time, if the pool has run DDL, or if the
//! last reading is a second old. The loan is judged again before the connection is lent.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::catalog::{Catalog, LOGIN, Listing};
use super::exposure::{Reach, Verdict};
use crate::ResetCause;
use crate::reset::Dirt;
use crate::server::{Driver, FactoryError, Result};
use crate::sql::{Key, Mentions, Usage};

/// The least and the most time between two periodic readings.
const MIN_PERIOD: Duration = Duration::from_secs(1);
const MAX_PERIOD: Duration = Duration::from_secs(60);
/// How many readings new names may cause in a row. Beyond that their loans are reset instead, which
/// costs less. Each periodic reading allows one more.
const MAX_EXTRA_READINGS: u32 = 64;
/// Beyond these many, the pool forgets the names and the qualifiers that it has met.
const MAX_NAMES: usize = 65_536;
const MAX_QUALIFIERS: usize = 4096;

/// What a returned connection needs on account of stored code that the catalog may lack.
#[derive(Clone, Copy, PartialEq)]
pub enum Review {
    Nothing,
    Reading,
    Reset,
}

/// The dirt of statements that the catalog has not judged rightly, or at all.
pub fn unknown_code() -> Dirt {
    Dirt::from(ResetCause::StoredCode) | ResetCause::Unclassified
}

pub struct StoredCode {
    state: Mutex<State>,
    origin: Instant,
    /// Grows whenever the catalog changes. It is zero before the first reading.
    edition: AtomicU64,
    /// The editions before this one missed something.
    oldest_sound_edition: AtomicU64,
    /// New names and DDL each make a numbered request for a reading. These are the last that DDL
    /// made, and the last that was made before a completed reading began.
    definition_request: AtomicU64,
    served_request: AtomicU64,
    /// When the next periodic reading is due, in milliseconds from the origin.
    due: AtomicU64,
    caches_sequences: AtomicBool,
    has_trace_readers: AtomicBool,
    has_login_code: AtomicBool,
    #[cfg(feature = "postgres")]
    hides_prepares: AtomicBool,
}

#[derive(Default)]
struct State {
    catalog: Catalog,
    /// What the editions before the oldest sound one missed.
    missed: Dirt,
    /// The server's summary of its stored code, and since when it has been that.
    version: Option<(String, Duration)>,
    /// When the catalog's listing was asked for.
    listed_at: Duration,
    requests: u64,
    /// Each with the request that it made.
    names: HashMap<Key, u64>,
    qualifiers: BTreeSet<String>,
    has_new_qualifier: bool,
    extra_readings: u32,
    /// Until then, a periodic reading that is under way serves every connection.
    claimed_until: Duration,
    /// After a failure nobody reads until then.
    paused_until: Duration,
}

impl StoredCode {
    pub fn new() -> Self {
        Self {
            state: Mutex::default(),
            origin: Instant::now(),
            edition: 0.into(),
            oldest_sound_edition: 0.into(),
            definition_request: 0.into(),
            served_request: 0.into(),
            due: 0.into(),
            caches_sequences: false.into(),
            has_trace_readers: false.into(),
            has_login_code: false.into(),
            #[cfg(feature = "postgres")]
            hides_prepares: false.into(),
        }
    }

    #[inline]
    pub fn edition(&self) -> u64 {
        self.edition.load(Acquire)
    }

    pub fn is_read(&self) -> bool {
        self.edition() > 0
    }

    /// Whether a login leaves state that a reset would not bring back.
    pub fn has_login_code(&self) -> bool {
        self.has_login_code.load(Relaxed)
    }

    /// Whether to let a session remember its sequences. Forgetting them skips the values that it has
    /// cached, which is not worth it while nobody asks for the last one.
    #[cfg(feature = "postgres")]
    pub fn spares_sequences(&self) -> bool {
        self.caches_sequences.load(Relaxed) && !self.has_trace_readers()
    }

    /// Whether a statement has asked for a trace in a way that makes it worth clearing them early.
    #[inline]
    pub fn has_trace_readers(&self) -> bool {
        self.has_trace_readers.load(Relaxed)
    }

    /// Whether dynamic SQL has been found to prepare statements, which takes a wipe of two steps.
    #[cfg(feature = "postgres")]
    pub fn hides_prepares(&self) -> bool {
        self.hides_prepares.load(Relaxed)
    }

    #[cfg(feature = "postgres")]
    pub fn note_hidden_prepare(&self) {
        self.hides_prepares.store(true, Relaxed);
    }

    pub fn note_trace_reader(&self) {
        self.has_trace_readers.store(true, Relaxed);
    }

    pub(super) fn note_definition(&self) {
        let mut state = self.state.lock();
        state.requests += 1;
        self.definition_request.store(state.requests, Release);
    }

    pub(super) fn judge(&self, mentions: &Mentions) -> Verdict {
        let state = &mut *self.state.lock();
        if state.names.len() > MAX_NAMES {
            state.names.clear();
        }
        if state.qualifiers.len() > MAX_QUALIFIERS {
            state.qualifiers.clear();
        }
        let (next, mut request) = (state.requests + 1, 0);
        for &name in &mentions.names {
            request = request.max(*state.names.entry(name).or_insert(next));
        }
        for qualifier in &mentions.qualifiers {
            if !state.qualifiers.contains(qualifier) {
                state.qualifiers.insert(qualifier.clone());
                (state.has_new_qualifier, request) = (true, next);
            }
        }
        state.requests = state.requests.max(request);
        Verdict {
            footprint: state.catalog.judge(mentions),
            edition: self.edition(),
            request,
        }
    }

    /// What these statements may have left that was not known when they ran.
    #[inline]
    pub fn missed(&self, reach: Reach) -> Dirt {
        match reach.edition {
            Some(edition) if edition < self.oldest_sound_edition.load(Acquire) => {
                self.state.lock().missed | unknown_code()
            }
            _ => Dirt::NONE,
        }
    }

    #[inline]
    pub fn review(&self, reach: Reach) -> Review {
        match reach.has_names {
            true => self.review_at(reach, self.origin.elapsed()),
            false => Review::Nothing,
        }
    }

    fn review_at(&self, reach: Reach, now: Duration) -> Review {
        let served = self.served_request.load(Acquire);
        let follows_definition = self.definition_request.load(Acquire) > served;
        let has_new_name = reach.request > served;
        let due = Duration::from_millis(self.due.load(Relaxed));
        if !follows_definition && !has_new_name && now < due {
            return Review::Nothing;
        }
        let mut state = self.state.lock();
        if now < state.paused_until {
            Review::Reset
        } else if now >= due && now >= state.claimed_until {
            // After an idle spell the catalog is too old to serve anybody meanwhile.
            state.claimed_until = due + MIN_PERIOD;
            state.extra_readings = state.extra_readings.saturating_sub(1);
            Review::Reading
        } else if follows_definition {
            Review::Reading
        } else if !has_new_name {
            Review::Nothing
        } else if state.extra_readings < MAX_EXTRA_READINGS {
            state.extra_readings += 1;
            Review::Reading
        } else {
            Review::Reset
        }
    }

    /// Whether a new connection should make the first reading.
    pub fn wants_first_reading(&self) -> bool {
        !self.is_read() && self.origin.elapsed() >= self.state.lock().paused_until
    }

    /// Asks for the catalog's version, and for its listing if that may have changed.
    pub async fn read<D: Driver>(&self, connection: &mut D, round_trip: Duration) -> Result<()> {
        let request = self.state.lock().requests;
        let start = self.origin.elapsed();
        let attempt = Attempt { code: self, start };
        let outcome = async {
            let version = connection.catalog_version().await?;
            let asking = (self.origin.elapsed() - start).saturating_sub(round_trip);
            let qualifiers = self.state.lock().qualifiers_to_list(&version, start);
            let listing = match qualifiers {
                Some(qualifiers) => {
                    Some((connection.list_stored_code(&qualifiers).await?, qualifiers))
                }
                None => None,
            };
            Result::<_>::Ok((version, asking, listing))
        };
        let outcome = outcome.await;
        // A lost connection says nothing about the catalog, so the next one may try.
        if outcome.as_ref().err().is_none_or(FactoryError::is_fatal) {
            std::mem::forget(attempt);
        }
        let (version, asking, listing) = outcome?;
        if let Some((listing, qualifiers)) = listing {
            self.install(listing, (version, start), &qualifiers);
        }
        // Asking takes at most a hundredth of one connection's time, and listing a tenth.
        let period = (100 * asking).max(10 * (self.origin.elapsed() - start));
        let due = start + period.clamp(MIN_PERIOD, MAX_PERIOD);
        self.due.fetch_max(due.as_millis() as u64, Relaxed);
        self.served_request.fetch_max(request, Release);
        Ok(())
    }

    fn install(&self, listing: Listing, (version, start): (String, Duration), listed: &[String]) {
        let catalog = Catalog::new(&listing.definitions);
        let mut state = self.state.lock();
        // A reading that began later has finished first.
        if start < state.listed_at {
            return;
        }
        state.listed_at = start;
        state.has_new_qualifier = !state.qualifiers.iter().eq(listed);
        if state.version.as_ref().is_none_or(|it| it.0 != version) {
            state.version = Some((version, start));
        }
        let login = catalog.get(Key::new(LOGIN.as_bytes(), Usage::Call));
        self.has_login_code.store(!login.dirt.is_empty(), Relaxed);
        self.caches_sequences
            .store(listing.caches_sequences, Relaxed);
        if catalog != state.catalog || !self.is_read() {
            let (missed, edition) = (catalog.dirt_beyond(&state.catalog), self.edition() + 1);
            if !missed.is_empty() {
                state.missed |= missed;
                self.oldest_sound_edition.store(edition, Release);
            }
            state.catalog = catalog;
            self.edition.store(edition, Release);
        }
    }
}

impl State {
    /// `None` if the listing still holds. MySQL's version counts DDL when it starts, and a statement
    /// may then wait for a lock. So the listing is repeated whenever the version's age has doubled.
    fn qualifiers_to_list(&self, version: &str, now: Duration) -> Option<Vec<String>> {
        let holds = self.version.as_ref().is_some_and(|(known, since)| {
            let age_when_listed = self.listed_at.saturating_sub(*since);
            known == version && now < self.listed_at + age_when_listed.max(MIN_PERIOD)
        });
        let is_needed = !holds || version.is_empty() || self.has_new_qualifier;
        is_needed.then(|| self.qualifiers.iter().cloned().collect())
    }
}

/// Pauses the readings if one fails, or takes so long that the pool gives it up.
struct Attempt<'a> {
    code: &'a StoredCode,
    start: Duration,
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        let now = self.code.origin.elapsed();
        let pause = (10 * (now - self.start)).clamp(MIN_PERIOD, MAX_PERIOD);
        self.code.state.lock().paused_until = now + pause;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    /// As after a reading that began at the origin.
    fn just_read() -> StoredCode {
        let code = StoredCode::new();
        code.due.store(1000, Relaxed);
        code
    }

    fn loan(request: u64) -> Reach {
        Reach {
            edition: Some(0),
            request,
            has_names: true,
        }
    }

    #[test]
    fn one_reading_serves_all_only_while_the_catalog_is_recent() {
        let code = just_read();
        let review = |now| code.review_at(loan(0), now);
        assert!(review(SECOND / 2) == Review::Nothing);
        assert!(review(SECOND) == Review::Reading);
        assert!(review(SECOND * 3 / 2) == Review::Nothing);
        assert!([review(2 * SECOND), review(2 * SECOND)] == [Review::Reading; 2]);
    }

    #[test]
    fn endless_new_names_and_failed_readings_give_resets() {
        let code = just_read();
        let readings =
            (1..200).take_while(|&n| code.review_at(loan(n), SECOND / 2) == Review::Reading);
        assert_eq!(readings.count(), MAX_EXTRA_READINGS as usize);
        assert!(code.review_at(loan(200), SECOND / 2) == Review::Reset);

        code.state.lock().paused_until = 5 * SECOND;
        assert!(code.review_at(loan(0), 4 * SECOND) == Review::Reset);
        assert!(code.review_at(loan(0), 5 * SECOND) == Review::Reading);
    }
}
