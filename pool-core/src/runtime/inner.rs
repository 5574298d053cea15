//! The state that a pool's handles, guards and jobs share: the engine behind its lock, and the
//! means to carry out what it decides.

use std::sync::{Arc, LazyLock, Weak};
use std::{mem, thread};

use crossbeam_utils::CachePadded;

use super::group::Membership;
use super::job::{DynFactory, JobGuard, ignore_panic};
use super::logger::Logger;
use super::process::Process;
#[cfg(feature = "metrics")]
use super::publisher::Publisher;
use super::timer::Alarm;
use super::{Clock, Runner};
use crate::engine::{Engine, EngineConfig, SideEffect, SideEffects};
use crate::lanes::Lanes;
use crate::sync::Mutex;
use crate::time::{NEVER, Nanos, Now};
use crate::{AsyncPooledObjectFactory, Cause, PoolConfig, PoolError, PoolStats};

/// What a pool takes from its surroundings. Tests replace all of it.
#[derive(Clone)]
pub(crate) struct Environment {
    pub runner: Arc<Runner>,
    pub clock: Clock,
    pub seed: u64,
    pub lanes: usize,
}

impl Environment {
    pub fn new(runner: Runner) -> Self {
        // Twice the cores, so that running threads seldom meet.
        static LANES: LazyLock<usize> =
            LazyLock::new(|| thread::available_parallelism().map_or(4, |cores| 2 * cores.get()));
        Self {
            runner: Arc::new(runner),
            clock: Clock::system(),
            seed: fastrand::u64(..),
            lanes: *LANES,
        }
    }
}

/// A pool as its user sees it: one engine, or the group of a keyed pool.
pub(super) trait WholePool: Send + Sync {
    #[cfg(feature = "metrics")]
    fn stats(&self) -> PoolStats;

    /// A runtime that made some of its objects has shut down.
    #[cfg(feature = "tokio")]
    fn runtime_ended(&self);
}

/// A decision, and what it leaves to be done outside the lock.
pub(super) type Decided<T, R> = (R, SideEffects<PoolMember<T>>);

/// An object that keeps its pool alive. Destroying the object breaks the cycle.
pub(crate) struct PoolMember<T> {
    pub object: T,
    pub(super) pool: Arc<PoolInner<T>>,
    /// The pool again, for a return to clone on its way to the lock. The count is this object's
    /// own, so threads do not contend for it.
    pub(super) pool_handle: Arc<CachePadded<Arc<PoolInner<T>>>>,
}

/// What a hit reads comes first.
#[repr(C)]
pub(crate) struct PoolInner<T> {
    pub(super) process: Process,
    pub(super) lanes: Arc<Lanes<PoolMember<T>>>,
    pub(super) factory: Box<dyn DynFactory<T>>,
    pub(super) clock: Clock,
    pub config: EngineConfig,
    pub(super) runner: Arc<Runner>,
    /// Only if this is one key of a keyed pool.
    pub(super) membership: Option<Membership<T>>,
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
    engine: Engine<PoolMember<T>>,
    /// The time that the timer was last given.
    armed: Nanos,
}

impl<T: Send + 'static> PoolInner<T> {
    /// `cancellable` says whether an overdue call can be stopped by dropping its future.
    pub fn new(
        factory: Arc<impl AsyncPooledObjectFactory<Object = T>>,
        pool_config: &PoolConfig,
        cancellable: bool,
        environment: Environment,
        membership: Option<Membership<T>>,
    ) -> Result<Arc<Self>, PoolError> {
        pool_config.check()?;
        let name = pool_config.name_or_number();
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
    pub fn update<R>(&self, decide: impl FnOnce(&mut Engine<PoolMember<T>>) -> R) -> R {
        self.update_at(self.clock.mono(), decide)
    }

    /// [`update`](Self::update), for a caller that may be in a forked child.
    pub fn try_update<R>(
        &self,
        decide: impl FnOnce(&mut Engine<PoolMember<T>>) -> R,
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
        decide: impl FnOnce(&mut Engine<PoolMember<T>>) -> R,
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

    #[inline]
    pub(super) fn decide<R>(
        &self,
        now: Now,
        decide: impl FnOnce(&mut Engine<PoolMember<T>>) -> R,
    ) -> Decided<T, R> {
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
    pub(super) fn act_on(&self, effects: SideEffects<PoolMember<T>>, now: Now) {
        for effect in effects {
            ignore_panic(|| self.act(effect, now.mono));
        }
    }

    /// Calls an engine method that needs no time and has no effects.
    pub fn with_engine<R>(&self, call: impl FnOnce(&mut Engine<PoolMember<T>>) -> R) -> R {
        call(&mut self.state.lock().engine)
    }

    fn act(&self, effect: SideEffect<PoolMember<T>>, now: Nanos) {
        match effect {
            SideEffect::Wake(waker) => waker.wake(),
            SideEffect::Run(id, task) => {
                let pool = self.this.upgrade().expect("the caller holds the pool");
                self.spawn(self.factory.job(JobGuard::new(pool, id, task)));
            }
            // As a job, so that an interrupter that blocks cannot hold up the timer.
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

    pub fn stats(&self) -> PoolStats {
        let read = self.try_update(|engine| (engine.stats(), engine.last_create_error()));
        let Ok((mut stats, error)) = read else {
            return PoolStats::inherited(self.name());
        };
        stats.last_create_error = error.map(|error| error.to_string());
        stats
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
