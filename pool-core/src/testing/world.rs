//! Plays one generated story against a real pool in a sandbox.

use std::collections::BTreeMap;
use std::panic::{self, AssertUnwindSafe};
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use super::check::Hooks;
use super::invariants::{Auditor, Queued};
use super::ledger::{Audited, Ledger, Tagged};
use super::sandbox::poll_until_asleep;
use super::{Action, Faults, Faulty, Jobs, Sandbox, Step};
use crate::runtime::{Signal, block_on};
use crate::{AsyncPool, AsyncPooledObjectFactory, Borrow, PoolConfig, PoolError, Pooled};

type TestedPool<F> = AsyncPool<Audited<Faulty<F>>>;
type Loan<F> = Pooled<Tagged<<F as AsyncPooledObjectFactory>::Object>>;

/// More jobs than this after one step means that the pool is spinning.
const MAX_JOBS: usize = 1_000;

/// A broken rule, and the story that led to it.
pub(super) struct Violation {
    pub rule: String,
    pub story: Vec<String>,
}

pub(super) fn play<F: AsyncPooledObjectFactory>(
    factory: F,
    cancellable: bool,
    hooks: &Hooks<F::Object>,
    config: &PoolConfig,
    steps: &[Step],
) -> Result<(), Violation> {
    let (sandbox, faults) = (Sandbox::new(), Faults::new());
    let ledger = Ledger::new(sandbox.clock().clone(), config.validation_timeout);
    ledger.books().story = Some(Vec::new());
    let factory = Audited {
        factory: faults.wrap(factory),
        ledger: ledger.clone(),
    };
    let result = AsyncPool::new_in(factory, config, cancellable, sandbox.environment())
        .map_err(|error| error.to_string())
        .and_then(|pool| {
            let world = World {
                pool: &pool,
                sandbox: &sandbox,
                faults,
                ledger: &ledger,
                hooks,
                config,
                auditor: Auditor::new(config),
                loans: Vec::new(),
                borrowers: Vec::new(),
                arrivals: 0,
                broken: BTreeMap::new(),
            };
            panic::catch_unwind(AssertUnwindSafe(|| world.play(steps)))
                .unwrap_or_else(|_| Err("the step panicked: see the message above".into()))
        });
    result.map_err(|rule| Violation {
        rule,
        story: ledger.books().story.take().unwrap_or_default(),
    })
}

struct Borrower<'a, T> {
    future: Borrow<'a, Tagged<T>>,
    signal: Arc<Signal>,
    queued: Queued,
    is_dozing: bool,
}

struct World<'a, F: AsyncPooledObjectFactory> {
    pool: &'a TestedPool<F>,
    sandbox: &'a Sandbox,
    faults: Faults,
    ledger: &'a Ledger,
    hooks: &'a Hooks<F::Object>,
    config: &'a PoolConfig,
    auditor: Auditor<'a>,
    loans: Vec<Loan<F>>,
    /// The pending borrows, oldest first.
    borrowers: Vec<Borrower<'a, F::Object>>,
    arrivals: usize,
    /// The objects that the user's actions broke, and how.
    broken: BTreeMap<usize, &'a str>,
}

impl<'a, F: AsyncPooledObjectFactory> World<'a, F> {
    fn play(mut self, steps: &[Step]) -> Result<(), String> {
        let result = self.warm_up().and_then(|()| {
            steps.iter().try_for_each(|&step| self.step(step))?;
            self.recover()
        });
        // The story ends at a failure, but the objects still have to be cleared away.
        let story = result.is_err().then(|| self.ledger.books().story.take());
        let closed = self.close();
        if let Some(story) = story {
            self.ledger.books().story = story;
        }
        result.and(closed)
    }

    fn warm_up(&mut self) -> Result<(), String> {
        let (mut init, signal) = (Box::pin(self.pool.clone().init(self.config)), Signal::new());
        loop {
            match poll_until_asleep(init.as_mut(), &signal) {
                Poll::Ready(result) => return result.map(drop).map_err(|error| error.to_string()),
                Poll::Pending if self.sandbox.runnable_jobs() > 0 => self.run_job(0),
                Poll::Pending => return Err("the warm-up waits with no job to wait for".into()),
            }
        }
    }

