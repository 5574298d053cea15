//! The blocking pool on real threads. Time is manual wherever a test depends on it.

use std::cell::RefCell;
use std::convert::Infallible;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Wake, Waker};
use std::thread;
use std::time::{Duration, Instant};

use pool_core::testing::{Fault, Faults, ManualClock, Method};
use pool_core::{
    Borrow, Condition, FnFactory, Interrupter, Pool, PoolConfig, PoolError, Pooled,
    PooledObjectFactory,
};

/// Counts the objects that exist.
#[derive(Clone, Default)]
struct Census(Arc<AtomicUsize>);

impl PooledObjectFactory for Census {
    type Object = ();
    type Error = Infallible;

    fn create(&self) -> Result<(), Infallible> {
        self.0.fetch_add(1, SeqCst);
        Ok(())
    }

    fn validate(&self, (): &mut ()) -> Result<(), Infallible> {
        Ok(())
    }

    fn destroy(&self, (): ()) {
        self.0.fetch_sub(1, SeqCst);
    }
}

fn max(max_active: usize) -> PoolConfig {
    PoolConfig::default().max_active(max_active)
}

/// Waits for another thread to get somewhere.
#[track_caller]
fn until(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed().as_secs() < 30, "it never happened");
        thread::yield_now();
    }
}

