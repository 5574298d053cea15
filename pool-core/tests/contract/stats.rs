//! Statistics.

use std::time::Duration;

use pool_core::Histogram;
use serde_json::json;

use crate::rig::*;

fn filled_buckets(histogram: &Histogram) -> Vec<(Option<Duration>, u64)> {
    let filled = histogram.buckets.iter().filter(|bucket| bucket.count > 0);
    filled.map(|bucket| (bucket.up_to, bucket.count)).collect()
}

#[test]
fn a_snapshot_reads_well_and_reading_resets_nothing() {
    both(max(2).name("a\nb").max_wait(ms(40)), |rig| {
        let mut first = rig.wait();
        rig.pass(ms(3));
        let (kept, discarded, mut late) = (first.served(), rig.get(), rig.wait());
        rig.pass(ms(40));
        late.error();
        Pooled::discard(discarded);
        rig.run_jobs();
        return_dirty(kept);

        let expected = r#"pool "a\nb"
  objects    1 of 2: 0 active, 0 idle, 1 being reset
  peaks      2 active, 0 idle, 1 waiting
  borrows    2 lent, 2 returned, 0 waiting, 1 timed out
  factory    2 created, 1 reset
  destroyed  1 in all, 1 discarded
  wait time  3 measured, mean 14.3ms, 99% within 40.0ms, max 40.0ms
  hold time  2 measured, mean 40.0ms, 99% within 40.0ms, max 40.0ms
  creation   2 measured, mean 1.5ms, 99% within 3.0ms, max 3.0ms"#;
        assert_eq!(rig.stats().to_string(), expected);
        assert_eq!(rig.stats().to_string(), expected);

        let value = json!(rig.stats());
        assert_eq!(
            (&value["resetting"], &value["name"]),
            (&json!(1), &json!("a\nb"))
        );
        assert_eq!(value["destroyed"]["discarded"], 1);
    });
}

#[test]
fn an_unused_pool_has_empty_histograms() {
    both(max(1), |rig| {
        let stats = rig.stats();
        assert_eq!(stats.hold_time.to_string(), "none measured");
        assert_eq!((stats.hold_time.mean(), stats.idle_peak.at), (ms(0), None));
    });
}

#[test]
fn hold_times_fall_in_buckets_and_outlive_their_object() {
    both(max(1), |rig| {
        for time in [0, 2, 5, 6, 2_000_000, 100] {
            let _thing = rig.get();
            rig.pass(ms(time));
        }
        let before = rig.stats().hold_time;
        let expected = [
            (Some(ms(5)), 3),
            (Some(ms(10)), 1),
            (Some(ms(100)), 1),
            (None, 1),
        ];
        assert_eq!(filled_buckets(&before), expected);
        assert_eq!(before.buckets[0].count, 3);
        assert_eq!((before.sum, before.max), (ms(2_000_113), secs(2_000)));
        let quantiles = [0.5, 0.6, 1.0].map(|fraction| before.quantile(fraction));
        assert_eq!(quantiles, [ms(5), ms(10), secs(2_000)]);

        rig.retire_all();
        rig.run_jobs();
        assert_eq!((rig.stats().hold_time, rig.stats().borrows), (before, 6));
    });
}

#[test]
fn only_borrows_that_wait_have_a_wait_time_however_they_end() {
    both(max(1).initial_size(1), |rig| {
        drop(rig.get());
        let (thing, cancelled, mut served) = (rig.get(), rig.wait(), rig.wait());
        rig.advance(ms(1));
        drop(cancelled);
        rig.advance(ms(20));
        drop(thing);
        drop(served.served());
        let expected = [(Some(ms(1)), 1), (Some(ms(25)), 1)];
        assert_eq!(filled_buckets(&rig.stats().wait_time), expected);
    });
}

#[test]
fn peaks_remember_their_value_and_when_it_was_first_reached() {
    both(max(9).initial_size(9), |rig| {
        drop(rig.get_many(2));
        let early = rig.stats().active_peak;
        rig.pass(ms(500));
        drop(rig.get_many(2));
        assert_eq!(rig.stats().active_peak.at, early.at);
        drop(rig.get_many(7));
        let stats = rig.stats();
        assert_eq!(
            (early.value, stats.active_peak.value, stats.idle_peak.value),
            (2, 7, 9)
        );
        assert_eq!(stats.active_peak.at, Some(early.at.unwrap() + ms(500)));

        let _all = (rig.get_many(9), rig.wait_many(3));
        assert_eq!(rig.stats().waiting_peak.value, 3);
    });
}

#[test]
fn debug_output_shows_neither_the_factory_nor_the_object() {
    asynchronous(max(1).name("orders"), |rig| {
        let pool = rig.async_pool();
        assert_eq!(format!("{pool:?}"), "AsyncPool { name: \"orders\", .. }");
        assert_eq!(format!("{:?}", rig.get()), "Pooled<contract::rig::Thing>");
        assert!(format!("{:?}", pool.get()).contains(file!()));
    });
}

#[test]
fn loans_and_idle_objects_are_listed_oldest_first() {
    both(max(4), |rig| {
        let (_first, line) = (rig.get(), line!());
        let mut others = rig.get_many(3);
        for _ in 0..3 {
            rig.advance(ms(10));
            others.pop();
        }
        let _second = rig.get();
        rig.advance(ms(10));

        let loans = rig.loans();
        assert_eq!(
            (loans[0].site.file(), loans[0].site.line()),
            (file!(), line)
        );
        assert_eq!(json!(loans)[0]["site"], loans[0].site.to_string());
        let loans: Vec<_> = loans.iter().map(|it| (it.held, it.age, it.uses)).collect();
        assert_eq!(loans, [(ms(40), ms(40), 1), (ms(10), ms(40), 2)]);
        let idle = rig.idle_objects();
        let idle: Vec<_> = idle.iter().map(|it| (it.idle, it.age, it.uses)).collect();
        assert_eq!(idle, [(ms(30), ms(40), 1), (ms(20), ms(40), 1)]);
    });
}

#[test]
fn recorders_sum_into_buckets_with_inclusive_bounds() {
    let mut total = pool_core::Histogram::default();
    for durations in [[0, 10, 11], [100, 101, 5]] {
        let recorder = pool_core::HistogramRecorder::new(&[10, 100]);
        durations
            .into_iter()
            .for_each(|nanos| recorder.record(nanos));
        assert_eq!(recorder.count(), 3);
        recorder.add_to(&mut total);
    }
    let bucket = |it: &pool_core::Bucket| (it.up_to.map(|bound| bound.as_nanos()), it.count);
    let buckets: Vec<_> = total.buckets.iter().map(bucket).collect();
    assert_eq!(buckets, [(Some(10), 3), (Some(100), 2), (None, 1)]);
    assert_eq!(total.count, 6);
    assert_eq!((total.sum.as_nanos(), total.max.as_nanos()), (227, 101));
}
