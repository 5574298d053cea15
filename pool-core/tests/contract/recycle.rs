//! What becomes of an object when its loan ends.

use std::panic::{self, AssertUnwindSafe};
use std::time::Duration;

use pool_core::Condition;
use pool_core::testing::Sandbox;

use crate::rig::*;

#[test]
fn a_dirty_object_is_reset_in_the_background_before_it_is_lent_again() {
    both(max(8), |rig| {
        return_dirty(rig.get());
        assert!(rig.notes().reset.is_empty());
        let mut waiter = rig.wait();
        assert_eq!(rig.runnable_jobs(), 1, "the reset covers the waiter");
        rig.run_jobs();
        let thing = waiter.served();
        assert_eq!((thing.id, thing.condition), (0, Condition::Ready));
    });
}

#[test]
fn a_doubtful_object_is_validated_in_the_background_and_replaced_if_it_fails() {
    both(max(1), |rig| {
        for (fails, id) in [(false, 0), (true, 1)] {
            let mut thing = rig.get();
            thing.condition = Condition::NeedsValidation;
            if fails {
                rig.faults.once(Validate, Fail);
            }
            drop(thing);
            let mut waiter = rig.wait();
            rig.run_jobs();
            let mut thing = waiter.served();
            thing.condition = Condition::Ready;
            assert_eq!(thing.id, id);
        }
        let stats = rig.stats();
        assert_eq!((stats.requested_validations, stats.validations), (2, 0));
    });
}

#[test]
fn a_factory_that_asks_for_a_reset_that_it_does_not_have_gets_a_new_object() {
    let sandbox = Sandbox::new();
    let pool = sandbox.pool(AlwaysDirty, max(1)).unwrap();
    for _ in 0..2 {
        drop(sandbox.block_on(pool.get_async()).unwrap());
    }
    assert_eq!(pool.stats().destroyed.broken, 1);
}

#[test]
fn a_failure_or_panic_in_any_method_costs_the_object_and_nothing_else() {
    for (method, fault) in [Passivate, Reset, Validate, Destroy]
        .into_iter()
        .flat_map(|method| [(method, Fail), (method, Panic)])
    {
        both(max(1).test_on_return(true), |rig| {
            let thing = rig.get();
            rig.faults.once(method, fault);
            match method {
                Destroy => Pooled::discard(thing),
                _ => return_dirty(thing),
            }
            assert_eq!(rig.get().id, 1);
            let destroyed = rig.stats().destroyed;
            let count = match method {
                Destroy => destroyed.discarded,
                Validate => destroyed.invalid,
                _ => destroyed.broken,
            };
            assert_eq!(count, 1, "{method:?} {fault:?}");
        });
    }
}

#[test]
fn a_panic_in_create_is_reported_with_its_message() {
    both(max(1), |rig| {
        rig.faults.once(Create, Panic);
        assert_eq!(rig.ready(), None);
        rig.run_jobs();
        let error = rig.stats().last_create_error.unwrap();
        assert_eq!(error, "the factory panicked: injected panic");
    });
}

#[test]
fn an_object_dropped_during_a_panic_is_not_reused() {
    both(max(1), |rig| {
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
            let _thing = rig.get();
            panic::resume_unwind(Box::new(()));
        }));
        assert!(outcome.is_err());
        assert_eq!(rig.get().id, 1);
        assert_eq!(rig.stats().destroyed.panicked, 1);
    });
}

#[test]
fn test_on_return_validates_once_per_loan_and_after_a_reset() {
    both(max(1).test_on_return(true), |rig| {
        drop(rig.get());
        assert_eq!(rig.ready(), None);
        return_dirty(rig.get());
        let _thing = rig.get();
        let notes = rig.notes();
        assert_eq!((&*notes.validated, &*notes.reset), (&[0, 0][..], &[0][..]));
    });
}

#[test]
fn a_slot_is_freed_only_after_the_destroy() {
    both(max(1), |rig| {
        Pooled::discard(rig.get());
        let mut waiter = rig.wait();
        assert_eq!((rig.stats().destroying, rig.stats().creating), (1, 0));
        rig.run_jobs();
        assert_eq!(waiter.served().id, 1);
    });
}

#[test]
fn a_detached_object_is_the_borrowers_and_is_never_destroyed() {
    both(max(1), |rig| {
        assert_eq!(Pooled::detach(rig.get()).id, 0);
        assert_eq!(rig.get().id, 1);
        let stats = rig.stats();
        assert_eq!((stats.detached, stats.borrows, stats.returns), (1, 2, 2));
        assert!(rig.notes().destroyed.is_empty());
    });
}

