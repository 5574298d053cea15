//! One pool of either kind over a factory that takes notes.

use std::convert::Infallible;
use std::ops::Deref;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

pub use pool_core::testing::Fault::*;
pub use pool_core::testing::Method::*;
use pool_core::testing::{Faults, Faulty, Sandbox};
use pool_core::{
    AsyncPool, AsyncPooledObjectFactory, Borrow, Condition, Interrupt, Interrupter, Pool,
    PoolStats, PooledObjectFactory,
};
pub use pool_core::{PoolConfig, PoolError, Pooled};

pub const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub const fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub const fn mins(count: u64) -> Duration {
    secs(60 * count)
}

pub fn max(max_active: usize) -> PoolConfig {
    PoolConfig::default().max_active(max_active)
}

/// Numbered from 0 in order of creation.
pub struct Thing {
    pub id: usize,
    pub condition: Condition,
}

#[derive(Default)]
pub struct Notes {
    pub created: usize,
    pub validated: Vec<usize>,
    pub reset: Vec<usize>,
    pub destroyed: Vec<usize>,
    pub interrupted: Vec<usize>,
    /// These fail validation.
    pub dead: Vec<usize>,
    /// These are in the middle of a call.
    pub busy: Vec<usize>,
    /// Runs when the pool next asks whether an object is busy.
    pub when_asked: Option<Box<dyn FnOnce() + Send>>,
}

#[derive(Clone, Default)]
pub struct Things(Arc<Mutex<Notes>>);

impl Things {
    pub fn notes(&self) -> MutexGuard<'_, Notes> {
        self.0.lock().unwrap()
    }

    pub fn is_last_clone(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }
}

impl PooledObjectFactory for Things {
    type Object = Thing;
    type Error = &'static str;

    fn create(&self) -> Result<Thing, Self::Error> {
        let mut notes = self.notes();
        notes.created += 1;
        Ok(Thing {
            id: notes.created - 1,
            condition: Condition::Ready,
        })
    }

    fn validate(&self, thing: &mut Thing) -> Result<(), Self::Error> {
        let mut notes = self.notes();
        notes.validated.push(thing.id);
        match notes.dead.contains(&thing.id) {
            true => Err("it is dead"),
            false => Ok(()),
        }
    }

    fn destroy(&self, thing: Thing) {
        self.notes().destroyed.push(thing.id);
    }

    fn passivate(&self, thing: &mut Thing) -> Result<Condition, Self::Error> {
        Ok(thing.condition)
    }

    fn reset(&self, thing: &mut Thing) -> Result<Condition, Self::Error> {
        self.notes().reset.push(thing.id);
        thing.condition = Condition::Ready;
        Ok(thing.condition)
    }

    fn interrupter(&self, thing: &Thing) -> Option<Interrupter> {
        Some(Box::new(Handle(self.clone(), thing.id)))
    }
}

struct Handle(Things, usize);

impl Interrupt for Handle {
    fn interrupt(&self) {
        self.0.notes().interrupted.push(self.1);
    }

    fn is_busy(&self) -> bool {
        let action = self.0.notes().when_asked.take();
        action.into_iter().for_each(|action| action());
        self.0.notes().busy.contains(&self.1)
    }
}

/// The same factory behind the async trait.
pub struct AsyncThings(pub Things);

impl AsyncPooledObjectFactory for AsyncThings {
    type Object = Thing;
    type Error = &'static str;

    async fn create(&self) -> Result<Thing, Self::Error> {
        self.0.create()
    }

    async fn validate(&self, thing: &mut Thing) -> Result<(), Self::Error> {
        self.0.validate(thing)
    }

    async fn destroy(&self, thing: Thing) {
        self.0.destroy(thing);
    }

    async fn reset(&self, thing: &mut Thing) -> Result<Condition, Self::Error> {
        self.0.reset(thing)
    }

    fn passivate(&self, thing: &mut Thing) -> Result<Condition, Self::Error> {
        self.0.passivate(thing)
    }

    fn interrupter(&self, thing: &Thing) -> Option<Interrupter> {
        self.0.interrupter(thing)
    }
}

/// A factory that overrides only `passivate`, to ask for a reset that it does not have.
pub struct AlwaysDirty;

impl PooledObjectFactory for AlwaysDirty {
    type Object = ();
    type Error = Infallible;

    fn create(&self) -> Result<(), Infallible> {
        Ok(())
    }

