//! Who gets a slot at `max_total`.

use pool_core::SharedLimit;

use super::*;

/// 146.
#[test]
fn a_key_at_its_own_cap_holds_up_no_other_and_evicts_nothing() {
    both(caps(3, 1), |rig| {
        let (_held, waiter) = (rig.get("a"), rig.wait("a"));
        drop((rig.get("b"), rig.get("c")));
        let _another = rig.wait("a");
        rig.run_jobs();
        assert!(!waiter.is_woken());
        assert_eq!(rig.totals(["a", "b", "c"]), [1, 1, 1]);
    });
}

#[test]
fn a_new_key_takes_the_slot_of_the_longest_idle_object_and_only_that() {
    both(caps(3, 3), |rig| {
        for key in ["a", "b", "c", "a"] {
            drop(rig.get(key));
            rig.pass(ms(10));
        }
        drop(rig.get("d"));
        assert_eq!(rig.totals(["a", "b", "c", "d"]), [1, 0, 1, 1]);
        rig.pass(ms(10));
        drop(rig.get("b"));
        assert_eq!(rig.totals(["a", "b", "c", "d"]), [1, 1, 0, 1]);
        assert_eq!(rig.stats().destroyed.displaced, 2);
    });
}

#[test]
fn a_busy_key_loses_its_cold_object_and_keeps_its_warm_one() {
    both(caps(3, 3), |rig| {
        drop([rig.get("a"), rig.get("a")]);
        rig.pass(ms(10));
        drop(rig.get("b"));
        rig.pass(ms(10));
        let warm = rig.get("a").id;
        drop(rig.get("c"));
        assert_eq!((rig.get("a").id, rig.totals(["a", "b"])), (warm, [1, 1]));
    });
}

#[test]
fn a_slot_is_not_used_again_until_its_destroy_has_ended() {
    both(caps(1, 1), |rig| {
        drop(rig.get("a"));
        let mut waiter = rig.wait("b");
        assert_eq!((rig.of("a").destroying, rig.of("b").creating), (1, 0));
        drop(rig.serve(&mut waiter));
    });
}

#[test]
fn a_slow_destroy_is_not_waited_for_if_another_object_is_idle() {
    both(caps(2, 1), |rig| {
        drop((rig.get("a"), rig.get("b")));
        let mut waiter = rig.wait("c");
        assert_eq!(rig.runnable_jobs(), 1);
        rig.clock().advance(ms(100));
        rig.run_job(1);
        rig.run_job(1);
        assert!(waiter.answer().is_ok());
    });
}

/// 310.
#[test]
fn two_keys_take_turns_with_one_slot() {
    both(caps(1, 1), |rig| {
        let mut held = rig.get("a");
        for key in ["b", "a", "b", "a"] {
            let mut waiter = rig.wait(key);
            drop(held);
            held = rig.serve(&mut waiter);
        }
    });
}

#[test]
fn returns_serve_the_waiters_of_all_keys_in_order() {
    both(caps(1, 8), |rig| {
        let mut held = rig.get("a");
        let keys = ["a", "b", "a", "a", "c", "c", "b", "a"];
        let mut waiters = keys.map(|key| rig.wait(key));
        for place in 0..keys.len() {
            drop(held);
            held = rig.serve(&mut waiters[place]);
            assert!(waiters[place + 1..].iter().all(|later| !later.is_woken()));
        }
        assert_eq!(rig.stats().destroyed.displaced, 5);
    });
}

#[test]
fn waiters_that_came_at_the_same_instant_keep_their_order() {
    both(caps(1, 8), |rig| {
        let held = rig.get("a");
        let [mut first, _second] = ["b", "a"].map(|key| Task::pending(rig.borrow(key)));
        drop(held);
        drop(rig.serve(&mut first));
    });
}

#[test]
fn a_busy_key_cannot_starve_a_quiet_one() {
    for is_dirty in [false, true] {
        both(caps(2, 2), |rig| {
            let (_kept, mut busy) = (rig.get("busy"), rig.get("busy"));
            let mut quiet = rig.wait("quiet");
            let next = rig.wait("busy");
            if is_dirty {
                busy.condition = pool_core::Condition::NeedsReset;
            }
            drop(busy);
            assert!(either!(rig, try_get("busy")).unwrap().is_none());
            let _served = rig.serve(&mut quiet);
            assert!(!next.is_woken());
            assert_eq!(rig.stats().resets, 0);
        });
    }
}

#[test]
fn keys_that_both_have_objects_do_not_swap_slots_for_less_than_a_create_takes() {
    both(caps(2, 8), |rig| {
        let [a, _b] = ["a", "b"].map(|key| {
            let mut waiter = rig.wait(key);
            rig.clock().advance(ms(8));
            rig.serve(&mut waiter)
        });
        let (mut of_b, mut of_a) = (rig.wait("b"), rig.wait("a"));
        drop(a);
        let a = rig.serve(&mut of_a);
        rig.pass(ms(40));
        let _of_a = rig.wait("a");
        drop(a);
        drop(rig.serve(&mut of_b));
    });
}