    fn step(&mut self, step: Step) -> Result<(), String> {
        self.act(step.action)?;
        self.settle(step.jobs)
    }

    /// Ends a step: runs the borrowers and the jobs, and checks the invariants.
    fn settle(&mut self, jobs: Jobs) -> Result<(), String> {
        self.run_borrowers()?;
        match (jobs, self.sandbox.runnable_jobs()) {
            (_, 0) => {}
            (Jobs::None, count) => self.note(format!("{count} factory calls are slow to start")),
            (Jobs::One(pick), count) => {
                self.run_job(pick % count);
                self.run_borrowers()?;
            }
            (Jobs::All, _) => self.run_all_jobs()?,
        }
        let (stats, queue) = (self.pool.stats(), self.queue());
        let (now, mut books) = (self.now(), self.ledger.books());
        let loans = self.loans.len();
        self.auditor
            .after_step(now, &stats, &books, loans, &queue)?;
        books.moment += 1;
        Ok(())
    }

    fn act(&mut self, action: Action) -> Result<(), String> {
        match action {
            Action::Borrow(timeout) => return self.borrow(timeout, false),
            Action::BorrowAndDoze => return self.borrow(None, true),
            Action::TryBorrow => return self.try_borrow(),
            Action::Rouse(pick) | Action::Cancel(pick) if !self.borrowers.is_empty() => {
                let place = pick % self.borrowers.len();
                let number = self.borrowers[place].queued.number;
                if action == Action::Cancel(pick) {
                    self.say(format!("borrower {number} gives up"));
                    self.borrowers.remove(place);
                } else if std::mem::take(&mut self.borrowers[place].is_dozing) {
                    self.say(format!("borrower {number} stops dozing"));
                }
            }
            Action::Rouse(_) | Action::Cancel(_) => {}
            Action::Return(pick) => self.end_loan(pick, "is returned", None, drop),
            Action::Discard(pick) => {
                let unfit = Some("it had been discarded");
                self.end_loan(pick, "is discarded", unfit, Pooled::discard);
            }
            Action::Panic(pick) => {
                let unfit = Some("its last borrower had panicked");
                self.end_loan(pick, "is dropped in a panic", unfit, drop_in_a_panic);
            }
            Action::Detach(pick) => {
                if let Some(loan) = self.take_loan(pick, "is detached") {
                    self.ledger.books().detach(loan.id);
                    drop(Pooled::detach(loan));
                }
            }
            Action::Abuse(loan, way) => self.abuse(loan, way),
            Action::Advance(time) => {
                self.say(format!("{time:?} pass"));
                self.sandbox.clock().advance(time);
            }
            Action::Shrink => {
                self.say("shrink()".into());
                self.pool.shrink();
            }
            Action::Resize(size) => {
                self.say(format!("resize({size})"));
                self.pool.resize(size).ok();
            }
            Action::Retire => {
                self.say("retire_all()".into());
                self.ledger.books().era += 1;
                self.pool.retire_all();
            }
            Action::Close => {
                self.say("close()".into());
                self.auditor.closed = true;
                self.pool.close();
            }
            Action::Inject(method, fault) => {
                self.say(format!("the next {method:?} is set to {fault:?}"));
                self.faults.once(method, fault);
            }
            Action::Release => {
                self.say("calls that hang go ahead".into());
                self.faults.release();
            }
        }
        Ok(())
    }

    fn borrow(&mut self, timeout: Option<Duration>, is_dozing: bool) -> Result<(), String> {
        let queued = self.arrive(timeout.or(self.config.max_wait));
        let (future, call) = match timeout {
            Some(timeout) => (
                self.pool.get_timeout(timeout),
                format!("get_timeout({timeout:?})"),
            ),
            None => (self.pool.get(), "get()".into()),
        };
        let dozes = if is_dozing { " and dozes" } else { "" };
        self.say(format!("borrower {} calls {call}{dozes}", queued.number));
        self.borrowers.push(Borrower {
            future,
            signal: Signal::new(),
            queued,
            is_dozing,
        });
        self.poll(self.borrowers.len() - 1)
    }

