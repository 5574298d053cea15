//! What a pool reports about itself.

mod destroyed;
mod histogram;
mod objects;
mod pool;
mod total;
mod usage;

pub use destroyed::DestroyCounts;
pub(crate) use destroyed::Reason;
pub use histogram::{Bucket, Histogram};
pub(crate) use histogram::{COARSE_BOUNDS, DurationCounts, bucket_of};
pub use objects::{IdleObject, Loan};
pub use pool::{Peak, PoolStats};
pub use usage::{Holder, SharedLimit, Usage};
