//! The state that a pool's handles, guards and jobs share: the engine behind its lock, and the
//! means to carry out what it decides.

use std::mem;
use std::sync::atomic::Ordering::Acquire;
use std::sync::{Arc, Weak};

use crossbeam_utils::CachePadded;

use super::clock::Clock;
use super::environment::{Environment, Runner};
use super::group::{LockedEngine, Membership};
use super::logger::{Logger, name_or_number};
use super::panics::ignore_panic;
use super::process::Process;
#[cfg(feature = "metrics")]
use super::publisher::Publisher;
use super::spawner::Job;
use super::timer::Alarm;
use super::whole_pool::{RuntimeAlive, WholePool};
use crate::config::PoolConfig;
use crate::engine::{
    CallFailure, Engine, EngineConfig, Entry, JobId, JobKind, LaneControl, Poolable, SideEffect,
    SideEffects,
};
use crate::error::{Cause, PoolError};
use crate::factory::Condition;
use crate::lanes::{Lanes, LoanRecord};
use crate::stats::PoolStats;
use crate::sync::Mutex;
use crate::time::{NEVER, Nanos, Now};

pub(crate) type PoolEngine<T> = Engine<PoolMember<T>>;
pub(crate) type BoxedEntry<T> = Box<Entry<PoolMember<T>>>;

/// An object that keeps its pool alive. Destroying the object breaks the cycle.
pub(crate) struct PoolMember<T> {
    pub object: T,
    pub(super) pool: Arc<PoolInner<T>>,
    /// A return clones this to keep the pool alive on its way to the lock. Cloning `pool` instead
    /// would make all threads contend for one reference count.
    pub(super) pool_handle: Arc<CachePadded<Arc<PoolInner<T>>>>,
    pub(super) runtime_alive: Option<RuntimeAlive>,
}

impl<T> Poolable for PoolMember<T> {
    type Lanes = Lanes<Self>;
    type Record = LoanRecord;

    fn is_orphaned(&self) -> bool {
        (self.runtime_alive.as_ref()).is_some_and(|alive| !alive.load(Acquire))
    }
}

impl<T> PoolMember<T> {
    #[inline(always)]
    pub fn is_inherited(&self) -> bool {
        self.pool.process.is_forked()
    }

    #[inline(always)]
    pub(super) fn activate(&mut self) -> Result<(), Box<CallFailure>> {
        self.pool.factory.activate(&mut self.object)
    }
}

/// The fields that the fast path reads come first, so that they share cache lines.
#[repr(C)]
pub(crate) struct PoolInner<T> {
    pub(super) process: Process,
    pub(super) lanes: Arc<Lanes<PoolMember<T>>>,
    pub(super) factory: Box<dyn DynFactory<T>>,
    pub(super) clock: Clock,
    pub config: EngineConfig,
    pub(super) runner: Arc<Runner>,
    /// This is set only for a key of a keyed pool.
    pub(super) membership: Option<Membership<Self>>,
    pub(super) whole: Weak<dyn WholePool>,
    #[cfg(feature = "metrics")]
    pub(super) publisher: Option<Arc<Publisher>>,
    alarm: Weak<dyn Alarm>,
    this: Weak<Self>,
    logger: Logger,
    state: CachePadded<Mutex<State<T>>>,
}

#[repr(C)]
struct State<T> {
    engine: PoolEngine<T>,
    /// The time that the timer was last given.
    armed: Nanos,
}

/// A factory with its type erased, so that a guard's type names only its object.
pub(crate) trait DynFactory<T>: Send + Sync {
    fn activate(&self, object: &mut T) -> Result<(), Box<CallFailure>>;
    fn passivate(&self, object: &mut T) -> Result<Condition, Box<CallFailure>>;
    fn job(&self, guard: JobGuard<T>) -> Job;
}

/// Owns a job's slot and object, and gives both back if the job is dropped unfinished.
pub(crate) struct JobGuard<T> {
    pub(super) pool: Arc<PoolInner<T>>,
    pub(super) id: JobId,
    /// `None` once the outcome is reported.
    pub(super) kind: Option<JobKind>,
    pub(super) entry: Option<BoxedEntry<T>>,
}

