//! Conformance with Druid: the same idle objects, settings and one run of `shrink`, or one borrow.
//! Where this pool differs on purpose, the case says what Druid does.

use std::time::Duration;

use crate::rig::*;

const HOURS_7: Duration = mins(7 * 60);

#[derive(Clone, Copy, Default)]
struct Idle {
    /// Since its last return.
    age: Duration,
    /// Since it was opened, if that matters.
    opened: Duration,
    dead: bool,
}

fn idle(age: Duration) -> Idle {
    Idle {
        age,
        opened: age,
        dead: false,
    }
}

fn dead(age: Duration) -> Idle {
    Idle {
        dead: true,
        ..idle(age)
    }
}

fn opened(ago: Duration, age: Duration) -> Idle {
    Idle {
        opened: ago,
        ..idle(age)
    }
}

/// Brings about these ages without running the destroyer. Returns the objects' numbers.
fn arrange(rig: &Rig, objects: &[Idle]) -> Vec<usize> {
    let mut now = objects.iter().map(|object| object.opened).max().unwrap();
    let mut go_to = |ago: Duration| rig.clock().skip(std::mem::replace(&mut now, ago) - ago);
    // In the cases where the opening matters, all are opened before any is returned.
    let is_staggered = objects.iter().any(|object| object.opened != object.age);
    let mut things: Vec<_> = objects.iter().map(|_| None).collect();
    let mut order = Vec::from_iter(0..objects.len());
    order.sort_by_key(|&place| std::cmp::Reverse(objects[place].opened));
    for place in order {
        if is_staggered {
            go_to(objects[place].opened);
        }
        things[place] = Some(rig.get());
    }
    let mut numbers = Vec::new();
    for (object, thing) in objects.iter().zip(things) {
        go_to(object.age);
        numbers.push(thing.unwrap().id);
        rig.notes()
            .dead
            .extend(numbers.last().filter(|_| object.dead));
    }
    go_to(Duration::ZERO);
    numbers
}

/// Objects as letters, in the order of the case. One made since is `+`.
fn letters(numbers: &[usize], which: &[usize]) -> String {
    let letter = |id| numbers.iter().position(|number| number == id);
    let letters = which.iter().map(letter);
    letters
        .map(|place| place.map_or('+', |place| char::from(b'A' + place as u8)))
        .collect()
}

/// The idle stack from head to tail.
fn stack(rig: &Rig) -> Vec<usize> {
    let things = rig.get_many(rig.stats().idle);
    ids(&things).into_iter().rev().collect()
}

#[test]
fn one_timed_shrink() {
    let floor = |min_idle| max(8).min_idle(min_idle);
    let kept_alive = |min_idle| floor(min_idle).keep_alive(true);
    // Name, settings, idle objects, and then the evicted, the checked and what is left.
    #[rustfmt::skip]
    let cases = [
        ("S1", floor(1), vec![idle(mins(29)), idle(mins(10)), idle(mins(1))], ["", "", "ABC"]),
        ("S2", floor(2), vec![idle(mins(40)), idle(mins(35)), idle(mins(31)), idle(mins(31))], ["AB", "", "CD"]),
        ("S3", floor(0), vec![idle(mins(30)), idle(mins(30) - secs(1))], ["A", "", "B"]),
        // Druid refills only with keepAlive.
        ("S4", floor(2), vec![idle(HOURS_7 + secs(1)), idle(HOURS_7)], ["A", "", "B+"]),
        ("S4 with keep-alive", kept_alive(2), vec![idle(HOURS_7 + secs(1)), idle(HOURS_7)], ["A", "B", "B+"]),
        // Druid puts checked objects at the tail, [C, B, A], and so lends the coldest next.
        ("S6", kept_alive(3), vec![idle(mins(5)), idle(mins(4)), idle(secs(10))], ["", "AB", "ABC"]),
        ("S8", kept_alive(2), vec![idle(mins(40)), dead(mins(40)), idle(mins(40))], ["AB", "BC", "C+"]),
        // Druid's array can be [1m, 8h], and its walk then stops at the first. This stack is sorted.
        ("S9", floor(0), vec![idle(mins(8 * 60)), idle(mins(1))], ["A", "", "B"]),
        // From [5m, 40m, 40m] Druid evicts only one, because it counts places and not evictions.
        ("S10", floor(1), vec![idle(mins(40)), idle(mins(40)), idle(mins(5))], ["AB", "", "C"]),
        // Druid's walk stops at B and misses C. The floor is 0 so that B can be opened later.
        ("S11", floor(0).max_lifetime(mins(12)), vec![opened(mins(12), mins(2)), opened(mins(3), mins(2)), opened(mins(12), mins(2))], ["AC", "", "B"]),
    ];
    for (name, config, objects, expected) in cases {
        both(config, |rig| {
            let numbers = arrange(rig, &objects);
            rig.pass(Duration::ZERO);
            let destroyed = rig.notes().destroyed.clone();
            let validated = rig.notes().validated.clone();
            let outcome = [destroyed, validated, stack(rig)].map(|ids| letters(&numbers, &ids));
            assert_eq!(outcome, expected, "{name}");
        });
    }
}

