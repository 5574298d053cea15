//! Each connection's most recently used statements.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use serde::Serialize;

use crate::backend::lru::Cache;
use crate::backend::{CachedStatement, HitCounter};
use crate::filter::{FilterChain, ObservedStatement};

/// How often a data source's connections had a statement prepared already.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct StatementCacheStats {
    /// Times that a prepared statement was used again.
    pub hits: u64,
    /// Times that one had to be prepared.
    pub misses: u64,
}

impl StatementCacheStats {
    fn add(&mut self, counter: &HitCounter) {
        self.hits += counter.hits.load(Relaxed);
        self.misses += counter.misses.load(Relaxed);
    }
}

/// What the caches of one data source share.
pub struct Caches {
    pub filters: FilterChain,
    capacity: usize,
    /// The counts of closed connections, and the counters of open ones.
    counts: Mutex<(StatementCacheStats, Vec<Arc<HitCounter>>)>,
}

impl Caches {
    pub fn new(filters: FilterChain, capacity: usize) -> Self {
        Self {
            filters,
            capacity,
            counts: Mutex::default(),
        }
    }

    pub fn stats(&self) -> StatementCacheStats {
        let (mut stats, ref open) = *self.counts.lock();
        open.iter().for_each(|counter| stats.add(counter));
        stats
    }
}

pub struct StatementCache<P> {
    entries: Cache<(CachedStatement<P>, ObservedStatement)>,
    counter: Arc<HitCounter>,
    pub shared: Arc<Caches>,
}

impl<P: Default> StatementCache<P> {
    pub fn new(shared: Arc<Caches>) -> Self {
        let counter = Arc::default();
        shared.counts.lock().1.push(Arc::clone(&counter));
        Self {
            entries: Cache::new(shared.capacity),
            counter,
            shared,
        }
    }

    #[inline]
    pub fn get(&mut self, sql: &str) -> &mut (CachedStatement<P>, ObservedStatement) {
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
        let statement = CachedStatement {
            sql: sql.into(),
            plan: P::default(),
            counter: Arc::clone(&self.counter),
        };
        let key = Arc::clone(&statement.sql);
        let observed = self.shared.filters.observe(sql);
        self.entries.insert(key, (statement, observed));
    }
}

impl<P> Drop for StatementCache<P> {
    fn drop(&mut self) {
        let (closed, open) = &mut *self.shared.counts.lock();
        closed.add(&self.counter);
        open.retain(|counter| !Arc::ptr_eq(counter, &self.counter));
    }
}
