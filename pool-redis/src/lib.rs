//! Redis and Valkey connections for [`pool_core`], with nothing left over from the last borrower.
//!
//! A borrowed connection works with the [`redis`] crate's own commands, pipelines, transactions,
//! scripts and scans. It reads each command on its way out, so on return the pool knows what to undo
//! and when to close, and a clean borrow costs no round trip.
//!
//! ```no_run
//! use pool_redis::RedisFactory;
//! use pool_redis::pool_core::{Pool, PoolConfig};
//! use pool_redis::redis::{self, TypedCommands};
//!
//! let pool = Pool::new(RedisFactory::new("redis://localhost")?, PoolConfig::default())?;
//! redis::cmd("SELECT").arg(3).exec(&mut pool.get()?)?;
//! pool.get()?.set("greeting", "hello")?; // in database 0, as the URL says
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | Server | Blocking | Async |
//! |---|---|---|
//! | One, or a primary behind [sentinels](RedisConfig::sentinels) | [`RedisFactory`] | `AsyncRedisFactory`, feature `tokio` |
//! | A cluster | `RedisClusterFactory`, feature `cluster` | `AsyncRedisClusterFactory`, feature `cluster-tokio` |
//!
//! An async program that sends only ordinary commands needs no pool: one
//! `redis::aio::ConnectionManager`, shared by all tasks, serves it better. Pool for blocking
//! commands, WATCH, subscriptions, large values and threads.

#![cfg_attr(docsrs, feature(doc_cfg))]
#![forbid(unsafe_code)]

mod calls;
#[cfg(feature = "cluster")]
mod cluster;
mod config;
mod connection;
mod delegate;
mod error;
mod failover;
mod ping;
mod server;
mod session;
#[cfg(feature = "tokio")]
mod shared_connection;
mod transport;

#[cfg(feature = "cluster-tokio")]
pub use cluster::asynchronous::{AsyncRedisClusterConnection, AsyncRedisClusterFactory};
#[cfg(feature = "cluster")]
pub use cluster::blocking::{RedisClusterConnection, RedisClusterFactory};
pub use config::RedisConfig;
pub use pool_core;
pub use pool_net::Credentials;
pub use redis;
#[cfg(feature = "tokio")]
pub use server::asynchronous::{AsyncRedisConnection, AsyncRedisFactory};
pub use server::blocking::{RedisConnection, RedisFactory};
#[cfg(feature = "tokio")]
pub use shared_connection::SharedConnection;