    fn try_borrow(&mut self) -> Result<(), String> {
        let borrower = self.arrive(Some(Duration::ZERO));
        self.say(format!("borrower {} calls try_get()", borrower.number));
        let ahead = self.queue();
        match self.pool.try_get().transpose() {
            Some(answer) => self.answered(borrower, &ahead, answer),
            None => Ok(()),
        }
    }

    fn arrive(&mut self, timeout: Option<Duration>) -> Queued {
        self.arrivals += 1;
        self.auditor.note_demand();
        Queued {
            number: self.arrivals,
            since: self.now(),
            timeout,
            polls: 0,
            is_woken: false,
        }
    }

    fn poll(&mut self, place: usize) -> Result<(), String> {
        // Taken first, because the poll may wake those that it has just overtaken.
        let ahead = &self.queue()[..place];
        let borrower = &mut self.borrowers[place];
        match poll_until_asleep(Pin::new(&mut borrower.future), &borrower.signal) {
            Poll::Pending => {
                borrower.queued.polls += 1;
                Ok(())
            }
            Poll::Ready(answer) => {
                let borrower = self.borrowers.remove(place).queued;
                self.answered(borrower, ahead, answer)
            }
        }
    }

    fn answered(
        &mut self,
        borrower: Queued,
        ahead: &[Queued],
        answer: Result<Loan<F>, PoolError>,
    ) -> Result<(), String> {
        let (number, now) = (borrower.number, self.now());
        let loan = match answer {
            Ok(loan) => loan,
            Err(error) => {
                let debug = format!("{error:?}");
                let kind = debug.split(' ').next().unwrap_or_default();
                self.note(format!("borrower {number} gets the error {kind}"));
                return self.auditor.on_error(now, &borrower, &error);
            }
        };
        let id = loan.id;
        self.note(format!("borrower {number} gets object {id}"));
        self.loans.push(loan);
        let was_validated = {
            let mut books = self.ledger.books();
            let era = books.era;
            books.lend(id, era);
            books.violation.clone().map_or(Ok(()), Err)?;
            let account = &books.accounts[id];
            self.auditor.on_loan(now, &borrower, ahead, id, account)?;
            account.validated_since_loan
        };
        self.inspect_last_loan(was_validated)
    }

    /// Asks the user whether the object is clean. Nobody can expect that of one that was broken,
    /// until `validate` has had its chance.
    fn inspect_last_loan(&mut self, was_validated: bool) -> Result<(), String> {
        let loan = self.loans.last_mut().expect("it was just lent");
        let (id, broken_by) = (loan.id, self.broken.get(&loan.id).copied());
        if broken_by.is_some() && !was_validated {
            return Ok(());
        }
        self.broken.remove(&id);
        let verdict = match &self.hooks.clean {
            Some(clean) => block_on(clean(&mut loan.object), Duration::MAX),
            None => broken_by.map_or(Ok(()), |_| Err("nothing says that it was repaired".into())),
        };
        verdict.map_err(|flaw| match broken_by {
            Some(way) => format!("invariant 6: validate passed object {id} after {way:?}: {flaw}"),
            None => format!("invariant 6: object {id} was lent unclean: {flaw}"),
        })
    }

    fn abuse(&mut self, loan: usize, way: usize) {
        let (Some(loan), Some(way)) = (
            loan.checked_rem(self.loans.len()),
            way.checked_rem(self.hooks.abuses.len()),
        ) else {
            return;
        };
        let (abuse, id) = (&self.hooks.abuses[way], self.loans[loan].id);
        if self.broken.contains_key(&id) || self.ledger.books().accounts[id].was_interrupted {
            return;
        }
        self.say(format!("object {id}'s borrower does {:?}", abuse.name));
        if let Err(error) = abuse.apply(&mut self.loans[loan].object) {
            self.note(format!("that fails: {error}"));
        } else if abuse.breaks {
            self.broken.insert(id, &abuse.name);
        }
    }

