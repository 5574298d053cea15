//! How the blocking and the async API run the code that they share.

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use crate::session::BoxFuture;

/// Lets one object-safe trait serve both APIs: its methods return a [`Mode::Output`].
pub trait Mode: 'static {
    type Output<'a, T: 'a>;

    fn run<'a, T>(work: impl Future<Output = T> + Send + 'a) -> Self::Output<'a, T>;
}

/// A blocking back end waits inside the first poll, so a call returns its result and allocates
/// nothing.
pub enum BlockingMode {}

/// A call returns a boxed future.
pub enum AsyncMode {}

impl Mode for BlockingMode {
    type Output<'a, T: 'a> = T;

    #[inline(always)]
    fn run<'a, T: 'a>(work: impl Future<Output = T> + Send + 'a) -> T {
        finish(work)
    }
}

impl Mode for AsyncMode {
    type Output<'a, T: 'a> = BoxFuture<'a, T>;

    #[inline(always)]
    fn run<'a, T>(work: impl Future<Output = T> + Send + 'a) -> BoxFuture<'a, T> {
        Box::pin(work)
    }
}

#[inline(always)]
pub fn poll_once<F: Future>(work: F) -> Poll<F::Output> {
    pin!(work).poll(&mut Context::from_waker(Waker::noop()))
}

/// Runs async code that awaits only a blocking back end.
#[inline(always)]
pub fn finish<F: Future>(work: F) -> F::Output {
    match poll_once(work) {
        Poll::Ready(output) => output,
        Poll::Pending => unreachable!("a blocking back end finishes in one poll"),
    }
}
