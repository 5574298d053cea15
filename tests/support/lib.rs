//! Fixtures for the cross-crate tests and the benchmarks.

mod proxy;
mod redis;
mod server;
mod sql;
mod wait;

pub use proxy::Proxy;
pub use redis::{Redis, RedisCluster, RedisSentinels, Twemproxy, redis_command};
pub use server::{Server, find_program};
pub use sql::{Certificates, Mysql, PgBouncer, Postgres, SqlServer};
pub use wait::{PATIENCE, wait_until};

/// The Rust blocks of the README and of the manual.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/architecture.md")]
#[doc = include_str!("../../docs/backends.md")]
#[doc = include_str!("../../docs/configuration.md")]
#[doc = include_str!("../../docs/factories.md")]
#[doc = include_str!("../../docs/keyed.md")]
#[doc = include_str!("../../docs/migrating.md")]
#[doc = include_str!("../../docs/monitoring.md")]
#[doc = include_str!("../../docs/redis.md")]
#[doc = include_str!("../../docs/settings.md")]
#[doc = include_str!("../../docs/sql.md")]
#[doc = include_str!("../../docs/sql-statistics.md")]
#[doc = include_str!("../../docs/sql-factories.md")]
#[doc = include_str!("../../docs/testing.md")]
#[doc = include_str!("../../docs/troubleshooting.md")]
struct Manual;
