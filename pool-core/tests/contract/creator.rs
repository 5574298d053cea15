//! Creating on demand, warm-up, back-off and the errors of an outage.

use std::error::Error;
use std::io;
use std::time::Duration;

use pool_core::PooledObjectFactory;
use pool_core::testing::{Faults, Sandbox};

use crate::rig::*;

#[test]
fn each_waiter_gets_one_create_within_the_cap_and_max_create_tasks() {
    both(max(5), |rig| {
        let mut waiters = Vec::new();
        for creating in [1, 2, 3, 3, 3, 3, 3] {
            waiters.push(rig.wait());
            assert_eq!(rig.stats().creating, creating);
        }
        rig.run_jobs();
        assert_eq!(rig.notes().created, 5);
        assert_eq!(waiters.iter().filter(|w| w.is_woken()).count(), 5);
    });
}

#[test]
fn freed_capacity_serves_those_already_waiting() {
    let endings: [fn(&Rig, Pooled<Thing>); 4] = [
        |_, mut thing| thing.condition = pool_core::Condition::Broken,
        |_, thing| Pooled::discard(thing),
        |_, thing| _ = Pooled::detach(thing),
        |rig, thing| {
            rig.faults.once(Create, Fail);
            Pooled::discard(thing);
        },
    ];
    for end in endings {
        both(max(5), |rig| {
            let mut waiters = rig.wait_many(10);
            for waiter in &mut waiters {
                rig.run_jobs();
                rig.pass(ms(10));
                end(rig, waiter.served());
            }
        });
    }
}

#[test]
fn warm_up_fills_the_pool_or_reports_its_failure() {
    both(max(8).initial_size(5), |rig| {
        assert_eq!(rig.stats().idle, 5)
    });
    for is_async in [false, true] {
        let faults = Faults::new();
        faults.always(Create, Fail);
        let error = Rig::new(max(8).initial_size(1), is_async, faults).err();
        let message = error.unwrap().to_string();
        assert_eq!(message, "could not create an object: injected failure");
    }
}

#[test]
fn a_background_warm_up_keeps_trying_and_then_stops_for_good() {
    both(max(8).initial_size(4).async_init(true), |rig| {
        assert_eq!((rig.notes().created, rig.runnable_jobs()), (0, 3));
        rig.faults.always(Create, Fail);
        (0..10).for_each(|_| rig.pass(ms(500)));
        rig.faults.heal();
        rig.pass(ms(500));
        assert_eq!(rig.stats().idle, 4);
        rig.shrink();
        rig.pass(secs(5));
        assert_eq!(rig.stats().total(), 0);
    });
}

#[test]
fn fill_creates_what_is_missing_up_to_the_cap() {
    asynchronous(max(6), |rig| {
        let (pool, _thing) = (rig.async_pool(), rig.get());
        let fill = |total| rig.block_on(pool.fill(total)).unwrap();
        assert_eq!([4, 2, usize::MAX].map(fill), [3, 0, 2]);
        rig.retire_all();
        assert_eq!(fill(3), 2);
        assert_eq!(rig.stats().idle, 2);
    });
}

#[test]
fn a_fill_that_fails_stops_but_another_goes_on() {
    asynchronous(max(6).max_create_tasks(1), |rig| {
        let pool = rig.async_pool();
        rig.faults.once(Create, Fail);
        let mut failing = Task::pending(pool.fill(4));
        rig.run_jobs();
        let mut later = Task::pending(pool.fill(2));
        assert!(matches!(failing.answer(), Err(PoolError::Create { .. })));
        assert!(later.poll().is_none());
        rig.pass(ms(10));
        assert_eq!(later.answer().unwrap(), 2);
        assert_eq!(rig.notes().created, 2);
    });
}

#[test]
fn a_fill_ends_when_its_objects_are_made_even_if_they_do_not_last() {
    asynchronous(max(6).max_create_tasks(1), |rig| {
        let mut fill = Task::pending(rig.async_pool().fill(2));
        rig.run_job(0);
        Pooled::discard(rig.get());
        rig.run_job(0);
        assert_eq!(fill.answer().unwrap(), 2);
    });
}

