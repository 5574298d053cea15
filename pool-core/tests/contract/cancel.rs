//! A borrow that is dropped at any point loses nothing.

use pool_core::Condition;

use crate::rig::*;

#[test]
fn a_borrow_dropped_at_any_point_leaves_the_object_to_the_next_waiter() {
    type Step = fn(&Rig, &mut Option<Pooled<Thing>>);
    let give_back: Step = |_, thing| *thing = None;
    let age: Step = |rig, _| rig.advance(ms(5));
    let spoil: Step = |_, thing| thing.as_mut().unwrap().condition = Condition::Broken;
    let dirty: Step = |_, thing| thing.as_mut().unwrap().condition = Condition::NeedsReset;
    let one_job: Step = |rig, _| rig.run_job(0);
    let stories: [&[Step]; 5] = [
        &[give_back, age],
        &[age, give_back],
        &[spoil, give_back, one_job, one_job],
        &[dirty, give_back, one_job],
        &[dirty, age, give_back, one_job],
    ];
    for story in stories {
        for (steps, polls) in (0..=story.len()).flat_map(|steps| [(steps, false), (steps, true)]) {
            both(max(1), |rig| {
                let mut thing = Some(rig.get());
                drop(rig.borrow());
                let (mut quitter, mut patient) = (rig.wait(), rig.wait());
                story[..steps].iter().for_each(|step| step(rig, &mut thing));
                if polls {
                    drop(quitter.poll());
                    rig.advance(ms(2));
                }
                drop(quitter);
                drop(thing);
                rig.run_jobs();
                drop(patient.served());
                assert_eq!(rig.stats().waiting, 0);
            });
        }
    }
}

#[test]
fn a_create_outlives_the_callers_who_give_up() {
    both(max(8).max_wait(ms(50)), |rig| {
        for _ in 0..4 {
            let mut waiter = rig.wait();
            rig.advance(ms(50));
            assert!(matches!(waiter.error(), PoolError::Stalled { .. }));
        }
        rig.run_jobs();
        assert_eq!((rig.notes().created, rig.ready()), (1, Some(0)));
    });
}

#[test]
fn a_check_outlives_its_caller_and_nobody_gets_the_object_half_checked() {
    both(max(1), |rig| {
        drop(rig.get());
        rig.pass(secs(5));
        drop(rig.wait());
        assert_eq!(rig.ready(), None);
        rig.run_jobs();
        assert_eq!(rig.ready(), Some(0));
        assert_eq!(rig.notes().validated, [0]);
    });
}

#[test]
fn waiters_can_leave_from_anywhere_in_the_queue() {
    both(max(1), |rig| {
        let (mut thing, mut waiters) = (rig.get(), rig.wait_many(7));
        for place in [6, 3, 2, 0] {
            waiters.remove(place);
        }
        waiters.push(rig.wait());
        rig.advance(ms(5));
        for waiter in &mut waiters {
            drop(thing);
            thing = waiter.served();
        }
        assert_eq!(rig.stats().waiting, 0);
    });
}

#[test]
fn a_storm_of_cancellations_does_not_disturb_the_deadlines() {
    both(max(1).max_wait(ms(100)), |rig| {
        let (_thing, mut early) = (rig.get(), rig.wait());
        rig.advance(ms(50));
        (0..1_000).for_each(|_| drop(rig.wait()));
        rig.advance(ms(25));
        let mut late = rig.wait();
        rig.advance(ms(25));
        assert!(early.error().is_timeout());
        rig.advance(ms(74));
        assert!(!late.is_woken());
        rig.advance(ms(1));
        assert!(late.error().is_timeout());
        assert_eq!(rig.stats().timeouts, 2);
    });
}

#[test]
fn an_object_that_goes_bad_before_its_waiter_runs_is_not_lent() {
    type Spoil = fn(&Rig);
    let cases: [(PoolConfig, Spoil); 3] = [
        (max(1), |rig| rig.retire_all()),
        (max(1).max_lifetime(ms(100)), |rig| rig.advance(ms(100))),
        (max(1), |rig| {
            rig.notes().dead.push(0);
            rig.advance(secs(1));
        }),
    ];
    for (config, spoil) in cases {
        both(config, |rig| {
            let (thing, mut waiter) = (rig.get(), rig.wait());
            rig.advance(ms(5));
            drop(thing);
            spoil(rig);
            assert!(waiter.poll().is_none());
            rig.run_jobs();
            assert_eq!(waiter.served().id, 1);
        });
    }
}

#[test]
fn a_slow_waiter_makes_progress_under_the_strictest_settings() {
    let config = max(1).time_between_eviction_runs(ms(1));
    both(config.max_lifetime(ms(1)), |rig| {
        let mut waiter = rig.wait();
        rig.run_jobs();
        rig.advance(ms(999));
        assert_eq!(waiter.served().id, 0);
    });
}
