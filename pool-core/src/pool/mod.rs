//! The public handles: thin types over one shared engine.

mod asynchronous;
mod blocking;
mod keyed;

pub use asynchronous::AsyncPool;
pub use blocking::Pool;
pub use keyed::{AsyncKeyedPool, KeyedPool};

/// The methods that never wait, and so are the same on both pools.
macro_rules! common_methods {
    () => {
        /// Borrows an object that is ready now, without waiting.
        ///
        /// If there is none, the pool starts to create or validate one. With `test_while_idle`,
        /// that one is ready only for `time_between_eviction_runs`, so call again within that time.
        ///
        /// # Errors
        ///
        /// [`PoolError::Closed`] and [`PoolError::Forked`].
        #[track_caller]
        pub fn try_get(&self) -> Result<Option<crate::Pooled<F::Object>>, PoolError> {
            self.inner.try_get(Location::caller())
        }

        /// The pool's gauges, peaks, counters and histograms.
        pub fn stats(&self) -> crate::PoolStats {
            self.inner.stats()
        }

        /// The current loans with their call sites, the longest held first.
        pub fn loans(&self) -> Vec<crate::Loan> {
            let loans = self.inner.try_update(|engine| engine.loans());
            loans.unwrap_or_default()
        }

        /// The idle objects, the longest idle first.
        pub fn idle_objects(&self) -> Vec<crate::IdleObject> {
            let idle = self.inner.try_update(crate::engine::Engine::idle_objects);
            idle.unwrap_or_default()
        }

        /// Changes `max_active`. Idle objects over the new cap are destroyed now, and lent ones
        /// when they return. The cap also limits `min_idle`.
        ///
        /// # Errors
        ///
        /// [`PoolError::Config`] for zero, and [`PoolError::Closed`].
        pub fn resize(&self, max_active: usize) -> Result<(), PoolError> {
            self.inner.try_update(|engine| engine.resize(max_active))?
        }

        /// Destroys the idle objects beyond `min_idle`, oldest first, whatever their age.
        pub fn shrink(&self) {
            self.inner.try_update(crate::engine::Engine::shrink).ok();
        }

        /// Replaces every object, for example after a failover. Idle ones are destroyed now. Lent
        /// ones stay usable, and are destroyed when they return.
        pub fn retire_all(&self) {
            self.inner
                .try_update(crate::engine::Engine::retire_all)
                .ok();
        }
    };
}

/// `Clone` and `Debug` that ask nothing of the factory, whose own `Debug` may print a password.
macro_rules! common_traits {
    ($pool:ident, $factory:ident) => {
        impl<F: $factory> Clone for $pool<F> {
            fn clone(&self) -> Self {
                Self {
                    inner: Arc::clone(&self.inner),
                    owner: Arc::clone(&self.owner),
                }
            }
        }

        impl<F: $factory> std::fmt::Debug for $pool<F> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($pool))
                    .field("name", &self.inner.name())
                    .finish_non_exhaustive()
            }
        }

        // A panic leaves the pool sound, and an object that it touched is not lent again.
        impl<F: $factory> std::panic::UnwindSafe for $pool<F> {}
        impl<F: $factory> std::panic::RefUnwindSafe for $pool<F> {}
    };
}

use {common_methods, common_traits};
