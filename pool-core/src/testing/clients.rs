//! The borrowers and loans of one key, or of a plain pool, and the audit of what they get.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use super::invariants::{Auditor, Waiter, require};
use super::ledger::Ledger;
use super::sandbox::poll_until_asleep;
use super::strategies::Action;
use super::test_pool::{Pending, TestLoan, TestPool};
use super::totals::{KeyReport, MAX_PENALTY};
use crate::error::PoolError;
use crate::factory::AsyncPooledObjectFactory;
use crate::runtime::{Pooled, Signal};

struct Borrower<'a, F: AsyncPooledObjectFactory> {
    future: Pending<'a, TestLoan<F>>,
    signal: Arc<Signal>,
    queued: Waiter,
    is_dozing: bool,
}

pub(super) struct Clients<'a, F: AsyncPooledObjectFactory> {
    pool: &'a TestPool<'a, F>,
    key: usize,
    /// The ledger starts again each time the pool forgets the key.
    ledger: Ledger,
    /// The [`KeyReport::counts`] from before the key was last forgotten.
    past: [u64; 3],
    pub auditor: Auditor,
    loans: Vec<TestLoan<F>>,
    /// The pending borrows, oldest first.
    borrowers: Vec<Borrower<'a, F>>,
    arrivals: usize,
    last_arrival: Option<Duration>,
    /// The objects that the user's actions broke, and how.
    broken: BTreeMap<usize, &'a str>,
}

impl<'a, F: AsyncPooledObjectFactory> Clients<'a, F> {
    pub fn new(pool: &'a TestPool<'a, F>, key: usize, ledger: Ledger) -> Self {
        Self {
            pool,
            key,
            ledger,
            past: [0; 3],
            auditor: Auditor::new(pool.case.config),
            loans: Vec::new(),
            borrowers: Vec::new(),
            arrivals: 0,
            last_arrival: None,
            broken: BTreeMap::new(),
        }
    }

    /// Applies an action to this key. `starving_since` is as [`Totals`](super::totals::Totals)
    /// gives it.
    pub fn act(&mut self, action: Action, starving_since: Option<Duration>) -> Result<(), String> {
        match action {
            Action::Borrow(timeout) => return self.borrow(timeout, false),
            Action::BorrowAndDoze => return self.borrow(None, true),
            Action::TryBorrow => return self.try_borrow(),
            Action::Rouse(pick) | Action::Cancel(pick) if !self.borrowers.is_empty() => {
                let place = pick % self.borrowers.len();
                let number = self.borrowers[place].queued.number;
                if action == Action::Cancel(pick) {
                    self.log_action(format!("borrower {number} gives up"));
                    self.borrowers.remove(place);
                } else if std::mem::take(&mut self.borrowers[place].is_dozing) {
                    self.log_action(format!("borrower {number} stops dozing"));
                }
            }
            Action::Rouse(_) | Action::Cancel(_) => {}
            Action::Return(pick) => {
                let own = self.borrowers.first().map(|first| first.queued.since);
                let is_owed =
                    starving_since.is_some_and(|it| own.is_none_or(|own| it + MAX_PENALTY < own));
                let unusable = is_owed.then_some("its slot was due to another key's waiter");
                self.end_loan(pick, "is returned", unusable, drop);
            }
            Action::Discard(pick) => {
                let unusable = Some("it had been discarded");
                self.end_loan(pick, "is discarded", unusable, Pooled::discard);
            }
            Action::Panic(pick) => {
                let unusable = Some("its last borrower had panicked");
                self.end_loan(pick, "is dropped in a panic", unusable, drop_in_a_panic);
            }
            Action::Detach(pick) => {
                if let Some(loan) = self.take_loan(pick, "is detached") {
                    self.ledger.state().detach(loan.id);
                    drop(Pooled::detach(loan));
                }
            }
            Action::Abuse(loan, way) => self.apply_user_action(loan, way),
            Action::Resize(size) => {
                self.log_action(match self.pool.case.keyed {
                    None => format!("resize({size})"),
                    Some(_) => "clear()".into(),
                });
                self.pool.administer(self.key, action);
            }
            Action::Retire => {
                self.log_action("its objects are retired");
                self.ledger.state().retirements += 1;
                self.pool.administer(self.key, action);
            }
            _ => unreachable!("{action:?} concerns the whole pool"),
        }
        Ok(())
    }

