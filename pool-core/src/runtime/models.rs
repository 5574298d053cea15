//! loom models of the engine's races, on the real code: see `sync.rs`.
//!
//! Nothing here fires the timer unless a model says so, so a lost wake-up shows as a deadlock.

use std::convert::Infallible;
use std::panic::Location;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use loom::future::block_on;
use loom::thread;

use super::borrow::Borrow;
use super::clock::Clock;
use super::environment::{Environment, Runner};
use super::group::Group;
use super::inner::PoolInner;
use super::pooled::Pooled;
use super::spawner::Job;
use crate::config::PoolConfig;
use crate::engine::Engine;
use crate::error::PoolError;
use crate::factory::AsyncPooledObjectFactory;
use crate::time::{MILLISECOND, NEVER, Nanos, Now, SECOND};

/// Numbers its objects from 0.
#[derive(Default)]
struct Numbers {
    created: AtomicUsize,
    destroyed: AtomicUsize,
}

impl AsyncPooledObjectFactory for Numbers {
    type Object = usize;
    type Error = Infallible;

    async fn create(&self) -> Result<usize, Infallible> {
        Ok(self.created.fetch_add(1, SeqCst))
    }

    async fn validate(&self, _: &mut usize) -> Result<(), Infallible> {
        Ok(())
    }

    async fn destroy(&self, _: usize) {
        self.destroyed.fetch_add(1, SeqCst);
    }
}

#[derive(Clone)]
struct Model {
    pool: Arc<PoolInner<usize>>,
    factory: Arc<Numbers>,
}

/// Explores every interleaving of a model. Afterwards, closing must destroy every object.
fn explore(config: PoolConfig, model: impl Fn(&Model) + Send + Sync + 'static) {
    explore_within(None, config, model);
}

fn explore_within(
    preemptions: Option<usize>,
    config: PoolConfig,
    model: impl Fn(&Model) + Send + Sync + 'static,
) {
    let (model, mut explorer) = (Arc::new(model), loom::model::Builder::new());
    explorer.preemption_bound = preemptions;
    explorer.check(move || {
        let (config, model) = (config.clone(), Arc::clone(&model));
        let run = move || {
            let state = Model::new(&config, None);
            model(&state);
            state.pool.update(Engine::close);
            assert_eq!(state.alive(), 0);
            assert!(state.pool.update(|engine| engine.is_drained()));
        };
        spawn(run).join().unwrap();
    });
}

/// loom's own stacks are too small for a debug build of the engine.
fn spawn(run: impl FnOnce() + Send + 'static) -> thread::JoinHandle<()> {
    thread::Builder::new()
        .stack_size(1 << 16)
        .spawn(run)
        .unwrap()
}

fn poll<F: Future + Unpin>(future: &mut F) -> Poll<F::Output> {
    Pin::new(future).poll(&mut Context::from_waker(Waker::noop()))
}

fn max(max_active: usize) -> PoolConfig {
    let config = PoolConfig::default().test_while_idle(false);
    config.max_active(max_active)
}

fn environment() -> Environment {
    let run_in_place = |mut job: Job| assert!(poll(&mut job).is_ready());
    Environment {
        runner: Arc::new(Runner::Spawner(Box::new(run_in_place))),
        clock: Clock::manual(0),
        seed: 0,
        lanes: 2,
    }
}

impl Model {
    fn new(config: &PoolConfig, group: Option<&Arc<Group<PoolInner<usize>>>>) -> Self {
        let environment = group.map_or_else(environment, |group| group.environment.clone());
        let membership = group.map(|group| group.membership(|| ()));
        let factory = Arc::new(Numbers::default());
        let pool =
            PoolInner::new(Arc::clone(&factory), config, true, environment, membership).unwrap();
        group.inspect(|group| group.join(&pool));
        Self { pool, factory }
    }

    fn borrow(&self, timeout: Nanos) -> Borrow<'_, usize> {
        Borrow::new(&self.pool, Location::caller(), timeout)
    }

    fn get(&self) -> Pooled<usize> {
        block_on(self.borrow(NEVER)).unwrap()
    }

    fn waiter(&self, timeout: Nanos) -> Borrow<'_, usize> {
        let mut borrow = self.borrow(timeout);
        assert!(poll(&mut borrow).is_pending());
        borrow
    }

    fn set_time(&self, mono: Nanos) {
        self.pool.clock.set(Now { mono, wall: mono });
    }

    fn fire(&self, mono: Nanos) {
        self.set_time(mono);
        self.pool.update(Engine::tick);
    }

    fn alive(&self) -> usize {
        self.factory.created.load(SeqCst) - self.factory.destroyed.load(SeqCst)
    }

    /// Runs `action` while another thread returns `object`.
    fn against_return<R>(&self, object: Pooled<usize>, action: impl FnOnce() -> R) -> R {
        let returner = spawn(move || drop(object));
        let result = action();
        returner.join().unwrap();
        result
    }
}

