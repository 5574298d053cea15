//! The borrowers and loans of one key, or of a plain pool, and the audit of what they get.

use std::collections::BTreeMap;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use super::Action;
use super::check::Hooks;
use super::invariants::{Auditor, Queued, require};
use super::ledger::Ledger;
use super::sandbox::poll_until_asleep;
use super::test_pool::{Loan, Pending, Subject};
use super::totals::{HANDICAP, Report};
use crate::runtime::{Signal, block_on};
use crate::{AsyncPooledObjectFactory, PoolConfig, PoolError, Pooled};

struct Borrower<'a, F: AsyncPooledObjectFactory> {
    future: Pending<'a, Loan<F>>,
    signal: Arc<Signal>,
    queued: Queued,
    is_dozing: bool,
}

pub(super) struct Clients<'a, F: AsyncPooledObjectFactory> {
    pool: &'a Subject<'a, F>,
    key: usize,
    /// Of the key's present life.
    ledger: Ledger,
    /// As in a [`Report`], of its earlier ones.
    past: [u64; 3],
    hooks: &'a Hooks<F::Object>,
    config: &'a PoolConfig,
    pub auditor: Auditor<'a>,
    loans: Vec<Loan<F>>,
    /// The pending borrows, oldest first.
    borrowers: Vec<Borrower<'a, F>>,
    arrivals: usize,
    last_arrival: Option<Duration>,
    /// The objects that the user's actions broke, and how.
    broken: BTreeMap<usize, &'a str>,
}

impl<'a, F: AsyncPooledObjectFactory> Clients<'a, F> {
    pub fn new(
        pool: &'a Subject<'a, F>,
        key: usize,
        ledger: Ledger,
        hooks: &'a Hooks<F::Object>,
    ) -> Self {
        let config = pool.recipe.config;
        Self {
            pool,
            key,
            ledger,
            past: [0; 3],
            hooks,
            config,
            auditor: Auditor::new(config),
            loans: Vec::new(),
            borrowers: Vec::new(),
            arrivals: 0,
            last_arrival: None,
            broken: BTreeMap::new(),
        }
    }

    /// Does an action that concerns one key. `rival` is when a starving waiter of another key came.
    pub fn act(&mut self, action: Action, rival: Option<Duration>) -> Result<(), String> {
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
            Action::Return(pick) => {
                let own = self.borrowers.first().map(|first| first.queued.since);
                let is_owed = rival.is_some_and(|it| own.is_none_or(|own| it + HANDICAP < own));
                let unfit = is_owed.then_some("its slot was due to another key's waiter");
                self.end_loan(pick, "is returned", unfit, drop);
            }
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
            Action::Resize(size) => {
                self.say(match self.pool.recipe.keys {
                    None => format!("resize({size})"),
                    Some(_) => "clear()".into(),
                });
                self.pool.resize(self.key, size);
            }
            Action::Retire => {
                self.say("its objects are retired".into());
                self.ledger.books().era += 1;
                self.pool.retire(self.key);
            }
            _ => unreachable!("{action:?} concerns the whole pool"),
        }
        Ok(())
    }

    /// Checks the key's invariants after a step.
    pub fn audit(&mut self) -> Result<Report, String> {
        let mut report = Report {
            stats: self.pool.stats(self.key),
            ..Report::default()
        };
        if let Some(stats) = &report.stats {
            let (now, queue, mut books) = (self.now(), self.queue(), self.ledger.books());
            let loans = self.loans.len();
            report.neglected = self.auditor.after_step(now, stats, &books, loans, &queue)?;
            report.reclaimed = loans - stats.active;
            books.moment += 1;
        } else if let Some(arrival) = self.last_arrival.take().filter(|_| !self.auditor.closed) {
            self.end_life(arrival)?;
        }
        report.counts = self.counts();
        Ok(report)
    }

    pub fn loans(&self) -> usize {
        self.loans.len()
    }

    pub fn alive(&self) -> usize {
        self.ledger.books().alive()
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

    /// The pool has forgotten the key.
    fn end_life(&mut self, last_arrival: Duration) -> Result<(), String> {
        self.note("it is forgotten".into());
        let is_quiet = self.now() - last_arrival >= self.config.min_evictable_idle_time;
        require!(
            is_quiet && self.alive() == 0 && self.borrowers.is_empty(),
            "a key was forgotten while it was in use"
        );
        require!(
            !self.ledger.has_a_factory(),
            "a forgotten key's factory was not dropped"
        );
        self.past = self.counts();
        self.ledger.start_afresh();
        self.auditor = Auditor::new(self.config);
        self.broken.clear();
        Ok(())
    }

    fn counts(&self) -> [u64; 3] {
        let books = self.ledger.books();
        let counts = [books.borrows, books.accounts.len() as u64, books.destroyed];
        std::array::from_fn(|place| self.past[place] + counts[place])
    }

    fn borrow(&mut self, timeout: Option<Duration>, is_dozing: bool) -> Result<(), String> {
        let queued = self.arrive(timeout.or(self.config.max_wait));
        let future = self.pool.get(self.key, timeout);
        let call = timeout.map_or("get()".into(), |limit| format!("get_timeout({limit:?})"));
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
        match self.pool.try_get(self.key).transpose() {
            Some(answer) => self.answered(borrower, &ahead, answer),
            None => Ok(()),
        }
    }

    fn arrive(&mut self, timeout: Option<Duration>) -> Queued {
        self.arrivals += 1;
        self.last_arrival = Some(self.now());
        self.pool.prepare(self.key, &self.ledger);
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
        match poll_until_asleep(borrower.future.as_mut(), &borrower.signal) {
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

    fn queue(&self) -> Vec<Queued> {
        let current = |borrower: &Borrower<'_, F>| Queued {
            is_woken: borrower.signal.is_woken(),
            ..borrower.queued
        };
        self.borrowers.iter().map(current).collect()
    }

    fn now(&self) -> Duration {
        self.ledger.now()
    }

    fn say(&self, line: String) {
        self.ledger.story.say(|| line);
    }

    fn note(&self, line: String) {
        self.ledger.story.note(|| line);
    }
}

pub(super) fn drop_in_a_panic<T>(loan: T) {
    let borrower = move || {
        let _loan = loan;
        panic::resume_unwind(Box::new("the borrower panics"));
    };
    panic::catch_unwind(AssertUnwindSafe(borrower)).ok();
}
