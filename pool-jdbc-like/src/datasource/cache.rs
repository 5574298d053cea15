//! Each connection's most recently used statements.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use serde::Serialize;

use crate::cache::Cache;
use crate::filter::{Chain, Watched};

/// How often a data source's connections had a statement prepared already.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct StatementCacheStats {
    /// Times that a prepared statement was used again.
    pub hits: u64,
    /// Times that one had to be prepared.
    pub misses: u64,
}

/// A statement, and what its backend remembers about it.
#[derive(Clone)]
pub struct Cached<P> {
    pub sql: Arc<str>,
    pub plan: P,
    tally: Arc<Tally>,
}

impl<P> Cached<P> {
    /// Only the backend knows whether it had to prepare.
    #[inline]
    pub fn count(&self, is_hit: bool) {
        let Tally { hits, misses } = &*self.tally;
        let counter = if is_hit { hits } else { misses };
        counter.store(counter.load(Relaxed) + 1, Relaxed);
    }
}

/// Written by one connection only, so that counting costs nothing.
#[derive(Default)]
#[repr(align(128))]
struct Tally {
    hits: AtomicU64,
    misses: AtomicU64,
}

impl Tally {
    fn add_to(&self, stats: &mut StatementCacheStats) {
        stats.hits += self.hits.load(Relaxed);
        stats.misses += self.misses.load(Relaxed);
    }
}

/// What the caches of one data source share.
pub struct Caches {
    pub chain: Arc<Chain>,
    capacity: usize,
    /// The counts of closed connections, and the tallies of open ones.
    counts: Mutex<(StatementCacheStats, Vec<Arc<Tally>>)>,
}

impl Caches {
    pub fn new(chain: Arc<Chain>, capacity: usize) -> Self {
        Self {
            chain,
            capacity,
            counts: Mutex::default(),
        }
    }

    pub fn stats(&self) -> StatementCacheStats {
        let (mut stats, ref open) = *self.counts.lock();
        open.iter().for_each(|tally| tally.add_to(&mut stats));
        stats
    }
}

pub struct StatementCache<P> {
    entries: Cache<(Cached<P>, Watched)>,
    tally: Arc<Tally>,
    pub shared: Arc<Caches>,
}

impl<P: Default> StatementCache<P> {
    pub fn new(shared: Arc<Caches>) -> Self {
        let tally = Arc::default();
        shared.counts.lock().1.push(Arc::clone(&tally));
        Self {
            entries: Cache::new(shared.capacity),
            tally,
            shared,
        }
    }

    #[inline]
    pub fn get(&mut self, sql: &str) -> &mut (Cached<P>, Watched) {
        if !self.entries.touch(sql) {
            self.insert(sql);
        }
        self.entries.latest()
    }

    #[inline]
    pub fn end_loan(&mut self) {
        self.entries.remove_oversized();
    }

    #[cold]
    fn insert(&mut self, sql: &str) {
        let statement = Cached {
            sql: sql.into(),
            plan: P::default(),
            tally: Arc::clone(&self.tally),
        };
        let key = Arc::clone(&statement.sql);
        let watched = self.shared.chain.watch(sql);
        self.entries.insert(key, (statement, watched));
    }
}

impl<P> Drop for StatementCache<P> {
    fn drop(&mut self) {
        let (closed, open) = &mut *self.shared.counts.lock();
        self.tally.add_to(closed);
        open.retain(|tally| !Arc::ptr_eq(tally, &self.tally));
    }
}
