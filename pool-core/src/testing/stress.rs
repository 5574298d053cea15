//! Real threads and tasks, random faults and the ledger. `STRESS_SECONDS` and `STRESS_SEED` make a
//! longer or a different run. The seed fixes the settings and each worker's choices, but not the
//! schedule.

use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, LazyLock};
use std::task::Poll;
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{Config, RngSeed, TestRunner};
use tokio::runtime::{Builder, Runtime};

use super::clients::drop_in_a_panic;
use super::clock::ManualClock;
use super::faults::{Fault, Faults, Faulty, Method};
use super::ledger::{Audited, Ledger, Tagged};
use super::strategies::configs;
use crate::config::PoolConfig;
use crate::factory::{BlockingAdapter, Condition, PooledObjectFactory};
use crate::pool::AsyncPool;
use crate::runtime::{Environment, Pooled, Runner, block_on};
use crate::stats::PoolStats;

const ROUND: Duration = Duration::from_millis(250);
const LARGEST_CAP: usize = 5;

/// An object is its own dirty flag.
struct Flags;

impl PooledObjectFactory for Flags {
    type Object = bool;
    type Error = Infallible;

    fn create(&self) -> Result<bool, Infallible> {
        Ok(false)
    }

    fn validate(&self, _: &mut bool) -> Result<(), Infallible> {
        Ok(())
    }

    fn passivate(&self, is_dirty: &mut bool) -> Result<Condition, Infallible> {
        Ok(match is_dirty {
            true => Condition::NeedsReset,
            false => Condition::Ready,
        })
    }

    fn reset(&self, is_dirty: &mut bool) -> Result<Condition, Infallible> {
        *is_dirty = false;
        Ok(Condition::Ready)
    }
}

/// Faults inside `BlockingAdapter` hang a thread, and those outside it hang a future.
type StressFactory = Audited<Faulty<BlockingAdapter<Faulty<Flags>>>>;

struct Round {
    pool: AsyncPool<StressFactory>,
    ledger: Ledger,
    faults: Faults,
    /// How many calls of `retire_all` have returned.
    retirements: AtomicU64,
    is_over: AtomicBool,
}

impl Round {
    fn new(config: &PoolConfig, is_async: bool) -> Self {
        let (of_threads, of_futures) = (Faults::new(), Faults::new());
        let ledger = Ledger::new(ManualClock::new(), Duration::MAX, Default::default());
        let factory = ledger.wrap(of_futures.wrap(BlockingAdapter(of_threads.wrap(Flags))));
        let (runner, faults) = match is_async {
            true => (Runner::tokio(), of_futures),
            false => (Runner::threads(), of_threads),
        };
        let pool = AsyncPool::new_in(factory, config, is_async, Environment::new(runner));
        Self {
            pool: pool.unwrap(),
            ledger,
            faults,
            retirements: 0.into(),
            is_over: false.into(),
        }
    }

    async fn borrower(&self, mut rng: Rng) {
        while !self.is_over.load(SeqCst) {
            let retirements = self.retirements.load(SeqCst);
            let timeout = Duration::from_micros(rng.u64(..20_000));
            let mut loan = match rng.u8(..20) {
                0 => self.pool.try_get().unwrap(),
                1 => {
                    let mut borrow = self.pool.get();
                    let first = poll_fn(|cx| Poll::Ready(Pin::new(&mut borrow).poll(cx))).await;
                    tokio::task::yield_now().await;
                    match first {
                        Poll::Ready(answer) => answer.ok(),
                        Poll::Pending => None,
                    }
                }
                _ => self.pool.get_timeout(timeout).await.ok(),
            };
            if let Some(loan) = &mut loan {
                self.ledger.state().lend(loan.id, retirements);
                assert!(!loan.object, "a dirty object was lent");
                loan.object = rng.u8(..20) == 0;
            }
            if rng.bool() {
                tokio::task::yield_now().await;
            }
            if let Some(loan) = loan {
                self.end(loan, &mut rng);
            }
        }
    }

    fn end(&self, loan: Pooled<Tagged<bool>>, rng: &mut Rng) {
        let (unusable, end): (_, fn(_)) = match rng.u16(..500) {
            0 => (Some("it had been discarded"), Pooled::discard),
            1 => (Some("its borrower had panicked"), drop_in_a_panic),
            2 => {
                self.ledger.state().detach(loan.id);
                Pooled::detach(loan);
                return;
            }
            _ => (None, drop),
        };
        (self.ledger.state()).give_back(loan.id, Duration::ZERO, unusable);
        end(loan);
    }

