//! The engine under the property-test kit, and the kit against factories with known bugs.

use pool_core::testing::{Action, Check, Failure, Jobs, check};
use pool_core::{BoxError, Condition, PooledObjectFactory};

use crate::rig::*;

/// `POOL_CASES` and `POOL_SEED` make a longer or a different run.
fn setting<T: std::str::FromStr<Err: std::fmt::Debug>>(name: &str, default: T) -> T {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

fn with_hooks(check: Check<Thing>) -> Check<Thing> {
    let leave = |condition| {
        move |thing: &mut Thing| {
            thing.condition = condition;
            Ok(())
        }
    };
    check
        .dirty("leave it dirty", leave(Condition::NeedsReset))
        .broken("break it", leave(Condition::Broken))
        .clean(|thing| match thing.condition {
            Condition::Ready => Ok(()),
            other => Err(format!("it is {other:?}").into()),
        })
        .cases(setting("POOL_CASES", 1_000))
        .seed(setting("POOL_SEED", 1))
}

#[test]
fn the_blocking_pool_keeps_its_invariants() {
    with_hooks(Check::blocking(Things::default)).run();
}

#[test]
fn the_async_pool_keeps_its_invariants() {
    with_hooks(Check::asynchronous(|| AsyncThings(Things::default()))).run();
}

/// From a cap that every key fights for to one that is seldom reached.
const KEYS_AND_CAPS: [(usize, usize); 4] = [(2, 1), (3, 2), (4, 4), (3, 7)];

#[test]
fn the_blocking_keyed_pool_keeps_its_invariants() {
    for (keys, max_total) in KEYS_AND_CAPS {
        let check = with_hooks(Check::blocking(Things::default)).keyed(keys, max_total);
        check.cases(setting("POOL_CASES", 1_000) / 4).run();
    }
}

#[test]
fn the_async_keyed_pool_keeps_its_invariants() {
    for (keys, max_total) in KEYS_AND_CAPS {
        let check = Check::asynchronous(|| AsyncThings(Things::default()));
        let check = with_hooks(check).keyed(keys, max_total);
        check.cases(setting("POOL_CASES", 1_000) / 4).run();
    }
}

#[test]
fn one_call_is_enough() {
    check(|| AlwaysDirty);
}

/// Checks nothing and resets nothing.
struct Careless;

impl PooledObjectFactory for Careless {
    type Object = bool;
    type Error = BoxError;

    fn create(&self) -> Result<bool, BoxError> {
        Ok(false)
    }

    fn validate(&self, _: &mut bool) -> Result<(), BoxError> {
        Ok(())
    }
}

fn touch(is_touched: &mut bool) -> Result<(), BoxError> {
    *is_touched = true;
    Ok(())
}

fn missing_reset() -> Check<bool> {
    Check::blocking(|| Careless)
        .dirty("touch", touch)
        .clean(|&mut is_touched| match is_touched {
            true => Err("it was touched".into()),
            false => Ok(()),
        })
}

fn assert_short(failure: &Failure, rule: &str) {
    assert!(failure.rule.contains(rule), "{failure}");
    assert!(failure.steps.len() <= 5, "{failure}");
}

#[test]
fn a_missing_reset_shrinks_to_a_short_story_that_replays() {
    for seed in 0..10 {
        let failure = missing_reset().seed(seed).try_run().unwrap_err();
        assert_short(&failure, "was lent unclean: it was touched");
        let story = failure.to_string();
        assert!(story.contains("borrower does \"touch\""), "{story}");
        assert!(story.ends_with(&format!("Seed: {seed}")));

        let again = missing_reset().seed(seed).try_run().unwrap_err();
        let replayed = missing_reset()
            .seed(seed)
            .replay(&failure.config, &failure.steps);
        assert_eq!(
            [again.to_string(), replayed.unwrap_err().to_string()],
            [&*story; 2]
        );
    }
}

#[test]
fn a_validate_that_lies_is_found() {
    for seed in 0..10 {
        let check = Check::blocking(|| Careless)
            .broken("kill", touch)
            .seed(seed);
        assert_short(&check.try_run().unwrap_err(), "validate passed object");
    }
}

#[test]
fn an_action_that_never_works_fails_the_test() {
    let check = Check::blocking(|| Careless).dirty("typo", |_| Err("syntax error".into()));
    let failure = check.try_run().unwrap_err();
    assert_eq!(failure.rule, "\"typo\" never worked: syntax error");
}

#[test]
fn a_factory_that_cannot_create_fails_the_test() {
    let faults = pool_core::testing::Faults::new();
    faults.always(Create, Fail);
    let check = Check::blocking(move || faults.wrap(Careless));
    let steps = [Action::TryBorrow.then(Jobs::None)];
    let failure = check.replay(&max(1), &steps).unwrap_err();
    assert!(failure.rule.contains("injected failure"), "{failure}");
}

#[test]
fn the_pause_after_an_object_that_failed_its_first_check_is_no_lost_wake_up() {
    let steps = [
        Action::Inject(Activate, Fail),
        Action::Borrow(None),
        Action::Advance(ms(600)),
        Action::Discard(0),
        Action::Borrow(None),
        Action::Advance(ms(2)),
    ];
    let check = Check::blocking(|| Careless);
    check.replay(&max(1), &steps.map(Into::into)).unwrap();
}

#[test]
fn a_key_with_reclaimed_loans_is_served_beside_a_key_whose_create_hangs() {
    let borrow = Action::Borrow(None).then(Jobs::All);
    let mut steps = vec![borrow.on(1); 4];
    steps.extend([
        Action::Advance(secs(1900)).into(),
        Action::Inject(Create, Hang).into(),
        borrow.on(0),
        borrow.on(1),
        Action::Advance(ms(2)).into(),
    ]);
    let config = max(4).remove_abandoned(true);
    let check = Check::blocking(|| Careless).keyed(2, 4);
    check.replay(&config, &steps).unwrap();
}

#[test]
fn a_fatal_error_in_the_last_returns_does_not_incriminate_a_validated_sibling() {
    let check = Check::blocking(|| {
        let faults = pool_core::testing::Faults::new();
        faults.once(Passivate, FailFatally);
        faults.wrap(Careless)
    });
    let steps = [Action::Borrow(None).into(); 2];
    check.replay(&max(2), &steps).unwrap();
}
