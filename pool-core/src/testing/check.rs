//! The property test: it generates cases, runs them, and shrinks the one that fails.

use std::cell::RefCell;
use std::fmt;
use std::time::Duration;

use proptest::strategy::Strategy;
use proptest::test_runner::{Config, RngSeed, TestCaseError, TestError, TestRunner};

use super::hooks::{Hook, HookResult, Hooks, UserAction};
use super::simulation::{Violation, simulate};
use super::strategies::{Step, configs, keyed_steps, steps};
use super::test_pool::{Case, KeyedSize};
use crate::config::PoolConfig;
use crate::factory::{AsyncPooledObjectFactory, BlockingAdapter, PooledObjectFactory};
use crate::runtime::block_on;

/// Property-tests a blocking factory with [`Check`]'s defaults.
///
/// # Panics
///
/// If an invariant is broken.
#[track_caller]
pub fn check<F: PooledObjectFactory>(factory: impl Fn() -> F + 'static) {
    Check::blocking(factory).run();
}

/// Property-tests an async factory with [`Check`]'s defaults.
///
/// # Panics
///
/// If an invariant is broken.
#[track_caller]
pub fn check_async<F: AsyncPooledObjectFactory>(factory: impl Fn() -> F + 'static) {
    Check::asynchronous(factory).run();
}

