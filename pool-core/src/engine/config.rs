//! The settings in the form that the engine computes with.

use crate::config::PoolConfig;
use crate::time::{NEVER, Nanos, nanos, nanos_or_never};

/// A checked [`PoolConfig`], with each absent limit as one that is never reached. The fields that
/// the fast path reads come first, so that they share a cache line.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct EngineConfig {
    /// How long an object may be unused and still be lent unchecked.
    pub stale_after: Nanos,
    pub abandoned_after: Nanos,
    pub max_uses: u64,
    pub max_wait: Nanos,
    pub initial_max_active: usize,
    pub min_idle: usize,
    pub initial_size: usize,
    pub max_waiters: usize,
    pub lifo: bool,
    /// Whether an object may go from one borrower to the next without passing the lock.
    pub use_lanes: bool,
    pub test_on_borrow: bool,
    pub test_on_return: bool,
    pub validation_timeout: Nanos,
    pub shrink_period: Nanos,
    pub min_evictable: Nanos,
    pub max_evictable: Nanos,
    pub keep_alive_after: Nanos,
    pub max_lifetime: Nanos,
    pub create_timeout: Nanos,
    pub max_create_tasks: usize,
    pub max_backoff: Nanos,
    pub fail_fast: bool,
    pub remove_abandoned: bool,
    pub stats_period: Nanos,
    /// Whether an overdue job can be stopped: an async one can, a blocking one cannot.
    pub cancellable: bool,
}

impl EngineConfig {
    pub fn new(config: &PoolConfig, cancellable: bool) -> Self {
        let when = |on: bool, duration| if on { nanos(duration) } else { NEVER };
        let tests_idle = config.test_while_idle || config.test_on_borrow;
        let tracks_loans = config.log_abandoned || config.remove_abandoned;
        Self {
            initial_max_active: config.max_active,
            min_idle: config.min_idle,
            initial_size: config.initial_size,
            max_wait: nanos_or_never(config.max_wait),
            max_waiters: config.max_waiters.unwrap_or(usize::MAX),
            lifo: config.lifo,
            use_lanes: config.lifo && !config.test_on_borrow && !config.test_on_return,
            test_on_borrow: config.test_on_borrow,
            test_on_return: config.test_on_return,
            stale_after: when(tests_idle, config.time_between_eviction_runs),
            validation_timeout: nanos(config.validation_timeout),
            shrink_period: nanos(config.time_between_eviction_runs),
            min_evictable: nanos(config.min_evictable_idle_time),
            max_evictable: nanos(config.max_evictable_idle_time),
            keep_alive_after: when(config.keep_alive, config.keep_alive_between_time),
            max_lifetime: nanos_or_never(config.max_lifetime),
            max_uses: config.max_uses.unwrap_or(u64::MAX),
            create_timeout: nanos(config.create_timeout),
            max_create_tasks: config.max_create_tasks,
            max_backoff: nanos(config.time_between_connect_error),
            fail_fast: config.fail_fast,
            abandoned_after: when(tracks_loans, config.remove_abandoned_timeout),
            remove_abandoned: config.remove_abandoned,
            stats_period: nanos_or_never(config.time_between_log_stats),
            cancellable,
        }
    }
}
