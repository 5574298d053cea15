//! Fixtures for the cross-crate tests and the benchmarks.