#[test]
fn a_worn_out_object_is_destroyed_without_a_reset() {
    both(max(1).max_uses(1), |rig| {
        return_dirty(rig.get());
        rig.run_jobs();
        let stats = rig.stats();
        assert_eq!((stats.destroyed.worn_out, stats.resets), (1, 0));
    });
}

#[test]
fn an_expired_object_is_caught_on_borrow_on_return_and_by_the_destroyer() {
    for lifo in [true, false] {
        let config = max(1).max_lifetime(ms(100)).lifo(lifo);
        both(config, |rig| {
            drop(rig.get());
            rig.pass(ms(89));
            assert_eq!(rig.ready(), Some(0));
            rig.pass(ms(11));
            let thing = rig.get();
            assert_eq!(thing.id, 1);

            rig.pass(ms(100));
            drop(thing);
            assert_eq!(rig.stats().destroying, 1);

            drop(rig.get());
            rig.pass(secs(1));
            assert_eq!(rig.stats().destroyed.expired, 3);
        });
    }
}

#[test]
fn a_new_object_is_lent_once_however_short_its_life_and_refilling_does_not_spin() {
    let config = max(1).min_idle(1).max_lifetime(Duration::from_nanos(1));
    both(config, |rig| {
        let mut waiter = rig.wait();
        rig.run_jobs();
        rig.advance(ms(1));
        drop(waiter.served());
        (0..5).for_each(|_| rig.pass(secs(1)));
        assert_eq!(rig.notes().created, 6);
    });
}

#[test]
fn a_cohort_expires_over_the_whole_last_tenth_of_its_lifetime() {
    let config = max(100).initial_size(100).max_lifetime(secs(1_000));
    both(config, |rig| {
        rig.pass(secs(899));
        let mut expired = vec![rig.stats().destroyed.expired];
        for second in 900..=1_000 {
            rig.pass(secs(1));
            drop(rig.try_get());
            if second > 900 && second % 20 == 0 {
                expired.push(rig.stats().destroyed.expired);
            }
        }
        assert_eq!((expired[0], expired[5]), (0, 100));
        assert!(expired.windows(2).all(|w| w[1] - w[0] >= 8), "{expired:?}");
    });
}

#[test]
fn a_fatal_error_has_every_older_object_validated_before_it_is_lent() {
    both(max(20).test_while_idle(false), |rig| {
        let mut things = rig.get_many(20);
        let (victim, still_lent) = (things.pop().unwrap(), things.pop().unwrap());
        drop(things);
        rig.notes().dead = (1..20).collect();
        rig.faults.once(Passivate, FailFatally);
        drop(victim);
        assert_eq!(rig.stats().validating, 18);

        rig.faults.once(Validate, Fail);
        rig.faults.once(Validate, FailFatally);
        drop(still_lent);
        assert_eq!(rig.ready(), None);
        rig.run_jobs();
        let stats = rig.stats();
        assert_eq!((stats.fatal_errors, stats.validations), (1, 19));
        assert!(rig.get().id >= 20);
    });
}

#[test]
fn an_object_that_passes_after_a_fatal_error_is_trusted_until_the_next() {
    both(max(3), |rig| {
        let mut things = rig.get_many(3);
        drop(things.remove(0));
        rig.faults.once(Passivate, FailFatally);
        things.pop();
        rig.run_jobs();
        assert_eq!([rig.ready(), rig.ready()], [Some(0); 2]);
        assert_eq!(rig.notes().validated, [0]);

        let (trusted, victim) = (rig.get(), rig.get());
        rig.faults.once(Passivate, FailFatally);
        drop(victim);
        return_dirty(trusted);
        rig.run_jobs();
        assert_eq!(rig.notes().validated, [0, 0]);
    });
}

#[test]
fn an_ordinary_failure_casts_no_suspicion() {
    both(max(2), |rig| {
        let mut things = rig.get_many(2);
        drop(things.remove(0));
        rig.faults.once(Passivate, Fail);
        drop(things);
        assert_eq!(rig.ready(), Some(0));
    });
}

#[test]
fn retiring_replaces_objects_in_every_state_and_disturbs_no_borrower() {
    both(max(4), |rig| {
        let mut things = rig.get_many(3);
        let lent = things.pop().unwrap();
        things.pop();
        rig.pass(secs(5));
        drop(rig.wait_many(2));
        drop(things);
        let stats = rig.stats();
        assert_eq!(
            [stats.active, stats.idle, stats.validating, stats.creating],
            [1; 4]
        );

        rig.retire_all();
        rig.run_jobs();
        assert_eq!((lent.id, rig.stats().destroyed.retired), (2, 3));
        drop(lent);
        assert_eq!(rig.stats().destroying, 1);
        assert_eq!([(); 2].map(|()| rig.get().id), [4, 4]);
    });
}