    fn disturb(&self, rng: &mut Rng) {
        use Fault::{Fail, FailFatally, FailPermanently, Hang, Panic};
        use Method::{Activate, Create, Destroy, Passivate, Reset, Validate};
        match rng.u8(..40) {
            0..8 => {
                let method = rng.choice([Create, Validate, Reset, Destroy, Activate, Passivate]);
                let fault = rng.choice([Fail, FailFatally, FailPermanently, Panic, Hang]);
                self.faults.once(method.unwrap(), fault.unwrap());
            }
            8 | 9 => self.faults.release(),
            10 => self.pool.resize(rng.usize(1..=LARGEST_CAP)).unwrap(),
            11 => self.pool.shrink(),
            12 => {
                // The ledger counts the retirement first, so it never blames the pool for a race.
                let retirements = self.ledger.state().retirements + 1;
                self.ledger.state().retirements = retirements;
                self.pool.retire_all();
                self.retirements.store(retirements, SeqCst);
            }
            _ => {}
        }
        let stats = self.pool.stats();
        assert!(stats.total() <= LARGEST_CAP, "{stats}");
        assert!(stats.written_off <= 8, "{stats}");
        let state = self.ledger.state();
        assert!(state.alive() + state.creating <= LARGEST_CAP + 8);
    }

    fn finish(&self, config: &PoolConfig) -> PoolStats {
        self.faults.heal();
        self.faults.release();
        let (start, capacity) = (Instant::now(), self.pool.stats().max_active);
        assert_eq!(self.pool.stats().waiting, 0);
        let mut loans = Vec::new();
        while loans.len() < capacity {
            assert!(start.elapsed().as_secs() < 30, "{}", self.pool.stats());
            let borrow = self.pool.get_timeout(config.create_timeout);
            loans.extend(RUNTIME.block_on(borrow));
        }
        let extra = loans.len() as u64;
        drop(loans);
        let closed = self.pool.close_gracefully(Duration::from_secs(30));
        RUNTIME.block_on(closed).unwrap();

        let (stats, state) = (self.pool.stats(), self.ledger.state());
        assert_eq!((&state.violation, state.alive()), (&None, 0));
        assert_eq!(stats.created, state.objects.len() as u64);
        assert_eq!(stats.destroyed.total(), state.destroyed);
        assert_eq!([stats.borrows, stats.returns], [state.borrows + extra; 2]);
        stats
    }
}

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(2).build().unwrap()
});

/// The kit's settings with their times shortened, so that all of them pass within a round.
fn settings(seed: u64) -> PoolConfig {
    let mut runner = TestRunner::new(Config {
        rng_seed: RngSeed::Fixed(seed),
        ..Config::default()
    });
    let config = configs().new_tree(&mut runner).unwrap().current();
    let millis = Duration::from_millis;
    let (idle, lifetime) = (config.min_evictable_idle_time, config.max_lifetime);
    config
        .time_between_eviction_runs(millis(3))
        .time_between_connect_error(millis(2))
        .keep_alive_between_time(millis(4))
        .min_evictable_idle_time(idle / 1_000)
        .max_lifetime(lifetime.map(|lifetime| lifetime / 500))
        .validation_timeout(millis(10))
        .create_timeout(millis(15))
        .remove_abandoned_timeout(millis(2))
}

fn run_round(seed: u64) -> PoolStats {
    let (config, mut rng) = (settings(seed), Rng::with_seed(seed));
    let round = Arc::new(Round::new(&config, seed % 2 == 1));
    let _inside = RUNTIME.enter();
    let mut borrower = || {
        let (round, rng) = (Arc::clone(&round), rng.fork());
        async move { round.borrower(rng).await }
    };
    // From nearly no contention, where the lanes do the work, to a long queue.
    let count = 1 + (seed / 2 % 4) as usize;
    let tasks: Vec<_> = (0..count * count)
        .map(|_| RUNTIME.spawn(borrower()))
        .collect();
    let on_a_thread = |borrower| thread::spawn(|| block_on(borrower, Duration::MAX));
    let threads: Vec<_> = (0..count).map(|_| on_a_thread(borrower())).collect();

    let start = Instant::now();
    while start.elapsed() < ROUND {
        round.disturb(&mut rng);
        thread::sleep(Duration::from_micros(500));
    }
    round.is_over.store(true, SeqCst);
    for thread in threads {
        thread.join().unwrap();
    }
    for task in tasks {
        RUNTIME.block_on(task).unwrap();
    }
    round.finish(&config)
}

#[test]
fn the_invariants_hold_under_real_concurrency() {
    let setting = |name, default| std::env::var(name).map_or(default, |v| v.parse().unwrap());
    let (first, rounds) = (setting("STRESS_SEED", 0), 4 * setting("STRESS_SECONDS", 4));
    let run = |seed| {
        println!("seed {seed}");
        run_round(seed)
    };
    let stats: Vec<_> = (first..first + rounds).map(run).collect();
    let sum = |of: fn(&PoolStats) -> u64| stats.iter().map(of).sum::<u64>();
    let (borrows, timeouts) = (sum(|s| s.borrows), sum(|s| s.timeouts));
    let (overdue, fatal) = (sum(|s| s.overdue_calls), sum(|s| s.fatal_errors));
    let (created, abandoned) = (sum(|s| s.created), sum(|s| s.abandoned));
    println!("{rounds} pools: {borrows} borrows, {timeouts} timeouts, {created} objects,");
    println!("{overdue} overdue calls, {fatal} fatal errors, {abandoned} abandoned loans");
    assert!(borrows > 0 && created > 0);
}
