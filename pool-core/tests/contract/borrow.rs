//! Which object a borrow gets, when it is validated, and how a borrow is turned away.

use std::time::Duration;

use crate::rig::*;

#[test]
fn nothing_opens_before_the_first_borrow() {
    both(max(8).min_idle(3).keep_alive(true), |rig| {
        rig.pass(mins(60));
        assert_eq!(rig.notes().created, 0);
        let _thing = rig.get();
        assert_eq!(rig.notes().created, 3);
    });
}

#[test]
fn one_thread_sees_exact_lifo_however_many_objects_it_holds() {
    for count in 1..=11 {
        both(max(count), |rig| {
            drop(rig.get_many(count));
            let reversed: Vec<_> = (0..count).rev().collect();
            assert_eq!(ids(&rig.get_many(count)), reversed);
            rig.pass(ms(999));
            drop(rig.get());
            rig.pass(ms(1));
            assert_eq!(ids(&rig.get_many(count)), Vec::from_iter(0..count));
        });
    }
}

#[test]
fn fifo_lends_the_longest_idle_first() {
    both(max(3).lifo(false), |rig| {
        drop(rig.get_many(3));
        assert_eq!([(); 4].map(|()| rig.get().id), [0, 1, 2, 0]);
    });
}

#[test]
fn fifo_falls_back_on_a_ready_object_while_the_oldest_is_slow_to_validate() {
    both(max(3).lifo(false), |rig| {
        let mut things = rig.get_many(3);
        let fresh = things.pop();
        drop(things);
        rig.pass(secs(5));
        drop(fresh);
        assert_eq!(rig.ready(), Some(2));

        let mut waiter = rig.wait();
        assert_eq!(rig.stats().validating, 1);
        rig.advance(ms(1));
        assert_eq!(waiter.served().id, 2);
    });
}

#[test]
fn an_object_is_validated_once_it_has_been_unused_for_the_eviction_period() {
    both(max(1), |rig| {
        drop(rig.get());
        rig.pass(ms(999));
        drop(rig.get());
        assert!(rig.notes().validated.is_empty());
        rig.pass(secs(1));
        drop(rig.get());
        drop(rig.get());
        assert_eq!(rig.notes().validated, [0]);
    });
}

#[test]
fn without_test_while_idle_nothing_is_validated() {
    both(max(1).test_while_idle(false), |rig| {
        drop(rig.get());
        rig.pass(mins(20));
        drop(rig.get());
        rig.clock().step_wall_back(mins(5));
        assert_eq!(rig.ready(), Some(0));
        assert!(rig.notes().validated.is_empty());
    });
}

#[test]
fn the_first_borrow_after_a_freeze_a_suspend_or_a_step_back_validates() {
    let jumps: [fn(&Rig); 3] = [
        |rig| rig.clock().skip(mins(60)),
        |rig| rig.clock().step_wall_forward(mins(60)),
        |rig| rig.clock().step_wall_back(ms(51)),
    ];
    for jump in jumps {
        both(max(1), |rig| {
            drop(rig.get());
            rig.notes().dead.push(0);
            jump(rig);
            assert_eq!(rig.get().id, 1);
        });
    }
}

#[test]
fn a_stamp_from_a_thread_that_read_the_clock_a_tick_later_is_not_a_step_back() {
    both(max(1), |rig| {
        drop(rig.get());
        rig.clock().step_wall_back(ms(50));
        assert_eq!(rig.ready(), Some(0));
    });
}

#[test]
fn a_step_of_the_wall_clock_times_out_no_waiter() {
    both(max(1), |rig| {
        let (_thing, mut waiter) = (rig.get(), rig.wait());
        rig.clock().step_wall_forward(mins(600));
        rig.pass(secs(2));
        assert!(waiter.poll().is_none());
    });
}

#[test]
fn test_on_borrow_validates_every_loan_even_of_a_new_object() {
    both(max(1).test_on_borrow(true), |rig| {
        drop(rig.get());
        let (thing, mut waiter) = (rig.get(), rig.wait());
        drop(thing);
        assert!(!waiter.is_woken());
        rig.run_jobs();
        let (thing, mut late) = (waiter.served(), rig.wait());
        rig.advance(ms(5));
        drop(thing);
        rig.run_jobs();
        drop(late.served());
        assert_eq!(rig.notes().validated, [0; 4]);
    });
}