    fn validate(&self, (): &mut ()) -> Result<(), Infallible> {
        Ok(())
    }

    fn passivate(&self, (): &mut ()) -> Result<Condition, Infallible> {
        Ok(Condition::NeedsReset)
    }
}

enum Either {
    Blocking(Pool<Faulty<Things>>),
    Async(AsyncPool<Faulty<AsyncThings>>),
}

macro_rules! either {
    ($rig:expr, $pool:ident => $call:expr) => {
        match &$rig.pool {
            Either::Blocking($pool) => $call,
            Either::Async($pool) => $call,
        }
    };
}

pub struct Rig {
    pool: Either,
    sandbox: Sandbox,
    things: Things,
    pub faults: Faults,
    config: PoolConfig,
}

/// Runs a test on both kinds of pool.
pub fn both(config: PoolConfig, test: impl Fn(&Rig)) {
    blocking(config.clone(), &test);
    asynchronous(config, &test);
}

pub fn blocking(config: PoolConfig, test: impl Fn(&Rig)) {
    Rig::new(config, false, Faults::new()).unwrap().run(test);
}

pub fn asynchronous(config: PoolConfig, test: impl Fn(&Rig)) {
    Rig::new(config, true, Faults::new()).unwrap().run(test);
}

impl Deref for Rig {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Rig {
    pub fn new(config: PoolConfig, is_async: bool, faults: Faults) -> Result<Self, PoolError> {
        let (sandbox, things) = (Sandbox::new(), Things::default());
        let pool = if is_async {
            let factory = faults.wrap(AsyncThings(things.clone()));
            Either::Async(sandbox.async_pool(factory, config.clone())?)
        } else {
            Either::Blocking(sandbox.pool(faults.wrap(things.clone()), config.clone())?)
        };
        Ok(Self {
            pool,
            sandbox,
            things,
            faults,
            config,
        })
    }

    /// After any test, the whole capacity can be borrowed, and closing destroys every object once.
    pub fn run(self, test: impl Fn(&Rig)) {
        println!(
            "on the {} pool",
            ["blocking", "async"][usize::from(self.is_async())]
        );
        test(&self);
        self.faults.heal();
        self.faults.release();
        self.run_jobs();
        if !self.stats().closed {
            let pause = self.config.time_between_connect_error;
            // An outage takes up to two pauses to end.
            for _ in 0..2 {
                self.pass(pause);
                drop(self.try_get());
                self.run_jobs();
            }
            // A borrow that is refused without waiting gets the pool going for the next.
            let borrow = |_| {
                self.block_on(self.borrow()).unwrap_or_else(|_| {
                    self.run_jobs();
                    self.get()
                })
            };
            let capacity = self.stats().max_active.min(100);
            drop((0..capacity).map(borrow).collect::<Vec<_>>());
        }
        self.close();
        self.run_jobs();
        let (stats, mut notes) = (self.stats(), self.notes());
        assert_eq!((stats.total(), stats.written_off), (0, 0), "{stats}");
        assert_eq!(stats.created, stats.destroyed.total() + stats.detached);
        notes.destroyed.sort_unstable();
        assert!(notes.destroyed.is_sorted_by(|a, b| a < b));
    }

    pub fn is_async(&self) -> bool {
        matches!(self.pool, Either::Async(_))
    }

    pub fn notes(&self) -> MutexGuard<'_, Notes> {
        self.things.notes()
    }

    pub fn stats(&self) -> PoolStats {
        either!(self, pool => pool.stats())
    }

    pub fn loans(&self) -> Vec<pool_core::Loan> {
        either!(self, pool => pool.loans())
    }

    pub fn idle_objects(&self) -> Vec<pool_core::IdleObject> {
        either!(self, pool => pool.idle_objects())
    }

    pub fn try_get(&self) -> Result<Option<Pooled<Thing>>, PoolError> {
        either!(self, pool => pool.try_get())
    }

    /// The number of the object that is ready now, which goes straight back.
    pub fn ready(&self) -> Option<usize> {
        self.try_get().unwrap().map(|thing| thing.id)
    }

    pub fn resize(&self, max_active: usize) -> Result<(), PoolError> {
        either!(self, pool => pool.resize(max_active))
    }

    pub fn shrink(&self) {
        either!(self, pool => pool.shrink());
    }

    pub fn retire_all(&self) {
        either!(self, pool => pool.retire_all());
    }

