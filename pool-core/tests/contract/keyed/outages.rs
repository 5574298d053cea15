//! Keys whose creates fail or hang. A hang in a blocking pool would hang the test, so the creates
//! that must not end are withheld instead.

use super::*;

impl Keyed {
    /// Runs the jobs that start from now on, and leaves the older ones hanging.
    #[track_caller]
    fn get_past_hangs(&self, key: &str) -> Pooled<Thing> {
        let hung = self.runnable_jobs();
        let mut borrow = Task::new(self.borrow(key));
        loop {
            match borrow.poll() {
                Some(answer) => return answer.unwrap(),
                None => self.run_job(hung),
            }
        }
    }
}

/// 243 and 303.
#[test]
fn a_failing_key_gets_its_own_errors_and_keeps_no_slot() {
    both(caps(2, 2), |rig| {
        rig.faults("down").always(Create, Fail);
        let mut waiters = ["down"; 5].map(|key| rig.wait(key));
        for _ in 0..30 {
            rig.pass(secs(1));
            drop([rig.get("a"), rig.get("b")]);
        }
        for waiter in &mut waiters {
            assert!(matches!(
                waiter.answer(),
                Err(PoolError::Unavailable { .. })
            ));
        }
        assert_eq!((rig.of("down").total(), rig.of("a").create_errors), (0, 0));
        assert_eq!(rig.stats().last_create_error.unwrap(), "injected failure");

        rig.faults("down").heal();
        rig.pass(secs(1));
        drop(rig.get("down"));
        assert_eq!(rig.stats().last_create_error, None);
    });
}

#[test]
fn one_key_whose_creates_hang_holds_up_neither_known_keys_nor_new_ones() {
    run(caps(4, 8), true, |rig| {
        rig.faults("hung").always(Create, Hang);
        drop(rig.get("known"));
        let _waiters = ["hung"; 8].map(|key| rig.wait(key));
        for round in 0..25 {
            assert!(rig.of("hung").creating <= 1);
            drop(["known"; 3].map(|key| rig.get(key)));
            drop(rig.get(&format!("new {round}")));
            rig.pass(secs(1));
        }
        assert_eq!(rig.of("hung").overdue_calls, 2);
    });
}

#[test]
fn unproven_creates_share_half_of_max_total() {
    both(caps(8, 8), |rig| {
        drop(rig.get("known"));
        let keys: Vec<_> = (0..20).map(|number| format!("hung {number}")).collect();
        let mut waiters: Vec<_> = keys.iter().map(|key| rig.wait(key)).collect();
        assert_eq!(rig.stats().creating, 4);
        for _ in 0..30 {
            assert!(rig.stats().creating <= 4, "{}", rig.stats());
            drop(["known"; 4].map(|key| rig.get_past_hangs(key)));
            rig.clock().advance(secs(1));
        }
        let error = waiters[19].answer().unwrap_err().to_string();
        assert!(error.contains("no recent success"), "{error}");
    });
}

#[test]
fn keys_that_are_known_to_fail_leave_room_for_new_ones() {
    both(caps(12, 8), |rig| {
        let keys: Vec<_> = (0..10).map(|number| format!("down {number}")).collect();
        keys.iter()
            .for_each(|key| rig.faults(key).always(Create, Fail));
        let _waiters: Vec<_> = keys.iter().map(|key| rig.wait(key)).collect();
        rig.run_jobs();
        rig.clock().advance(secs(1));
        assert_eq!(rig.stats().creating, 4);
        drop(rig.get_past_hangs("new"));
    });
}

#[test]
fn a_burst_on_a_new_key_creates_in_parallel_where_there_is_room() {
    both(caps(64, 8), |rig| {
        let _waiters = ["a"; 8].map(|key| rig.wait(key));
        assert_eq!(rig.of("a").creating, 3);
    });
}

#[test]
fn write_offs_are_limited_over_all_keys() {
    both(caps(4, 1), |rig| {
        let keys: Vec<_> = (0..20).map(|number| format!("hung {number}")).collect();
        for _ in 0..10 {
            let _waiters: Vec<_> = keys.iter().map(|key| rig.wait(key)).collect();
            rig.clock().advance(secs(10));
            rig.clock().advance(secs(1));
        }
        let stats = rig.stats();
        assert_eq!((stats.written_off, stats.creating), (8, 2));
    });
}

#[test]
fn a_key_whose_creates_never_end_leaves_write_offs_and_slots_to_the_others() {
    for max_total in [1, 2, 4, 32] {
        both(
            Config::new(max_total).each_key(max(8).max_wait(None)),
            |rig| {
                let _waiter = rig.wait("hung");
                (0..300).for_each(|_| rig.clock().advance(secs(1)));
                assert!(rig.stats().written_off <= max_total.max(8) / 2);
                drop(rig.get_past_hangs("new"));
            },
        );
    }
}

#[test]
fn a_slow_create_gets_a_second_one_even_at_max_total() {
    both(caps(8, 8), |rig| {
        drop(["other"; 8].map(|key| rig.get(key)));
        let mut waiter = rig.wait("a");
        rig.run_job(0);
        rig.clock().advance(secs(1));
        rig.run_job(1);
        rig.run_job(1);
        assert!(waiter.answer().is_ok());
    });
}

#[test]
fn keys_behind_a_network_that_has_died_are_not_trusted_for_their_old_objects() {
    both(caps(16, 8), |rig| {
        let keys = ["a", "b", "c", "d"];
        drop(keys.map(|key| rig.get(key)));
        rig.pass(mins(1));
        let _waiters = [keys; 3].map(|keys| keys.map(|key| rig.wait(key)));
        for _ in 0..20 {
            rig.clock().advance(ms(100));
            assert!(rig.stats().creating <= 8, "{}", rig.stats());
        }
    });
}

#[test]
fn a_late_create_is_not_adopted_over_max_total() {
    both(caps(2, 2), |rig| {
        let waiter = rig.wait("late");
        rig.clock().advance(secs(10));
        drop(waiter);
        rig.clock().advance(secs(1));
        let _held = ["a", "a"].map(|key| rig.get_past_hangs(key));
        rig.run_jobs();
        let stats = rig.stats();
        assert_eq!((stats.total(), stats.destroyed.surplus), (2, 1));
    });
}

#[test]
fn a_late_create_is_adopted_below_max_total() {
    run(caps(2, 2), false, |rig| {
        let waiter = rig.wait("late");
        rig.clock().advance(secs(10));
        drop(waiter);
        assert_eq!(rig.stats().written_off, 1);
        rig.run_jobs();
        assert_eq!((rig.of("late").idle, rig.stats().written_off), (1, 0));
    });
}

#[test]
fn a_success_speaks_for_its_key_for_a_minute() {
    for (age, creates) in [(secs(59), 3), (secs(60), 2)] {
        both(caps(4, 1), |rig| {
            Pooled::discard(rig.get("known"));
            rig.pass(age);
            let _waiters = ["hung 1", "hung 2", "known"].map(|key| rig.wait(key));
            assert_eq!(rig.stats().creating, creates);
        });
    }
}

#[test]
fn reclaimed_loans_do_not_keep_a_key_from_creating() {
    both(
        Config::new(2).each_key(max(8).remove_abandoned(true)),
        |rig| {
            let leak = |_| {
                let thing = rig.get("a");
                rig.pass(mins(6));
                thing
            };
            let _leaked: Vec<_> = (0..6).map(leak).collect();
            assert_eq!((rig.stats().written_off, rig.stats().active), (4, 2));
        },
    );
}