#[test]
fn a_failed_check_goes_on_to_the_next_object_within_the_same_deadline() {
    both(max(3).max_wait(ms(250)), |rig| {
        drop(rig.get_many(3));
        rig.notes().dead = vec![0, 1, 2];
        rig.pass(secs(5));
        let mut waiter = rig.wait();
        for _ in 0..2 {
            rig.advance(ms(90));
            rig.run_newest_job();
        }
        assert_eq!(rig.notes().validated, [2, 1]);
        rig.advance(ms(69));
        assert!(!waiter.is_woken());
        rig.advance(ms(1));
        assert!(matches!(waiter.error(), PoolError::Stalled { waited, .. } if waited == ms(250)));
    });
}

#[test]
fn an_object_that_fails_activation_is_destroyed_and_the_next_is_lent() {
    both(max(3), |rig| {
        drop(rig.get_many(3));
        rig.faults.once(Activate, Fail);
        rig.faults.once(Activate, Panic);
        assert_eq!(rig.ready(), Some(0));
        rig.run_jobs();
        let stats = rig.stats();
        assert_eq!((stats.destroyed.invalid, stats.create_errors), (2, 0));
    });
}

#[test]
fn a_waiter_whose_object_fails_activation_keeps_its_place_and_its_deadline() {
    both(max(2).max_wait(secs(10)).max_waiters(3), |rig| {
        let mut things = rig.get_many(2);
        let mut first = rig.wait();
        rig.advance(secs(1));
        let mut second = rig.wait();
        rig.advance(secs(1));
        let third = rig.wait();
        things.clear();
        let others = rig.wait_many(2);
        rig.faults.always(Activate, Fail);
        assert!(first.poll().is_none() && second.poll().is_none());

        rig.faults.heal();
        rig.run_job(0);
        rig.run_newest_job();
        assert!(!second.is_woken() && !third.is_woken());
        let _thing = first.served();
        rig.advance(secs(9));
        assert!(second.error().is_timeout());
        assert!(!third.is_woken());
        drop(others);
    });
}

#[test]
fn try_get_never_waits_but_starts_one_job() {
    both(max(8), |rig| {
        assert_eq!([rig.ready(), rig.ready()], [None, None]);
        assert_eq!(rig.runnable_jobs(), 1);
        rig.run_jobs();
        assert_eq!(rig.ready(), Some(0));

        rig.pass(secs(5));
        assert_eq!([rig.ready(), rig.ready()], [None, None]);
        rig.run_jobs();
        assert_eq!(rig.ready(), Some(0));
        rig.pass(secs(5));
        let notes = rig.notes();
        assert_eq!((notes.created, &*notes.validated), (1, &[0][..]));
    });
}

#[test]
fn a_refusal_by_a_full_pool_leaves_no_demand_behind() {
    both(max(1), |rig| {
        let thing = rig.get();
        assert_eq!(rig.ready(), None);
        Pooled::discard(thing);
        rig.pass(secs(5));
        assert_eq!(rig.notes().created, 1);
    });
}

#[test]
fn with_test_on_borrow_only_try_get_takes_an_earlier_check_on_trust() {
    both(max(1).test_on_borrow(true).initial_size(1), |rig| {
        assert_eq!(rig.ready(), None);
        rig.run_jobs();
        assert_eq!([rig.ready(), rig.ready()], [Some(0), None]);
        rig.run_jobs();
        rig.notes().dead.push(0);
        assert_eq!(rig.get().id, 1);
    });
}

#[test]
fn a_max_wait_of_zero_lends_only_a_ready_object() {
    both(max(1).max_wait(Duration::ZERO), |rig| {
        assert!(matches!(rig.refusal(), PoolError::Stalled { .. }));
        rig.run_jobs();
        let _thing = rig.get();
        assert!(matches!(rig.refusal(), PoolError::Exhausted { .. }));
        assert_eq!(rig.stats().timeouts, 2);
    });
}

