//! The destroyer, beyond Druid's worked examples.

use crate::rig::*;

#[test]
fn the_pool_shrinks_after_a_spike_with_light_traffic_or_none() {
    for has_traffic in [true, false] {
        both(max(20).min_idle(2).keep_alive(true), |rig| {
            drop(rig.get_many(20));
            for _ in 0..30 * 60 {
                assert_eq!(rig.stats().total(), 20);
                if has_traffic {
                    drop(rig.get());
                }
                rig.pass(secs(1));
            }
            assert_eq!((rig.stats().total(), rig.notes().created), (2, 20));
        });
    }
}

#[test]
fn keep_alive_probes_each_object_when_it_is_due_and_keeps_its_idle_age() {
    both(max(3).keep_alive(true), |rig| {
        for thing in rig.get_many(3) {
            drop(thing);
            rig.pass(secs(10));
        }
        for _ in 0..30 * 60 - 30 {
            rig.pass(secs(1));
        }
        assert_eq!(rig.notes().validated, [0, 1, 2].repeat(14));
        assert_eq!(rig.notes().destroyed, [0]);
        assert_eq!(rig.stats().keep_alive_checks, 42);
    });
}

#[test]
fn a_keep_alive_check_serves_a_borrower_who_arrives_during_it() {
    both(max(8).keep_alive(true).initial_size(1), |rig| {
        rig.advance(mins(2));
        let mut waiter = rig.wait();
        rig.run_jobs();
        assert_eq!((waiter.served().id, rig.stats().validations), (0, 1));
    });
}

#[test]
fn the_total_is_refilled_to_min_idle_even_with_nothing_idle() {
    both(max(8).min_idle(3), |rig| {
        let mut things = rig.get_many(3);
        assert_eq!(rig.notes().created, 3);
        Pooled::discard(things.remove(0));
        rig.run_jobs();
        assert_eq!((rig.stats().idle, rig.stats().total()), (1, 3));
    });
}

#[test]
fn objects_that_must_go_do_not_count_towards_the_surplus() {
    both(
        max(3).min_idle(2).max_evictable_idle_time(mins(45)),
        |rig| {
            let mut things = rig.get_many(3);
            drop(things.remove(0));
            rig.clock().skip(mins(10));
            drop(things);
            rig.pass(mins(40));
            assert_eq!(rig.notes().destroyed, [0]);
        },
    );
}

#[test]
fn after_a_step_back_idle_objects_are_checked_and_still_age() {
    both(max(1).initial_size(1), |rig| {
        rig.clock().step_wall_back(mins(600));
        rig.pass(secs(1));
        rig.pass(secs(1));
        assert_eq!(rig.notes().validated, [0]);
        rig.pass(mins(30));
        assert_eq!(rig.stats().destroyed.idle, 1);
    });
}

#[test]
fn a_lifetime_ends_on_either_clock() {
    let steps: [fn(&Rig); 2] = [
        |rig| rig.clock().step_wall_forward(mins(10)),
        |rig| {
            rig.clock().step_wall_back(mins(600));
            rig.clock().skip(mins(10));
        },
    ];
    for step in steps {
        both(max(1).initial_size(1).max_lifetime(mins(10)), |rig| {
            step(rig);
            rig.pass(secs(1));
            assert_eq!(rig.stats().destroyed.expired, 1);
        });
    }
}

#[test]
fn a_manual_shrink_does_not_take_an_object_from_a_waiter() {
    both(max(1), |rig| {
        let (thing, mut waiter) = (rig.get(), rig.wait());
        drop(thing);
        rig.shrink();
        assert_eq!(waiter.served().id, 0);
    });
}

#[test]
fn the_destroyer_runs_only_at_its_period() {
    let config = max(1).initial_size(1).min_evictable_idle_time(ms(0));
    both(config.time_between_log_stats(ms(10)), |rig| {
        rig.pass(ms(999));
        assert_eq!(rig.stats().idle, 1);
        rig.pass(ms(1));
        assert_eq!(rig.stats().idle, 0);
    });
}
