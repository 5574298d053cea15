//! Distributions of durations.

use std::fmt;

use std::time::Duration;

use serde::Serialize;

use crate::time::{MICROSECOND, MILLISECOND, Nanos, SECOND};

/// The buckets' inclusive upper bounds. One more bucket takes everything longer.
const BOUNDS: &[Nanos; 13] = &[
    100 * MICROSECOND,
    MILLISECOND,
    5 * MILLISECOND,
    10 * MILLISECOND,
    25 * MILLISECOND,
    50 * MILLISECOND,
    100 * MILLISECOND,
    250 * MILLISECOND,
    SECOND,
    5 * SECOND,
    10 * SECOND,
    100 * SECOND,
    1000 * SECOND,
];

/// The bounds of hold times start at 5 ms, because the coarse clock cannot tell less from zero.
pub(crate) const COARSE_BOUNDS: &[Nanos; 11] = BOUNDS.last_chunk().unwrap();

#[inline]
pub(crate) fn bucket_of(bounds: &[Nanos], value: Nanos) -> usize {
    bounds.iter().take_while(|&&bound| value > bound).count()
}

/// A distribution of durations.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Histogram {
    /// How many were measured.
    pub count: u64,
    /// Their sum.
    pub sum: Duration,
    /// The longest.
    pub max: Duration,
    /// The buckets, shortest first. Each duration is in exactly one.
    pub buckets: Vec<Bucket>,
}

/// One range of a [`Histogram`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Bucket {
    /// The inclusive upper bound. The last bucket has none.
    pub up_to: Option<Duration>,
    /// How many durations fell in the range.
    pub count: u64,
}

impl Histogram {
    /// The mean, or zero if nothing was measured.
    pub fn mean(&self) -> Duration {
        Duration::from_nanos_u128(self.sum.as_nanos() / u128::from(self.count.max(1)))
    }

    /// A duration that at least this fraction of the measurements (0.99, say) do not exceed.
    pub fn quantile(&self, fraction: f64) -> Duration {
        let mut seen = 0;
        let bucket = self.buckets.iter().find(|bucket| {
            seen += bucket.count;
            seen as f64 >= fraction * self.count as f64
        });
        bucket
            .and_then(|bucket| bucket.up_to)
            .map_or(self.max, |bound| bound.min(self.max))
    }

    /// Gives a histogram that has no buckets yet one for each bound, and one for anything longer.
    pub(crate) fn init_buckets(&mut self, bounds: &[Nanos]) {
        if self.buckets.is_empty() {
            let up_to =
                (0..=bounds.len()).map(|i| bounds.get(i).copied().map(Duration::from_nanos));
            self.buckets = up_to.map(|up_to| Bucket { up_to, count: 0 }).collect();
        }
    }

    /// Adds measurements, given as a count for each bucket, their sum and the longest.
    pub(crate) fn add(&mut self, counts: impl IntoIterator<Item = u64>, sum: u128, max: Nanos) {
        for (bucket, count) in self.buckets.iter_mut().zip(counts) {
            bucket.count += count;
            self.count += count;
        }
        self.sum += Duration::from_nanos_u128(sum);
        self.max = self.max.max(Duration::from_nanos(max));
    }

    /// Returns `(value, count)` samples with the same buckets and sum as the measurements since
    /// `earlier`. Each value lies the same fraction of the way through its bucket.
    #[cfg(feature = "metrics")]
    pub(crate) fn samples_since(&self, earlier: &Self) -> Vec<(Duration, u64)> {
        let (mut ranges, mut from) = (Vec::new(), Duration::ZERO);
        for (place, bucket) in self.buckets.iter().enumerate() {
            let count = bucket.count - earlier.buckets.get(place).map_or(0, |it| it.count);
            let to = bucket.up_to.unwrap_or(self.max);
            if count > 0 {
                ranges.push((from, to.min(self.max).saturating_sub(from), count));
            }
            from = to + Duration::from_nanos(1);
        }
        let times = |time: Duration, count: u64| time.as_secs_f64() * count as f64;
        let least: f64 = ranges.iter().map(|&(from, _, n)| times(from, n)).sum();
        let spread: f64 = ranges.iter().map(|&(_, width, n)| times(width, n)).sum();
        let sum = self.sum.saturating_sub(earlier.sum).as_secs_f64();
        let fraction = ((sum - least) / spread.max(f64::MIN_POSITIVE)).clamp(0.0, 1.0);
        let sample =
            |(from, width, count): (_, Duration, _)| (from + width.mul_f64(fraction), count);
        ranges.into_iter().map(sample).collect()
    }
}

impl fmt::Display for Histogram {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { count, max, .. } = self;
        if *count == 0 {
            return f.write_str("none measured");
        }
        let (mean, p99) = (self.mean(), self.quantile(0.99));
        write!(f, "{count} measured, mean {mean:.1?}, ")?;
        write!(f, "99% within {p99:.1?}, max {max:.1?}")
    }
}

/// The durations that the engine measures under its lock.
#[derive(Default)]
#[repr(C)]
pub(crate) struct DurationCounts {
    /// The sum is wide because 64 bits hold only three weeks of 10,000 borrowers waiting.
    sum: u128,
    max: Nanos,
    counts: [u64; BOUNDS.len() + 1],
}

impl DurationCounts {
    pub fn record(&mut self, value: Nanos) {
        self.counts[bucket_of(BOUNDS, value)] += 1;
        self.sum += u128::from(value);
        self.max = self.max.max(value);
    }

    pub fn histogram(&self) -> Histogram {
        let mut histogram = Histogram::default();
        histogram.init_buckets(BOUNDS);
        histogram.add(self.counts, self.sum, self.max);
        histogram
    }
}
