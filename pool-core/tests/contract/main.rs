//! The contract of both pools. Each test runs on a blocking and on an async one, in a sandbox: time
//! and factory calls move only when the test says so.

mod abandoned;
mod borrow;
mod cancel;
mod close;
mod config;
mod creator;
mod druid;
mod fairness;
mod hangs;
mod keyed;
mod kit;
mod recycle;
mod resize;
mod rig;
mod shrink;
mod stats;