    /// Checks the key's invariants after a step.
    pub fn audit(&mut self) -> Result<KeyReport, String> {
        let mut report = KeyReport {
            stats: self.pool.stats(self.key),
            ..KeyReport::default()
        };
        if let Some(stats) = &report.stats {
            let (now, queue, mut state) = (self.now(), self.queue(), self.ledger.state());
            let loans = self.loans.len();
            report.uncovered = self.auditor.after_step(now, stats, &state, loans, &queue)?;
            report.reclaimed = loans - stats.active;
            state.step += 1;
        } else if let Some(arrival) = self.last_arrival.take().filter(|_| !self.auditor.closed) {
            self.check_forgotten(arrival)?;
        }
        report.counts = self.counts();
        Ok(report)
    }

    pub fn loans(&self) -> usize {
        self.loans.len()
    }

    pub fn alive(&self) -> usize {
        self.ledger.state().alive()
    }

    /// The first borrower that has been woken. Only those are polled, so that a lost wake-up shows.
    pub fn due(&self) -> Option<usize> {
        let is_due = |borrower: &Borrower<'_, F>| !borrower.is_dozing && borrower.signal.is_woken();
        self.borrowers.iter().position(is_due)
    }

    pub fn run_borrowers(&mut self) -> Result<(), String> {
        while let Some(place) = self.due() {
            self.poll(place)?;
        }
        Ok(())
    }

    pub fn cancel_all(&mut self) {
        self.borrowers.clear();
    }

    pub fn return_all(&mut self) {
        while !self.loans.is_empty() {
            self.end_loan(0, "is returned", None, drop);
        }
    }

    /// Checks that the pool was right to forget the key, and starts a new ledger.
    fn check_forgotten(&mut self, last_arrival: Duration) -> Result<(), String> {
        self.log_result("it is forgotten");
        let config = self.pool.case.config;
        let is_idle = self.now() - last_arrival >= config.min_evictable_idle_time;
        let is_unused = is_idle && self.alive() == 0 && self.borrowers.is_empty();
        require!(is_unused, "a key was forgotten while it was in use");
        let is_dropped = !self.ledger.has_a_factory();
        require!(is_dropped, "a forgotten key's factory was not dropped");
        self.past = self.counts();
        self.ledger.reset();
        self.auditor = Auditor::new(config);
        self.broken.clear();
        Ok(())
    }

    fn counts(&self) -> [u64; 3] {
        let state = self.ledger.state();
        let counts = [state.borrows, state.objects.len() as u64, state.destroyed];
        std::array::from_fn(|place| self.past[place] + counts[place])
    }

    fn borrow(&mut self, timeout: Option<Duration>, is_dozing: bool) -> Result<(), String> {
        let queued = self.arrive(timeout.or(self.pool.case.config.max_wait));
        let future = self.pool.get(self.key, timeout);
        let call = timeout.map_or("get()".into(), |limit| format!("get_timeout({limit:?})"));
        let dozes = if is_dozing { " and dozes" } else { "" };
        self.log_action(format!("borrower {} calls {call}{dozes}", queued.number));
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
        self.log_action(format!("borrower {} calls try_get()", borrower.number));
        let ahead = self.queue();
        match self.pool.try_get(self.key).transpose() {
            Some(answer) => self.answered(borrower, &ahead, answer),
            None => Ok(()),
        }
    }

    fn arrive(&mut self, timeout: Option<Duration>) -> Waiter {
        self.arrivals += 1;
        self.last_arrival = Some(self.now());
        self.pool.prepare(self.key, &self.ledger);
        self.auditor.note_demand();
        Waiter {
            number: self.arrivals,
            since: self.now(),
            timeout,
            polls: 0,
            is_woken: false,
        }
    }

    fn poll(&mut self, place: usize) -> Result<(), String> {
        // The queue is read first, because the poll may wake those that it has just overtaken.
        let ahead = &self.queue()[..place];
        let borrower = &mut self.borrowers[place];
        let Poll::Ready(answer) = poll_until_asleep(borrower.future.as_mut(), &borrower.signal)
        else {
            borrower.queued.polls += 1;
            return Ok(());
        };
        let borrower = self.borrowers.remove(place).queued;
        self.answered(borrower, ahead, answer)
    }