#[test]
fn s5_lent_objects_do_not_count_for_eviction() {
    both(max(8).min_idle(2), |rig| {
        let mut things = rig.get_many(7);
        things.truncate(5);
        rig.pass(mins(40));
        assert_eq!(rig.stats().idle, 2);
    });
}

#[test]
fn s6_a_keep_alive_check_does_not_stand_in_for_the_check_on_borrow() {
    // Druid lends an object unchecked for a period after a keep-alive check.
    both(max(1).keep_alive(true).initial_size(1), |rig| {
        rig.pass(mins(5));
        drop(rig.get());
        assert_eq!(rig.notes().validated, [0, 0]);
    });
}

#[test]
fn s7_only_the_object_whose_last_check_is_old_enough_is_checked() {
    both(max(8).min_idle(2).keep_alive(true), |rig| {
        arrange(rig, &[idle(mins(2)), idle(mins(1))]);
        rig.pass(Duration::ZERO);
        rig.pass(mins(1));
        rig.notes().validated.clear();
        rig.pass(mins(1));
        assert_eq!(rig.notes().validated, [0]);
    });
}

#[test]
fn s12_after_a_fatal_error_the_older_objects_are_checked() {
    // Druid waits for the next shrink, and leaves [C, B].
    both(max(8), |rig| {
        let victim = rig.get();
        let numbers = arrange(rig, &[dead(secs(20)), idle(secs(15))]);
        rig.faults.once(Passivate, FailFatally);
        drop(victim);
        rig.run_jobs();
        assert_eq!(letters(&numbers, &rig.notes().validated), "AB");
        drop(rig.get_many(2));
        assert_eq!(letters(&numbers, &stack(rig)), "B+");
    });
}

#[test]
fn s13_a_manual_shrink_leaves_only_the_tail() {
    both(max(8).min_idle(1), |rig| {
        drop(rig.get_many(8));
        rig.shrink();
        assert_eq!(stack(rig), [7]);
    });
}

#[test]
fn borrows() {
    // Druid's period, which is also its threshold for validating.
    let druid = max(8).time_between_eviction_runs(secs(60));
    // Name, settings, idle objects, the number of borrows, and then the lent and the validated.
    #[rustfmt::skip]
    let cases = [
        ("B1", &druid, vec![idle(secs(2)), idle(secs(1))], 2, ["BA", ""]),
        ("B2 at 59 s", &druid, vec![idle(secs(59))], 1, ["A", ""]),
        ("B2 at 60 s", &druid, vec![idle(secs(60))], 1, ["A", "A"]),
        ("B2 on our default of 1 s", &max(8), vec![idle(secs(1))], 1, ["A", "A"]),
        ("B3", &druid, vec![idle(mins(5)), dead(mins(2))], 1, ["A", "BA"]),
    ];
    for (name, config, objects, count, expected) in cases {
        both(config.clone(), |rig| {
            let numbers = arrange(rig, &objects);
            let lent = ids(&rig.get_many(count));
            let validated = rig.notes().validated.clone();
            let outcome = [lent, validated].map(|ids| letters(&numbers, &ids));
            assert_eq!(outcome, expected, "{name}");
            // For B3 Druid counts two borrows, one for each attempt.
            assert_eq!(rig.stats().borrows as usize, objects.len() + count);
        });
    }
}

#[test]
fn b4_and_b5_a_borrow_has_one_deadline() {
    // With notFullTimeoutRetryCount = 2, Druid gives an empty pool three times maxWait.
    for is_server_down in [false, true] {
        both(max(1).max_wait(ms(100)), |rig| {
            let _thing = (!is_server_down).then(|| rig.get());
            rig.faults.always(Create, Fail);
            let mut waiter = rig.wait();
            rig.run_jobs();
            rig.pass(ms(100));
            let error = waiter.error();
            assert!(error.is_timeout());
            assert_eq!(
                matches!(error, PoolError::Unavailable { .. }),
                is_server_down
            );
        });
    }
}

#[test]
fn b6_a_third_waiter_fails_at_once() {
    both(max(1).max_waiters(2), |rig| {
        let _others = (rig.get(), rig.wait_many(2));
        assert!(matches!(rig.refusal(), PoolError::TooManyWaiters { .. }));
    });
}

#[test]
fn b7_an_object_is_lent_max_uses_times() {
    both(max(8).max_uses(2), |rig| {
        assert_eq!([(); 3].map(|()| rig.get().id), [0, 0, 1]);
    });
}

#[test]
fn b8_fatal_errors_do_not_throttle_borrowers() {
    // Druid's onFatalErrorMaxActive refuses the second. Here each gets a new or validated object.
    both(max(8), |rig| {
        for _ in 0..2 {
            rig.faults.once(Passivate, FailFatally);
            drop(rig.get());
        }
        assert_eq!(ids(&rig.get_many(2)), [2, 3]);
    });
}