#[test]
fn return_against_a_new_waiter() {
    for config in [max(1), max(1).lifo(false)] {
        explore(config, |model| {
            assert_eq!(*model.against_return(model.get(), || model.get()), 0);
        });
    }
}

#[test]
fn return_that_displaces_an_object_against_new_waiters() {
    explore_within(Some(3), max(2), |model| {
        let objects = [model.get(), model.get()];
        let returner = spawn(move || drop(objects));
        let both = [model.get(), model.get()];
        assert_eq!(*both[0] + *both[1], 1);
        returner.join().unwrap();
    });
}

#[test]
fn return_in_a_bypass_window_against_the_waiters_turn() {
    explore(max(1), |model| {
        let object = model.get();
        let waiter = model.waiter(NEVER);
        drop(object);
        model.against_return(model.get(), || model.fire(MILLISECOND));
        assert_eq!(model.pool.stats().assigned, 1);
        drop(waiter);
    });
}

#[test]
fn return_against_close() {
    explore(max(1), |model| {
        let refusal = model.against_return(model.get(), || {
            model.pool.update(Engine::close);
            model.pool.try_get(Location::caller())
        });
        assert!(matches!(refusal, Err(PoolError::Closed)));
        assert_eq!(model.alive(), 0);
    });
}

#[test]
fn return_against_resize() {
    explore(max(2), |model| {
        let (_kept, returned) = (model.get(), model.get());
        let resize = || model.pool.update(|engine| engine.resize(1)).unwrap();
        model.against_return(returned, resize);
        assert_eq!(model.alive(), 1);
    });
}

#[test]
fn return_against_shrink() {
    let shrinks: [fn(&Model); 2] = [
        |model| model.pool.update(Engine::shrink),
        |model| model.fire(SECOND),
    ];
    for shrink in shrinks {
        explore(
            max(1).min_evictable_idle_time(Duration::ZERO),
            move |model| {
                model.against_return(model.get(), || shrink(model));
                assert_eq!(model.pool.stats().idle, model.alive());
                drop(model.get());
            },
        );
    }
}

#[test]
fn return_against_retire() {
    explore(max(1), |model| {
        let next = model.against_return(model.get(), || {
            model.pool.update(Engine::retire_all);
            model.get()
        });
        assert_eq!((*next, model.alive()), (1, 1));
    });
}

#[test]
fn hand_off_against_timeout() {
    explore(max(1), |model| {
        let object = model.get();
        let waiter = model.waiter(5 * MILLISECOND);
        model.set_time(2 * MILLISECOND);
        let timer = spawn({
            let model = model.clone();
            move || model.fire(5 * MILLISECOND)
        });
        let answer = model.against_return(object, || block_on(waiter));
        timer.join().unwrap();
        assert_eq!(model.pool.stats().timeouts, u64::from(answer.is_err()));
        drop(answer);
        assert_eq!(*model.get(), 0);
    });
}

#[test]
fn hand_off_against_cancellation() {
    // Before its turn a waiter is only woken, and after it the waiter is assigned the object.
    for age in [0, 2 * MILLISECOND] {
        explore(max(1), move |model| {
            let object = model.get();
            let (quitter, patient) = (model.waiter(NEVER), model.waiter(NEVER));
            model.set_time(age);
            let served = model.against_return(object, || {
                drop(quitter);
                block_on(patient)
            });
            assert_eq!(*served.unwrap(), 0);
        });
    }
}

#[test]
fn reclaim_against_a_late_return() {
    let config = max(1).remove_abandoned(true);
    explore(
        config.remove_abandoned_timeout(Duration::from_secs(1)),
        |model| {
            model.against_return(model.get(), || model.fire(SECOND));
            let stats = model.pool.stats();
            assert_eq!(stats.idle as u64 + stats.destroyed.abandoned, 1);
            assert_eq!((stats.total(), stats.written_off), (model.alive(), 0));
        },
    );
}

#[test]
fn return_against_a_waiter_of_another_key() {
    for config in [max(1), max(1).lifo(false)] {
        loom::model(move || {
            let config = config.clone();
            let run = move || {
                let group = Group::new("keys", 1, environment());
                let keys = [(); 2].map(|()| Model::new(&config, Some(&group)));
                let object = keys[0].against_return(keys[0].get(), || keys[1].get());
                assert_eq!(keys.each_ref().map(Model::alive), [0, 1]);
                drop(object);
                keys.iter().for_each(|key| group.remove(&key.pool));
            };
            spawn(run).join().unwrap();
        });
    }
}
