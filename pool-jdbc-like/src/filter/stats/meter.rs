//! The counters of one statement.
//!
//! They are spread over lanes. A run claims a free lane, or adds one if all are taken, and is the
//! only writer of its counters until it ends. So threads settle on lanes of their own, the lanes
//! that are taken are the runs under way, and the number of lanes is the peak.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::Duration;

use pool_core::{Bucket, Histogram};

use super::StatementStats;
use crate::filter::Ending;

/// Inclusive upper bounds in microseconds. One more bucket takes everything longer.
const BOUNDS: [u64; 14] = [
    10,
    100,
    250,
    1_000,
    2_500,
    10_000,
    25_000,
    100_000,
    250_000,
    1_000_000,
    2_500_000,
    10_000_000,
    100_000_000,
    1_000_000_000,
];
const BUCKETS: usize = BOUNDS.len() + 1;

pub(super) struct Counters {
    pub sql: Arc<str>,
    lanes: boxcar::Vec<Box<Lane>>,
}

#[derive(Default)]
#[repr(C, align(64))]
struct Lane {
    is_taken: AtomicBool,
    nanos: AtomicU64,
    max_nanos: AtomicU64,
    rows: AtomicU64,
    max_rows: AtomicU64,
    buckets: [AtomicU64; BUCKETS],
    errors: AtomicU64,
    abandoned: AtomicU64,
}

impl Lane {
    #[inline]
    fn take(&self) -> bool {
        let is_taken = &self.is_taken;
        !is_taken.load(Relaxed) && !is_taken.swap(true, Acquire)
    }
}

impl Counters {
    pub fn new(sql: Arc<str>) -> Self {
        let lanes = boxcar::Vec::new();
        Self { sql, lanes }
    }

    /// The runs that have ended.
    pub fn count(&self) -> u64 {
        let buckets = self.lanes.iter().flat_map(|(_, lane)| &lane.buckets);
        buckets.map(|bucket| bucket.load(Relaxed)).sum()
    }

    pub fn add_to(&self, stats: &mut StatementStats) {
        if stats.time.buckets.is_empty() {
            stats.time = empty_histogram();
        }
        for (_, lane) in &self.lanes {
            let time = &mut stats.time;
            for (bucket, count) in time.buckets.iter_mut().zip(&lane.buckets) {
                let count = count.load(Relaxed);
                bucket.count += count;
                time.count += count;
            }
            time.sum += Duration::from_nanos(lane.nanos.load(Relaxed));
            time.max = (time.max).max(Duration::from_nanos(lane.max_nanos.load(Relaxed)));
            stats.errors += lane.errors.load(Relaxed);
            stats.abandoned += lane.abandoned.load(Relaxed);
            stats.rows = stats.rows.saturating_add(lane.rows.load(Relaxed));
            stats.max_rows = stats.max_rows.max(lane.max_rows.load(Relaxed));
            stats.running += usize::from(lane.is_taken.load(Relaxed));
        }
        stats.count = stats.time.count;
        stats.max_running = stats.max_running.max(self.lanes.count());
    }
}

fn empty_histogram() -> Histogram {
    let mut histogram = Histogram::default();
    histogram.buckets = vec![Bucket::default(); BUCKETS];
    for (bucket, bound) in histogram.buckets.iter_mut().zip(BOUNDS) {
        bucket.up_to = Some(Duration::from_micros(bound));
    }
    histogram
}

/// One connection's way to a statement's counters. They stay in the table while it lives.
pub(in crate::filter) struct Meter {
    counters: Arc<Counters>,
    last_lane: AtomicUsize,
}

impl Meter {
    pub(super) fn new(counters: &Arc<Counters>) -> Self {
        Self {
            counters: Arc::clone(counters),
            last_lane: AtomicUsize::new(0),
        }
    }

    pub fn sql(&self) -> &Arc<str> {
        &self.counters.sql
    }

    /// Takes a lane, which [`end`](Self::end) gives back.
    #[inline]
    pub fn begin(&self) -> usize {
        let index = self.last_lane.load(Relaxed);
        match self.counters.lanes.get(index) {
            Some(lane) if lane.take() => index,
            _ => self.change_lane(),
        }
    }

    #[cold]
    fn change_lane(&self) -> usize {
        let lanes = &self.counters.lanes;
        let index = match lanes.iter().find(|(_, lane)| lane.take()) {
            Some((index, _)) => index,
            None => lanes.push(Box::new(Lane {
                is_taken: AtomicBool::new(true),
                ..Lane::default()
            })),
        };
        self.last_lane.store(index, Relaxed);
        index
    }

    #[inline]
    pub fn end(&self, lane: usize, ending: Ending<'_>, nanos: u64, rows: u64) {
        let lane = &self.counters.lanes[lane];
        let bucket = BOUNDS.iter().take_while(|&&bound| nanos > bound * 1000);
        add(&lane.buckets[bucket.count()], 1);
        add(&lane.nanos, nanos);
        raise(&lane.max_nanos, nanos);
        add(&lane.rows, rows);
        raise(&lane.max_rows, rows);
        match ending {
            Ending::Failed(_) => add(&lane.errors, 1),
            Ending::Abandoned => add(&lane.abandoned, 1),
            Ending::Finished | Ending::Refused => {}
        }
        lane.is_taken.store(false, Release);
    }
}

#[inline]
fn add(counter: &AtomicU64, more: u64) {
    counter.store(counter.load(Relaxed).saturating_add(more), Relaxed);
}

#[inline]
fn raise(peak: &AtomicU64, value: u64) {
    peak.store(peak.load(Relaxed).max(value), Relaxed);
}
