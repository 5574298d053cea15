//! What the engine asks to have done once the lock is released.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use smallvec::SmallVec;

use super::{CallSite, Entry, JobId, JobKind, OverdueLoan, Poolable};
use crate::error::Cause;
use crate::stats::Reason;

pub(crate) type SideEffects<T> = SmallVec<[SideEffect<T>; 1]>;

pub(crate) enum SideEffect<T: Poolable> {
    Wake(Waker),
    /// Call the factory in the background. A create has no entry.
    Run(JobId, JobKind, Option<Box<Entry<T>>>),
    Interrupt(Arc<T::Record>),
    /// Only the factory can say whether the loan is busy, and it must not run under the lock.
    ReclaimUnlessBusy(Box<OverdueLoan<T::Record>>),
    Log(Box<Event>),
    LogStats,
    /// This key of a keyed pool is no longer in use.
    Forget,
    /// Dropping a waker or an error runs the user's code, which may call the pool and deadlock.
    DropWaker(#[expect(dead_code, reason = "only dropped")] Waker),
    Drop(#[expect(dead_code, reason = "only dropped")] Box<dyn Send>),
}

/// A failed call to the factory, as the factory classifies it.
pub(crate) struct CallFailure {
    pub cause: Cause,
    pub fatal: bool,
    pub permanent: bool,
}

impl CallFailure {
    /// A failure that the pool noticed by itself.
    pub fn new(message: impl Into<String>) -> Box<Self> {
        Box::new(Self {
            cause: Cause::new(message.into()),
            fatal: false,
            permanent: false,
        })
    }
}

pub(crate) enum Event {
    CreateFailed { cause: Cause, in_a_row: u32 },
    CreateRecovered,
    Rejected { reason: Reason, cause: Cause },
    Fatal { cause: Cause },
    Overdue { kind: JobKind, after: Duration },
    Abandoned { site: CallSite, held: Duration },
}
