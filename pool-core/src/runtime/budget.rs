//! Keeps a loop of async borrows that never wait from starving the other tasks of its thread, on
//! any executor.

use std::cell::Cell;
use std::future::poll_fn;
use std::task::Poll;
use std::time::{Duration, Instant};

/// A task yields after this many borrows in a row, if its thread has not yielded for `SLICE`.
/// Yielding can cost a system call, which would slow a very fast loop down.
const BORROWS: u32 = 128;
const SLICE: Duration = Duration::from_micros(200);

thread_local! {
    static LEFT: Cell<u32> = const { Cell::new(BORROWS) };
    static LAST_YIELD: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Counts a borrow, and returns whether its task should yield first.
#[inline]
pub(super) fn is_spent() -> bool {
    // A model must take the same steps each time that it is replayed.
    if cfg!(pool_loom) {
        return false;
    }
    LEFT.set(LEFT.get() - 1);
    LEFT.get() == 0 && is_slice_over()
}

pub(super) async fn yield_now() {
    let mut has_yielded = false;
    poll_fn(|context| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

/// Restarts the count, for a task that has yielded anyway.
pub(super) fn renew() {
    LEFT.set(BORROWS);
}

#[cold]
fn is_slice_over() -> bool {
    renew();
    let now = Instant::now();
    let is_over = LAST_YIELD.get().is_none_or(|then| now - then >= SLICE);
    if is_over {
        LAST_YIELD.set(Some(now));
    }
    is_over
}