impl<T> Drop for JobGuard<T> {
    fn drop(&mut self) {
        let Some(kind) = self.kind else { return };
        if kind == JobKind::Destroy {
            // No executor is left to run `destroy`, so the object is only dropped.
            ignore_panic(|| self.entry.take().map(drop));
        }
        let entry = self.entry.take();
        self.pool.update(|engine| engine.lose_job(self.id, entry));
    }
}

impl<T: Send + 'static> PoolInner<T> {
    /// `cancellable` says whether an overdue call can be stopped by dropping its future.
    pub fn new(
        factory: impl DynFactory<T> + 'static,
        pool_config: &PoolConfig,
        cancellable: bool,
        environment: Environment,
        membership: Option<Membership<Self>>,
    ) -> Result<Arc<Self>, PoolError> {
        pool_config.check()?;
        let name = name_or_number(&pool_config.name);
        let config = EngineConfig::new(pool_config, cancellable);
        let lanes = Lanes::new(environment.lanes);
        let (now, seed) = (environment.clock.now(), environment.seed);
        let engine = Engine::new(Arc::clone(&name), config, lanes.clone(), now, seed);
        let armed = engine.alarm();
        let inner = Arc::new_cyclic(|this: &Weak<Self>| Self {
            process: Process::current(),
            lanes,
            #[cfg(feature = "metrics")]
            publisher: (membership.is_none())
                .then(|| Publisher::new(&environment.clock, pool_config.min_idle)),
            clock: environment.clock,
            factory: Box::new(factory),
            config,
            runner: environment.runner,
            whole: (membership.as_ref()).map_or(this.clone() as Weak<_>, Membership::whole_pool),
            membership,
            alarm: this.clone(),
            this: this.clone(),
            logger: Logger::new(name),
            state: CachePadded::new(Mutex::new(State { engine, armed })),
        });
        let started = inner.clock.timer.reschedule(&inner.alarm, NEVER, armed);
        started.map_err(|error| PoolError::Thread {
            source: Cause::new(error),
        })?;
        #[cfg(feature = "metrics")]
        if let Some(publisher) = &inner.publisher {
            publisher.start(inner.whole.clone());
        }
        Ok(inner)
    }
}

impl<T> PoolInner<T> {
    pub fn name(&self) -> &str {
        &self.logger.name
    }

    /// Decides under the lock, then acts outside it.
    pub fn update<R>(&self, decide: impl FnOnce(&mut PoolEngine<T>) -> R) -> R {
        self.update_at(self.clock.mono(), decide)
    }

    /// [`update`](Self::update), for a caller that may be in a forked child.
    pub fn try_update<R>(
        &self,
        decide: impl FnOnce(&mut PoolEngine<T>) -> R,
    ) -> Result<R, PoolError> {
        self.process.check()?;
        Ok(self.update(decide))
    }

    /// Keeps the pool, its objects and its factory from ever being dropped.
    pub(super) fn leak(&self) {
        mem::forget(self.this.upgrade());
    }

    /// [`update`](Self::update), for a caller that has just read the clock.
    pub(super) fn update_at<R>(
        &self,
        mono: Nanos,
        decide: impl FnOnce(&mut PoolEngine<T>) -> R,
    ) -> R {
        let wall = self.clock.wall();
        let now = Now { mono, wall };
        if let Some(membership) = &self.membership {
            return membership.change(self, now, decide);
        }
        let (decision, effects) = self.decide(now, decide);
        self.act_on(effects, now);
        decision
    }