/// 162.
#[test]
fn a_waiter_that_gives_up_takes_no_slot_with_it() {
    both(caps(1, 1), |rig| {
        let held = rig.get("a");
        let id = held.id;
        drop(rig.wait("b"));
        drop(held);
        assert_eq!(rig.get("a").id, id);

        drop(rig.wait("b"));
        drop(rig.get("c"));
        assert_eq!(rig.totals(["a", "b", "c"]), [0, 0, 1]);
    });
}

/// 240, 356, 391 and 401.
#[test]
fn however_a_slot_is_freed_it_goes_to_the_longest_waiter() {
    let ends: [fn(&Keyed, Pooled<Thing>); 4] = [
        |_, thing| Pooled::discard(thing),
        |_, mut thing| thing.condition = pool_core::Condition::Broken,
        |rig, thing| {
            rig.tenants
                .of("a")
                .0
                .notes()
                .destroyed
                .push(Pooled::detach(thing).id)
        },
        |rig, _thing| either!(rig, retire("a")),
    ];
    for end in ends {
        both(caps(1, 8), |rig| {
            let held = rig.get("a");
            let mut first = rig.wait("b");
            let crowd = ["c", "c", "c"].map(|key| rig.wait(key));
            end(rig, held);
            let _served = rig.serve(&mut first);
            assert!(crowd.iter().all(|waiter| !waiter.is_woken()));
        });
    }
}

/// 326.
#[test]
fn an_object_that_eviction_and_another_key_both_want_is_destroyed_once() {
    both(caps(2, 2), |rig| {
        let (kept, spare) = (rig.get("a"), rig.get("a"));
        drop(spare);
        rig.clock().skip(mins(30));
        let mut waiter = rig.wait("b");
        let _served = rig.serve(&mut waiter);
        assert_eq!(rig.stats().destroyed.total(), 1);
        assert_eq!((kept.id, rig.of("a").active), (0, 1));
    });
}

#[test]
fn min_idle_takes_only_free_slots_and_yields_them_to_borrowers() {
    both(Config::new(3).each_key(max(3).min_idle(2)), |rig| {
        drop((rig.get("a"), rig.get("b")));
        rig.pass(ms(10));
        assert_eq!(rig.totals(["a", "b"]), [2, 1]);
        let _held = rig.get("c");
        rig.pass(secs(5));
        assert_eq!((rig.stats().created, rig.stats().total()), (4, 3));
    });
}

#[test]
fn try_get_makes_room_for_the_next_call() {
    both(caps(1, 1), |rig| {
        drop(rig.get("a"));
        assert!(either!(rig, try_get("b")).unwrap().is_none());
        rig.run_jobs();
        assert!(either!(rig, try_get("b")).unwrap().is_some());
    });
}

#[test]
fn a_try_get_of_long_ago_evicts_nothing() {
    both(caps(1, 1), |rig| {
        let held = rig.get("a");
        assert!(either!(rig, try_get("b")).unwrap().is_none());
        rig.pass(secs(1));
        drop(held);
        rig.run_jobs();
        assert_eq!(rig.totals(["a", "b"]), [1, 0]);
    });
}

/// 418 and 420.
#[test]
fn a_timeout_at_max_total_comes_on_time_and_names_the_limit() {
    both(caps(1, 8), |rig| {
        let _held = rig.get("a");
        let mut waiter = Task::pending(rig.borrow("b"));
        rig.pass(secs(30) - ms(1));
        assert!(!waiter.is_woken());
        rig.pass(ms(1));
        let error = waiter.answer().unwrap_err();
        assert!(error.to_string().contains("max_total (1)"), "{error}");
        let PoolError::Exhausted { usage, .. } = error else {
            panic!("{error}");
        };
        assert_eq!(usage.shared_limit, Some(SharedLimit::Total(1)));
    });
}

#[test]
fn an_unlimited_cap_works_for_the_total_and_for_each_key() {
    both(caps(usize::MAX, usize::MAX), |rig| {
        drop([rig.get("a"), rig.get("a"), rig.get("b")]);
    });
    both(caps(1, usize::MAX), |rig| {
        drop(rig.get("a"));
        drop(rig.get("b"));
    });
}

#[test]
fn a_timeout_at_the_cap_of_a_key_does_not_blame_max_total() {
    both(caps(1, 1), |rig| {
        let (_held, mut waiter) = (rig.get("a"), rig.wait("a"));
        rig.pass(secs(30));
        let error = waiter.answer().unwrap_err().to_string();
        assert!(
            error.contains("1 of 1 lent") && !error.contains("max_total"),
            "{error}"
        );
    });
}
