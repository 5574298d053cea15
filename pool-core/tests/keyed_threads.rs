//! A keyed pool under real threads, with keys evicted, cleared, retired and forgotten all the time.
//! Commons Pool's cases 180, 263 and 411. `STRESS_SECONDS` makes a longer run.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use pool_core::{KeyedPool, KeyedPoolConfig, PoolConfig, Pooled, PooledObjectFactory};

const KEYS: usize = 64;

/// Objects alive, and the most there have been.
#[derive(Default)]
struct Census {
    alive: AtomicUsize,
    most: AtomicUsize,
}

/// One for each key, and last the total.
type Censuses = Arc<[Census]>;

struct Counted(usize, Censuses);

impl Counted {
    fn censuses(&self) -> [&Census; 2] {
        [&self.1[self.0], &self.1[KEYS]]
    }
}

impl PooledObjectFactory for Counted {
    type Object = usize;
    type Error = Infallible;

    fn create(&self) -> Result<usize, Infallible> {
        for census in self.censuses() {
            census
                .most
                .fetch_max(census.alive.fetch_add(1, SeqCst) + 1, SeqCst);
        }
        Ok(self.0)
    }

    fn validate(&self, _: &mut usize) -> Result<(), Infallible> {
        Ok(())
    }

    fn destroy(&self, _: usize) {
        for census in self.censuses() {
            census.alive.fetch_sub(1, SeqCst);
        }
    }
}

/// Returns how many borrows it made. None may fail, so a lost wake-up shows as a timeout.
fn work(pool: &KeyedPool<usize, Counted>, seed: u64, until: Instant) -> u64 {
    let (mut rng, mut borrows) = (fastrand::Rng::with_seed(seed), 0);
    while Instant::now() < until {
        let spread = if rng.u8(..10) == 0 { KEYS } else { 3 };
        let key = rng.usize(..spread);
        let object = pool.get(&key).unwrap();
        assert_eq!(*object, key);
        borrows += 1;
        match rng.u8(..100) {
            0 => Pooled::discard(object),
            1 => pool.clear(&rng.usize(..spread)),
            2 => pool.retire(&key),
            3 => assert!(pool.stats().total() <= pool.stats().max_active),
            4..20 => thread::yield_now(),
            _ => {}
        }
    }
    borrows
}

#[test]
fn the_caps_hold_and_every_borrow_is_served() {
    let seconds = std::env::var("STRESS_SECONDS").map_or(2, |it| it.parse().unwrap());
    let (millisecond, minute) = (Duration::from_millis(1), Duration::from_secs(60));
    for round in 0..4 * seconds {
        let (max_total, threads) = [(1, 2), (3, 8), (8, 2), (5, 4)][round % 4];
        let each_key = PoolConfig::default()
            .max_active(2)
            .validation_timeout(minute)
            .min_evictable_idle_time(Duration::ZERO)
            .time_between_eviction_runs(millisecond);
        let censuses: Censuses = (0..=KEYS).map(|_| Census::default()).collect();
        let shared = Arc::clone(&censuses);
        let factory = move |&key: &usize| Ok(Counted(key, Arc::clone(&shared)));
        let config = KeyedPoolConfig::new(max_total).each_key(each_key);
        let pool = &KeyedPool::new(factory, config).unwrap();

        let until = Instant::now() + 250 * millisecond;
        let borrows: u64 = thread::scope(|scope| {
            let spawn = |n| scope.spawn(move || work(pool, (8 * round + n) as u64, until));
            let workers: Vec<_> = (0..threads).map(spawn).collect();
            workers.into_iter().map(|it| it.join().unwrap()).sum()
        });
        pool.close_gracefully(minute).unwrap();

        let (total, keys) = censuses.split_last().unwrap();
        assert!((1..=max_total).contains(&total.most.load(SeqCst)));
        assert!(keys.iter().all(|key| key.most.load(SeqCst) <= 2));
        assert_eq!(total.alive.load(SeqCst), 0);
        assert_eq!(pool.stats().borrows, borrows);
    }
}
