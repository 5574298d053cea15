//! A pool's catalog, and when to refresh it.
//!
//! No server announces a change to its stored code. So a returned connection refreshes the catalog,
//! in the background, if its loan used a name for the first time, if the pool has run DDL, or if the
//! last refresh is a second old. The loan is then checked against the new catalog before the
//! connection is lent again.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::catalog::{Catalog, LOGIN, Listing};
use super::{mysql, postgres};
use crate::session::{FactoryError, Result, Session};
use crate::sql::{Database, Dirt, Footprint, Key, Mentions, ResetCause, Usage};

/// The least and the most time between two periodic refreshes.
const MIN_PERIOD: Duration = Duration::from_secs(1);
const MAX_PERIOD: Duration = Duration::from_secs(60);
/// How many refreshes new names may cause in a row. Beyond that their loans are reset instead, which
/// costs less. Each periodic refresh allows one more.
const MAX_EXTRA_REFRESHES: u32 = 64;
/// Beyond these many, the pool forgets the names and qualifiers that it has met, to bound its memory.
const MAX_NAMES: usize = 65_536;
const MAX_QUALIFIERS: usize = 4096;

/// What a returned connection needs on account of stored code that the catalog may lack.
#[derive(Clone, Copy, PartialEq)]
pub enum Followup {
    Nothing,
    Refresh,
    Reset,
}

/// The dirt of statements that the catalog has not described rightly, or at all.
pub fn unknown_code() -> Dirt {
    Dirt::from(ResetCause::StoredCode) | ResetCause::Unclassified
}

/// What the catalog said about one statement.
#[derive(Clone, Copy)]
pub(super) struct Lookup {
    pub footprint: Footprint,
    pub revision: u64,
    /// The latest request for a refresh that one of its names has made.
    pub request: u64,
}

/// A summary of several statements' lookups, which tells whether they can still be relied on.
#[derive(Clone, Copy, Default)]
pub struct Lookups {
    /// The oldest revision that one was made in, or `None` if there were no statements.
    pub(super) revision: Option<u64>,
    pub(super) request: u64,
    pub(super) has_names: bool,
}

impl Lookups {
    /// Adds a new loan's. Of earlier loans only the revision is kept, because a later revision may
    /// still find dirt in them.
    pub fn and_then(self, loan: Self) -> Self {
        Self {
            revision: self.revision.or(loan.revision),
            ..loan
        }
    }

    /// Moves on to a revision that finds no dirt in them, and says whether that is a newer one.
    pub fn renew(&mut self, revision: u64) -> bool {
        (self.revision.as_mut()).is_some_and(|it| std::mem::replace(it, revision) != revision)
    }
}

pub struct CatalogCache {
    state: Mutex<State>,
    origin: Instant,
    /// Grows whenever the catalog changes. It is zero before the first refresh.
    revision: AtomicU64,
    /// A lookup in any revision before this one may have missed some dirt.
    oldest_sound_revision: AtomicU64,
    /// New names and DDL each make a numbered request for a refresh. These are the last that DDL
    /// made, and the last that was made before a completed refresh began.
    definition_request: AtomicU64,
    served_request: AtomicU64,
    /// When the next periodic refresh is due, in milliseconds from the origin.
    due: AtomicU64,
    caches_sequences: AtomicBool,
    has_last_id_readers: AtomicBool,
    has_login_code: AtomicBool,
    hides_prepares: AtomicBool,
}

#[derive(Default)]
struct State {
    catalog: Catalog,
    /// What the revisions before the oldest sound one missed.
    missed: Dirt,
    /// The server's summary of its stored code, and since when it has been that.
    version: Option<(String, Duration)>,
    /// When the catalog's listing was asked for.
    listed_at: Duration,
    requests: u64,
    /// Each name that statements have used, with the request for a refresh that its first use made.
    names: HashMap<Key, u64>,
    qualifiers: BTreeSet<String>,
    has_new_qualifier: bool,
    extra_refreshes: u32,
    /// Until then, a periodic refresh that is under way serves every connection.
    claimed_until: Duration,
    /// After a failure nobody reads until then.
    paused_until: Duration,
}

impl CatalogCache {
    pub fn new() -> Self {
        Self {
            state: Mutex::default(),
            origin: Instant::now(),
            revision: 0.into(),
            oldest_sound_revision: 0.into(),
            definition_request: 0.into(),
            served_request: 0.into(),
            due: 0.into(),
            caches_sequences: false.into(),
            has_last_id_readers: false.into(),
            has_login_code: false.into(),
            hides_prepares: false.into(),
        }
    }

    #[inline]
    pub fn revision(&self) -> u64 {
        self.revision.load(Acquire)
    }

    pub fn is_loaded(&self) -> bool {
        self.revision() > 0
    }

    /// Whether a login leaves state that a reset would not bring back.
    pub fn has_login_code(&self) -> bool {
        self.has_login_code.load(Relaxed)
    }

    /// Whether to let a session remember its sequences. Forgetting them skips the values that it has
    /// cached, which is not worth it while nobody asks for the last one.
    pub fn spares_sequences(&self) -> bool {
        self.caches_sequences.load(Relaxed) && !self.has_last_id_readers()
    }

    /// Whether some statement has asked for the last generated id in a way that makes it worth
    /// clearing an earlier borrower's ahead of time.
    #[inline]
    pub fn has_last_id_readers(&self) -> bool {
        self.has_last_id_readers.load(Relaxed)
    }

