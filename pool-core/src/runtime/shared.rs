//! The state that a pool's handles, guards and jobs share: the engine behind its lock, and the
//! means to carry out what it decides.

use std::future::poll_fn;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Weak};
use std::task::Poll;
use std::time::Duration;
use std::{mem, thread};

use crossbeam_utils::CachePadded;

use super::job::{Factory, Work, contain};
use super::logger::Logger;
use super::timer::Alarm;
use super::{Clock, Runner};
use crate::engine::{Effect, Engine, Lanes, Rules};
use crate::sync::Mutex;
use crate::time::{NEVER, Nanos, nanos};
use crate::{AsyncPooledObjectFactory, Cause, PoolConfig, PoolError, PoolStats};

/// What a pool takes from its surroundings. Tests replace all of it.
pub(crate) struct Environment {
    pub runner: Runner,
    pub clock: Clock,
    pub seed: u64,
    pub lanes: usize,
}

impl Environment {
    pub fn new(runner: Runner) -> Self {
        // Twice the cores, so that running threads seldom meet; capped, as a miss searches them all.
        static LANES: LazyLock<usize> = LazyLock::new(|| {
            thread::available_parallelism().map_or(4, |cores| (2 * cores.get()).min(16))
        });
        Self {
            runner,
            clock: Clock::system(),
            seed: fastrand::u64(..),
            lanes: *LANES,
        }
    }
}

/// An object that keeps its pool alive. Destroying the object breaks the cycle.
pub(crate) struct Resident<T> {
    pub object: T,
    pub(super) pool: Arc<Shared<T>>,
    /// The pool again, for a return to clone on its way to the lock. The count is this object's
    /// own, so threads do not contend for it.
    pub(super) tether: Arc<CachePadded<Arc<Shared<T>>>>,
}

pub(crate) struct Shared<T> {
    pub(super) lanes: Arc<Lanes<Resident<T>>>,
    pub(super) clock: Clock,
    pub(super) factory: Box<dyn Factory<T>>,
    pub rules: Rules,
    pub(super) runner: Runner,
    pub(super) alarm: Weak<dyn Alarm>,
    this: Weak<Self>,
    logger: Logger,
    state: CachePadded<Mutex<State<T>>>,
}

#[repr(C)]
struct State<T> {
    engine: Engine<Resident<T>>,
    /// The time that the timer was last given.
    armed: Nanos,
}

impl<T: Send + 'static> Shared<T> {
    /// `cancellable` says whether an overdue call can be stopped by dropping its future.
    pub fn new(
        factory: Arc<impl AsyncPooledObjectFactory<Object = T>>,
        config: &PoolConfig,
        cancellable: bool,
        environment: Environment,
    ) -> Result<Arc<Self>, PoolError> {
        static UNNAMED: AtomicUsize = AtomicUsize::new(1);

        config.check()?;
        let name: Arc<str> = match config.name.as_str() {
            "" => format!("pool-{}", UNNAMED.fetch_add(1, Relaxed)).into(),
            name => name.into(),
        };
        let rules = Rules::new(config, cancellable);
        let lanes = Arc::new(Lanes::new(environment.lanes));
        let (now, seed) = (environment.clock.now(), environment.seed);
        let engine = Engine::new(Arc::clone(&name), rules, lanes.clone(), now, seed);
        let armed = engine.alarm();
        let shared = Arc::new_cyclic(|this: &Weak<Self>| Self {
            lanes,
            clock: environment.clock,
            factory: Box::new(factory),
            rules,
            runner: environment.runner,
            alarm: this.clone(),
            this: this.clone(),
            logger: Logger::new(name),
            state: CachePadded::new(Mutex::new(State { engine, armed })),
        });
        let started = shared.clock.timer.reschedule(&shared.alarm, NEVER, armed);
        started.map_err(|error| PoolError::Thread {
            source: Cause::new(error),
        })?;
        Ok(shared)
    }
}

impl<T> Shared<T> {
    pub fn name(&self) -> &str {
        &self.logger.name
    }

    /// Decides under the lock, then acts outside it.
    pub fn update<R>(&self, decide: impl FnOnce(&mut Engine<Resident<T>>) -> R) -> R {
        self.update_at(self.clock.mono(), decide)
    }