#[test]
fn a_fill_follows_a_resize_and_a_close() {
    asynchronous(max(6).max_create_tasks(1), |rig| {
        let mut fill = Task::pending(rig.async_pool().fill(6));
        rig.resize(2).unwrap();
        rig.run_jobs();
        assert_eq!(fill.answer().unwrap(), 2);

        rig.resize(6).unwrap();
        let mut fill = Task::pending(rig.async_pool().fill(6));
        rig.close();
        assert!(matches!(fill.answer(), Err(PoolError::Closed)));
    });
}

/// The times between the attempts, over `length` of an outage with a waiter.
fn pauses(rig: &Rig, length: Duration) -> Vec<Duration> {
    let (mut pauses, mut last, mut errors) = (Vec::new(), ms(0), 1);
    let (_waiters, start) = (rig.wait_many(1), rig.clock().elapsed());
    rig.run_jobs();
    for now in (1..).map(ms).take_while(|&now| now < length) {
        rig.pass(start + now - rig.clock().elapsed());
        if rig.stats().create_errors > errors {
            errors += 1;
            pauses.push(now - std::mem::replace(&mut last, now));
        }
        assert_eq!(rig.stats().create_errors, errors);
    }
    pauses
}

fn assert_backs_off(pauses: &[Duration]) {
    assert!(pauses.len() >= 9, "{pauses:?}");
    for (failures, &pause) in pauses.iter().enumerate() {
        let full = ms((10 << failures).min(500));
        assert!((full * 3 / 4..=full).contains(&pause), "{pauses:?}");
    }
    assert!(pauses[6..].windows(2).any(|w| w[0] != w[1]), "no jitter");
}

#[test]
fn failed_creates_back_off_from_ten_milliseconds_to_the_cap_with_jitter() {
    for fault in [Fail, Panic] {
        both(max(8), |rig| {
            rig.faults.always(Create, fault);
            assert_backs_off(&pauses(rig, secs(3)));
        });
    }
}

#[test]
fn objects_that_are_born_unusable_are_backed_off_too() {
    both(max(8).test_on_borrow(true), |rig| {
        rig.faults.always(Validate, Fail);
        assert_backs_off(&pauses(rig, secs(3)));

        rig.faults.heal();
        rig.pass(secs(60));
        rig.faults.once(Validate, Fail);
        let mut waiter = rig.wait();
        rig.run_jobs();
        rig.pass(ms(10));
        drop(waiter.served());
    });
    both(max(8), |rig| {
        rig.faults.always(Activate, Fail);
        let mut waiter = rig.wait();
        rig.run_jobs();
        assert!(waiter.poll().is_none());
        rig.run_jobs();
        assert_eq!((rig.notes().created, rig.stats().create_errors), (1, 1));
    });
}

#[test]
fn an_outage_has_one_probe_at_a_time_and_none_without_demand() {
    both(max(8), |rig| {
        rig.faults.always(Create, Fail);
        let mut waiters = rig.wait_many(6);
        rig.run_jobs();
        rig.advance(secs(2));
        rig.advance(secs(2));
        assert_eq!(rig.stats().creating, 1);

        rig.faults.heal();
        rig.run_job(0);
        assert_eq!(rig.stats().creating, 3);
        rig.faults.always(Create, Fail);
        rig.run_jobs();
        waiters.truncate(1);
        let errors = rig.stats().create_errors;
        (0..10).for_each(|_| rig.pass(ms(500)));
        assert_eq!(rig.stats().create_errors, errors);
    });
}

struct Refused;

impl PooledObjectFactory for Refused {
    type Object = ();
    type Error = io::Error;

    fn create(&self) -> io::Result<()> {
        Err(io::ErrorKind::ConnectionRefused.into())
    }

