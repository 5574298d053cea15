//! The state of every object, kept from outside the pool by watching its calls to the factory.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};

use super::clock::ManualClock;
use super::faults::Method;
use super::trace::Trace;
use crate::factory::{AsyncPooledObjectFactory, Condition, Interrupt, Interrupter};

#[derive(Default)]
pub(super) struct ObjectState {
    /// Who has it: a borrower or a factory call. `None` means the pool.
    holder: Option<String>,
    /// Why it must never be lent again.
    unusable: Option<String>,
    needs_reset: bool,
    is_gone: bool,
    /// How many retirements had begun when its create did.
    retirements: u64,
    pub created_at: Duration,
    pub uses: u64,
    /// When it was last made, used, reset or validated.
    pub last_good: Duration,
    /// The `step` at which it was made or last validated.
    pub validated_step: u64,
    pub validated_since_loan: bool,
    pub was_interrupted: bool,
}

#[derive(Default)]
pub(super) struct LedgerState {
    pub objects: Vec<ObjectState>,
    /// How many steps the test has completed.
    pub step: u64,
    pub retirements: u64,
    pub creating: usize,
    pub creates_begun: u64,
    pub destroyed: u64,
    pub detached: u64,
    pub borrows: u64,
    pub returns: u64,
    /// The first rule that was broken.
    pub violation: Option<String>,
}

impl LedgerState {
    /// The objects that have been created, and not yet destroyed or detached.
    pub fn alive(&self) -> usize {
        self.objects.len() - (self.destroyed + self.detached) as usize
    }

    pub fn violate(&mut self, rule: String) {
        self.violation.get_or_insert(rule);
    }

    /// `retirements` counts those that were complete when the borrow was last polled.
    pub fn lend(&mut self, id: usize, retirements: u64) {
        self.take(id, "a borrower");
        self.borrows += 1;
        let entry = &mut self.objects[id];
        entry.uses += 1;
        let flaw = match &entry.unusable {
            Some(reason) => reason.clone(),
            None if entry.needs_reset => "it had not been reset".into(),
            None if entry.retirements < retirements => "it had been retired".into(),
            None => return,
        };
        self.violate(format!("invariant 6: object {id} was lent although {flaw}"));
    }

    /// Ends a loan, just before the guard is dropped.
    pub fn give_back(&mut self, id: usize, now: Duration, unusable: Option<&str>) {
        self.returns += 1;
        let entry = &mut self.objects[id];
        entry.holder = None;
        entry.last_good = now;
        entry.validated_since_loan = false;
        entry.unusable = entry.unusable.take().or(unusable.map(String::from));
    }

    pub fn detach(&mut self, id: usize) {
        self.returns += 1;
        self.detached += 1;
        self.objects[id].is_gone = true;
    }

    fn take(&mut self, id: usize, taker: &str) {
        if let Some(holder) = self.objects[id].holder.replace(taker.into()) {
            let rule = format!("invariant 1: object {id} went to {taker} while {holder} had it");
            self.violate(rule);
        }
    }
}

#[derive(Clone)]
pub(super) struct Ledger {
    state: Arc<Mutex<LedgerState>>,
    pub trace: Trace,
    clock: ManualClock,
    /// A validation or a reset that takes this long has been given up on.
    timeout: Duration,
}

impl Ledger {
    pub fn new(clock: ManualClock, timeout: Duration, trace: Trace) -> Self {
        Self {
            state: Arc::default(),
            trace,
            clock,
            timeout,
        }
    }

    pub fn wrap<F>(&self, factory: F) -> Audited<F> {
        let ledger = self.clone();
        Audited { factory, ledger }
    }

    pub fn state(&self) -> MutexGuard<'_, LedgerState> {
        self.state.lock()
    }

    pub fn now(&self) -> Duration {
        self.clock.elapsed()
    }

    /// Whether a factory still writes to this ledger.
    pub fn has_a_factory(&self) -> bool {
        Arc::strong_count(&self.state) > 1
    }

    pub fn reset(&mut self) {
        self.state = Arc::default();
    }

    fn call(&self, method: Method, id: usize) -> AuditedCall<'_> {
        self.state().take(id, "the factory");
        AuditedCall {
            ledger: self,
            method,
            id,
            began: self.clock.elapsed(),
            condition: None,
        }
    }
}

/// A factory call on an object. It is recorded on drop, so that a panic is recorded too.
struct AuditedCall<'a> {
    ledger: &'a Ledger,
    method: Method,
    id: usize,
    began: Duration,
    /// `None` if the call panicked or was dropped.
    condition: Option<Condition>,
}

impl AuditedCall<'_> {
    fn end<E>(mut self, result: Result<Condition, E>) -> Result<Condition, E> {
        self.condition = Some(*result.as_ref().unwrap_or(&Condition::Broken));
        result
    }

    fn pass<E>(self, result: Result<(), E>) -> Result<(), E> {
        self.end(result.map(|()| Condition::Ready)).map(drop)
    }
}

