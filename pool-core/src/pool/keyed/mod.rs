//! The handles of keyed pools.

mod asynchronous;
mod blocking;

pub use asynchronous::AsyncKeyedPool;
pub use blocking::KeyedPool;

/// The methods that never wait, and so are the same on both keyed pools.
macro_rules! common_methods {
    () => {
        /// Borrows an object for this key if one is ready now, as
        /// [`Pool::try_get`](crate::Pool::try_get) does.
        ///
        /// # Errors
        ///
        /// [`PoolError::Key`], [`PoolError::Config`], [`PoolError::Closed`] and
        /// [`PoolError::Forked`].
        #[track_caller]
        pub fn try_get<Q>(&self, key: &Q) -> Result<Option<Pooled<F::Object>>, PoolError>
        where
            K: Borrow<Q>,
            Q: Hash + Eq + ToOwned<Owned: Into<K>> + ?Sized,
        {
            self.directory
                .find_or_open(key)?
                .try_get(Location::caller())
        }

        /// The statistics of all keys together, forgotten ones too.
        ///
        /// `max_active` is `max_total`, each peak is the highest of any one key, and
        /// `last_create_error` is that of a key whose creates are failing now.
        pub fn stats(&self) -> crate::PoolStats {
            self.directory.stats()
        }

        /// The statistics of one key, unless it is unknown or forgotten.
        pub fn key_stats<Q>(&self, key: &Q) -> Option<crate::PoolStats>
        where
            K: Borrow<Q>,
            Q: Hash + Eq + ?Sized,
        {
            Some(self.directory.find(key)?.stats())
        }

        /// The keys that have been borrowed for and not forgotten, in no order.
        pub fn keys(&self) -> Vec<K> {
            self.directory.keys()
        }

        /// The current loans with their keys and call sites, the longest held first.
        pub fn loans(&self) -> Vec<(K, crate::Loan)> {
            let mut loans = (self.directory).list(|key| key.update(|engine| engine.loans()));
            loans.sort_by_key(|(_, loan)| std::cmp::Reverse(loan.held));
            loans
        }

        /// The idle objects with their keys, the longest idle first.
        pub fn idle_objects(&self) -> Vec<(K, crate::IdleObject)> {
            let mut idle = self
                .directory
                .list(|key| key.update(crate::engine::Engine::idle_objects));
            idle.sort_by_key(|(_, object)| std::cmp::Reverse(object.idle));
            idle
        }

        /// Destroys this key's idle objects. Lent ones are not affected.
        pub fn clear<Q>(&self, key: &Q)
        where
            K: Borrow<Q>,
            Q: Hash + Eq + ?Sized,
        {
            if let Some(member) = self.directory.find(key) {
                member.update(|engine| engine.shrink_to(0));
            }
        }

        /// Replaces every object of this key, for example after its server has failed over. Idle
        /// ones are destroyed now. Lent ones stay usable, and are destroyed when they return.
        pub fn retire<Q>(&self, key: &Q)
        where
            K: Borrow<Q>,
            Q: Hash + Eq + ?Sized,
        {
            if let Some(member) = self.directory.find(key) {
                member.update(crate::engine::Engine::retire_all);
            }
        }

        /// Destroys each key's idle objects beyond its `min_idle`.
        pub fn shrink(&self) {
            for member in self.directory.members() {
                member.update(crate::engine::Engine::shrink);
            }
        }

        /// [Retires](Self::retire) every key.
        pub fn retire_all(&self) {
            for member in self.directory.members() {
                member.update(crate::engine::Engine::retire_all);
            }
        }
    };
}

/// `Debug` shows no key, since one may be a secret.
macro_rules! common_traits {
    ($pool:ident, $factory:ident) => {
        impl<K, F: $factory> std::fmt::Debug for $pool<K, F> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($pool))
                    .field("name", &self.directory.name())
                    .finish_non_exhaustive()
            }
        }

        impl<K, F: $factory> std::panic::UnwindSafe for $pool<K, F> {}
        impl<K, F: $factory> std::panic::RefUnwindSafe for $pool<K, F> {}
    };
}

use {common_methods, common_traits};
