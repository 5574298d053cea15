//! What pools publish through the `metrics` facade.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::pin::pin;
use std::task::{Context, Waker};
use std::time::Duration;

use metrics_util::debugging::{DebugValue, DebuggingRecorder};
use pool_core::testing::Sandbox;
use pool_core::{AsyncPooledObjectFactory, KeyedPoolConfig, PoolConfig, Pooled};

const SECOND: Duration = Duration::from_secs(1);

struct Units;

impl AsyncPooledObjectFactory for Units {
    type Object = ();
    type Error = Infallible;

    async fn create(&self) -> Result<(), Infallible> {
        Ok(())
    }

    async fn validate(&self, (): &mut ()) -> Result<(), Infallible> {
        Ok(())
    }
}

fn config() -> PoolConfig {
    PoolConfig::default().name("shop").max_active(3)
}

/// What `action` publishes, by name and second label, without OpenTelemetry's prefix. A histogram
/// gives its samples in order.
fn published(action: impl FnOnce()) -> BTreeMap<String, Vec<f64>> {
    let recorder = DebuggingRecorder::new();
    metrics::with_local_recorder(&recorder, action);
    let mut all = BTreeMap::new();
    for (key, _, description, value) in recorder.snapshotter().snapshot().into_vec() {
        assert!(description.is_some());
        let mut labels = key.key().labels().map(|label| (label.key(), label.value()));
        assert_eq!(
            labels.next(),
            Some(("db.client.connection.pool.name", "shop"))
        );
        let name = key.key().name().trim_start_matches("db.client.connection.");
        let name = labels
            .next()
            .map_or(name.into(), |(_, value)| format!("{name} {value}"));
        let mut values = match value {
            DebugValue::Counter(count) => vec![count as f64],
            DebugValue::Gauge(level) => vec![level.0],
            DebugValue::Histogram(samples) => samples.iter().map(|sample| sample.0).collect(),
        };
        values.sort_by(f64::total_cmp);
        all.insert(name, values);
    }
    all
}

fn values<const N: usize>(all: &BTreeMap<String, Vec<f64>>, names: [&str; N]) -> [f64; N] {
    names.map(|name| all[name][0])
}

#[test]
fn gauges_follow_the_pool_and_end_at_zero() {
    let sandbox = Sandbox::new();
    let pool = sandbox.async_pool(Units, config().min_idle(1)).unwrap();
    let gauges = [
        "count idle",
        "count used",
        "pending_requests",
        "max",
        "idle.min",
    ];
    let after = |time| values(&published(|| sandbox.clock().advance(time)), gauges);
    assert_eq!(after(Duration::ZERO), [0.0, 0.0, 0.0, 3.0, 1.0]);

    let mut held: Vec<_> = (0..3).map(|_| sandbox.block_on(pool.get())).collect();
    let mut waiter = Box::pin(pool.get());
    _ = waiter
        .as_mut()
        .poll(&mut Context::from_waker(Waker::noop()));
    assert_eq!(after(SECOND), [0.0, 3.0, 1.0, 3.0, 1.0]);
    drop(waiter);
    held.pop();
    assert_eq!(after(SECOND), [1.0, 2.0, 0.0, 3.0, 1.0]);

    assert_eq!(values(&published(|| pool.close()), gauges), [0.0; 5]);
    assert!(published(|| sandbox.clock().advance(SECOND)).is_empty());
}

#[test]
fn counters_and_times_are_published_once_each() {
    let sandbox = Sandbox::new();
    let pool = sandbox.async_pool(Units, config().max_active(1)).unwrap();
    let (clock, context) = (sandbox.clock(), &mut Context::from_waker(Waker::noop()));
    let all = published(|| {
        let mut first = pin!(pool.get());
        _ = first.as_mut().poll(context);
        clock.advance(Duration::from_millis(20));
        let held = sandbox.block_on(first).unwrap();
        let mut late = pin!(pool.get_timeout(SECOND / 2));
        _ = late.as_mut().poll(context);
        clock.advance(SECOND / 2);
        drop(held);
        Pooled::discard(sandbox.block_on(pool.get()).unwrap());
        sandbox.run_jobs();
        (0..3).for_each(|_| clock.advance(SECOND));
    });
    let counters = [
        "timeouts",
        "pool.borrows",
        "pool.creates",
        "pool.destroys discarded",
    ];
    assert_eq!(values(&all, counters), [1.0, 2.0, 1.0, 1.0]);
    for (name, expected) in [
        ("create_time", &[0.02][..]),
        ("use_time", &[0.0, 0.5]),
        ("wait_time", &[0.0, 0.02, 0.5]),
    ] {
        assert_eq!(all[name].len(), expected.len(), "{name}");
        let sum = all[name].iter().sum::<f64>() - expected.iter().sum::<f64>();
        assert!(sum.abs() < 1e-6, "{name}: {:?}", all[name]);
        let mut errors = all[name].iter().zip(expected).map(|(a, b)| (a - b).abs());
        assert!(errors.all(|error| error < 0.006), "{name}: {:?}", all[name]);
    }
}

#[test]
fn a_very_busy_pool_gives_the_recorder_a_share_of_its_samples() {
    let sandbox = Sandbox::new();
    let pool = sandbox.async_pool(Units, config().initial_size(1)).unwrap();
    (0..200_000).for_each(|_| drop(pool.try_get()));
    let all = published(|| sandbox.clock().advance(SECOND));
    assert_eq!(all["pool.borrows"], [200_000.0]);
    assert_eq!(all["use_time"].len(), 50_000);
}

#[test]
fn a_keyed_pool_publishes_its_total_and_no_series_for_a_key() {
    let sandbox = Sandbox::new();
    let config = KeyedPoolConfig::new(10).each_key(config());
    let pool = sandbox
        .async_keyed_pool(|_: &u8| Ok(Units), config)
        .unwrap();
    let _held = [1, 2].map(|key| sandbox.block_on(pool.get(&key)));
    drop(sandbox.block_on(pool.get(&3)));
    let names = ["count used", "count idle", "max", "pool.borrows"];
    let all = published(|| sandbox.clock().advance(SECOND));
    assert_eq!(values(&all, names), [2.0, 1.0, 10.0, 3.0]);
    assert_eq!(values(&published(|| drop(pool)), names), [0.0; 4]);
}