#[test]
fn a_max_wait_of_none_waits_for_ever() {
    both(max(1).max_wait(None), |rig| {
        let (thing, mut waiter) = (rig.get(), rig.wait());
        rig.pass(mins(1_000_000));
        assert!(waiter.poll().is_none());
        drop(thing);
        drop(waiter.served());
    });
}

#[test]
fn each_waiter_times_out_at_its_own_deadline() {
    // No eviction run comes by to notice what the waiters' own alarm has missed.
    asynchronous(max(1).time_between_eviction_runs(mins(99)), |rig| {
        let _thing = rig.get();
        let limits = [90_000, 7, 1_500, 999, 1_000, 1_001, 30, 2_700];
        let wait = |limit| Task::pending(rig.async_pool().get_timeout(ms(limit)));
        let waiters = limits.map(wait);
        let mut now = 0;
        for next in [
            6, 7, 29, 30, 998, 999, 1_000, 1_001, 1_499, 1_500, 2_699, 2_700, 90_000,
        ] {
            rig.advance(ms(next - now));
            now = next;
            let woken = waiters.each_ref().map(Task::is_woken);
            assert_eq!(woken, limits.map(|limit| limit <= now), "at {now} ms");
        }
        assert_eq!(rig.stats().timeouts, 8);
    });
}

#[test]
fn a_waiter_notices_its_deadline_even_if_the_timer_does_not() {
    both(max(1), |rig| {
        let (_thing, mut waiter) = (rig.get(), rig.wait());
        rig.clock().skip(secs(30));
        assert!(waiter.poll().unwrap().unwrap_err().is_timeout());
    });
}

#[test]
fn a_waiter_that_moves_to_another_task_is_woken_there() {
    both(max(1), |rig| {
        let (thing, mut waiter) = (rig.get(), rig.wait());
        waiter.change_waker();
        assert!(waiter.poll().is_none());
        drop(thing);
        drop(waiter.served());
    });
}

#[test]
fn waiters_beyond_max_waiters_are_refused_at_once() {
    both(max(1).max_waiters(2), |rig| {
        let (_thing, mut waiters) = (rig.get(), rig.wait_many(2));
        let error = rig.refusal();
        assert!(matches!(
            error,
            PoolError::TooManyWaiters { max_waiters: 2, .. }
        ));
        assert!(!error.is_timeout());
        waiters.pop();
        drop(rig.wait());
        assert_eq!(rig.stats().refusals, 1);
    });
}

#[test]
fn with_no_waiters_allowed_a_refused_borrow_still_gets_the_pool_going() {
    both(max(1).max_waiters(0), |rig| {
        rig.refusal();
        rig.run_jobs();
        assert_eq!(rig.get().id, 0);
    });
}

#[test]
fn nested_borrows_get_an_error_that_names_the_holders_and_the_pool_recovers() {
    both(max(3).name("orders"), |rig| {
        let (_first, first_line) = (rig.get(), line!());
        rig.pass(secs(5));
        let (_others, other_line) = (rig.get_many(2), line!());
        let mut waiters = rig.wait_many(2);
        rig.pass(secs(30));

        let error = waiters[0].error();
        let PoolError::Exhausted { waited, usage, .. } = &error else {
            panic!("{error}");
        };
        let holders = usage.holders.iter();
        let holders: Vec<_> = holders
            .map(|h| (h.site.line(), h.loans, h.longest))
            .collect();
        assert_eq!(
            holders,
            [(first_line, 1, secs(35)), (other_line, 2, secs(30))]
        );
        assert_eq!(*waited, secs(30));
        let [first, other] = [0, 1].map(|place| usage.holders[place].site);
        assert_eq!(first.file(), file!());
        assert_eq!(
            error.to_string(),
            format!(
                "timed out after 30.0s: the pool is exhausted; \"orders\" has 3 of 3 lent, \
                 2 waiting; 1 held by {first} for up to 35.0s; 2 held by {other} for up to 30.0s"
            )
        );
    });
}

