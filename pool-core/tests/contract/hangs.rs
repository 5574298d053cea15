//! Factory calls that take too long, or never end.

use crate::rig::*;

#[test]
fn a_waiter_gets_a_second_create_after_a_second() {
    both(max(2), |rig| {
        let mut waiter = rig.wait();
        rig.advance(ms(999));
        assert_eq!(rig.stats().creating, 1);
        rig.advance(ms(1));
        rig.run_job(1);
        drop(waiter.served());
    });
}

#[test]
fn a_hung_create_is_written_off_and_destroyed_if_it_ends_when_the_pool_is_full() {
    both(max(1), |rig| {
        let mut waiter = rig.wait();
        rig.advance(ms(9_999));
        assert_eq!(rig.stats().written_off, 0);
        rig.advance_past_timeout(ms(1));
        rig.advance(ms(10));
        let stats = rig.stats();
        assert_eq!(
            (stats.written_off, stats.creating, stats.overdue_calls),
            (1, 1, 1)
        );
        let cause = "create did not finish within create_timeout (10s)";
        assert_eq!(stats.last_create_error.unwrap(), cause);

        rig.run_job(1);
        let _thing = waiter.served();
        rig.run_jobs();
        let stats = rig.stats();
        assert_eq!((stats.written_off, stats.destroyed.surplus), (0, 1));
    });
}

#[test]
fn a_late_create_is_adopted_if_a_slot_is_free_and_a_late_failure_counts_once() {
    for fails in [false, true] {
        both(max(1), |rig| {
            drop(rig.wait());
            rig.advance_past_timeout(secs(10));
            if fails {
                rig.faults.once(Create, Fail);
            }
            rig.run_jobs();
            let stats = rig.stats();
            assert_eq!((stats.written_off, stats.create_errors), (0, 1));
            assert_eq!(stats.idle, usize::from(!fails));
        });
    }
}

#[test]
fn written_off_slots_are_limited_and_stuck_creates_stop_nothing_while_there_is_room() {
    both(max(3).max_wait(mins(10)).create_timeout(secs(1)), |rig| {
        let mut waiter = rig.wait();
        (0..2_400).for_each(|_| rig.advance(ms(250)));
        let stats = rig.stats();
        assert_eq!((stats.written_off, stats.creating), (8, 3));
        let words = "3 overdue and still holding a slot, 8 written off";
        assert!(waiter.error().to_string().contains(words));

        rig.faults.once(Create, Fail);
        rig.run_job(0);
        let stats = rig.stats();
        assert_eq!((stats.written_off, stats.creating), (8, 2));
        let mut waiter = rig.wait();
        rig.run_newest_job();
        drop(waiter.served());
    });
}

fn stick_destroys(rig: &Rig) {
    for _ in 0..9 {
        let mut waiter = rig.wait();
        rig.run_newest_job();
        Pooled::discard(waiter.served());
        rig.advance_past_timeout(secs(2));
    }
}

#[test]
fn past_the_limit_an_overdue_call_keeps_its_slot() {
    both(max(1), |rig| {
        stick_destroys(rig);
        let mut waiter = rig.wait();
        rig.advance(secs(30));
        let error = waiter.error();
        assert!(matches!(error, PoolError::Stalled { .. }));
        let words = "1 being destroyed, 1 overdue and still holding a slot, 8 written off";
        assert!(error.to_string().contains(words), "{error}");
    });
}

#[test]
fn a_fill_does_not_wait_for_ever_behind_stuck_calls() {
    asynchronous(max(1), |rig| {
        stick_destroys(rig);
        let answer = Task::new(rig.async_pool().fill(1)).poll().unwrap();
        assert!(matches!(answer, Err(PoolError::Stalled { .. })));
        rig.resize(2).unwrap();
        let mut fill = Task::pending(rig.async_pool().fill(1));
        rig.run_newest_job();
        assert_eq!(fill.answer().unwrap(), 1);
    });
}

