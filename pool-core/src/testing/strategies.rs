//! The generated settings and operations.

use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::faults::{Fault, Method};
use crate::config::PoolConfig;

/// One thing that happens to a pool, and the background work that gets done after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Step {
    /// What happens.
    pub action: Action,
    /// Which jobs run afterwards.
    pub jobs: Jobs,
    /// In a keyed test, the key that it happens to, modulo how many there are.
    pub key: usize,
}

impl Step {
    /// The same step for this key.
    #[must_use]
    pub fn on(self, key: usize) -> Self {
        Self { key, ..self }
    }
}

impl From<Action> for Step {
    /// The action, followed by all jobs.
    fn from(action: Action) -> Self {
        action.then(Jobs::All)
    }
}

/// Something that happens to a pool. A number picks one of the current loans, borrowers or user
/// actions, modulo how many there are. With none to pick from, nothing happens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// Borrow, with this timeout instead of `max_wait` if there is one.
    Borrow(Option<Duration>),
    /// Borrow, and then ignore wake-ups until [`Action::Rouse`].
    BorrowAndDoze,
    /// Call `try_get`.
    TryBorrow,
    /// Let a borrower that dozes run again.
    Rouse(usize),
    /// Drop a pending borrow.
    Cancel(usize),
    /// Return a loan.
    Return(usize),
    /// Discard a loan.
    Discard(usize),
    /// Detach a loan.
    Detach(usize),
    /// Drop a loan during a panic.
    Panic(usize),
    /// Apply to a loan (the first number) one of the user's ways to dirty or break it (the second).
    Abuse(usize, usize),
    /// Advance the clock.
    Advance(Duration),
    /// Call `shrink`.
    Shrink,
    /// Call `resize`, or on a keyed pool `clear`.
    Resize(usize),
    /// Call `retire_all`, or on a keyed pool `retire`.
    Retire,
    /// Call `close`.
    Close,
    /// Make the next call of a factory method go wrong.
    Inject(Method, Fault),
    /// Let the calls that hang go ahead.
    Release,
}

impl Action {
    /// The action, followed by these jobs.
    pub fn then(self, jobs: Jobs) -> Step {
        Step {
            action: self,
            jobs,
            key: 0,
        }
    }
}

/// Which of a pool's pending factory calls run after an action.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Jobs {
    /// All, oldest first, and those that they lead to.
    All,
    /// None: they are slow.
    None,
    /// This one, modulo how many there are.
    One(usize),
}

const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// Valid settings for small pools, with limits that the generated times reach. They shrink towards
/// the defaults.
pub fn configs() -> impl Strategy<Value = PoolConfig> {
    const CHANGES: &[fn(PoolConfig) -> PoolConfig] = &[
        |c| c.min_idle(1),
        |c| c.min_idle(3),
        |c| c.initial_size(2),
        |c| c.initial_size(3).async_init(true),
        |c| c.max_wait(None),
        |c| c.max_wait(millis(50)),
        |c| c.max_wait(Duration::ZERO),
        |c| c.max_waiters(0),
        |c| c.max_waiters(2),
        |c| c.lifo(false),
        |c| c.test_on_borrow(true),
        |c| c.test_on_return(true),
        |c| c.test_while_idle(false),
        |c| c.validation_timeout(millis(50)),
        |c| c.time_between_eviction_runs(millis(20)),
        |c| c.min_evictable_idle_time(millis(3_000)),
        |c| {
            c.min_evictable_idle_time(millis(0))
                .max_evictable_idle_time(millis(3_600_000))
        },
        |c| c.keep_alive(true).keep_alive_between_time(millis(2_000)),
        |c| c.max_lifetime(millis(1_000)),
        |c| c.max_lifetime(millis(20_000)),
        |c| c.max_uses(1),
        |c| c.max_uses(3),
        |c| c.create_timeout(millis(500)),
        |c| c.max_create_tasks(1),
        |c| c.time_between_connect_error(millis(5)),
        |c| c.fail_fast(true),
        |c| {
            c.log_abandoned(true)
                .remove_abandoned_timeout(millis(2_000))
        },
        |c| {
            c.remove_abandoned(true)
                .remove_abandoned_timeout(millis(2_000))
        },
        |c| c.time_between_log_stats(millis(1_000)),
    ];
    (1..=4_usize, vec(0..CHANGES.len(), 0..8)).prop_map(|(max_active, changes)| {
        let base = PoolConfig::default().max_active(max_active);
        let mut config = changes.iter().fold(base, |c, &change| CHANGES[change](c));
        config.min_idle = config.min_idle.min(max_active);
        config.initial_size = config.initial_size.min(max_active);
        config
    })
}

/// Sequences of up to 60 steps. They shrink towards plain borrows with all jobs run.
pub fn steps() -> impl Strategy<Value = Vec<Step>> {
    vec(step(), 0..60)
}

/// Sequences of up to 100 steps, spread over the keys of a keyed pool.
pub fn keyed_steps() -> impl Strategy<Value = Vec<Step>> {
    let keyed = (step(), pick()).prop_map(|(step, key)| step.on(key));
    vec(keyed, 0..100)
}

fn step() -> impl Strategy<Value = Step> {
    let jobs = prop_oneof![
        4 => Just(Jobs::All),
        1 => Just(Jobs::None),
        1 => pick().prop_map(Jobs::One),
    ];
    (actions(), jobs).prop_map(|(action, jobs)| action.then(jobs))
}

fn pick() -> std::ops::Range<usize> {
    0..24
}

fn actions() -> impl Strategy<Value = Action> {
    use Fault::{Fail, FailFatally, FailPermanently, Hang, Panic};
    use Method::{Activate, Create, Destroy, Passivate, Reset, Validate};

    // Each is just past one of the pool's thresholds.
    let time = || select(&[0, 2, 15, 120, 600, 1_100, 2_500, 11_000, 1_900_000]).prop_map(millis);
    let method = select(&[Create, Validate, Reset, Destroy, Activate, Passivate]);
    let fault = select(&[Fail, FailFatally, FailPermanently, Panic, Hang, Hang]);
    prop_oneof![
        40 => Just(Action::Borrow(None)),
        36 => pick().prop_map(Action::Return),
        24 => time().prop_map(Action::Advance),
        24 => (pick(), pick()).prop_map(|(loan, way)| Action::Abuse(loan, way)),
        18 => (method, fault).prop_map(|(method, fault)| Action::Inject(method, fault)),
        8 => time().prop_map(|timeout| Action::Borrow(Some(timeout))),
        6 => Just(Action::TryBorrow),
        6 => Just(Action::BorrowAndDoze),
        6 => pick().prop_map(Action::Rouse),
        6 => pick().prop_map(Action::Cancel),
        4 => pick().prop_map(Action::Discard),
        2 => pick().prop_map(Action::Detach),
        2 => pick().prop_map(Action::Panic),
        4 => Just(Action::Release),
        2 => Just(Action::Shrink),
        4 => (1..=5_usize).prop_map(Action::Resize),
        3 => Just(Action::Retire),
        1 => Just(Action::Close),
    ]
}
