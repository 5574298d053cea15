//! Cancelling a borrower's query, and never the next borrower's.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use super::blocking::PrivateRuntime;
use super::{BoxFuture, FactoryError, Result};

/// Stops what one session is running, from outside its connection. A closure that returns a
/// future is one.
pub trait Cancel: Send + Sync {
    /// Sends the request. It need not wait for the statement to end.
    fn cancel(&self) -> BoxFuture<'_, Result<()>>;
}

impl<F, R> Cancel for F
where
    F: Fn() -> R + Send + Sync,
    R: Future<Output = Result<()>> + Send + 'static,
{
    fn cancel(&self) -> BoxFuture<'_, Result<()>> {
        Box::pin(self())
    }
}

/// Cancels the running query of one loan, from any thread or task.
///
/// A request can reach the server late, so a connection that was sent one is retired when its loan
/// ends. After that the token does nothing.
#[derive(Clone)]
pub struct CancelToken {
    cancel: Option<Arc<dyn Cancel>>,
    loan: Arc<Mutex<Loan>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Loan {
    Running,
    Cancelled,
    Ended,
}

impl CancelToken {
    /// Sends the request. If it takes effect, the query ends with the server's error.
    ///
    /// # Errors
    ///
    /// If the server cannot be reached within `connect_timeout`.
    pub async fn cancel(&self) -> Result<()> {
        match &mut *self.loan.lock() {
            Loan::Ended => return Ok(()),
            loan => *loan = Loan::Cancelled,
        }
        let unable = || FactoryError::permanent("this driver cannot cancel a query");
        self.cancel.as_ref().ok_or_else(unable)?.cancel().await
    }

    /// [`cancel`](Self::cancel) for a thread that is not running async code.
    ///
    /// # Errors
    ///
    /// As for `cancel`.
    pub fn cancel_blocking(&self) -> Result<()> {
        PrivateRuntime::new()?.block_on(self.cancel())
    }

    pub(super) fn new(cancel: Option<Arc<dyn Cancel>>) -> Self {
        let loan = Arc::new(Mutex::new(Loan::Running));
        Self { cancel, loan }
    }

    /// Disarms every clone, and says whether one was used.
    pub(super) fn end_loan(self) -> bool {
        std::mem::replace(&mut *self.loan.lock(), Loan::Ended) == Loan::Cancelled
    }
}

impl fmt::Debug for CancelToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CancelToken").finish_non_exhaustive()
    }
}
