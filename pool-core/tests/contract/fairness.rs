//! Waiters are served in order, and are overtaken only for about a millisecond.

use std::time::Duration;

use crate::rig::*;

const fn micros(count: u64) -> Duration {
    Duration::from_micros(count)
}

#[test]
fn waiters_are_served_in_order() {
    for wait in [ms(0), ms(5)] {
        both(max(1), |rig| {
            let (mut thing, waiters) = (rig.get(), rig.wait_many(5));
            rig.advance(wait);
            let mut waiters = std::collections::VecDeque::from(waiters);
            while let Some(mut first) = waiters.pop_front() {
                rig.advance(micros(20));
                drop(thing);
                assert!(waiters.iter_mut().all(|later| !later.is_woken()));
                thing = first.served();
            }
        });
    }
}

#[test]
fn a_later_waiter_that_runs_first_does_not_get_ahead() {
    both(max(1), |rig| {
        let (thing, mut first, mut second) = (rig.get(), rig.wait(), rig.wait());
        drop(thing);
        assert!(second.poll().is_none());
        drop(first.served());
    });
}

#[test]
fn a_newcomer_may_overtake_a_young_waiter_but_not_one_whose_turn_has_come() {
    for config in [max(1), max(1).lifo(false)] {
        both(config, |rig| {
            let (thing, mut waiter) = (rig.get(), rig.wait());
            rig.advance(micros(999));
            drop(thing);
            let thing = rig.get();
            assert!(waiter.poll().is_none());

            rig.advance(micros(1));
            drop(thing);
            assert_eq!(rig.ready(), None);
            let _newcomer = rig.wait();
            drop(waiter.served());
        });
    }
}

#[test]
fn overtaking_ends_within_a_few_loans_of_the_turn_even_if_the_timer_is_late() {
    both(max(1), |rig| {
        let (thing, mut waiter) = (rig.get(), rig.wait());
        drop(thing);
        for _ in 0..100 {
            assert_eq!(rig.ready(), Some(0));
        }
        rig.clock().skip(ms(1));
        let overtakes = std::iter::from_fn(|| rig.ready()).take(100).count();
        assert!(overtakes <= 9, "{overtakes}");
        drop(waiter.served());
    });
}

#[test]
fn no_object_idles_beyond_the_turn_of_a_waiter_that_is_never_polled() {
    both(max(2), |rig| {
        rig.advance(micros(10));
        let (things, _never_polled, mut second) = (rig.get_many(2), rig.wait(), rig.wait());
        drop(things);
        assert_eq!(rig.stats().idle, 2);
        rig.advance(micros(1_240));
        assert_eq!((rig.stats().idle, rig.stats().assigned), (0, 1 + 1));
        drop(second.served());
    });
}

#[test]
fn an_object_that_its_waiter_never_claims_is_recovered_at_the_deadline() {
    both(max(1), |rig| {
        let (thing, mut never_polled) = (rig.get(), rig.wait());
        rig.advance(secs(1));
        let mut second = rig.wait();
        drop(thing);
        rig.pass(secs(29));
        assert_eq!(second.served().id, 0);
        let message = never_polled.error().to_string();
        assert!(message.contains("1 assigned to a waiter"), "{message}");
    });
}

/// One borrower takes its object straight back once a microsecond until the waiter's turn.
fn futile_wake_ups(rig: &Rig) -> usize {
    let (mut thing, mut waiter) = (rig.get(), rig.wait());
    let mut wake_ups = 0;
    for _ in 0..999 {
        rig.advance(micros(1));
        drop(thing);
        thing = rig.get();
        if waiter.is_woken() {
            wake_ups += 1;
            assert!(waiter.poll().is_none());
        }
    }
    rig.advance(micros(1));
    drop(thing);
    drop(waiter.served());
    wake_ups
}

#[test]
fn a_waiter_that_keeps_being_overtaken_is_woken_less_and_less() {
    // After bypass windows of 4, 16, 64 and 256 microseconds.
    both(max(1), |rig| assert_eq!(futile_wake_ups(rig), 5));
}

#[test]
fn bypass_windows_are_short_again_once_objects_stop_being_taken_straight_back() {
    both(max(1), |rig| {
        futile_wake_ups(rig);
        let (thing, mut waiter) = (rig.get(), rig.wait());
        drop(thing);
        let thing = rig.get();
        assert!(waiter.poll().is_none());
        rig.advance(micros(4));
        drop(thing);
        drop(waiter.served());
    });
}

#[test]
fn a_waiter_that_runs_during_a_bypass_window_takes_what_is_there() {
    both(max(1), |rig| {
        let (thing, mut first, mut second) = (rig.get(), rig.wait(), rig.wait());
        drop(thing);
        drop(first.served());
        assert!(second.poll().unwrap().is_ok());
    });
}

#[test]
fn a_hundred_workers_share_ten_objects_in_strict_rotation() {
    both(max(10), |rig| {
        let mut held = rig.get_many(10);
        let mut waiters = std::collections::VecDeque::from(rig.wait_many(90));
        for _ in 0..50 {
            rig.advance(ms(10));
            for thing in std::mem::take(&mut held) {
                drop(thing);
                waiters.push_back(rig.wait());
                held.push(waiters.pop_front().unwrap().served());
            }
        }
        let stats = rig.stats();
        assert_eq!((stats.timeouts, stats.wait_time.max), (0, ms(90)));
    });
}

#[test]
fn a_turn_is_rounded_up_to_a_quarter_of_a_millisecond() {
    both(max(1), |rig| {
        rig.advance(micros(10));
        let (thing, mut waiter) = (rig.get(), rig.wait());
        rig.advance(micros(1_239));
        drop(thing);
        assert_eq!(rig.ready(), Some(0));
        rig.advance(micros(1));
        assert_eq!(rig.ready(), None);
        drop(waiter.served());
    });
}

#[test]
fn a_newcomer_does_not_take_an_offered_object_after_the_turn_even_if_the_timer_is_late() {
    for config in [max(1), max(1).lifo(false)] {
        both(config, |rig| {
            let (thing, mut waiter) = (rig.get(), rig.wait());
            drop(thing);
            rig.clock().skip(ms(1));
            let _newcomer = rig.wait();
            drop(waiter.served());
        });
    }
}
