//! The settings of a keyed pool.

use std::fmt;
use std::sync::Arc;

use super::pool::{PoolConfig, check_not_zero};
use crate::error::PoolError;

type Adjust<K> = dyn Fn(&K, PoolConfig) -> PoolConfig + Send + Sync;

/// The settings of a [`KeyedPool`](crate::KeyedPool) or an
/// [`AsyncKeyedPool`](crate::AsyncKeyedPool): a cap over all keys, and a [`PoolConfig`] for each.
///
/// ```
/// # use pool_core::{KeyedPoolConfig, PoolConfig};
/// let config = KeyedPoolConfig::new(64)
///     .each_key(PoolConfig::default().name("tenants").max_active(4))
///     .adjust(|tenant: &String, config| match tenant.as_str() {
///         "warehouse" => config.max_active(16),
///         _ => config,
///     });
/// ```
pub struct KeyedPoolConfig<K> {
    pub(crate) max_total: usize,
    pub(crate) each_key: PoolConfig,
    adjust: Option<Arc<Adjust<K>>>,
}

impl<K> KeyedPoolConfig<K> {
    /// `max_total` caps the objects of all keys together, in whatever state.
    pub fn new(max_total: usize) -> Self {
        Self {
            max_total,
            each_key: PoolConfig::default(),
            adjust: None,
        }
    }

    /// The settings of each key. Its `name` names the whole pool, and its `initial_size` objects
    /// are created in the background from the key's first borrow. Default: `PoolConfig::default()`.
    #[must_use]
    pub fn each_key(mut self, config: PoolConfig) -> Self {
        self.each_key = config;
        self
    }

    /// Changes the settings for particular keys, when their factories are made.
    ///
    /// A key may be a secret, so the pool never prints one: logs and errors call a key by the
    /// pool's name and a number, unless this function gives it a `name`.
    #[must_use]
    pub fn adjust(
        mut self,
        adjust: impl Fn(&K, PoolConfig) -> PoolConfig + Send + Sync + 'static,
    ) -> Self {
        self.adjust = Some(Arc::new(adjust));
        self
    }

    pub(crate) fn check(&self) -> Result<(), PoolError> {
        check_not_zero("max_total", self.max_total == 0)?;
        self.each_key.check()
    }

    pub(crate) fn for_key(&self, key: &K, name: String) -> PoolConfig {
        let config = self.each_key.clone().name(name);
        match &self.adjust {
            Some(adjust) => adjust(key, config),
            None => config,
        }
    }
}

impl<K> Clone for KeyedPoolConfig<K> {
    fn clone(&self) -> Self {
        Self {
            max_total: self.max_total,
            each_key: self.each_key.clone(),
            adjust: self.adjust.clone(),
        }
    }
}

impl<K> fmt::Debug for KeyedPoolConfig<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyedPoolConfig")
            .field("max_total", &self.max_total)
            .field("each_key", &self.each_key)
            .finish_non_exhaustive()
    }
}
