//! Changing the cap at run time.

use crate::rig::*;

#[test]
fn growing_serves_the_waiters() {
    both(max(1), |rig| {
        let (_thing, mut waiters) = (rig.get(), rig.wait_many(3));
        rig.resize(3).unwrap();
        rig.run_jobs();
        assert!(!waiters[2].is_woken());
        assert_eq!([waiters[0].served().id, waiters[1].served().id], [1, 2]);
    });
}

#[test]
fn shrinking_destroys_the_oldest_idle_now_and_lent_ones_as_they_return() {
    for lifo in [true, false] {
        both(max(6).lifo(lifo), |rig| {
            let mut things = rig.get_many(6);
            things.drain(..2);
            rig.resize(5).unwrap();
            rig.run_jobs();
            assert_eq!(rig.notes().destroyed, [0]);

            rig.resize(2).unwrap();
            assert_eq!((rig.stats().idle, rig.stats().active), (0, 4));
            drop(things);
            let stats = rig.stats();
            assert_eq!((stats.idle, stats.destroying, stats.max_active), (2, 3, 2));
            rig.run_jobs();
            assert_eq!(rig.stats().destroyed.surplus, 4);
        });
    }
}

#[test]
fn a_waiter_gets_nothing_until_the_pool_is_back_under_its_cap() {
    both(max(3), |rig| {
        let (mut things, mut waiter) = (rig.get_many(3), rig.wait());
        rig.resize(1).unwrap();
        things.truncate(1);
        rig.pass(ms(5));
        assert!(waiter.poll().is_none());
        drop(things);
        drop(waiter.served());
    });
}

#[test]
fn the_cap_also_limits_min_idle_until_it_is_raised_again() {
    both(max(20).min_idle(5).initial_size(5), |rig| {
        for (cap, total) in [(4, 4), (20, 5)] {
            rig.resize(cap).unwrap();
            rig.pass(secs(5));
            assert_eq!(rig.stats().total(), total);
        }
    });
}

#[test]
fn a_cap_of_zero_is_refused() {
    both(max(1), |rig| {
        let message = rig.resize(0).unwrap_err().to_string();
        assert!(message.contains("max_active must be greater than zero"));
    });
}

#[test]
fn a_bypass_window_does_not_keep_an_object_over_the_cap() {
    both(max(2), |rig| {
        let (_kept, returned, mut waiter) = (rig.get(), rig.get(), rig.wait());
        drop(returned);
        let surplus = rig.get();
        rig.resize(1).unwrap();
        assert!(waiter.poll().is_none());
        drop(surplus);
        assert_eq!(rig.stats().destroying, 1);
    });
}