    /// [`update`](Self::update), for a caller that has just read the clock.
    pub(super) fn update_at<R>(
        &self,
        mono: Nanos,
        decide: impl FnOnce(&mut Engine<Resident<T>>) -> R,
    ) -> R {
        let wall = self.clock.wall();
        let mut state = self.state.lock();
        state.engine.set_time(crate::time::Now { mono, wall });
        let decision = decide(&mut state.engine);
        let alarm = state.engine.alarm();
        if alarm != state.armed {
            let armed = mem::replace(&mut state.armed, alarm);
            // If the thread cannot start, the alarm stays set and the next change tries again.
            self.clock.timer.reschedule(&self.alarm, armed, alarm).ok();
        }
        let effects = state.engine.take_effects();
        drop(state);
        for effect in effects {
            contain(|| self.act(effect, mono));
        }
        decision
    }

    /// Calls an engine method that needs no time and has no effects.
    pub(super) fn peek<R>(&self, call: impl FnOnce(&mut Engine<Resident<T>>) -> R) -> R {
        call(&mut self.state.lock().engine)
    }

    fn act(&self, effect: Effect<Resident<T>>, now: Nanos) {
        match effect {
            Effect::Wake(waker) => waker.wake(),
            Effect::Run(id, task) => {
                let pool = self.this.upgrade().expect("the caller holds the pool");
                self.spawn(self.factory.job(Work::new(pool, id, task)));
            }
            // As a job, so that an interrupter that blocks cannot hold up the timer.
            Effect::Interrupt(record) if record.interrupter.is_some() => {
                self.spawn(Box::pin(async move {
                    contain(|| record.interrupter.as_ref().map(|interrupt| interrupt()));
                }));
            }
            Effect::Log(event) => self.logger.event(&event, now),
            Effect::LogStats => self.logger.stats(&self.stats()),
            Effect::Interrupt(_) | Effect::Drop(_) => {}
        }
    }

    pub fn stats(&self) -> PoolStats {
        let (mut stats, error) = self.update(Engine::stats);
        stats.last_create_error = error.map(|error| error.to_string());
        stats
    }

    /// Creates the initial objects, here or in the background.
    pub async fn init(&self, config: &PoolConfig) -> Result<(), PoolError> {
        match config.initial_size {
            0 => {}
            _ if config.async_init => self.update(Engine::warm_up),
            size => _ = self.fill(size).await?,
        }
        Ok(())
    }

    pub async fn fill(&self, target: usize) -> Result<usize, PoolError> {
        self.enlist_runtime();
        let fill = self.update(|engine| engine.begin_fill(target))?;
        let filled = self.watch(NEVER, |engine| engine.poll_fill(&fill));
        filled.await.expect("there is no deadline")
    }

    pub async fn close_gracefully(&self, timeout: Duration) -> Result<(), PoolError> {
        self.update(Engine::close);
        let drained = self.watch(nanos(timeout), |engine| engine.is_drained().then_some(()));
        drained.await.ok_or_else(|| PoolError::CloseTimedOut {
            waited: timeout,
            usage: self.update(|engine| engine.usage()),
        })
    }

    /// Closes the pool and waits, up to `validation_timeout`, for the destroys that this starts.
    pub async fn close_and_flush(&self) {
        self.update(Engine::close);
        let flushed = |engine: &mut Engine<_>| engine.has_destroyed_its_own().then_some(());
        self.watch(self.rules.validation_timeout, flushed).await;
    }

    /// Waits until `check` has an answer, or for `timeout`.
    async fn watch<R>(
        &self,
        timeout: Nanos,
        mut check: impl FnMut(&mut Engine<Resident<T>>) -> Option<R>,
    ) -> Option<R> {
        let deadline = self.clock.mono().saturating_add(timeout);
        poll_fn(|context| {
            let (mut waker, now) = (Some(context.waker().clone()), self.clock.mono());
            self.update_at(now, |engine| match check(engine) {
                None if now < deadline => {
                    engine.watch(&mut waker, deadline);
                    Poll::Pending
                }
                answer => Poll::Ready(answer),
            })
        })
        .await
    }
}

impl<T: Send> Alarm for Shared<T> {
    fn ring(&self) {
        self.update(Engine::tick);
    }

    #[cfg(feature = "tokio")]
    fn runtime_ended(&self) {
        self.update(Engine::review);
    }
}