    pub fn close(&self) {
        either!(self, pool => pool.close());
    }

    /// For the methods that would block on the other pool. They share all their code.
    pub fn async_pool(&self) -> &AsyncPool<Faulty<AsyncThings>> {
        match &self.pool {
            Either::Async(pool) => pool,
            Either::Blocking(_) => panic!("this test needs the async pool"),
        }
    }

    #[track_caller]
    pub fn borrow(&self) -> Borrow<'_, Thing> {
        match &self.pool {
            Either::Blocking(pool) => pool.get_async(),
            Either::Async(pool) => pool.get(),
        }
    }

    /// Borrows, running whatever jobs that takes.
    #[track_caller]
    pub fn get(&self) -> Pooled<Thing> {
        self.block_on(self.borrow()).unwrap()
    }

    #[track_caller]
    pub fn get_many(&self, count: usize) -> Vec<Pooled<Thing>> {
        let mut things = Vec::new();
        while things.len() < count {
            things.push(self.get());
        }
        things
    }

    /// Starts a borrow that has to wait.
    #[track_caller]
    pub fn wait(&self) -> Task<Borrow<'_, Thing>> {
        Task::pending(self.borrow())
    }

    #[track_caller]
    pub fn wait_many(&self, count: usize) -> Vec<Task<Borrow<'_, Thing>>> {
        (0..count).map(|_| self.wait()).collect()
    }

    /// A borrow that is refused without waiting.
    #[track_caller]
    pub fn refusal(&self) -> PoolError {
        let answer = Task::new(self.borrow()).poll();
        answer.expect("the borrow should not wait").unwrap_err()
    }

    /// Moves the clock on and withholds the jobs.
    pub fn advance(&self, time: Duration) {
        self.clock().advance(time);
    }

    /// Moves the clock on and runs the jobs.
    pub fn pass(&self, time: Duration) {
        self.advance(time);
        self.run_jobs();
    }

    /// Lets an overdue job's slot be written off, which for an async one takes a little longer.
    pub fn advance_past_timeout(&self, timeout: Duration) {
        self.advance(timeout);
        if self.is_async() {
            self.advance(ms(100));
        }
    }

    /// Runs the job that was started last.
    pub fn run_newest_job(&self) {
        self.run_job(self.runnable_jobs() - 1);
    }
}

#[derive(Default)]
struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, SeqCst);
    }
}

/// A future that is polled by hand.
pub struct Task<F> {
    future: Pin<Box<F>>,
    flag: Arc<Flag>,
}

impl<F: Future> Task<F> {
    pub fn new(future: F) -> Self {
        Self {
            future: Box::pin(future),
            flag: Arc::default(),
        }
    }

    #[track_caller]
    pub fn pending(future: F) -> Self {
        let mut task = Self::new(future);
        assert!(task.poll().is_none(), "it should have had to wait");
        task
    }

    pub fn is_woken(&self) -> bool {
        self.flag.0.load(SeqCst)
    }

    /// Moves to another task, as far as the future can tell.
    pub fn change_waker(&mut self) {
        self.flag = Arc::default();
    }

    /// Polls for as long as it wakes itself.
    pub fn poll(&mut self) -> Option<F::Output> {
        let waker = Waker::from(Arc::clone(&self.flag));
        loop {
            self.flag.0.store(false, SeqCst);
            match self.future.as_mut().poll(&mut Context::from_waker(&waker)) {
                Poll::Ready(output) => return Some(output),
                Poll::Pending if self.is_woken() => {}
                Poll::Pending => return None,
            }
        }
    }

    /// The result, which it must have been woken for.
    #[track_caller]
    pub fn answer(&mut self) -> F::Output {
        assert!(self.is_woken(), "it was not woken");
        self.poll().expect("it was woken, but is still pending")
    }
}

impl Task<Borrow<'_, Thing>> {
    #[track_caller]
    pub fn served(&mut self) -> Pooled<Thing> {
        self.answer().unwrap()
    }

    #[track_caller]
    pub fn error(&mut self) -> PoolError {
        self.answer().unwrap_err()
    }
}

pub fn ids(things: &[Pooled<Thing>]) -> Vec<usize> {
    things.iter().map(|thing| thing.id).collect()
}

pub fn return_dirty(mut thing: Pooled<Thing>) {
    thing.condition = Condition::NeedsReset;
}
