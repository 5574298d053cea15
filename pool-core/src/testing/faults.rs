//! Failures, panics and hangs, injected into any factory.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;
use std::{fmt, mem, panic};

use parking_lot::Mutex;

use crate::factory::{
    AsyncPooledObjectFactory, BoxError, Condition, Interrupter, PooledObjectFactory,
};
use crate::runtime::block_on;

/// A method of a factory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Method {
    /// `create`.
    Create,
    /// `validate`.
    Validate,
    /// `reset`.
    Reset,
    /// `destroy`. The real one runs after a hang, and before any other fault.
    Destroy,
    /// `activate`, which must not wait, and so ignores [`Fault::Hang`].
    Activate,
    /// `passivate`, which must not wait, and so ignores [`Fault::Hang`].
    Passivate,
}

/// What happens to one call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// It returns an error.
    Fail,
    /// It returns an error that is fatal to the object's siblings.
    FailFatally,
    /// It returns an error that retrying will not cure.
    FailPermanently,
    /// It panics, without a message on standard error.
    Panic,
    /// It waits for [`Faults::release`], and then goes ahead.
    Hang,
}

/// The controls of a [`Faulty`] factory. Clones control the same factory.
#[derive(Clone, Debug, Default)]
pub struct Faults(Arc<Mutex<Plan>>);

#[derive(Debug, Default)]
struct Plan {
    /// Both arrays are indexed by [`Method`].
    once: [VecDeque<Fault>; 6],
    always: [Option<Fault>; 6],
    releases: u64,
    hung: Vec<Waker>,
    has_just_hung: bool,
}

impl Faults {
    /// Controls with no fault planned.
    pub fn new() -> Self {
        Self::default()
    }

    /// Puts a factory, blocking or async, under these controls.
    pub fn wrap<F>(&self, factory: F) -> Faulty<F> {
        let faults = self.clone();
        Faulty { factory, faults }
    }

    /// Makes one more call of this method go wrong, after those already planned.
    pub fn once(&self, method: Method, fault: Fault) {
        self.0.lock().once[method as usize].push_back(fault);
    }

    /// Makes every call of this method go wrong, until [`heal`](Self::heal).
    pub fn always(&self, method: Method, fault: Fault) {
        self.0.lock().always[method as usize] = Some(fault);
    }

    /// Cancels the planned faults. Calls that hang go on hanging.
    pub fn heal(&self) {
        let mut plan = self.0.lock();
        (plan.once, plan.always) = Default::default();
    }

    /// Lets the calls that hang go ahead.
    pub fn release(&self) {
        let mut plan = self.0.lock();
        plan.releases += 1;
        let hung = mem::take(&mut plan.hung);
        drop(plan);
        hung.into_iter().for_each(Waker::wake);
    }

    /// Whether a call has gone to sleep in a hang since this was last asked.
    pub(super) fn has_just_hung(&self) -> bool {
        mem::take(&mut self.0.lock().has_just_hung)
    }

    /// The next call's fault, and the count of releases that a hang must see change.
    fn next(&self, method: Method) -> (Option<Fault>, u64) {
        let mut plan = self.0.lock();
        let once = plan.once[method as usize].pop_front();
        (once.or(plan.always[method as usize]), plan.releases)
    }

    /// Hangs if that is the next call's fault, and returns any other.
    async fn delay(&self, method: Method) -> Option<Fault> {
        let (fault, releases) = self.next(method);
        if fault != Some(Fault::Hang) {
            return fault;
        }
        poll_fn(|context| {
            let mut plan = self.0.lock();
            if plan.releases != releases {
                return Poll::Ready(None);
            }
            plan.hung.push(context.waker().clone());
            plan.has_just_hung = true;
            Poll::Pending
        })
        .await
    }

    fn block(&self, method: Method) -> Option<Fault> {
        block_on(self.delay(method), Duration::MAX)
    }
}

fn inject<E>(fault: Option<Fault>) -> Result<(), FaultyError<E>> {
    match fault {
        None | Some(Fault::Hang) => Ok(()),
        Some(Fault::Panic) => panic::resume_unwind(Box::new("injected panic")),
        Some(failure) => Err(FaultyError::Injected(failure)),
    }
}

