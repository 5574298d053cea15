//! The statements that have statistics, in bounded memory.
//!
//! A full table drops its lowest quarter by rank. A statement's rank is its number of runs, plus
//! the highest rank that had been dropped when it last ran (LFU with dynamic ageing). So a flood of
//! one-off statements leaves the hot ones alone, and what was hot long ago gives way in the end.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::RwLock;

use super::counters::{Counters, Recorder};
use super::{SqlStats, StatementStats};

pub(in crate::filter) struct Table {
    capacity: usize,
    state: RwLock<State>,
}

#[derive(Default)]
struct State {
    entries: HashMap<Arc<str>, Entry>,
    /// How many entries the last eviction could not drop. They extend the capacity, or every new
    /// statement would start another eviction.
    in_use: usize,
    highest_dropped: u64,
    dropped: StatementStats,
}

struct Entry {
    counters: Arc<Counters>,
    /// The number of runs when `rank` was set.
    count: u64,
    rank: u64,
}

impl Entry {
    /// Returns the present `count` and `rank`. The rank changes only if the statement has run
    /// since.
    fn rank(&self, highest_dropped: u64) -> (u64, u64) {
        match self.counters.count() {
            count if count == self.count => (count, self.rank),
            count => (count, highest_dropped + count),
        }
    }
}

impl Table {
    pub fn new(capacity: usize) -> Self {
        let state = RwLock::default();
        Self { capacity, state }
    }

    pub fn find(&self, merged_sql: &str) -> Option<Recorder> {
        if merged_sql.len() > crate::filter::merge::MAX_MERGED {
            return None;
        }
        let state = self.state.read();
        Some(Recorder::new(&state.entries.get(merged_sql)?.counters))
    }

    /// Finds the statement, or adds it.
    pub fn intern(&self, merged_sql: &str) -> Recorder {
        if let Some(recorder) = self.find(merged_sql) {
            return recorder;
        }
        let mut state = self.state.write();
        if state.entries.len() >= self.capacity.saturating_add(state.in_use) {
            state.evict(self.capacity - self.capacity.div_ceil(4));
        }
        let entry = state.entries.entry(merged_sql.into());
        let entry = entry.or_insert_with_key(|sql| Entry {
            counters: Arc::new(Counters::new(Arc::clone(sql))),
            count: 0,
            rank: 0,
        });
        Recorder::new(&entry.counters)
    }

    pub fn stats(&self) -> SqlStats {
        let state = self.state.read();
        let mut others = state.dropped.clone();
        let ranked = |entry: &Entry| (entry.rank(state.highest_dropped).1, entry.counters.clone());
        let mut entries: Vec<_> = state.entries.values().map(ranked).collect();
        drop(state);

        entries.sort_unstable_by_key(|(rank, _)| Reverse(*rank));
        let mut statements = Vec::new();
        for (_, counters) in entries {
            if statements.len() == self.capacity {
                counters.add_to(&mut others);
                continue;
            }
            let mut stats = StatementStats::default();
            counters.add_to(&mut stats);
            // A statement that was only prepared, or only refused, has never run.
            if stats.max_running > 0 {
                stats.sql = counters.sql.to_string();
                statements.push(stats);
            }
        }
        statements.sort_by(|a, b| (b.time.sum, &a.sql).cmp(&(a.time.sum, &b.sql)));
        SqlStats { statements, others }
    }
}

impl State {
    /// Drops all but the `keep` highest in rank and those that a connection can still run.
    fn evict(&mut self, keep: usize) {
        let mut ranks = Vec::with_capacity(self.entries.len());
        for entry in self.entries.values_mut() {
            (entry.count, entry.rank) = entry.rank(self.highest_dropped);
            ranks.push(entry.rank);
        }
        let Some(last_dropped) = ranks.len().checked_sub(keep + 1) else {
            return;
        };
        let (lower, &mut cutoff, _) = ranks.select_nth_unstable(last_dropped);
        let mut ties_to_drop = 1 + lower.iter().filter(|&&rank| rank == cutoff).count();

        self.entries.retain(|_, entry| {
            if entry.rank > cutoff || (entry.rank == cutoff && ties_to_drop == 0) {
                return true;
            }
            let Some(unused) = Arc::get_mut(&mut entry.counters) else {
                return true;
            };
            ties_to_drop -= usize::from(entry.rank == cutoff);
            unused.add_to(&mut self.dropped);
            self.highest_dropped = self.highest_dropped.max(entry.rank);
            false
        });
        self.in_use = self.entries.len().saturating_sub(keep);
    }
}