type CaseRunner<T> = Box<dyn Fn(&Case<'_, T>) -> Result<(), Violation>>;

/// A property test of a factory whose objects are `T`.
///
/// Each case makes a new factory and drives a real pool over it, with generated [settings](configs)
/// and [steps](steps), on a manual clock. After each step the pool's invariants and statistics are
/// checked against a ledger kept outside it. The same seed gives the same cases.
#[must_use = "a check does nothing until it is run"]
pub struct Check<T> {
    run_case: CaseRunner<T>,
    hooks: Hooks<T>,
    keyed: Option<KeyedSize>,
    cases: u32,
    seed: u64,
}

impl<T: Send + 'static> Check<T> {
    /// A test of the blocking factories that this function makes.
    pub fn blocking<F: PooledObjectFactory<Object = T>>(factory: impl Fn() -> F + 'static) -> Self {
        let adapted = move || BlockingAdapter(factory());
        Self::new(Box::new(move |case| simulate(case, &adapted, false)))
    }

    /// A test of the async factories that this function makes. Run it from a plain `#[test]`: it
    /// polls their futures itself, with the `tokio` feature inside a runtime of its own.
    pub fn asynchronous<F: AsyncPooledObjectFactory<Object = T>>(
        factory: impl Fn() -> F + 'static,
    ) -> Self {
        Self::new(Box::new(move |case| {
            #[cfg(feature = "tokio")]
            let _inside = RUNTIME.enter();
            simulate(case, &factory, true)
        }))
    }

    fn new(run_case: CaseRunner<T>) -> Self {
        let hooks = Hooks {
            actions: Vec::new(),
            clean: None,
        };
        Self {
            run_case,
            hooks,
            keyed: None,
            cases: 256,
            seed: 0,
        }
    }

    /// Adds something that a borrower may do and the next must not notice, such as opening a
    /// transaction. It may fail at times, as when a transaction is open already, but not always.
    pub fn dirty(self, name: &str, action: impl Fn(&mut T) -> HookResult + 'static) -> Self {
        self.add_action(name, false, Box::new(action))
    }

    /// [`dirty`](Self::dirty), with an async closure.
    pub fn dirty_async(
        self,
        name: &str,
        action: impl AsyncFn(&mut T) -> HookResult + 'static,
    ) -> Self {
        self.dirty(name, move |object| block_on(action(object), Duration::MAX))
    }

    /// Adds a way for an object to die, such as losing its connection. The pool may lend it again
    /// unchecked, but `validate` must not pass it, unless it is then [`clean`](Self::clean).
    pub fn broken(self, name: &str, action: impl Fn(&mut T) -> HookResult + 'static) -> Self {
        self.add_action(name, true, Box::new(action))
    }

    /// [`broken`](Self::broken), with an async closure.
    pub fn broken_async(
        self,
        name: &str,
        action: impl AsyncFn(&mut T) -> HookResult + 'static,
    ) -> Self {
        self.broken(name, move |object| block_on(action(object), Duration::MAX))
    }

    /// Sets the test that each borrowed object must pass: that it works, and shows nothing of an
    /// earlier loan.
    pub fn clean(mut self, test: impl Fn(&mut T) -> HookResult + 'static) -> Self {
        self.hooks.clean = Some(Box::new(test));
        self
    }

    /// [`clean`](Self::clean), with an async closure.
    pub fn clean_async(self, test: impl AsyncFn(&mut T) -> HookResult + 'static) -> Self {
        self.clean(move |object| block_on(test(object), Duration::MAX))
    }

    /// Tests a keyed pool instead of a plain one, with a factory for each of these many keys. The
    /// invariants are checked for each key and for the total.
    ///
    /// # Panics
    ///
    /// If `keys` is zero.
    #[track_caller]
    pub fn keyed(mut self, keys: usize, max_total: usize) -> Self {
        assert!(keys > 0, "a keyed check needs at least one key");
        self.keyed = Some(KeyedSize { keys, max_total });
        self
    }

    /// How many cases to generate. Default: 256.
    pub fn cases(mut self, cases: u32) -> Self {
        self.cases = cases;
        self
    }

    /// Which cases to generate. Default: 0.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = seed;
        self
    }

    /// Runs the test.
    ///
    /// # Panics
    ///
    /// With the steps that led to the failure, if an invariant is broken.
    #[track_caller]
    pub fn run(&self) {
        if let Err(failure) = self.try_run() {
            panic!("{failure}");
        }
    }

    /// Runs the test, and returns the first failure, shrunk to a few steps.
    pub fn try_run(&self) -> Result<(), Failure> {
        let mut runner = TestRunner::new(Config {
            cases: self.cases,
            rng_seed: RngSeed::Fixed(self.seed),
            failure_persistence: None,
            ..Config::default()
        });
        // The failure is kept because a real server need not fail the same way in a replay.
        let last_failure = RefCell::new(None);
        let steps = match self.keyed {
            None => steps().boxed(),
            Some(_) => keyed_steps().boxed(),
        };
        let result = runner.run(&(configs(), steps), |(config, steps)| {
            self.replay(&config, &steps).map_err(|failure| {
                last_failure.replace(Some(failure));
                TestCaseError::fail("an invariant is broken")
            })
        });
        match (result, last_failure.take()) {
            (_, Some(failure)) => Err(self.prune(failure)),
            (Err(TestError::Abort(why) | TestError::Fail(why, _)), None) => {
                Err(self.failure(why.to_string()))
            }
            (Ok(()), None) => self.check_actions_work(),
        }
    }

    /// Runs one case, such as one that once failed, and fails if an invariant is broken.
    pub fn replay(&self, config: &PoolConfig, steps: &[Step]) -> Result<(), Failure> {
        let case = Case {
            config,
            steps,
            keyed: self.keyed,
            hooks: &self.hooks,
        };
        (self.run_case)(&case).map_err(|violation| Failure {
            config: Box::new(config.clone()),
            steps: steps.to_vec(),
            trace: violation.trace,
            ..self.failure(violation.rule)
        })
    }

    fn add_action(mut self, name: &str, breaks: bool, hook: Hook<T>) -> Self {
        self.hooks.actions.push(UserAction {
            name: name.into(),
            breaks,
            hook,
            has_worked: false.into(),
            last_error: None.into(),
        });
        self
    }

    /// Drops further steps. Proptest tries each only once, before it has simplified the others.
    fn prune(&self, failure: Failure) -> Failure {
        let without = |place| {
            let mut steps = failure.steps.clone();
            steps.remove(place);
            self.replay(&failure.config, &steps).err()
        };
        match (0..failure.steps.len()).find_map(without) {
            Some(shorter) => self.prune(shorter),
            None => failure,
        }
    }

    /// An action that always fails has tested nothing.
    fn check_actions_work(&self) -> Result<(), Failure> {
        for action in self.hooks.actions.iter().filter(|a| !a.has_worked.get()) {
            if let Some(error) = action.last_error.take() {
                return Err(self.failure(format!("{:?} never worked: {error}", action.name)));
            }
        }
        Ok(())
    }

    fn failure(&self, rule: String) -> Failure {
        Failure {
            rule,
            seed: self.seed,
            config: Box::default(),
            steps: Vec::new(),
            trace: Vec::new(),
        }
    }
}

impl<T> fmt::Debug for Check<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Check")
            .field("cases", &self.cases)
            .field("seed", &self.seed)
            .finish_non_exhaustive()
    }
}

/// Drives the I/O and the tasks of the factories under test.
#[cfg(feature = "tokio")]
static RUNTIME: std::sync::LazyLock<tokio::runtime::Runtime> = std::sync::LazyLock::new(|| {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let runtime = builder.worker_threads(1).enable_all().build();
    runtime.expect("a tokio runtime starts")
});

/// A case that broke a rule. `Display` lists what happened, step by step.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Failure {
    /// The rule that was broken.
    pub rule: String,
    /// The seed that generated the case.
    pub seed: u64,
    /// The settings, for [`Check::replay`].
    pub config: Box<PoolConfig>,
    /// The steps, for [`Check::replay`].
    pub steps: Vec<Step>,
    trace: Vec<String>,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.trace.is_empty() {
            match self.config.changes().join(", ").as_str() {
                "" => writeln!(f, "With the default settings:")?,
                changes => writeln!(f, "With {changes}:")?,
            }
            writeln!(f, "{}", self.trace.join("\n"))?;
        }
        write!(f, "Broken: {}\nSeed: {}", self.rule, self.seed)
    }
}

impl std::error::Error for Failure {}
