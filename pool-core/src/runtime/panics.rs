//! Keeps a panic in the user's code from unwinding through the pool.

use std::panic::{AssertUnwindSafe, catch_unwind};

/// Runs the user's code where a failure changes nothing. The panic hook has already reported it.
#[inline]
pub(super) fn ignore_panic<R>(call: impl FnOnce() -> R) -> Option<R> {
    catch_unwind(AssertUnwindSafe(call)).ok()
}