#[test]
fn an_error_names_five_call_sites_and_counts_the_rest() {
    both(max(7).max_wait(secs(1)), |rig| {
        let _some = [rig.get(), rig.get(), rig.get(), rig.get()];
        let _more = [rig.get(), rig.get(), rig.get()];
        let mut waiter = rig.wait();
        rig.pass(secs(1));
        let message = waiter.error().to_string();
        assert_eq!(message.matches("held by").count(), 5);
        assert!(message.ends_with("; 2 more call sites"), "{message}");
    });
}

/// Whether a borrow that times out now is told that the pool is exhausted, or else stalled.
fn times_out_exhausted(rig: &Rig, max_wait: Duration) -> bool {
    let mut waiter = rig.wait();
    rig.advance(max_wait);
    let error = waiter.error();
    let is_exhausted = matches!(error, PoolError::Exhausted { .. });
    assert!(is_exhausted || matches!(error, PoolError::Stalled { .. }));
    assert_eq!(error.to_string().contains("exhausted"), is_exhausted);
    is_exhausted
}

#[test]
fn objects_that_are_being_reset_count_as_in_use() {
    for dirty in 1..=4 {
        both(max(4).max_wait(ms(500)), |rig| {
            let mut things = rig.get_many(4);
            things.drain(..dirty).for_each(return_dirty);
            assert!(times_out_exhausted(rig, ms(500)));
            assert_eq!(rig.stats().resetting, dirty);
        });
    }
}

#[test]
fn objects_that_are_being_validated_count_as_in_use() {
    for config in [max(2).test_on_borrow(true), max(2).test_on_return(true)] {
        both(config.max_wait(ms(50)), |rig| {
            let things = rig.get_many(2);
            let _earlier = rig.wait_many(2);
            drop(things);
            assert_eq!(rig.stats().validating, 2);
            assert!(times_out_exhausted(rig, ms(50)));
        });
    }
}

#[test]
fn a_reset_that_takes_far_longer_than_the_last_is_a_stall() {
    for (usual, is_exhausted) in [(ms(1), false), (ms(300), true)] {
        both(max(1).max_wait(ms(500)), |rig| {
            return_dirty(rig.get());
            rig.pass(usual);
            return_dirty(rig.get());
            assert_eq!(times_out_exhausted(rig, ms(500)), is_exhausted);
        });
    }
}

#[test]
fn after_a_failed_reset_the_borrowers_are_blamed_only_if_they_hold_most_of_the_pool() {
    for (dirty, is_exhausted) in [(1, true), (2, false)] {
        both(max(6).max_wait(ms(50)), |rig| {
            let mut things = rig.get_many(6);
            things.drain(..=dirty).for_each(return_dirty);
            rig.faults.once(Reset, Fail);
            rig.run_job(0);
            assert_eq!(times_out_exhausted(rig, ms(50)), is_exhausted);
            assert_eq!(rig.stats().resetting, dirty);
        });
    }
}

#[test]
fn only_a_large_pool_that_sheds_load_reuses_its_report_and_only_briefly() {
    for (size, is_reused) in [(100, false), (101, true)] {
        both(max(size).initial_size(size).max_wait(ms(0)), |rig| {
            let _things = rig.get_many(size);
            let longest_after = |time| {
                rig.advance(time);
                match rig.refusal() {
                    PoolError::Exhausted { usage, .. } => usage.holders[0].longest,
                    other => panic!("{other}"),
                }
            };
            let second = if is_reused { ms(0) } else { ms(9) };
            assert_eq!(
                [0, 9, 1].map(ms).map(longest_after),
                [ms(0), second, ms(10)]
            );
        });
    }
}

#[test]
fn a_waiter_that_rejoins_goes_before_those_that_came_in_the_same_instant() {
    both(max(1), |rig| {
        let (thing, mut first, second) = (rig.get(), rig.wait(), rig.wait());
        rig.advance(ms(5));
        let _third = rig.wait();
        drop(thing);
        rig.faults.once(Activate, Fail);
        assert!(first.poll().is_none());
        rig.run_jobs();
        assert!(!second.is_woken());
        drop(first.served());
    });
}