/// A factory with faults injected. [`Faults::wrap`] makes one.
pub struct Faulty<F> {
    factory: F,
    faults: Faults,
}

impl<F> fmt::Debug for Faulty<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Faulty").field(&self.faults).finish()
    }
}

/// The error of a [`Faulty`] factory. A real error reaches the pool as itself.
#[derive(Debug)]
#[non_exhaustive]
pub enum FaultyError<E> {
    /// The wrapped factory failed.
    Real(E),
    /// The failure was injected.
    Injected(Fault),
}

impl<E> FaultyError<E> {
    /// Whether this is the injected `fault`, or a real error that passes `test`.
    fn is(&self, fault: Fault, test: impl FnOnce(&E) -> bool) -> bool {
        match self {
            Self::Real(error) => test(error),
            Self::Injected(injected) => *injected == fault,
        }
    }
}

impl<E: Into<BoxError>> From<FaultyError<E>> for BoxError {
    fn from(error: FaultyError<E>) -> Self {
        match error {
            FaultyError::Real(error) => error.into(),
            FaultyError::Injected(_) => "injected failure".into(),
        }
    }
}

/// The items that are the same in the blocking and the async trait.
macro_rules! common_items {
    () => {
        type Object = F::Object;
        type Error = FaultyError<F::Error>;

        fn activate(&self, object: &mut F::Object) -> Result<(), Self::Error> {
            inject(self.faults.next(Method::Activate).0)?;
            self.factory.activate(object).map_err(FaultyError::Real)
        }

        fn passivate(&self, object: &mut F::Object) -> Result<Condition, Self::Error> {
            inject(self.faults.next(Method::Passivate).0)?;
            self.factory.passivate(object).map_err(FaultyError::Real)
        }

        fn is_fatal(&self, error: &Self::Error) -> bool {
            error.is(Fault::FailFatally, |e| self.factory.is_fatal(e))
        }

        fn is_permanent(&self, error: &Self::Error) -> bool {
            error.is(Fault::FailPermanently, |e| self.factory.is_permanent(e))
        }

        fn interrupter(&self, object: &F::Object) -> Option<Interrupter> {
            self.factory.interrupter(object)
        }
    };
}

impl<F: PooledObjectFactory> PooledObjectFactory for Faulty<F> {
    common_items!();

    fn create(&self) -> Result<F::Object, Self::Error> {
        inject(self.faults.block(Method::Create))?;
        self.factory.create().map_err(FaultyError::Real)
    }

    fn validate(&self, object: &mut F::Object) -> Result<(), Self::Error> {
        inject(self.faults.block(Method::Validate))?;
        self.factory.validate(object).map_err(FaultyError::Real)
    }

    fn reset(&self, object: &mut F::Object) -> Result<Condition, Self::Error> {
        inject(self.faults.block(Method::Reset))?;
        self.factory.reset(object).map_err(FaultyError::Real)
    }

    fn destroy(&self, object: F::Object) {
        let fault = self.faults.block(Method::Destroy);
        self.factory.destroy(object);
        inject::<()>(fault).ok();
    }
}

impl<F: AsyncPooledObjectFactory> AsyncPooledObjectFactory for Faulty<F> {
    common_items!();

    async fn create(&self) -> Result<F::Object, Self::Error> {
        inject(self.faults.delay(Method::Create).await)?;
        self.factory.create().await.map_err(FaultyError::Real)
    }

    async fn validate(&self, object: &mut F::Object) -> Result<(), Self::Error> {
        inject(self.faults.delay(Method::Validate).await)?;
        let result = self.factory.validate(object).await;
        result.map_err(FaultyError::Real)
    }

    async fn reset(&self, object: &mut F::Object) -> Result<Condition, Self::Error> {
        inject(self.faults.delay(Method::Reset).await)?;
        self.factory.reset(object).await.map_err(FaultyError::Real)
    }

    async fn destroy(&self, object: F::Object) {
        let fault = self.faults.delay(Method::Destroy).await;
        self.factory.destroy(object).await;
        inject::<()>(fault).ok();
    }
}
