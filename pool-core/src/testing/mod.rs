//! Property-test a factory against the pool's invariants, and control time and failure in tests of
//! your own. Needs the `testing` feature.
//!
//! ```
//! use pool_core::testing::Check;
//! # use pool_core::{Condition, PooledObjectFactory};
//! # struct Buffers;
//! # impl PooledObjectFactory for Buffers {
//! #     type Object = Vec<u8>;
//! #     type Error = std::io::Error;
//! #     fn create(&self) -> std::io::Result<Vec<u8>> { Ok(Vec::new()) }
//! #     fn validate(&self, _: &mut Vec<u8>) -> std::io::Result<()> { Ok(()) }
//! #     fn passivate(&self, buffer: &mut Vec<u8>) -> std::io::Result<Condition> {
//! #         buffer.clear();
//! #         Ok(Condition::Ready)
//! #     }
//! # }
//!
//! Check::blocking(|| Buffers)
//!     .dirty("write a byte", |buffer| Ok(buffer.push(1)))
//!     .clean(|buffer| match buffer.len() {
//!         0 => Ok(()),
//!         left => Err(format!("{left} bytes were left behind").into()),
//!     })
//!     .run();
//! ```
//!
//! | Part | For |
//! |---|---|
//! | [`check`], [`check_async`], [`Check`] | the property test |
//! | [`configs`], [`steps`], [`keyed_steps`] | its strategies |
//! | [`ManualClock`] | a pool whose time moves only when you say |
//! | [`Sandbox`] | a pool whose factory calls also run only when you say |
//! | [`Faulty`], [`Faults`] | failures, panics and hangs in any factory |

mod check;
mod clients;
mod clock;
mod faults;
mod hooks;
mod invariants;
mod ledger;
mod sandbox;
mod simulation;
mod strategies;
#[cfg(all(test, feature = "tokio", not(pool_loom)))]
mod stress;
mod test_pool;
mod totals;
mod trace;

pub use check::{Check, Failure, check, check_async};
pub use clock::ManualClock;
pub use faults::{Fault, Faults, Faulty, FaultyError, Method};
pub use sandbox::Sandbox;
pub use strategies::{Action, Jobs, Step, configs, keyed_steps, steps};
