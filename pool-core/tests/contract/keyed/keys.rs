//! The life of a key, and what can be done to one.

use std::error::Error;

use super::*;

#[test]
fn each_key_has_its_own_objects_and_statistics() {
    both(caps(8, 8), |rig| {
        let held = [rig.get("a"), rig.get("a"), rig.get("b")];
        assert_eq!(ids(&held), [0, 1, 0]);
        drop(rig.get("b"));
        let total = rig.stats();
        assert_eq!((total.max_active, total.active, total.idle), (8, 3, 1));
        assert_eq!((total.borrows, total.hold_time.count), (4, 1));
        assert_eq!((rig.of("a").idle, rig.of("b").idle), (0, 1));
        assert!(either!(rig, key_stats("c")).is_none());
        assert_eq!(rig.keys(), ["a", "b"]);
    });
}

#[test]
fn loans_and_idle_objects_are_listed_with_their_keys() {
    both(caps(8, 8), |rig| {
        let mut held = Vec::new();
        for key in ["b", "a", "d", "c"] {
            held.push(rig.get(key));
            held.truncate(2);
            rig.pass(ms(10));
        }
        let (loans, idle) = (either!(rig, loans()), either!(rig, idle_objects()));
        let loans: Vec<_> = loans
            .iter()
            .map(|(key, it)| (&**key, it.held, it.site.file()))
            .collect();
        assert_eq!(loans, [("b", ms(40), file!()), ("a", ms(30), file!())]);
        let idle: Vec<_> = idle.iter().map(|(key, it)| (&**key, it.idle)).collect();
        assert_eq!(idle, [("d", ms(20)), ("c", ms(10))]);
    });
}

#[test]
fn a_key_without_a_factory_is_an_error_and_is_not_kept() {
    both(caps(8, 8), |rig| {
        let error = rig.block_on(rig.borrow("nobody")).unwrap_err();
        assert!(matches!(error, PoolError::Key { .. }));
        assert_eq!(error.source().unwrap().to_string(), "no such tenant");
        assert!(rig.keys().is_empty());
    });
}

#[test]
fn bad_settings_are_refused_by_name() {
    let make = |config| Sandbox::new().keyed_pool(|_: &String| Ok(AlwaysDirty), config);
    assert!(
        make(caps(0, 1))
            .unwrap_err()
            .to_string()
            .contains("max_total")
    );
    assert!(
        make(caps(1, 0))
            .unwrap_err()
            .to_string()
            .contains("max_active")
    );
    both(caps(1, 1).adjust(|_, it| it.min_idle(2)), |rig| {
        let error = rig.block_on(rig.borrow("a")).unwrap_err();
        assert!(error.to_string().contains("min_idle"), "{error}");
    });
}

#[test]
fn a_key_can_have_its_own_settings_and_is_printed_only_if_they_name_it() {
    let config = Config::new(8).each_key(max(1).name("tenants"));
    let config = config.adjust(|key, config| match key.as_str() {
        "large" => config.max_active(2).name(key).max_wait(ms(5)),
        _ => config,
    });
    both(config, |rig| {
        let _held = [rig.get("large"), rig.get("large"), rig.get("hunter2")];
        let (mut large, mut secret) = (rig.wait("large"), rig.wait("hunter2"));
        rig.pass(ms(5));
        assert!(
            large
                .answer()
                .unwrap_err()
                .to_string()
                .contains("\"large\" has 2 of 2")
        );
        rig.pass(secs(30));
        let error = secret.answer().unwrap_err();
        assert!(error.to_string().contains("\"tenants#2\" has 1 of 1"));
        let shown = format!("{error:?} {} {}", rig.stats(), rig.of("hunter2"));
        assert!(!shown.contains("hunter2"), "{shown}");
    });
}

/// 192.
#[test]
fn clearing_a_key_destroys_its_idle_objects_and_frees_their_slots() {
    both(caps(4, 4), |rig| {
        let (held, idle) = (rig.get("a"), [rig.get("a"), rig.get("a"), rig.get("b")]);
        drop(idle);
        either!(rig, clear("a"));
        either!(rig, clear("unknown"));
        drop(held);
        let _held = [rig.get("c"), rig.get("c")];
        assert_eq!(rig.totals(["a", "b", "c"]), [1, 1, 2]);
        assert_eq!(rig.stats().destroyed.displaced, 0);
    });
}

#[test]
fn retiring_a_key_replaces_its_loans_too_and_leaves_other_keys_alone() {
    both(caps(4, 4), |rig| {
        let (held, idle) = (rig.get("a"), [rig.get("a"), rig.get("b")]);
        drop(idle);
        either!(rig, retire("a"));
        drop(held);
        assert_eq!((rig.get("a").id, rig.get("b").id), (2, 0));
        either!(rig, retire_all());
        assert_eq!((rig.get("a").id, rig.get("b").id), (3, 1));
        either!(rig, shrink());
        assert_eq!(rig.stats().idle, 0);
    });
}

