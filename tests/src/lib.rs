//! Fixtures for the cross-crate tests and the benchmarks.

mod proxy;
mod redis;
mod server;
mod wait;

pub use proxy::Proxy;
pub use redis::{Redis, RedisCluster, RedisSentinels, redis_command};
pub use server::{Server, find_program};
pub use wait::{PATIENCE, wait_until};
