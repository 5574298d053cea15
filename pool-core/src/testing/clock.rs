//! Time that moves only when a test says so.

use std::fmt;
use std::time::Duration;

use crate::config::{KeyedPoolConfig, PoolConfig};
use crate::error::PoolError;
use crate::factory::{AsyncPooledObjectFactory, BoxError, PooledObjectFactory};
use crate::pool::{AsyncKeyedPool, AsyncPool, KeyedPool, Pool};
use crate::runtime::{Clock, Environment, Key, Runner, Spawner, block_on};
use crate::time::{Nanos, Now, SECOND, nanos};

/// The wall clock starts at an arbitrary date that leaves room to step back.
const START: Nanos = 1_800_000_000 * SECOND;

/// A clock for pools under test. Their deadlines, evictions and back-offs happen inside
/// [`advance`](Self::advance), on the calling thread. Clones share the time.
///
/// ```
/// # use std::time::Duration;
/// # use pool_core::{Pool, PoolConfig, PooledObjectFactory, testing::ManualClock};
/// # struct Units;
/// # impl PooledObjectFactory for Units {
/// #     type Object = ();
/// #     type Error = std::io::Error;
/// #     fn create(&self) -> std::io::Result<()> { Ok(()) }
/// #     fn validate(&self, _: &mut ()) -> std::io::Result<()> { Ok(()) }
/// # }
/// let clock = ManualClock::new();
/// let pool = clock.pool(Units, PoolConfig::default().initial_size(3))?;
/// clock.advance(Duration::from_secs(30 * 60));
/// assert_eq!(pool.stats().idle, 0);
/// # Ok::<(), pool_core::PoolError>(())
/// ```
#[derive(Clone)]
pub struct ManualClock(Clock);

impl ManualClock {
    /// A clock that stands still.
    pub fn new() -> Self {
        Self(Clock::manual(START))
    }

    /// Makes a pool on this clock, as [`Pool::new`] does.
    pub fn pool<F: PooledObjectFactory>(
        &self,
        factory: F,
        config: PoolConfig,
    ) -> Result<Pool<F>, PoolError> {
        let pool = Pool::new_in(factory, &config, self.environment(Runner::threads()))?;
        block_on(pool.init(&config), Duration::MAX)
    }

    /// Makes a pool on this clock, as [`AsyncPool::with_spawner`] does.
    pub async fn async_pool<F: AsyncPooledObjectFactory>(
        &self,
        factory: F,
        config: PoolConfig,
        spawner: impl Spawner,
    ) -> Result<AsyncPool<F>, PoolError> {
        let environment = self.environment(Runner::Spawner(Box::new(spawner)));
        let pool = AsyncPool::new_in(factory, &config, true, environment)?;
        pool.init(&config).await
    }

    /// Makes a keyed pool on this clock, as [`KeyedPool::new`] does.
    pub fn keyed_pool<K: Key, F: PooledObjectFactory>(
        &self,
        factory: impl Fn(&K) -> Result<F, BoxError> + Send + Sync + 'static,
        config: KeyedPoolConfig<K>,
    ) -> Result<KeyedPool<K, F>, PoolError> {
        KeyedPool::new_in(factory, config, self.environment(Runner::threads()))
    }

    /// Makes a keyed pool on this clock, as [`AsyncKeyedPool::with_spawner`] does.
    pub fn async_keyed_pool<K: Key, F: AsyncPooledObjectFactory>(
        &self,
        factory: impl Fn(&K) -> Result<F, BoxError> + Send + Sync + 'static,
        config: KeyedPoolConfig<K>,
        spawner: impl Spawner,
    ) -> Result<AsyncKeyedPool<K, F>, PoolError> {
        let environment = self.environment(Runner::Spawner(Box::new(spawner)));
        AsyncKeyedPool::new_in(factory, config, true, environment)
    }

    /// How far the clock has been advanced or skipped.
    pub fn elapsed(&self) -> Duration {
        Duration::from_nanos(self.0.mono())
    }

    /// Moves the time on in one jump, and then lets each pool do what has become due.
    pub fn advance(&self, by: Duration) {
        self.skip(by);
        self.0.fire_due_alarms();
    }

    /// Moves the time on without letting the pools notice, as when a process is frozen.
    pub fn skip(&self, by: Duration) {
        let Now { mono, wall } = self.0.now();
        // The end of time means "never" to a pool, so the clock stays well short of it.
        let later = |time: Nanos| time.saturating_add(nanos(by)).min(Nanos::MAX / 2);
        let (mono, wall) = (later(mono), later(wall));
        self.0.set(Now { mono, wall });
    }

    /// Steps only the wall clock forward, as a suspend or a correction does.
    pub fn step_wall_forward(&self, by: Duration) {
        self.step_wall(|wall| wall.saturating_add(nanos(by)).min(Nanos::MAX / 2));
    }

    /// Steps only the wall clock back.
    pub fn step_wall_back(&self, by: Duration) {
        self.step_wall(|wall| wall.saturating_sub(nanos(by)));
    }

    fn step_wall(&self, step: impl FnOnce(Nanos) -> Nanos) {
        let Now { mono, wall } = self.0.now();
        let wall = step(wall);
        self.0.set(Now { mono, wall });
    }

    /// The seed is fixed and there is one lane, so that nothing depends on chance or on the thread.
    pub(super) fn environment(&self, runner: Runner) -> Environment {
        Environment {
            runner: runner.into(),
            clock: self.0.clone(),
            seed: 0,
            lanes: 1,
        }
    }
}

impl Default for ManualClock {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for ManualClock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ManualClock").field(&self.elapsed()).finish()
    }
}