    fn validate(&self, (): &mut ()) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn every_waiter_that_times_out_in_an_outage_gets_the_typed_cause() {
    let sandbox = Sandbox::new();
    let pool = sandbox.pool(Faults::new().wrap(Refused), max(8)).unwrap();
    let mut waiters: Vec<_> = (0..10).map(|_| Task::pending(pool.get_async())).collect();
    for _ in 0..30 {
        sandbox.run_jobs();
        sandbox.clock().advance(secs(1));
    }
    for waiter in &mut waiters {
        let error = waiter.answer().unwrap_err().clone();
        assert!(matches!(error, PoolError::Unavailable { .. }) && error.is_timeout());
        let source: &io::Error = error.source().unwrap().downcast_ref().unwrap();
        assert_eq!(source.kind(), io::ErrorKind::ConnectionRefused);
        let expected = "timed out after 30.0s: creating objects is failing: connection refused";
        assert_eq!(error.to_string(), expected);
        assert!(format!("{error:?}").contains("ConnectionRefused"));
    }
    assert_eq!(
        pool.stats().last_create_error.unwrap(),
        "connection refused"
    );
}

#[test]
fn a_failed_create_is_not_blamed_once_the_pool_is_full() {
    both(max(2).max_wait(ms(5)).fail_fast(true), |rig| {
        let _thing = rig.get();
        rig.faults.always(Create, Fail);
        for _ in 0..3 {
            assert_eq!(rig.ready(), None);
            rig.pass(ms(100));
        }
        rig.resize(1).unwrap();
        let mut waiter = rig.wait();
        rig.pass(ms(5));
        assert!(matches!(waiter.error(), PoolError::Exhausted { .. }));
    });
}

#[test]
fn a_permanent_error_reaches_all_waiters_at_once_and_is_not_remembered() {
    both(max(8).max_create_tasks(1), |rig| {
        rig.faults.once(Create, FailPermanently);
        let mut waiters = rig.wait_many(10);
        rig.run_jobs();
        for waiter in &mut waiters {
            assert!(matches!(waiter.error(), PoolError::Create { .. }));
        }
        assert_eq!(rig.stats().refusals, 10);
        let mut waiter = rig.wait();
        rig.pass(ms(10));
        drop(waiter.served());
    });
}

#[test]
fn a_permanent_error_spares_a_waiter_whose_object_is_being_reset() {
    both(max(2), |rig| {
        return_dirty(rig.get());
        rig.faults.once(Create, FailPermanently);
        let mut waiters = rig.wait_many(2);
        rig.run_newest_job();
        assert!(matches!(waiters[1].error(), PoolError::Create { .. }));
        rig.run_jobs();
        drop(waiters[0].served());
    });
}

fn trip_fail_fast(rig: &Rig) {
    rig.faults.always(Create, Fail);
    let mut waiter = rig.wait();
    rig.run_jobs();
    assert!(!waiter.is_woken(), "one failure is not an outage");
    rig.pass(ms(10));
    assert!(matches!(waiter.error(), PoolError::Create { .. }));
}

#[test]
fn fail_fast_refuses_during_an_outage_and_recovers_within_one_pause() {
    both(max(8).fail_fast(true), |rig| {
        trip_fail_fast(rig);
        for _ in 0..50 {
            assert!(matches!(rig.refusal(), PoolError::Create { .. }));
            rig.pass(ms(100));
        }
        assert!(rig.stats().create_errors < 20);
        rig.refusal();
        rig.faults.heal();
        rig.pass(ms(500));
        assert_eq!(rig.ready(), Some(0));
    });
}

#[test]
fn fail_fast_forgets_an_outage_that_nobody_has_probed_for_a_while() {
    both(max(8).fail_fast(true), |rig| {
        trip_fail_fast(rig);
        rig.pass(ms(20));
        rig.faults.heal();
        rig.pass(secs(2));
        assert_eq!(rig.notes().created, 0);
        drop(rig.get());
    });
}

#[test]
fn fail_fast_lets_a_borrow_wait_for_an_object_that_only_needs_a_check() {
    both(max(8).fail_fast(true).test_on_borrow(true), |rig| {
        let thing = rig.get();
        trip_fail_fast(rig);
        drop(thing);
        let mut waiter = rig.wait();
        rig.refusal();
        rig.run_jobs();
        assert_eq!(waiter.served().id, 0);
    });
}

#[test]
fn a_check_does_not_wait_for_a_slow_create() {
    both(max(2).test_on_borrow(true), |rig| {
        let (thing, mut waiter) = (rig.get(), rig.wait());
        drop(thing);
        rig.run_newest_job();
        assert_eq!(waiter.served().id, 0);
    });
}

#[test]
fn a_job_that_its_executor_drops_loses_no_slot() {
    both(max(1).max_wait(ms(100)), |rig| {
        let mut waiter = rig.wait();
        for _ in 0..3 {
            rig.drop_job(0);
            rig.advance(ms(34));
        }
        assert!(waiter.error().to_string().contains("no executor"));
        while rig.runnable_jobs() > 0 {
            rig.drop_job(0);
        }

        return_dirty(rig.get());
        rig.drop_job(0);
        rig.drop_job(0);
        assert_eq!(rig.stats().destroyed.unfinished, 1);
        assert_eq!(rig.get().id, 1);
    });
}

#[test]
fn many_waiters_do_not_turn_unusable_objects_into_a_connect_storm() {
    for method in [Validate, Activate] {
        both(max(8).test_on_borrow(true), |rig| {
            rig.faults.always(method, Fail);
            let mut waiters = rig.wait_many(10);
            for _ in 0..3_000 {
                rig.pass(ms(1));
                assert!(waiters.iter_mut().all(|waiter| waiter.poll().is_none()));
            }
            assert!(rig.notes().created <= 20, "{method:?}");

            rig.faults.heal();
            (0..2).for_each(|_| rig.pass(ms(500)));
            assert_eq!(rig.stats().assigned, 8);
        });
    }
}

#[test]
fn a_fill_that_fails_leaves_the_background_warm_up_running() {
    asynchronous(max(8).initial_size(5).async_init(true), |rig| {
        rig.faults.always(Create, Fail);
        rig.block_on(rig.async_pool().fill(7)).unwrap_err();
        rig.faults.heal();
        rig.pass(ms(500));
        assert_eq!(rig.stats().idle, 5);
    });
}

#[test]
fn creates_lost_with_an_executor_do_not_trip_fail_fast() {
    both(max(8).fail_fast(true), |rig| {
        let mut waiters = rig.wait_many(2);
        (0..2).for_each(|_| rig.drop_job(0));
        rig.pass(ms(20));
        drop([waiters[0].served(), waiters[1].served()]);
    });
}

#[test]
fn an_outage_is_not_forgotten_while_it_has_a_waiter_or_a_probe() {
    for has_probe in [false, true] {
        both(max(8), |rig| {
            rig.faults.once(Create, Fail);
            let mut waiters = rig.wait_many(1);
            rig.run_jobs();
            if has_probe {
                rig.advance(ms(10));
                waiters.clear();
            }
            rig.clock().skip(secs(5));
            waiters.extend(rig.wait_many(3));
            assert_eq!(rig.stats().creating, 1);
        });
    }
}

#[test]
fn a_borrow_that_fail_fast_refuses_is_owed_exactly_one_attempt() {
    both(max(8).fail_fast(true), |rig| {
        trip_fail_fast(rig);
        (0..5).for_each(|_| rig.pass(ms(100)));
        assert_eq!(rig.stats().create_errors, 3);
        rig.refusal();
        (0..5).for_each(|_| rig.pass(ms(100)));
        assert_eq!(rig.stats().create_errors, 4);
    });
}

#[test]
fn a_refusal_during_the_pause_after_a_stillbirth_is_owed_a_create_when_it_ends() {
    both(max(8), |rig| {
        rig.faults.once(Activate, Fail);
        let mut waiter = rig.wait();
        rig.run_jobs();
        assert!(waiter.poll().is_none());
        rig.pass(ms(10));
        let _thing = waiter.served();
        assert_eq!((rig.ready(), rig.runnable_jobs()), (None, 0));
        rig.pass(ms(10));
        assert_eq!(rig.ready(), Some(2));
    });
}

#[test]
fn an_outage_is_blamed_while_its_probe_has_the_last_slot() {
    both(max(1).max_wait(ms(100)), |rig| {
        rig.faults.once(Create, Fail);
        let mut waiter = rig.wait();
        rig.run_jobs();
        (0..2).for_each(|_| rig.advance(ms(50)));
        assert_eq!(rig.stats().creating, 1);
        assert!(matches!(waiter.error(), PoolError::Unavailable { .. }));
    });
}

#[test]
fn a_waiter_is_woken_to_bring_its_executor_when_a_create_is_lost() {
    asynchronous(max(1), |rig| {
        let mut waiter = rig.wait();
        rig.drop_job(0);
        assert!(waiter.is_woken() && waiter.poll().is_none());
    });
}