    fn act(&self, effect: SideEffect<PoolMember<T>>, now: Nanos) {
        match effect {
            SideEffect::Wake(waker) => waker.wake(),
            SideEffect::Run(id, kind, entry) => {
                self.spawn(self.factory.job(JobGuard {
                    pool: self.this.upgrade().expect("the caller holds the pool"),
                    id,
                    kind: Some(kind),
                    entry,
                }));
            }
            // This runs as a job, so that an interrupter that blocks cannot hold up the timer.
            SideEffect::Interrupt(record) if record.interrupter.is_some() => {
                self.spawn(Box::pin(async move {
                    ignore_panic(|| record.interrupter.as_ref().map(|it| it.interrupt()));
                }));
            }
            SideEffect::ReclaimUnlessBusy(loan) => {
                let interrupter = loan.record.interrupter.as_ref();
                if interrupter.and_then(|it| ignore_panic(|| it.is_busy())) != Some(true) {
                    self.update(|engine| engine.reclaim(&loan));
                }
            }
            SideEffect::Log(event) => self.logger.event(&event, now),
            SideEffect::LogStats => self.logger.stats(&self.stats()),
            SideEffect::Forget => self.membership.iter().for_each(|key| (key.forget)()),
            SideEffect::Interrupt(_) | SideEffect::DropWaker(_) | SideEffect::Drop(_) => {}
        }
    }

    /// Whether to try a shortcut that takes the lock and works only if nobody waits.
    pub(super) fn may_be_uncontended(&self) -> bool {
        !self.config.use_lanes || self.lanes.gate() == Some(NEVER)
    }

    pub fn has_workers(&self) -> bool {
        matches!(*self.runner, Runner::Threads(_))
    }

    pub(super) fn spawn(&self, job: Job) {
        match &*self.runner {
            Runner::Threads(workers) => workers.spawn(job),
            Runner::Spawner(spawner) => spawner.spawn(self.process.guard_job(job)),
            #[cfg(feature = "tokio")]
            Runner::Tokio(runtimes) => runtimes.spawn(self.process.guard_job(job), &self.whole),
        }
    }

    /// On tokio, makes the caller's runtime the one for jobs that start outside any runtime.
    pub(super) fn register_runtime(&self) -> Option<RuntimeAlive> {
        match &*self.runner {
            #[cfg(feature = "tokio")]
            Runner::Tokio(runtimes) => runtimes.register(&self.whole),
            _ => None,
        }
    }

    pub fn stats(&self) -> PoolStats {
        let read = self.try_update(|engine| (engine.stats(), engine.last_create_error()));
        let Ok((mut stats, error)) = read else {
            return PoolStats::inherited(self.name());
        };
        stats.last_create_error = error.map(|error| error.to_string());
        stats
    }
}

impl<T> LockedEngine for PoolInner<T> {
    type Object = PoolMember<T>;

    fn membership(&self) -> &Membership<Self> {
        self.membership.as_ref().expect("it is a key")
    }

    #[inline]
    fn decide<R>(
        &self,
        now: Now,
        decide: impl FnOnce(&mut PoolEngine<T>) -> R,
    ) -> (R, SideEffects<PoolMember<T>>) {
        let mut state = self.state.lock();
        state.engine.set_time(now);
        let decision = decide(&mut state.engine);
        let alarm = state.engine.alarm();
        if alarm != state.armed {
            let armed = mem::replace(&mut state.armed, alarm);
            // If the thread cannot start, the alarm stays set and the next change tries again.
            self.clock.timer.reschedule(&self.alarm, armed, alarm).ok();
        }
        (decision, state.engine.take_effects())
    }

    #[inline]
    fn act_on(&self, effects: SideEffects<PoolMember<T>>, now: Now) {
        for effect in effects {
            ignore_panic(|| self.act(effect, now.mono));
        }
    }

    fn with_engine<R>(&self, call: impl FnOnce(&mut PoolEngine<T>) -> R) -> R {
        call(&mut self.state.lock().engine)
    }

    fn close(&self) {
        if self.process.is_forked() {
            return self.leak();
        }
        self.update(Engine::close);
        #[cfg(feature = "metrics")]
        if let Some(publisher) = &self.publisher {
            publisher.stop();
        }
    }
}

impl<T: Send> Alarm for PoolInner<T> {
    fn fire(&self) {
        self.update(Engine::tick);
    }
}

impl<T: Send> WholePool for PoolInner<T> {
    #[cfg(feature = "metrics")]
    fn stats(&self) -> PoolStats {
        self.stats()
    }

    #[cfg(feature = "tokio")]
    fn runtime_ended(&self) {
        self.try_update(Engine::recheck_all).ok();
    }
}