    fn answered(
        &mut self,
        borrower: Waiter,
        ahead: &[Waiter],
        answer: Result<TestLoan<F>, PoolError>,
    ) -> Result<(), String> {
        let (number, now) = (borrower.number, self.now());
        let loan = match answer {
            Ok(loan) => loan,
            Err(error) => {
                let debug = format!("{error:?}");
                let kind = debug.split(' ').next().unwrap_or_default();
                self.log_result(format!("borrower {number} gets the error {kind}"));
                return self.auditor.on_error(now, &borrower, &error);
            }
        };
        let id = loan.id;
        self.log_result(format!("borrower {number} gets object {id}"));
        self.loans.push(loan);
        let was_validated = {
            let mut state = self.ledger.state();
            let retirements = state.retirements;
            state.lend(id, retirements);
            state.violation.clone().map_or(Ok(()), Err)?;
            let entry = &state.objects[id];
            self.auditor.on_loan(now, &borrower, ahead, id, entry)?;
            entry.validated_since_loan
        };
        self.inspect_last_loan(was_validated)
    }

    /// Asks the user whether the object is clean. A broken object is excused until it is validated.
    fn inspect_last_loan(&mut self, was_validated: bool) -> Result<(), String> {
        let loan = self.loans.last_mut().expect("it was just lent");
        let (id, broken_by) = (loan.id, self.broken.get(&loan.id).copied());
        if broken_by.is_some() && !was_validated {
            return Ok(());
        }
        self.broken.remove(&id);
        let result = match &self.pool.case.hooks.clean {
            Some(clean) => clean(&mut loan.object),
            None => broken_by.map_or(Ok(()), |_| Err("nothing says that it was repaired".into())),
        };
        result.map_err(|flaw| match broken_by {
            Some(way) => format!("invariant 6: validate passed object {id} after {way:?}: {flaw}"),
            None => format!("invariant 6: object {id} was lent unclean: {flaw}"),
        })
    }

    fn apply_user_action(&mut self, loan: usize, way: usize) {
        let actions = &self.pool.case.hooks.actions;
        if self.loans.is_empty() || actions.is_empty() {
            return;
        }
        let (action, loan) = (&actions[way % actions.len()], loan % self.loans.len());
        let id = self.loans[loan].id;
        if self.broken.contains_key(&id) || self.ledger.state().objects[id].was_interrupted {
            return;
        }
        self.log_action(format!("object {id}'s borrower does {:?}", action.name));
        if let Err(error) = action.apply(&mut self.loans[loan].object) {
            self.log_result(format!("that fails: {error}"));
        } else if action.breaks {
            self.broken.insert(id, &action.name);
        }
    }

    fn take_loan(&mut self, pick: usize, what: &str) -> Option<TestLoan<F>> {
        let loan = self.loans.remove(pick.checked_rem(self.loans.len())?);
        self.log_action(format!("object {} {what}", loan.id));
        Some(loan)
    }

    fn end_loan(&mut self, pick: usize, what: &str, unusable: Option<&str>, end: fn(TestLoan<F>)) {
        if let Some(loan) = self.take_loan(pick, what) {
            self.ledger.state().give_back(loan.id, self.now(), unusable);
            end(loan);
        }
    }

    fn queue(&self) -> Vec<Waiter> {
        let current = |borrower: &Borrower<'_, F>| Waiter {
            is_woken: borrower.signal.is_woken(),
            ..borrower.queued
        };
        self.borrowers.iter().map(current).collect()
    }

    fn now(&self) -> Duration {
        self.ledger.now()
    }

    fn log_action(&self, line: impl Display) {
        self.ledger.trace.log_action(line);
    }

    fn log_result(&self, line: impl Display) {
        self.ledger.trace.log_result(line);
    }
}

pub(super) fn drop_in_a_panic<T>(loan: T) {
    let borrower = move || {
        let _loan = loan;
        panic::resume_unwind(Box::new("the borrower panics"));
    };
    panic::catch_unwind(AssertUnwindSafe(borrower)).ok();
}
