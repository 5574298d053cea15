//! Runs one generated case against a real pool in a sandbox.

use std::panic::{self, AssertUnwindSafe};
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use super::clients::Clients;
use super::faults::Faults;
use super::ledger::Ledger;
use super::sandbox::{Sandbox, poll_until_asleep};
use super::strategies::{Action, Jobs, Step};
use super::test_pool::{Case, TestPool};
use super::totals::Totals;
use super::trace::Trace;
use crate::factory::AsyncPooledObjectFactory;
use crate::runtime::Signal;

/// More jobs than this after one step means that the pool is spinning.
const MAX_JOBS: usize = 1_000;

/// A broken rule, and the trace that led to it.
pub(super) struct Violation {
    pub rule: String,
    pub trace: Vec<String>,
}

pub(super) fn simulate<F: AsyncPooledObjectFactory>(
    case: &Case<'_, F::Object>,
    factory: &dyn Fn() -> F,
    cancellable: bool,
) -> Result<(), Violation> {
    let (sandbox, trace, faults) = (Sandbox::new(), Trace::recording(), Faults::new());
    let ledger = |key| {
        let (clock, timeout) = (sandbox.clock().clone(), case.config.validation_timeout);
        Ledger::new(clock, timeout, trace.for_key(case.keyed.map(|_| key)))
    };
    let key_count = case.keyed.map_or(1, |size| size.keys);
    let ledgers: Vec<_> = (0..key_count).map(ledger).collect();
    let audited = |ledger: &Ledger| ledger.wrap(faults.wrap(factory()));
    let violation = |rule| Violation {
        rule,
        trace: trace.lines(),
    };
    let environment = sandbox.environment();
    let pool = TestPool::new(case, &audited, cancellable, environment, &ledgers[0]);
    let pool = pool.map_err(|error| violation(error.to_string()))?;
    let clients = |(key, ledger)| Clients::new(&pool, key, ledger);
    let mut simulation = Simulation {
        pool: &pool,
        sandbox: &sandbox,
        trace: &trace,
        faults: &faults,
        keys: ledgers.into_iter().enumerate().map(clients).collect(),
        totals: Totals::new(case.keyed.map(|size| size.max_total)),
    };
    let mut guarded = |part: &dyn Fn(&mut Simulation<'_, F>) -> Result<(), String>| {
        panic::catch_unwind(AssertUnwindSafe(|| part(&mut simulation)))
            .unwrap_or_else(|_| Err("the step panicked: see the message above".into()))
            .map_err(violation)
    };
    let result = guarded(&|simulation| simulation.simulate(case.steps));
    // The steps stop at a failure, but the objects still have to be destroyed.
    result.and(guarded(&|simulation| simulation.close()))
}

struct Simulation<'a, F: AsyncPooledObjectFactory> {
    pool: &'a TestPool<'a, F>,
    sandbox: &'a Sandbox,
    trace: &'a Trace,
    faults: &'a Faults,
    /// A plain pool counts as one key.
    keys: Vec<Clients<'a, F>>,
    totals: Totals,
}