#[test]
fn the_public_types_go_where_users_need_them() {
    fn shared<T: Send + Sync + Clone + UnwindSafe + RefUnwindSafe + 'static>() {}
    fn sendable<T: Send + 'static>() {}
    fn error<T: std::error::Error + Clone + Send + Sync + 'static>() {}
    shared::<Pool<FnFactory<RefCell<u8>>>>();
    sendable::<(Pooled<RefCell<u8>>, Borrow<'static, RefCell<u8>>)>();
    error::<PoolError>();
}

#[test]
fn a_closure_makes_a_pool() {
    let pool = Pool::from_fn(Vec::new, max(1)).unwrap();
    pool.get().unwrap().push(7);
    assert_eq!(*pool.get().unwrap(), [7]);
    assert_eq!(pool.fill(5).unwrap(), 0);
}

#[test]
fn the_real_clock_times_out_threads_and_tasks() {
    let limit = Duration::from_millis(20);
    let pool = Pool::new(Census::default(), max(1).initial_size(1).max_wait(limit)).unwrap();
    let (_held, line) = (pool.get_timeout(Duration::MAX).unwrap(), line!());
    for error in [pool.get(), smol::block_on(pool.get_async())].map(Result::unwrap_err) {
        let PoolError::Exhausted { waited, usage, .. } = error else {
            panic!("{error}");
        };
        assert!(waited >= limit);
        assert_eq!(usage.holders[0].site.line(), line);
    }
    let error = pool.close_gracefully(limit).unwrap_err();
    assert!(matches!(error, PoolError::CloseTimedOut { .. }));
}

#[test]
fn threads_and_tasks_share_one_queue() {
    let pool = ManualClock::new().pool(Census::default(), max(1)).unwrap();
    let (held, served) = (pool.get().unwrap(), AtomicUsize::new(0));
    thread::scope(|scope| {
        for place in 0..6 {
            let (pool, served) = (&pool, &served);
            scope.spawn(move || {
                let object = match place % 2 {
                    0 => pool.get(),
                    _ => smol::block_on(pool.get_async()),
                };
                assert_eq!(served.fetch_add(1, SeqCst), place);
                Pooled::discard(object.unwrap());
            });
            until(|| pool.stats().waiting == place + 1);
        }
        drop(held);
    });
}

#[test]
fn a_borrow_ends_by_its_deadline_while_a_call_blocks_its_thread() {
    let (clock, faults) = (ManualClock::new(), Faults::new());
    let config = max(5).initial_size(5);
    let pool = clock.pool(faults.wrap(Census::default()), config).unwrap();
    faults.always(Method::Validate, Fault::Hang);
    clock.advance(Duration::from_secs(5));

    let borrow = |timeout, step| {
        thread::scope(|scope| {
            let borrower = scope.spawn(|| pool.get_timeout(timeout).map(drop));
            until(|| pool.stats().waiting == 1);
            clock.advance(step);
            borrower.join().unwrap()
        })
    };
    let short = Duration::from_millis(150);
    assert!(matches!(
        borrow(short, short),
        Err(PoolError::Stalled { .. })
    ));
    borrow(Duration::from_secs(3), Duration::from_secs(2)).unwrap();

    faults.heal();
    faults.release();
    pool.close_gracefully(Duration::MAX).unwrap();
}

#[test]
fn the_workers_survive_panics_in_every_method() {
    let (faults, census) = (Faults::new(), Census::default());
    let pool = Pool::new(faults.wrap(census.clone()), max(1).test_on_return(true)).unwrap();
    use Method::{Activate, Create, Destroy, Passivate, Validate};
    for method in [Create, Activate, Passivate, Validate, Destroy] {
        faults.once(method, Fault::Panic);
    }
    (0..5).for_each(|_| drop(pool.get().unwrap()));
    pool.close_gracefully(Duration::MAX).unwrap();
    assert_eq!((pool.stats().created, census.0.load(SeqCst)), (4, 0));
}

#[test]
fn closing_or_dropping_the_last_handle_waits_for_the_idle_objects_to_be_destroyed() {
    for closes in [true, false] {
        let census = Census::default();
        let config = max(50).initial_size(50).validation_timeout(Duration::MAX);
        let pool = Pool::new(census.clone(), config).unwrap();
        let held = pool.get().unwrap();
        match closes {
            true => pool.close(),
            false => drop(pool),
        }
        assert_eq!(census.0.load(SeqCst), 1);
        drop(held);
        until(|| census.0.load(SeqCst) == 0);
    }
}

#[test]
fn dropping_the_pool_waits_for_no_create_and_gives_up_on_a_destroy_that_hangs() {
    for (method, timeout) in [
        (Method::Create, Duration::MAX),
        (Method::Destroy, Duration::from_millis(20)),
    ] {
        let (faults, census) = (Faults::new(), Census::default());
        let config = max(2).initial_size(1).validation_timeout(timeout);
        let config = config.create_timeout(Duration::MAX).test_while_idle(false);
        let pool = Pool::new(faults.wrap(census.clone()), config).unwrap();
        faults.always(method, Fault::Hang);
        drop([pool.try_get(), pool.try_get()]);
        drop(pool);
        faults.heal();
        faults.release();
        until(|| Arc::strong_count(&census.0) == 1);
        assert_eq!(census.0.load(SeqCst), 0);
    }
}

#[test]
fn light_traffic_over_many_threads_uses_one_object() {
    let next = AtomicUsize::new(0);
    let pool = Pool::from_fn(move || next.fetch_add(1, SeqCst), max(8).initial_size(8)).unwrap();
    let first = *pool.get().unwrap();
    for _ in 0..40 {
        let borrowed = thread::scope(|scope| scope.spawn(|| *pool.get().unwrap()).join());
        assert_eq!(borrowed.unwrap(), first);
    }
}

#[test]
fn a_thread_may_use_many_pools_in_turn_and_return_objects_as_it_ends() {
    thread_local!(static HELD: RefCell<Vec<Pooled<u8>>> = const { RefCell::new(Vec::new()) });
    let pool = |n| Pool::from_fn(move || n, max(1)).unwrap();
    let pools: Vec<_> = (0..20).map(pool).collect();
    let for_thread = pools.clone();
    let user = thread::spawn(move || {
        HELD.with_borrow(|_| ());
        for (n, pool) in (0..).zip(&for_thread).chain((0..).zip(&for_thread)) {
            assert_eq!(*pool.get().unwrap(), n);
        }
        HELD.set(for_thread.iter().map(|pool| pool.get().unwrap()).collect());
    });
    user.join().unwrap();
    assert!(pools.iter().all(|pool| pool.stats().idle == 1));
}

/// Takes the pool's lock from everything that the pool calls or drops, which would deadlock if the
/// pool held it.
#[derive(Clone, Default)]
struct Nosy(Arc<OnceLock<Pool<Nosy>>>);

impl Nosy {
    fn look<T>(&self, result: T) -> T {
        if let Some(pool) = self.0.get() {
            pool.resize(1).ok();
        }
        result
    }
}

impl Drop for Nosy {
    fn drop(&mut self) {
        self.look(());
    }
}

impl Wake for Nosy {
    fn wake(self: Arc<Self>) {
        self.look(());
        std::panic::resume_unwind(Box::new("and this waker panics too"));
    }
}

impl PooledObjectFactory for Nosy {
    type Object = Nosy;
    type Error = Infallible;

    fn create(&self) -> Result<Nosy, Infallible> {
        self.look(Ok(self.clone()))
    }

    fn validate(&self, _: &mut Nosy) -> Result<(), Infallible> {
        self.look(Ok(()))
    }

    fn activate(&self, _: &mut Nosy) -> Result<(), Infallible> {
        self.look(Ok(()))
    }

    fn passivate(&self, _: &mut Nosy) -> Result<Condition, Infallible> {
        self.look(Ok(Condition::NeedsReset))
    }

    fn reset(&self, _: &mut Nosy) -> Result<Condition, Infallible> {
        self.look(Ok(Condition::Ready))
    }

    fn interrupter(&self, object: &Nosy) -> Option<Interrupter> {
        let object = object.clone();
        Some(Box::new(move || object.look(())))
    }
}

#[test]
fn no_factory_call_waker_or_destructor_runs_under_the_lock() {
    let nosy = Nosy::default();
    let config = max(1).test_on_borrow(true);
    let pool = nosy
        .0
        .get_or_init(|| Pool::new(nosy.clone(), config).unwrap());
    for end in [drop, Pooled::discard, |guard| drop(Pooled::detach(guard))] {
        let held = pool.get().unwrap();
        let mut borrows = [(); 2].map(|()| Box::pin(pool.get_async()));
        for place in [0, 0, 1] {
            let waker = Waker::from(Arc::new(nosy.clone()));
            let poll = borrows[place]
                .as_mut()
                .poll(&mut Context::from_waker(&waker));
            assert!(poll.is_pending());
        }
        end(held);
        until(|| pool.stats().assigned == 1);
        let [first, second] = borrows;
        drop((second, first));
    }
    pool.close_gracefully(Duration::MAX).unwrap();
}
