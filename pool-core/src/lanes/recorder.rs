//! Recording durations without a lock.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::stats::{Histogram, bucket_of};

/// Collects a [`Histogram`] of `N + 1` buckets, for one writer at a time and any number of readers.
///
/// Recording uses no locked instruction, so two threads that record at once may lose counts. Give
/// each writer its own recorder, and sum them with [`add_to`](Self::add_to).
#[derive(Debug)]
#[repr(C)]
pub struct HistogramRecorder<const N: usize> {
    bounds: &'static [u64; N],
    sum: AtomicU64,
    max: AtomicU64,
    counts: [AtomicU64; N],
    longer: AtomicU64,
}

impl<const N: usize> HistogramRecorder<N> {
    /// `bounds` are the buckets' inclusive upper bounds in nanoseconds, shortest first. One more
    /// bucket takes everything longer.
    pub fn new(bounds: &'static [u64; N]) -> Self {
        Self {
            bounds,
            sum: 0.into(),
            max: 0.into(),
            counts: [0; N].map(AtomicU64::new),
            longer: 0.into(),
        }
    }

    /// Counts one duration.
    #[inline]
    pub fn record(&self, nanos: u64) {
        let bucket = self.counts.get(bucket_of(self.bounds, nanos));
        increment(bucket.unwrap_or(&self.longer));
        (self.sum).store(self.sum.load(Relaxed).saturating_add(nanos), Relaxed);
        self.max.store(self.max.load(Relaxed).max(nanos), Relaxed);
    }

    /// Counts a duration from a coarse clock. Most are zero, which takes a single write.
    #[inline]
    pub(super) fn record_coarse(&self, nanos: u64) {
        match nanos {
            0 => increment(&self.counts[0]),
            _ => self.record_cold(nanos),
        }
    }

    #[cold]
    fn record_cold(&self, nanos: u64) {
        self.record(nanos);
    }

    /// How many durations have been recorded.
    pub fn count(&self) -> u64 {
        self.counts().sum()
    }

    /// Adds the recorded durations to a histogram that is new or has the same bounds.
    pub fn add_to(&self, total: &mut Histogram) {
        total.init_buckets(self.bounds);
        let (sum, max) = (self.sum.load(Relaxed), self.max.load(Relaxed));
        total.add(self.counts(), sum.into(), max);
    }

    fn counts(&self) -> impl Iterator<Item = u64> {
        let buckets = self.counts.iter().chain([&self.longer]);
        buckets.map(|count| count.load(Relaxed))
    }
}

#[inline]
fn increment(count: &AtomicU64) {
    count.store(count.load(Relaxed).wrapping_add(1), Relaxed);
}
