//! The settings of plain and keyed pools.

pub mod duration;
mod keyed;
mod pool;

pub use keyed::KeyedPoolConfig;
pub use pool::PoolConfig;
pub(crate) use pool::{check_eager, check_not_zero};
