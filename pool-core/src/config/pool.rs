//! The settings and the rules that they must keep.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::duration;
use crate::error::PoolError;

/// The most objects that a pool will open ahead of demand.
const MAX_EAGER: usize = 1 << 20;

/// Declares each setting's field, default, setter and documentation in one place.
macro_rules! settings {
    ($(
        $(#[doc = $doc:literal])+
        $(#[serde($($serde:tt)+)])?
        $name:ident: $type:ty = $default:expr, from $argument:ty;
    )+) => {
        /// A pool's settings, under Druid's names.
        ///
        /// Each setting is a field to read and a method to set. A pool checks them when it is made.
        ///
        /// ```
        /// # use std::time::Duration;
        /// # use pool_core::PoolConfig;
        /// let config = PoolConfig::default()
        ///     .max_active(20)
        ///     .max_lifetime(Duration::from_secs(1800))
        ///     .max_wait(None);
        /// assert_eq!(config.max_active, 20);
        /// ```
        ///
        /// With serde, a duration is text with a unit (`"30s"`, `"1h 30min"`), an optional one may
        /// be `"none"`, a missing key keeps its default and an unknown key is refused.
        #[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        #[non_exhaustive]
        pub struct PoolConfig {$(
            $(#[doc = $doc])+
            $(#[serde($($serde)+)])?
            pub $name: $type,
        )+}

        impl Default for PoolConfig {
            fn default() -> Self {
                Self { $($name: $default),+ }
            }
        }

        impl PoolConfig {$(
            $(#[doc = $doc])+
            #[must_use]
            pub fn $name(mut self, value: $argument) -> Self {
                self.$name = value.into();
                self
            }
        )+}

        #[cfg(feature = "testing")]
        impl PoolConfig {
            /// The settings that are not at their defaults, as text.
            pub(crate) fn changes(&self) -> Vec<String> {
                let (default, mut changes) = (Self::default(), Vec::new());
                $(if self.$name != default.$name {
                    changes.push(format!("{} = {:?}", stringify!($name), self.$name));
                })+
                changes
            }
        }
    };
}

settings! {
    /// The name in logs, errors and statistics. Default: empty, which gives `pool-1`, `pool-2`...
    name: String = String::new(), from impl Into<String>;

    /// The cap on all objects, in whatever state. Default: 8.
    max_active: usize = 8, from usize;

    /// Eviction leaves this many idle, and a pool in use is refilled to this many in total.
    /// Default: 0.
    min_idle: usize = 0, from usize;

    /// How many objects to create when the pool is made. Default: 0, so nothing opens before the
    /// first borrow.
    initial_size: usize = 0, from usize;

    /// Create the initial objects in the background, retrying until it works. Default: false, so
    /// the constructor waits for them and reports a failure.
    async_init: bool = false, from bool;

    /// One deadline for a whole borrow. `None` waits for ever and zero lends only a ready object,
    /// as `try_get` does. Default: 30 s.
    #[serde(with = "duration::optional")]
    max_wait: Option<Duration> = Some(Duration::from_secs(30)), from impl Into<Option<Duration>>;

    /// More waiters than this are refused at once. Default: none.
    max_waiters: Option<usize> = None, from impl Into<Option<usize>>;

    /// Lend the most recently used object; false lends the longest idle. Default: true.
    lifo: bool = true, from bool;

    /// Validate before every borrow. Default: false.
    test_on_borrow: bool = false, from bool;

    /// Validate after every return, in the background. Default: false.
    test_on_return: bool = false, from bool;

    /// Validate before a borrow if the object has been unused for `time_between_eviction_runs`.
    /// Default: true.
    test_while_idle: bool = true, from bool;

    /// The limit on each validate, reset and destroy. Default: 2 s.
    #[serde(with = "duration")]
    validation_timeout: Duration = Duration::from_secs(2), from Duration;

    /// The period of eviction, keep-alive and the check for abandoned loans. Default: 1 s.
    #[serde(with = "duration")]
    time_between_eviction_runs: Duration = Duration::from_secs(1), from Duration;

    /// Idle objects beyond `min_idle` are destroyed at this age, oldest first. Default: 30 min.
    #[serde(with = "duration")]
    min_evictable_idle_time: Duration = Duration::from_secs(30 * 60), from Duration;

    /// Any idle object is destroyed past this age. Default: 7 h.
    #[serde(with = "duration")]
    max_evictable_idle_time: Duration = Duration::from_secs(7 * 60 * 60), from Duration;

    /// Validate idle objects in the background. Default: false.
    keep_alive: bool = false, from bool;

    /// How long an idle object goes between keep-alive checks. Default: 2 min.
    #[serde(with = "duration")]
    keep_alive_between_time: Duration = Duration::from_secs(2 * 60), from Duration;

    /// No object is lent past this age, except that a new one may be lent once. Each lifetime is up
    /// to 10% shorter, so that objects made together do not expire together. Default: none.
    #[serde(with = "duration::optional")]
    max_lifetime: Option<Duration> = None, from impl Into<Option<Duration>>;

    /// An object is destroyed after this many loans. Default: none.
    max_uses: Option<u64> = None, from impl Into<Option<u64>>;

    /// A create that takes longer counts as failed, and its slot is written off. Default: 10 s.
    #[serde(with = "duration")]
    create_timeout: Duration = Duration::from_secs(10), from Duration;

    /// The most creates in flight at once. Default: 3.
    max_create_tasks: usize = 3, from usize;

    /// The longest pause between failed creates. The pause doubles from 10 ms, with jitter.
    /// Default: 500 ms.
    #[serde(with = "duration")]
    time_between_connect_error: Duration = Duration::from_millis(500), from Duration;

    /// While creates keep failing, a borrow that would wait gets the create error at once.
    /// Default: false.
    fail_fast: bool = false, from bool;

    /// Log each loan that lasts `remove_abandoned_timeout`, once, with its call site.
    /// Default: false.
    log_abandoned: bool = false, from bool;

    /// Also reclaim such a loan: free its slot, interrupt the object if the factory can, and
    /// destroy it when it comes back. A loan that is [busy](crate::Interrupt::is_busy) is neither
    /// reported nor reclaimed until it stops. Default: false.
    remove_abandoned: bool = false, from bool;

    /// The age at which a loan counts as abandoned. Default: 5 min.
    #[serde(with = "duration")]
    remove_abandoned_timeout: Duration = Duration::from_secs(5 * 60), from Duration;

    /// The period of the statistics log line. Default: none.
    #[serde(with = "duration::optional")]
    time_between_log_stats: Option<Duration> = None, from impl Into<Option<Duration>>;
}

impl PoolConfig {
    /// Checks the settings, as making a pool does.
    ///
    /// # Errors
    ///
    /// [`PoolError::Config`], naming the first setting that breaks a rule, and the rule.
    pub fn check(&self) -> Result<(), PoolError> {
        check_not_zero("max_active", self.max_active == 0)?;
        check_not_zero("max_create_tasks", self.max_create_tasks == 0)?;
        check_not_zero("max_uses", self.max_uses == Some(0))?;
        check_not_zero("max_lifetime", self.max_lifetime == Some(Duration::ZERO))?;

        let cap = self.max_active;
        for (setting, size) in [
            ("min_idle", self.min_idle),
            ("initial_size", self.initial_size),
        ] {
            require(setting, size <= cap, || {
                format!("must not exceed max_active ({cap}), but is {size}")
            })?;
            check_eager(setting, size)?;
        }

        let eviction = self.time_between_eviction_runs;
        let connect_error = self.time_between_connect_error;
        let log_stats = self.time_between_log_stats.unwrap_or(Duration::MAX);
        // A period under a millisecond would keep the pool's threads spinning.
        for (setting, period) in [
            ("validation_timeout", self.validation_timeout),
            ("time_between_eviction_runs", eviction),
            ("create_timeout", self.create_timeout),
            ("time_between_connect_error", connect_error),
            ("remove_abandoned_timeout", self.remove_abandoned_timeout),
            ("time_between_log_stats", log_stats),
        ] {
            require(setting, period >= Duration::from_millis(1), || {
                format!("must be at least 1ms, but is {period:?}")
            })?;
        }

        let (min, max) = (self.min_evictable_idle_time, self.max_evictable_idle_time);
        require("max_evictable_idle_time", max >= min, || {
            format!("must be at least min_evictable_idle_time ({min:?}), but is {max:?}")
        })?;

        let gap = self.keep_alive_between_time;
        let is_long_enough = !self.keep_alive || gap > eviction;
        require("keep_alive_between_time", is_long_enough, || {
            format!("must exceed time_between_eviction_runs ({eviction:?}), but is {gap:?}")
        })
    }
}

pub(crate) fn check_not_zero(setting: &'static str, is_zero: bool) -> Result<(), PoolError> {
    require(setting, !is_zero, || "must be greater than zero".into())
}

pub(crate) fn check_eager(setting: &'static str, size: usize) -> Result<(), PoolError> {
    require(setting, size <= MAX_EAGER, || {
        format!("must not exceed {MAX_EAGER}, but is {size}")
    })
}

fn require(
    setting: &'static str,
    holds: bool,
    rule: impl FnOnce() -> String,
) -> Result<(), PoolError> {
    if holds {
        return Ok(());
    }
    let rule = rule();
    Err(PoolError::Config { setting, rule })
}