    /// Whether dynamic SQL has been found to prepare statements, which takes a wipe of two steps.
    pub fn hides_prepares(&self) -> bool {
        self.hides_prepares.load(Relaxed)
    }

    pub fn note_hidden_prepare(&self) {
        self.hides_prepares.store(true, Relaxed);
    }

    pub fn note_last_id_reader(&self) {
        self.has_last_id_readers.store(true, Relaxed);
    }

    pub(super) fn note_definition(&self) {
        let mut state = self.state.lock();
        state.requests += 1;
        self.definition_request.store(state.requests, Release);
    }

    pub(super) fn look_up(&self, mentions: &Mentions) -> Lookup {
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
        Lookup {
            footprint: state.catalog.look_up(mentions),
            revision: self.revision(),
            request,
        }
    }

    /// What these statements may have left that was not known when they ran.
    #[inline]
    pub fn missed_dirt(&self, lookups: Lookups) -> Dirt {
        match lookups.revision {
            Some(revision) if revision < self.oldest_sound_revision.load(Acquire) => {
                self.state.lock().missed | unknown_code()
            }
            _ => Dirt::NONE,
        }
    }

    #[inline]
    pub fn followup(&self, lookups: Lookups) -> Followup {
        match lookups.has_names {
            true => self.followup_at(lookups, self.origin.elapsed()),
            false => Followup::Nothing,
        }
    }

    fn followup_at(&self, lookups: Lookups, now: Duration) -> Followup {
        let served = self.served_request.load(Acquire);
        let follows_definition = self.definition_request.load(Acquire) > served;
        let has_new_name = lookups.request > served;
        let due = Duration::from_millis(self.due.load(Relaxed));
        if !follows_definition && !has_new_name && now < due {
            return Followup::Nothing;
        }
        let mut state = self.state.lock();
        if now < state.paused_until {
            Followup::Reset
        } else if now >= due && now >= state.claimed_until {
            // Other returns rely on this refresh, but only while the catalog is under two periods old.
            state.claimed_until = due + MIN_PERIOD;
            state.extra_refreshes = state.extra_refreshes.saturating_sub(1);
            Followup::Refresh
        } else if follows_definition {
            Followup::Refresh
        } else if !has_new_name {
            Followup::Nothing
        } else if state.extra_refreshes < MAX_EXTRA_REFRESHES {
            state.extra_refreshes += 1;
            Followup::Refresh
        } else {
            Followup::Reset
        }
    }

    /// Whether a new connection should make the first refresh.
    pub fn wants_first_refresh(&self) -> bool {
        !self.is_loaded() && self.origin.elapsed() >= self.state.lock().paused_until
    }

    /// Asks for the catalog's version, and for its listing if that may have changed.
    pub async fn refresh<S: Session>(&self, session: &mut S, round_trip: Duration) -> Result<()> {
        let request = self.state.lock().requests;
        let start = self.origin.elapsed();
        let attempt = Attempt { code: self, start };
        let outcome = async {
            let version = match S::DATABASE {
                Database::Postgres => postgres::version(session).await?,
                _ => mysql::version(session).await?,
            };
            let asking = (self.origin.elapsed() - start).saturating_sub(round_trip);
            let qualifiers = self.state.lock().qualifiers_to_list(&version, start);
            let listing = match qualifiers {
                Some(qualifiers) if S::DATABASE == Database::Postgres => {
                    Some((postgres::list(session).await?, qualifiers))
                }
                Some(qualifiers) => Some((mysql::list(session, &qualifiers).await?, qualifiers)),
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
        // A refresh that began later has finished first.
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
        if catalog != state.catalog || !self.is_loaded() {
            let (missed, revision) = (catalog.dirt_beyond(&state.catalog), self.revision() + 1);
            if !missed.is_empty() {
                state.missed |= missed;
                self.oldest_sound_revision.store(revision, Release);
            }
            state.catalog = catalog;
            self.revision.store(revision, Release);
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

/// Pauses the refreshes if one fails, or takes so long that the pool gives it up.
struct Attempt<'a> {
    code: &'a CatalogCache,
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

    /// As after a refresh that began at the origin.
    fn just_refreshed() -> CatalogCache {
        let code = CatalogCache::new();
        code.due.store(1000, Relaxed);
        code
    }

    fn loan(request: u64) -> Lookups {
        Lookups {
            revision: Some(0),
            request,
            has_names: true,
        }
    }

    #[test]
    fn one_refresh_serves_all_only_while_the_catalog_is_recent() {
        let code = just_refreshed();
        let followup = |now| code.followup_at(loan(0), now);
        assert!(followup(SECOND / 2) == Followup::Nothing);
        assert!(followup(SECOND) == Followup::Refresh);
        assert!(followup(SECOND * 3 / 2) == Followup::Nothing);
        assert!([followup(2 * SECOND), followup(2 * SECOND)] == [Followup::Refresh; 2]);
    }

    #[test]
    fn endless_new_names_and_failed_refreshes_give_resets() {
        let code = just_refreshed();
        let refreshes =
            (1..200).take_while(|&n| code.followup_at(loan(n), SECOND / 2) == Followup::Refresh);
        assert_eq!(refreshes.count(), MAX_EXTRA_REFRESHES as usize);
        assert!(code.followup_at(loan(200), SECOND / 2) == Followup::Reset);

        code.state.lock().paused_until = 5 * SECOND;
        assert!(code.followup_at(loan(0), 4 * SECOND) == Followup::Reset);
        assert!(code.followup_at(loan(0), 5 * SECOND) == Followup::Refresh);
    }
}
