//! A pool for any expensive resource, blocking or async, built on Alibaba Druid's algorithm.
//!
//! Say how to create and validate your resource, and the pool does the rest: it lends the most
//! recently used object, creates on demand, validates what may have gone stale, resets what came
//! back dirty, shrinks when traffic falls, and names the call sites that hold on too long.
//!
//! ```
//! use std::io::{self, Write};
//! use pool_core::{Condition, Pool, PoolConfig, PooledObjectFactory};
//!
//! struct Buffers;
//!
//! impl PooledObjectFactory for Buffers {
//!     type Object = Vec<u8>;
//!     type Error = io::Error;
//!
//!     fn create(&self) -> io::Result<Vec<u8>> {
//!         Ok(Vec::with_capacity(1 << 20))
//!     }
//!
//!     fn validate(&self, _: &mut Vec<u8>) -> io::Result<()> {
//!         Ok(())
//!     }
//!
//!     fn passivate(&self, buffer: &mut Vec<u8>) -> io::Result<Condition> {
//!         buffer.clear();
//!         Ok(Condition::Ready)
//!     }
//! }
//!
//! let pool = Pool::new(Buffers, PoolConfig::default().max_active(4))?;
//! pool.get()?.write_all(b"left behind")?;
//! assert!(pool.get()?.is_empty());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | To | See |
//! |---|---|
//! | pool a resource with a blocking API | [`PooledObjectFactory`], [`Pool`] |
//! | pool a resource with an async API | [`AsyncPooledObjectFactory`], [`AsyncPool`] |
//! | pool objects that need no validation | [`Pool::from_fn`] |
//! | pool for many tenants or hosts under one cap | [`KeyedPool`], [`AsyncKeyedPool`] |
//! | size and tune | [`PoolConfig`] |
//! | watch and diagnose | [`PoolStats`], [`PoolError`] |
//! | property-test a factory | the `testing` module |
//!
//! # Features
//!
//! - `tokio`: `AsyncPool::new` and `AsyncPool::new_lazy`. Any other executor works without a
//!   feature, through a [`Spawner`].
//! - `metrics`: every pool publishes through the `metrics` facade, under OpenTelemetry's names.
//! - `testing`: the `testing` module.

#![cfg_attr(docsrs, feature(doc_cfg))]
#![forbid(unsafe_code)]

mod config;
mod engine;
mod error;
mod factory;
mod lanes;
mod lock;
mod pool;
mod runtime;
mod stats;
mod sync;
#[cfg(feature = "testing")]
pub mod testing;
mod time;

pub use config::{KeyedPoolConfig, PoolConfig, duration as serde_duration};
pub use error::{Cause, PoolError};
pub use factory::{
    AsyncPooledObjectFactory, BoxError, Condition, FnFactory, Interrupt, Interrupter,
    PooledObjectFactory,
};
pub use lanes::HistogramRecorder;
pub use pool::{AsyncKeyedPool, AsyncPool, KeyedPool, Pool};
pub use runtime::{Borrow, Job, Key, Pooled, Spawner};
pub use stats::{
    Bucket, DestroyCounts, Histogram, Holder, IdleObject, Loan, Peak, PoolStats, SharedLimit, Usage,
};