impl<F: AsyncPooledObjectFactory> Simulation<'_, F> {
    fn simulate(&mut self, steps: &[Step]) -> Result<(), String> {
        self.warm_up()?;
        steps.iter().try_for_each(|&step| self.step(step))?;
        self.recover()
    }

    fn warm_up(&self) -> Result<(), String> {
        let (mut init, signal) = (pin!(self.pool.warm_up()), Signal::new());
        loop {
            match poll_until_asleep(init.as_mut(), &signal) {
                Poll::Ready(result) => return result.map_err(|error| error.to_string()),
                Poll::Pending if self.sandbox.runnable_jobs() > 0 => self.run_job(0),
                Poll::Pending => return Err("the warm-up waits with no job to wait for".into()),
            }
        }
    }

    fn step(&mut self, step: Step) -> Result<(), String> {
        self.act(step.key % self.keys.len(), step.action)?;
        self.finish_step(step.jobs)
    }

    fn act(&mut self, key: usize, action: Action) -> Result<(), String> {
        let (trace, faults) = (self.trace, self.faults);
        match action {
            Action::Advance(time) => {
                trace.log_action(format!("{time:?} pass"));
                self.sandbox.clock().advance(time);
            }
            Action::Shrink => {
                trace.log_action("shrink()");
                self.pool.administer(key, action);
            }
            Action::Close => {
                trace.log_action("close()");
                (self.keys.iter_mut()).for_each(|key| key.auditor.closed = true);
                self.pool.administer(key, action);
            }
            Action::Inject(method, fault) => {
                trace.log_action(format!("the next {method:?} is set to {fault:?}"));
                faults.once(method, fault);
            }
            Action::Release => {
                trace.log_action("calls that hang go ahead");
                faults.release();
            }
            _ => return self.keys[key].act(action, self.totals.starving_besides(key)),
        }
        Ok(())
    }

    /// Ends a step: runs the borrowers and the jobs, and checks the invariants.
    fn finish_step(&mut self, jobs: Jobs) -> Result<(), String> {
        self.run_borrowers()?;
        match (jobs, self.sandbox.runnable_jobs()) {
            (_, 0) => {}
            (Jobs::None, count) => {
                (self.trace).log_result(format!("{count} factory calls are slow to start"));
            }
            (Jobs::One(pick), count) => {
                self.run_job(pick % count);
                self.run_borrowers()?;
            }
            (Jobs::All, _) => self.run_all_jobs()?,
        }
        let reports = self.keys.iter_mut().map(Clients::audit);
        let reports = reports.collect::<Result<Vec<_>, _>>()?;
        self.totals.check(&self.pool.total(), &reports)
    }

    /// A borrower of one key may wake those of another.
    fn run_borrowers(&mut self) -> Result<(), String> {
        while let Some(key) = self.keys.iter_mut().find(|key| key.due().is_some()) {
            key.run_borrowers()?;
        }
        Ok(())
    }

    fn run_job(&self, index: usize) {
        let faults = self.faults;
        // This clears the flag of an earlier job, or this job's I/O would be taken for a hang.
        faults.has_just_hung();
        self.sandbox.run_job_until(index, || faults.has_just_hung());
    }

    fn run_all_jobs(&mut self) -> Result<(), String> {
        for _ in 0..MAX_JOBS {
            if self.sandbox.runnable_jobs() == 0 {
                return Ok(());
            }
            self.run_job(0);
            self.run_borrowers()?;
        }
        Err("invariant 10: the pool keeps starting jobs while time stands still".into())
    }

    fn release_all(&mut self) {
        self.keys.iter_mut().for_each(Clients::cancel_all);
        self.faults.heal();
        self.faults.release();
        self.keys.iter_mut().for_each(Clients::return_all);
    }

    /// Checks that a healthy factory brings back the whole capacity, whatever has happened.
    fn recover(&mut self) -> Result<(), String> {
        if self.pool.total().closed {
            return Ok(());
        }
        (self.trace).log_action("in the end, the faults stop and all borrowers let go");
        self.release_all();
        self.finish_step(Jobs::All)?;
        let config = self.pool.case.config;
        let each = (self.pool.stats(0)).map_or(config.max_active, |stats| stats.max_active);
        let capacity = self.pool.total().max_active.min(each * self.keys.len());
        let lent = |simulation: &Self| simulation.keys.iter().map(Clients::loans).sum::<usize>();
        // Some settings refuse a borrow that has to wait, and an outage's pause may be running.
        for _ in 0..3 * capacity + 10 {
            let before = lent(self);
            for _ in 0..3 {
                if lent(self) >= capacity {
                    return Ok(());
                }
                let key = self.keys.iter().position(|key| key.loans() < each);
                let on_key = |action| Step::from(action).on(key.unwrap_or(0));
                self.step(on_key(Action::Borrow(Some(Duration::from_secs(60)))))?;
                self.step(on_key(Action::Cancel(0)))?;
            }
            if lent(self) == before {
                self.step(Action::Advance(config.time_between_connect_error).into())?;
            }
        }
        let (lent, cause) = (lent(self), self.pool.total().last_create_error);
        let cause = cause.unwrap_or_else(|| "none".into());
        Err(format!(
            "invariant 2: only {lent} of {capacity} objects can be borrowed (last error: {cause})"
        ))
    }

    fn close(&mut self) -> Result<(), String> {
        self.release_all();
        self.step(Action::Close.into())?;
        let alive: usize = self.keys.iter().map(Clients::alive).sum();
        let stats = self.pool.total();
        match alive + stats.total() + stats.written_off {
            0 => Ok(()),
            _ => Err(format!(
                "invariant 9: {alive} objects outlive the closed pool\n{stats}"
            )),
        }
    }
}
