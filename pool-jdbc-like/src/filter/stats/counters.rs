//! The counters of one statement.
//!
//! They are sharded. A run claims a free shard, or adds one if all are claimed, and is that shard's
//! only writer until it ends. So threads settle on shards of their own, the claimed shards count
//! the runs under way, and the number of shards is the peak.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use pool_core::HistogramRecorder;

use super::StatementStats;
use crate::filter::Ending;

const MICROSECOND: u64 = 1_000;
const MILLISECOND: u64 = 1_000_000;
const SECOND: u64 = 1_000_000_000;

/// The inclusive upper bounds of the time buckets, in nanoseconds.
const BOUNDS: &[u64; 14] = &[
    10 * MICROSECOND,
    100 * MICROSECOND,
    250 * MICROSECOND,
    MILLISECOND,
    2_500 * MICROSECOND,
    10 * MILLISECOND,
    25 * MILLISECOND,
    100 * MILLISECOND,
    250 * MILLISECOND,
    SECOND,
    2_500 * MILLISECOND,
    10 * SECOND,
    100 * SECOND,
    1_000 * SECOND,
];

pub(super) struct Counters {
    pub sql: Arc<str>,
    shards: boxcar::Vec<Box<Shard>>,
}

#[repr(C, align(64))]
struct Shard {
    is_claimed: AtomicBool,
    rows: AtomicU64,
    max_rows: AtomicU64,
    time: HistogramRecorder<{ BOUNDS.len() }>,
    errors: AtomicU64,
    abandoned: AtomicU64,
}

impl Shard {
    #[inline]
    fn try_claim(&self) -> bool {
        !self.is_claimed.load(Relaxed) && !self.is_claimed.swap(true, Acquire)
    }
}

impl Counters {
    pub fn new(sql: Arc<str>) -> Self {
        let shards = boxcar::Vec::new();
        Self { sql, shards }
    }

    /// The runs that have ended.
    pub fn count(&self) -> u64 {
        let counts = self.shards.iter().map(|(_, shard)| shard.time.count());
        counts.sum()
    }

    pub fn add_to(&self, stats: &mut StatementStats) {
        // A statement that has not run yet still reports its empty buckets.
        HistogramRecorder::new(BOUNDS).add_to(&mut stats.time);
        for (_, shard) in &self.shards {
            shard.time.add_to(&mut stats.time);
            stats.errors += shard.errors.load(Relaxed);
            stats.abandoned += shard.abandoned.load(Relaxed);
            stats.rows = stats.rows.saturating_add(shard.rows.load(Relaxed));
            stats.max_rows = stats.max_rows.max(shard.max_rows.load(Relaxed));
            stats.running += usize::from(shard.is_claimed.load(Relaxed));
        }
        stats.count = stats.time.count;
        stats.max_running = stats.max_running.max(self.shards.count());
    }
}

/// One connection's handle on a statement's counters, which cannot be evicted while it lives.
pub(in crate::filter) struct Recorder {
    counters: Arc<Counters>,
    last_shard: AtomicUsize,
}

impl Recorder {
    pub(super) fn new(counters: &Arc<Counters>) -> Self {
        Self {
            counters: Arc::clone(counters),
            last_shard: AtomicUsize::new(0),
        }
    }

    pub fn sql(&self) -> &Arc<str> {
        &self.counters.sql
    }

    /// Claims a shard, which [`end`](Self::end) releases.
    #[inline]
    pub fn begin(&self) -> usize {
        let index = self.last_shard.load(Relaxed);
        match self.counters.shards.get(index) {
            Some(shard) if shard.try_claim() => index,
            _ => self.change_shard(),
        }
    }

    #[cold]
    fn change_shard(&self) -> usize {
        let shards = &self.counters.shards;
        let index = match shards.iter().find(|(_, shard)| shard.try_claim()) {
            Some((index, _)) => index,
            None => shards.push(Box::new(Shard {
                is_claimed: AtomicBool::new(true),
                rows: 0.into(),
                max_rows: 0.into(),
                time: HistogramRecorder::new(BOUNDS),
                errors: 0.into(),
                abandoned: 0.into(),
            })),
        };
        self.last_shard.store(index, Relaxed);
        index
    }

    #[inline]
    pub fn end(&self, shard: usize, ending: Ending<'_>, nanos: u64, rows: u64) {
        let shard = &self.counters.shards[shard];
        shard.time.record(nanos);
        add(&shard.rows, rows);
        (shard.max_rows).store(shard.max_rows.load(Relaxed).max(rows), Relaxed);
        match ending {
            Ending::Failed(_) => add(&shard.errors, 1),
            Ending::Abandoned => add(&shard.abandoned, 1),
            Ending::Finished | Ending::Refused => {}
        }
        shard.is_claimed.store(false, Release);
    }
}

/// A shard has one writer at a time, so this needs no locked instruction.
#[inline]
fn add(counter: &AtomicU64, more: u64) {
    counter.store(counter.load(Relaxed).saturating_add(more), Relaxed);
}