    fn take_loan(&mut self, pick: usize, what: &str) -> Option<Loan<F>> {
        let loan = self.loans.remove(pick.checked_rem(self.loans.len())?);
        self.say(format!("object {} {what}", loan.id));
        Some(loan)
    }

    fn end_loan(&mut self, pick: usize, what: &str, unfit: Option<&str>, end: fn(Loan<F>)) {
        if let Some(loan) = self.take_loan(pick, what) {
            self.ledger.books().give_back(loan.id, self.now(), unfit);
            end(loan);
        }
    }

    /// Polls the borrowers that have been woken, and only those, so that a lost wake-up shows.
    fn run_borrowers(&mut self) -> Result<(), String> {
        let is_due = |borrower: &Borrower<'_, _>| !borrower.is_dozing && borrower.signal.is_woken();
        while let Some(place) = self.borrowers.iter().position(is_due) {
            self.poll(place)?;
        }
        Ok(())
    }

    fn run_job(&self, index: usize) {
        // An earlier job may have hung and been dropped in one poll. This one's I/O is no hang.
        self.faults.has_just_hung();
        self.sandbox
            .run_job_until(index, || self.faults.has_just_hung());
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

    fn let_go(&mut self) {
        self.borrowers.clear();
        self.faults.heal();
        self.faults.release();
        while !self.loans.is_empty() {
            self.end_loan(0, "is returned", None, drop);
        }
    }

    /// Whatever has happened, a healthy factory brings back the whole capacity.
    fn recover(&mut self) -> Result<(), String> {
        if self.auditor.closed {
            return Ok(());
        }
        self.say("in the end, the faults stop and all borrowers let go".into());
        self.let_go();
        self.settle(Jobs::All)?;
        let (capacity, pause) = (
            self.pool.stats().max_active,
            self.config.time_between_connect_error,
        );
        // Some settings refuse a borrow that has to wait, and an outage's pause may be running.
        for _ in 0..3 * capacity + 10 {
            let before = self.loans.len();
            for _ in 0..3 {
                if self.loans.len() >= capacity {
                    return Ok(());
                }
                self.step(Action::Borrow(Some(Duration::from_secs(60))).into())?;
                self.step(Action::Cancel(0).into())?;
            }
            if self.loans.len() == before {
                self.step(Action::Advance(pause).into())?;
            }
        }
        let (lent, stats) = (self.loans.len(), self.pool.stats());
        let cause = stats.last_create_error.unwrap_or_else(|| "none".into());
        Err(format!(
            "invariant 2: only {lent} of {capacity} objects can be borrowed (last error: {cause})"
        ))
    }

    fn close(&mut self) -> Result<(), String> {
        self.let_go();
        self.step(Action::Close.into())?;
        let (alive, stats) = (self.ledger.books().alive(), self.pool.stats());
        match alive + stats.total() + stats.written_off {
            0 => Ok(()),
            _ => Err(format!(
                "invariant 9: {alive} objects outlive the closed pool\n{stats}"
            )),
        }
    }

    fn queue(&self) -> Vec<Queued> {
        let current = |borrower: &Borrower<'_, _>| Queued {
            is_woken: borrower.signal.is_woken(),
            ..borrower.queued
        };
        self.borrowers.iter().map(current).collect()
    }

    fn now(&self) -> Duration {
        self.sandbox.clock().elapsed()
    }

    fn say(&self, line: String) {
        self.ledger.books().tell(|| format!("  - {line}"));
    }

    fn note(&self, line: String) {
        self.ledger.books().tell(|| format!("      {line}"));
    }
}

pub(super) fn drop_in_a_panic<T>(loan: T) {
    let borrower = move || {
        let _loan = loan;
        panic::resume_unwind(Box::new("the borrower panics"));
    };
    panic::catch_unwind(AssertUnwindSafe(borrower)).ok();
}