#[test]
fn a_quiet_key_is_forgotten_on_time_and_its_counts_stay_in_the_total() {
    both(caps(8, 8), |rig| {
        Pooled::discard(rig.get("a"));
        rig.pass(secs(1));
        rig.pass(mins(30) - secs(1) - ms(1));
        assert_eq!(rig.keys(), ["a"]);
        rig.pass(ms(1));
        assert!(rig.keys().is_empty());
        assert_eq!(
            (rig.stats().borrows, rig.stats().destroyed.discarded),
            (1, 1)
        );

        drop(rig.get("a"));
        assert_eq!((rig.of("a").borrows, rig.stats().borrows), (1, 2));
    });
}

#[test]
fn a_quiet_key_that_is_used_again_gets_its_upkeep_again() {
    both(
        Config::new(8).each_key(max(8).max_lifetime(secs(5))),
        |rig| {
            Pooled::discard(rig.get("a"));
            rig.pass(mins(1));
            drop(rig.get("a"));
            rig.pass(secs(5));
            assert_eq!(rig.of("a").destroyed.expired, 1);
        },
    );
}

/// 180.
#[test]
fn a_key_is_not_forgotten_while_it_has_a_loan_or_a_waiter() {
    both(Config::new(1).each_key(max(1).max_wait(None)), |rig| {
        let (held, mut waiter) = (rig.get("a"), rig.wait("b"));
        (0..3).for_each(|_| rig.pass(mins(30)));
        assert_eq!(rig.keys(), ["a", "b"]);
        drop(held);
        drop(rig.serve(&mut waiter));
    });
}

#[test]
fn a_failing_key_with_min_idle_is_forgotten_too() {
    both(Config::new(8).each_key(max(8).min_idle(1)), |rig| {
        rig.faults("gone").always(Create, Fail);
        drop(rig.wait("gone"));
        (0..40).for_each(|_| rig.pass(mins(1)));
        assert!(rig.keys().is_empty());
    });
}

/// 189 and 263.
#[test]
fn closing_refuses_all_waiters_and_new_keys_and_destroys_late_returns() {
    both(caps(2, 2), |rig| {
        let held = [rig.get("a"), rig.get("b")];
        let mut waiters = ["a", "c"].map(|key| rig.wait(key));
        either!(rig, close());
        for waiter in &mut waiters {
            assert!(matches!(waiter.answer(), Err(PoolError::Closed)));
        }
        for key in ["a", "new", "nobody"] {
            assert!(matches!(
                rig.block_on(rig.borrow(key)),
                Err(PoolError::Closed)
            ));
        }
        drop(held);
        rig.run_jobs();
        assert_eq!((rig.stats().destroyed.closed, rig.stats().created), (2, 2));
    });
}

#[test]
fn a_graceful_close_waits_for_every_key_within_one_timeout() {
    let sandbox = Sandbox::new();
    let factory = |_: &u8| Ok(AsyncThings(Things::default()));
    let pool = sandbox
        .async_keyed_pool(factory, KeyedPoolConfig::new(2))
        .unwrap();
    let [a, b] = [1, 2].map(|key| sandbox.block_on(pool.get(&key)));
    let mut closing = Task::pending(pool.close_gracefully(secs(10)));
    sandbox.clock().advance(secs(6));
    drop(a);
    sandbox.run_jobs();
    assert!(closing.poll().is_none());
    sandbox.clock().advance(secs(4));
    assert!(closing.answer().unwrap_err().to_string().contains(file!()));

    drop(b);
    sandbox.block_on(pool.close_gracefully(secs(10))).unwrap();
}

#[test]
fn dropping_the_last_handle_closes_every_key_and_lets_go_of_the_factories() {
    let (sandbox, things) = (Sandbox::new(), Things::default());
    let witness = Arc::new(things.clone());
    let weak = Arc::downgrade(&witness);
    let factory = move |_: &u8| Ok(Things::clone(&witness));
    let pool = sandbox
        .keyed_pool(factory, KeyedPoolConfig::new(2))
        .unwrap();
    let held = sandbox.block_on(pool.get_async(&1));
    drop(sandbox.block_on(pool.get_async(&2)));
    drop(pool);
    drop(held);
    sandbox.run_jobs();
    assert_eq!(
        (things.notes().destroyed.len(), weak.strong_count()),
        (2, 0)
    );
    assert!(things.is_last_clone());
}

#[test]
fn the_total_is_the_same_whether_a_quiet_key_rests_or_is_looked_at() {
    both(caps(8, 8), |rig| {
        let counts = || {
            let total = rig.stats();
            (
                total.borrows,
                total.destroyed,
                total.hold_time,
                total.wait_time,
            )
        };
        for round in 1..=3 {
            let held = rig.get("a");
            rig.pass(ms(70));
            Pooled::discard(held);
            rig.run_jobs();
            let before = counts();
            rig.pass(secs(2));
            assert_eq!((counts(), rig.of("a").borrows), (before.clone(), round));
            assert_eq!(counts(), before);
        }
    });
}
