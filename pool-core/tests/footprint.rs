//! What a pool takes from its process: memory and threads.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use allocation_counter::measure;
use pool_core::testing::Sandbox;
use pool_core::{KeyedPool, KeyedPoolConfig, Pool, PoolConfig, PooledObjectFactory};

const SECOND: Duration = Duration::from_secs(1);

struct Units;

impl PooledObjectFactory for Units {
    type Object = ();
    type Error = std::convert::Infallible;

    fn create(&self) -> Result<(), Self::Error> {
        Ok(())
    }

    fn validate(&self, (): &mut ()) -> Result<(), Self::Error> {
        Ok(())
    }
}

fn max(max_active: usize) -> PoolConfig {
    PoolConfig::default().max_active(max_active)
}

#[test]
fn a_hit_allocates_nothing() {
    let sandbox = Sandbox::new();
    let pool = sandbox.pool(Units, max(8).initial_size(2)).unwrap();
    let cycle = || {
        let _blocking = pool.get().unwrap();
        let (mut borrow, mut context) = (pool.get_async(), Context::from_waker(Waker::noop()));
        while Pin::new(&mut borrow).poll(&mut context).is_pending() {}
    };
    cycle();
    assert_eq!(measure(|| (0..1_000).for_each(|_| cycle())).count_total, 0);
}

#[test]
fn a_keyed_hit_allocates_nothing() {
    let (sandbox, keys) = (Sandbox::new(), ["a", "b", "c"]);
    let pool = sandbox.keyed_pool(|_: &String| Ok(Units), KeyedPoolConfig::new(8));
    let pool = pool.unwrap();
    drop(keys.map(|key| sandbox.block_on(pool.get_async(key))));
    let cycles = |count| (0..count).for_each(|_| drop(keys.map(|key| pool.get(key).unwrap())));
    cycles(100);
    assert_eq!(measure(|| cycles(1_000)).count_total, 0);
}

/// `POOL_KEYS` makes a longer run.
#[test]
fn ever_new_keys_leave_memory_flat() {
    let keys = std::env::var("POOL_KEYS").map_or(20_000, |keys| keys.parse().unwrap());
    let (sandbox, mut next) = (Sandbox::new(), 0_u64..);
    let config = KeyedPoolConfig::new(32).each_key(max(8).min_evictable_idle_time(SECOND));
    let pool = sandbox.keyed_pool(|_: &u64| Ok(Units), config).unwrap();
    let mut visit = |count| {
        for key in next.by_ref().take(count) {
            drop(sandbox.block_on(pool.get_async(&key)).unwrap());
            sandbox.clock().advance(SECOND / 100);
        }
    };
    let settled = measure(|| visit(2_000)).bytes_max;
    let growth = measure(|| visit(keys)).bytes_max;
    assert!(
        growth < settled / 4,
        "{settled} bytes, and then {growth} more"
    );
    assert!(pool.keys().len() < 300);
    assert_eq!(pool.stats().borrows, 2_000 + keys as u64);
}

#[test]
fn memory_follows_the_objects_and_not_the_cap() {
    let bytes = |config: PoolConfig| {
        let sandbox = Sandbox::new();
        measure(|| drop(sandbox.pool(Units, config.name("p")))).bytes_max
    };
    bytes(max(8));
    assert_eq!(bytes(max(usize::MAX)), bytes(max(8)));
}

#[test]
fn objects_and_cancelled_borrows_leave_nothing_behind() {
    let sandbox = Sandbox::new();
    let config = max(1).max_wait(Duration::from_millis(100));
    let pool = sandbox.pool(Units, config).unwrap();
    let mut context = Context::from_waker(Waker::noop());
    let mut churn = |rounds| {
        for _ in 0..rounds {
            let object = sandbox.block_on(pool.get_async()).unwrap();
            _ = Pin::new(&mut pool.get_async()).poll(&mut context);
            pool_core::Pooled::discard(object);
            sandbox.run_jobs();
        }
    };
    churn(100);
    let used = measure(|| churn(1_000));
    assert!(used.bytes_current < 1_024, "{used:?}");
}

#[test]
fn memory_per_waiter_does_not_grow_with_the_queue_and_is_given_back() {
    let sandbox = Sandbox::new();
    let pool = sandbox.pool(Units, max(1).initial_size(1)).unwrap();
    let mut context = Context::from_waker(Waker::noop());
    // A vector grows by doubling, so powers of two compare like with like.
    let [few, many] = [1 << 13, 1 << 17].map(|waiters| {
        let held = sandbox.block_on(pool.get_async());
        let mut borrows: Vec<_> = (0..waiters).map(|_| pool.get_async()).collect();
        let used = measure(|| {
            for borrow in &mut borrows {
                assert!(Pin::new(borrow).poll(&mut context).is_pending());
            }
            let mut keep = [true, false].into_iter().cycle();
            borrows.retain(|_| keep.next().unwrap());
            drop(held);
            for borrow in &mut borrows {
                let served = Pin::new(borrow).poll(&mut context);
                assert!(matches!(served, Poll::Ready(Ok(_))));
            }
            sandbox.clock().advance(Duration::from_secs(1));
        });
        assert!(used.bytes_current < 4_096, "{used:?}");
        used.bytes_max / waiters
    });
    assert!(many <= few && few <= 128, "{few} and {many} bytes");
}

/// The only test here with real threads, so that it can count them.
#[cfg(target_os = "linux")]
#[test]
fn an_idle_pool_has_one_thread_and_a_closed_one_none() {
    let expect_threads = |expected: &[&str]| {
        let start = std::time::Instant::now();
        loop {
            let tasks = std::fs::read_dir("/proc/self/task").unwrap().flatten();
            let names = tasks.flat_map(|task| std::fs::read_to_string(task.path().join("comm")));
            let ours: Vec<_> = names.filter(|name| name.starts_with("pool-")).collect();
            if ours == expected {
                return;
            }
            assert!(start.elapsed().as_secs() < 30, "{ours:?}");
            std::thread::yield_now();
        }
    };
    // Far longer than this test's patience, so the timer must be told to stop.
    let period = Duration::from_secs(3_600);
    let config = max(8).time_between_eviction_runs(period);
    let unused = Pool::new(Units, config.clone()).unwrap();
    expect_threads(&["pool-timer\n"]);
    unused.close();
    expect_threads(&[]);

    let config = config.initial_size(8);
    let pool = Pool::new(Units, config.validation_timeout(period)).unwrap();
    let held = pool.get().unwrap();
    expect_threads(&["pool-timer\n"]);
    pool.close();
    expect_threads(&[]);
    drop(held);
    pool.close_gracefully(period).unwrap();
    expect_threads(&[]);

    let config = KeyedPoolConfig::new(100).each_key(max(8).time_between_eviction_runs(period));
    let keyed = KeyedPool::new(|_: &u32| Ok(Units), config).unwrap();
    (0..200).for_each(|key| drop(keyed.get(&key).unwrap()));
    expect_threads(&["pool-timer\n"]);
    drop(keyed);
    expect_threads(&[]);
}