impl Drop for AuditedCall<'_> {
    fn drop(&mut self) {
        let (method, id, now) = (self.method, self.id, self.ledger.now());
        let name = format!("{method:?}").to_lowercase();
        let is_late = now - self.began >= self.ledger.timeout;
        let mut state = self.ledger.state();
        let step = state.step;
        let entry = &mut state.objects[id];
        entry.holder = None;
        let outcome = match (method, self.condition) {
            (Method::Destroy, _) => "is done",
            (_, None) => "panicked or was dropped",
            _ if is_late => "timed out",
            (_, Some(Condition::Ready)) => "says it is fine",
            (Method::Passivate, Some(Condition::NeedsReset)) => "asks for a reset",
            (Method::Passivate, Some(Condition::NeedsValidation)) => "asks for a check",
            _ => "failed",
        };
        match (method, self.condition.filter(|_| !is_late)) {
            (Method::Destroy, _) => state.destroyed += 1,
            (Method::Activate, Some(Condition::Ready)) => return,
            (Method::Passivate, Some(Condition::Ready | Condition::NeedsValidation)) => {}
            (Method::Passivate, Some(Condition::NeedsReset)) => entry.needs_reset = true,
            (Method::Reset, Some(Condition::Ready)) => {
                (entry.needs_reset, entry.last_good) = (false, now);
            }
            (Method::Validate, Some(Condition::Ready)) => {
                (entry.validated_step, entry.last_good) = (step, now);
                entry.validated_since_loan = true;
            }
            _ => entry.unusable = Some(format!("{name} {outcome}")),
        }
        (self.ledger.trace).log_result(format_args!("object {id}: {name} {outcome}"));
    }
}

/// An object with its number in the ledger.
pub(super) struct Tagged<T> {
    pub id: usize,
    pub object: T,
}

/// A factory whose every call is entered in a ledger.
pub(super) struct Audited<F> {
    factory: F,
    ledger: Ledger,
}

/// Counts a create for as long as it is in flight.
struct Creating<'a>(&'a Ledger);

impl Drop for Creating<'_> {
    fn drop(&mut self) {
        self.0.state().creating -= 1;
    }
}

impl<F: AsyncPooledObjectFactory> AsyncPooledObjectFactory for Audited<F> {
    type Object = Tagged<F::Object>;
    type Error = F::Error;

    async fn create(&self) -> Result<Self::Object, F::Error> {
        let (ledger, trace) = (&self.ledger, &self.ledger.trace);
        let retirements = {
            let mut state = ledger.state();
            state.creating += 1;
            state.creates_begun += 1;
            state.retirements
        };
        let creating = Creating(ledger);
        let result = self.factory.create().await;
        drop(creating);

        let object = result.inspect_err(|_| trace.log_result("a create fails"))?;
        let (now, mut state) = (ledger.now(), ledger.state());
        let (id, validated_step) = (state.objects.len(), state.step);
        state.objects.push(ObjectState {
            retirements,
            created_at: now,
            last_good: now,
            validated_step,
            ..ObjectState::default()
        });
        trace.log_result(format_args!("object {id} is created"));
        Ok(Tagged { id, object })
    }

    async fn validate(&self, tagged: &mut Self::Object) -> Result<(), F::Error> {
        let call = self.ledger.call(Method::Validate, tagged.id);
        call.pass(self.factory.validate(&mut tagged.object).await)
    }

    async fn reset(&self, tagged: &mut Self::Object) -> Result<Condition, F::Error> {
        let call = self.ledger.call(Method::Reset, tagged.id);
        call.end(self.factory.reset(&mut tagged.object).await)
    }

    async fn destroy(&self, Tagged { id, object }: Self::Object) {
        let _call = self.ledger.call(Method::Destroy, id);
        let was_gone = std::mem::replace(&mut self.ledger.state().objects[id].is_gone, true);
        if was_gone {
            let rule = format!("invariant 1: object {id} was destroyed after it had left the pool");
            self.ledger.state().violate(rule);
        }
        self.factory.destroy(object).await;
    }

    fn activate(&self, tagged: &mut Self::Object) -> Result<(), F::Error> {
        let call = self.ledger.call(Method::Activate, tagged.id);
        // A loan may be reclaimed before its borrower tells the ledger, so this is checked here.
        let mut state = self.ledger.state();
        if state.objects[tagged.id].was_interrupted {
            state.objects[tagged.id].unusable = Some("it had been interrupted".into());
        }
        drop(state);
        call.pass(self.factory.activate(&mut tagged.object))
    }

    fn passivate(&self, tagged: &mut Self::Object) -> Result<Condition, F::Error> {
        let call = self.ledger.call(Method::Passivate, tagged.id);
        call.end(self.factory.passivate(&mut tagged.object))
    }

    fn is_fatal(&self, error: &F::Error) -> bool {
        self.factory.is_fatal(error)
    }

    fn is_permanent(&self, error: &F::Error) -> bool {
        self.factory.is_permanent(error)
    }

    fn interrupter(&self, tagged: &Self::Object) -> Option<Interrupter> {
        Some(Box::new(NotedInterrupter {
            inner: self.factory.interrupter(&tagged.object),
            ledger: self.ledger.clone(),
            id: tagged.id,
        }))
    }
}

/// Tells the ledger when an object is cut off.
struct NotedInterrupter {
    inner: Option<Interrupter>,
    ledger: Ledger,
    id: usize,
}

impl Interrupt for NotedInterrupter {
    fn interrupt(&self) {
        self.ledger.state().objects[self.id].was_interrupted = true;
        if let Some(inner) = &self.inner {
            inner.interrupt();
        }
    }

    fn is_busy(&self) -> bool {
        self.inner.as_ref().is_some_and(|inner| inner.is_busy())
    }
}
