//! The counters of one statement.
//!
//! They are spread over lanes. A run claims a free lane, or adds one if all are taken, and is the
//! only writer of its counters until it ends. So threads settle on lanes of their own, the lanes
//! that are taken are the runs under way, and the number of lanes is the peak.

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
    lanes: boxcar::Vec<Box<Lane>>,
}

#[repr(C, align(64))]
struct Lane {
    is_taken: AtomicBool,
    rows: AtomicU64,
    max_rows: AtomicU64,
    time: HistogramRecorder<{ BOUNDS.len() }>,
    errors: AtomicU64,
    abandoned: AtomicU64,
}

impl Lane {
    #[inline]
    fn take(&self) -> bool {
        !self.is_taken.load(Relaxed) && !self.is_taken.swap(true, Acquire)
    }
}

impl Counters {
    pub fn new(sql: Arc<str>) -> Self {
        let lanes = boxcar::Vec::new();
        Self { sql, lanes }
    }

    /// The runs that have ended.
    pub fn count(&self) -> u64 {
        self.lanes.iter().map(|(_, lane)| lane.time.count()).sum()
    }

    pub fn add_to(&self, stats: &mut StatementStats) {
        // A statement that has not run yet still reports its empty buckets.
        HistogramRecorder::new(BOUNDS).add_to(&mut stats.time);
        for (_, lane) in &self.lanes {
            lane.time.add_to(&mut stats.time);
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
                rows: 0.into(),
                max_rows: 0.into(),
                time: HistogramRecorder::new(BOUNDS),
                errors: 0.into(),
                abandoned: 0.into(),
            })),
        };
        self.last_lane.store(index, Relaxed);
        index
    }

    #[inline]
    pub fn end(&self, lane: usize, ending: Ending<'_>, nanos: u64, rows: u64) {
        let lane = &self.counters.lanes[lane];
        lane.time.record(nanos);
        add(&lane.rows, rows);
        (lane.max_rows).store(lane.max_rows.load(Relaxed).max(rows), Relaxed);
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
