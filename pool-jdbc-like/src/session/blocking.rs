//! A blocking connection: an async connection, and a runtime that only its caller drives.

use std::fmt;

use tokio::runtime::{Builder, Runtime};

use super::{FactoryError, Result};

/// A blocking connection. Name it by an alias: `PostgresConnection` or `MysqlConnection`.
///
/// Its calls run on the caller's thread and panic if that thread is running async code. It may be
/// dropped anywhere.
pub struct Blocking<C> {
    pub(crate) inner: C,
    pub(crate) runtime: PrivateRuntime,
}

impl<C> Blocking<C> {
    /// Runs async code on the async connection inside. This reaches the rest of the driver's API,
    /// such as streams and `COPY`, and tokio's timers.
    pub fn block_on<T>(&mut self, work: impl AsyncFnOnce(&mut C) -> T) -> T {
        self.runtime.block_on(work(&mut self.inner))
    }
}

impl<C: fmt::Debug> fmt::Debug for Blocking<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Blocking").field(&self.inner).finish()
    }
}

/// A runtime without threads that, unlike tokio's own, may be dropped inside another.
pub struct PrivateRuntime(Option<Runtime>);

impl PrivateRuntime {
    pub fn new() -> Result<Self> {
        let failed = |error| FactoryError::transient("could not start a runtime").caused_by(error);
        let runtime = Builder::new_current_thread().enable_all().build();
        Ok(Self(Some(runtime.map_err(failed)?)))
    }

    pub fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        let runtime = self.0.as_ref().expect("only the drop takes the runtime");
        runtime.block_on(work)
    }
}

impl Drop for PrivateRuntime {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}
