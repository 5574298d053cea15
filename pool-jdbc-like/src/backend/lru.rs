//! A connection's most recently used statements, within a count and a budget in bytes.

use std::sync::Arc;

use hashlink::LinkedHashMap;

/// The most that the statements up to [`LARGE`] may weigh together.
pub const BUDGET: usize = 1 << 20;
/// Of the statements that weigh more, only the latest is kept, so that they do not displace the rest.
pub const LARGE: usize = 256 << 10;
/// A statement that weighs more than this is dropped when its loan ends.
pub const OVERSIZED: usize = 8 << 20;

/// The weight of each comma. A list's item takes far more memory than its text, on both sides.
const ITEM: usize = 64;

/// A text longer than this counts as large even without a list.
const LONG: usize = 64 << 10;

/// Estimates the bytes that a statement takes once it is prepared.
pub fn weight(sql: &str) -> usize {
    let weight = sql.len() + ITEM * sql.bytes().filter(|&byte| byte == b',').count();
    weight.max(if sql.len() > LONG { LARGE + 1 } else { 0 })
}

#[cfg(feature = "mysql")]
#[inline]
pub fn is_oversized(sql: &str) -> bool {
    // Most texts are too short to be worth counting.
    sql.len() * (1 + ITEM) > OVERSIZED && weight(sql) > OVERSIZED
}

pub struct Cache<V> {
    /// The values and their weights, with the least recently used first.
    entries: LinkedHashMap<Arc<str>, (V, usize)>,
    pub capacity: usize,
    ordinary_weight: usize,
    large: Option<(Arc<str>, usize)>,
}

impl<V> Cache<V> {
    pub fn new(capacity: usize) -> Self {
        Self {
            entries: LinkedHashMap::new(),
            capacity,
            ordinary_weight: 0,
            large: None,
        }
    }

    /// Makes this statement the most recently used, and says whether it is in the cache.
    #[inline]
    pub fn touch(&mut self, sql: &str) -> bool {
        let is_latest = self.entries.back().is_some_and(|(text, _)| **text == *sql);
        is_latest || self.entries.to_back(sql).is_some()
    }

    /// # Panics
    ///
    /// If nothing has just been found or inserted.
    #[inline]
    pub fn latest(&mut self) -> &mut V {
        let latest = self.entries.values_mut().next_back();
        &mut latest.expect("it was just found or inserted").0
    }

    /// Returns the evicted values, including an earlier one for this text.
    #[cold]
    pub fn insert(&mut self, sql: Arc<str>, value: V) -> Vec<V> {
        let (weight, mut evicted) = (weight(&sql), Vec::from_iter(self.remove(&sql)));
        if weight > LARGE {
            evicted.extend(self.remove_large());
            self.large = Some((Arc::clone(&sql), weight));
        } else {
            self.ordinary_weight += weight;
        }
        while self.entries.len() >= self.capacity || self.ordinary_weight > BUDGET {
            let Some(oldest) = self.entries.keys().next().cloned() else {
                break;
            };
            evicted.extend(self.remove(&oldest));
        }
        self.entries.insert(sql, (value, weight));
        evicted
    }

    #[inline]
    pub fn remove_oversized(&mut self) -> Option<V> {
        let is_oversized = self.large.as_ref().is_some_and(|it| it.1 > OVERSIZED);
        is_oversized.then(|| self.remove_large())?
    }

    #[cfg(feature = "mysql")]
    pub fn remove_all(&mut self) -> Vec<V> {
        (self.ordinary_weight, self.large) = (0, None);
        self.entries.drain().map(|(_, (value, _))| value).collect()
    }

    fn remove_large(&mut self) -> Option<V> {
        let (sql, _) = self.large.clone()?;
        self.remove(&sql)
    }

    fn remove(&mut self, sql: &str) -> Option<V> {
        let (value, weight) = self.entries.remove(sql)?;
        match weight > LARGE {
            true => self.large = None,
            false => self.ordinary_weight -= weight,
        }
        Some(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_run_of_texts_stays_within_the_limits_and_keeps_the_latest() {
        let (mut rng, mut cache) = (fastrand::Rng::with_seed(0), Cache::new(20));
        for _ in 0..2000 {
            let commas = [0, 10, 1000, 4000, 5000][rng.usize(..5)];
            let sql = format!("{}{}", rng.u8(..12), ",".repeat(commas));
            cache.insert(sql.as_str().into(), sql.len());
            assert!(cache.touch(&sql) && *cache.latest() == sql.len());

            let weights = cache.entries.keys().map(|sql| weight(sql));
            let (large, ordinary): (Vec<_>, Vec<_>) = weights.partition(|&it| it > LARGE);
            assert!(cache.entries.len() <= 20 && large.len() <= 1);
            assert_eq!(ordinary.iter().sum::<usize>(), cache.ordinary_weight);
            assert!(cache.ordinary_weight <= BUDGET);
        }
    }
}