#[test]
fn when_idle_connections_go_silent_a_new_one_is_made_after_a_tenth_of_a_second() {
    both(max(8).initial_size(5), |rig| {
        rig.pass(secs(5));
        let mut waiter = rig.wait();
        rig.advance(ms(99));
        assert_eq!(rig.runnable_jobs(), 1);
        rig.advance(ms(1));
        let stats = rig.stats();
        assert_eq!((stats.validating, stats.creating), (1, 1));
        rig.run_newest_job();
        assert_eq!(waiter.served().id, 5);
    });
}

#[test]
fn when_a_full_pool_goes_silent_all_of_it_is_checked_at_once() {
    both(max(32).initial_size(32), |rig| {
        rig.pass(secs(5));
        let mut waiter = rig.wait();
        rig.advance(ms(100));
        assert_eq!(rig.stats().validating, 32);
        rig.advance_past_timeout(ms(1_900));
        assert_eq!(rig.stats().creating, 1);
        rig.run_newest_job();
        assert_eq!(waiter.served().id, 32);
    });
}

#[test]
fn slow_checks_do_not_keep_a_full_pool_from_shrinking() {
    both(max(4).initial_size(4), |rig| {
        for _ in 0..31 {
            rig.pass(mins(1));
            let mut waiter = rig.wait();
            rig.pass(ms(150));
            drop(waiter.served());
        }
        assert_eq!(rig.stats().destroyed.idle, 3);
    });
}

#[test]
fn if_no_create_can_start_a_slow_check_is_followed_by_the_next() {
    both(max(8).initial_size(3).max_create_tasks(1), |rig| {
        rig.pass(secs(5));
        let _waiters = rig.wait_many(2);
        rig.advance(ms(100));
        let stats = rig.stats();
        assert_eq!((stats.creating, stats.validating), (1, 3));
    });
}

#[test]
fn a_hung_reset_blocks_nobody_and_its_object_is_cut_off_and_never_lent() {
    both(max(2), |rig| {
        let mut things = rig.get_many(2);
        return_dirty(things.remove(0));
        drop(things);
        assert_eq!(rig.ready(), Some(1));

        rig.advance_past_timeout(secs(2));
        let stats = rig.stats();
        assert_eq!((stats.total(), stats.written_off), (1, 1));
        rig.run_newest_job();
        assert_eq!(rig.notes().interrupted, [0]);
        rig.run_jobs();
        assert_eq!(rig.notes().destroyed, [0]);
        assert_eq!(rig.stats().destroyed.unfinished, 1);
    });
}

#[test]
fn a_fatal_error_that_comes_late_is_ignored() {
    both(max(2), |rig| {
        return_dirty(rig.get());
        rig.advance(secs(2));
        rig.faults.once(Reset, FailFatally);
        rig.run_jobs();
        let stats = rig.stats();
        assert_eq!((stats.destroyed.unfinished, stats.fatal_errors), (1, 0));
    });
}

#[test]
fn an_async_call_is_dropped_at_its_timeout_and_nothing_is_written_off() {
    for method in [Create, Validate, Reset, Destroy] {
        let config = max(1).create_timeout(secs(2)).max_lifetime(secs(100));
        asynchronous(config, |rig| {
            if method != Create {
                let thing = rig.get();
                match method {
                    Reset => return_dirty(thing),
                    Destroy => Pooled::discard(thing),
                    _ => drop(thing),
                }
                rig.clock().step_wall_forward(secs(5));
            }
            rig.faults.once(method, Hang);
            let mut waiter = rig.wait();
            rig.run_jobs();
            rig.pass(ms(1_999));
            assert!(!waiter.is_woken(), "{method:?}");
            rig.advance(ms(1));
            rig.advance(ms(99));
            assert_eq!(rig.stats().written_off, 0);
            rig.run_jobs();
            drop(waiter.served());
            assert_eq!(rig.stats().overdue_calls, 1);
        });
    }
}

#[test]
fn an_overdue_create_that_its_executor_drops_has_failed_only_once() {
    both(max(1), |rig| {
        drop(rig.wait());
        rig.advance(secs(10));
        rig.drop_job(0);
        let stats = rig.stats();
        assert_eq!(
            (stats.create_errors, stats.total() + stats.written_off),
            (1, 0)
        );
    });
}
