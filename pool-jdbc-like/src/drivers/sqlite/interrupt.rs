//! Lets other threads see whether a connection is working, and stop it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use parking_lot::Mutex;
use pool_core::{Interrupt, Interrupter};
use rusqlite::{Connection, InterruptHandle, Result};

/// How many of SQLite's instructions run between two reports of progress.
const PROGRESS_INTERVAL: i32 = 2000;

/// A reopened connection keeps this state, so the pool's interrupter stays valid after a reset.
#[derive(Default)]
pub struct InterruptState {
    pub handle: Mutex<Option<InterruptHandle>>,
    /// When the running statement has to stop.
    pub deadline: Mutex<Option<Instant>>,
    /// The loan has been interrupted. SQLite's own flag misses a statement that has not started.
    pub is_stopped: AtomicBool,
    is_in_call: AtomicBool,
    /// The progress handler has run. Nothing else shows that the borrower is stepping through a
    /// statement with the driver's own API.
    has_progressed: AtomicBool,
}

impl InterruptState {
    pub fn set_progress_handler(self: &Arc<Self>, native: &mut Connection) -> Result<()> {
        let this = Arc::clone(self);
        let is_late = move || {
            this.has_progressed.store(true, Relaxed);
            this.deadline.lock().is_some_and(|at| Instant::now() >= at)
        };
        native.progress_handler(PROGRESS_INTERVAL, Some(is_late))
    }

    /// Marks the connection as busy until the returned guard is dropped.
    #[inline]
    pub fn begin_call(&self) -> Call<'_> {
        let is_nested = self.is_in_call.load(Relaxed);
        self.is_in_call.store(true, Relaxed);
        Call {
            state: self,
            is_nested,
        }
    }

    #[inline]
    pub fn end_loan(&self) {
        self.is_stopped.store(false, Relaxed);
        self.has_progressed.store(false, Relaxed);
    }

    pub fn interrupter(self: &Arc<Self>) -> Interrupter {
        Box::new(Handle(Arc::clone(self)))
    }

    pub fn interrupt(&self) {
        self.is_stopped.store(true, Relaxed);
        if let Some(handle) = &*self.handle.lock() {
            handle.interrupt();
        }
    }
}

#[must_use]
pub struct Call<'a> {
    state: &'a InterruptState,
    is_nested: bool,
}

impl Drop for Call<'_> {
    #[inline]
    fn drop(&mut self) {
        self.state.is_in_call.store(self.is_nested, Relaxed);
        self.state.has_progressed.store(false, Relaxed);
    }
}

struct Handle(Arc<InterruptState>);

impl Interrupt for Handle {
    fn interrupt(&self) {
        self.0.interrupt();
    }

    fn is_busy(&self) -> bool {
        self.0.has_progressed.swap(false, Relaxed) || self.0.is_in_call.load(Relaxed)
    }
}

#[cfg(test)]
mod tests {
    use pool_core::AsyncPooledObjectFactory;
    use rusqlite::functions::FunctionFlags;
    use tokio::runtime::Builder;

    use super::*;
    use crate::drivers::sqlite::{AsyncSqliteFactory, SqliteFactory};

    #[test]
    fn a_data_sources_connection_is_busy_only_during_a_call() {
        let factory = AsyncSqliteFactory::from(SqliteFactory::new(":memory:"));
        let runtime = Builder::new_current_thread().build().unwrap();
        let mut connection = runtime.block_on(factory.create()).unwrap();
        let handle = Arc::new(factory.interrupter(&connection).unwrap());
        let seen = Arc::clone(&handle);
        assert!(runtime.block_on(connection.call(move |_| seen.is_busy())));
        assert!(!handle.is_busy());

        let factory = SqliteFactory::new(":memory:");
        let connection = pool_core::PooledObjectFactory::create(&factory).unwrap();
        let handle = connection.rules.interrupts.interrupter();
        let flags = FunctionFlags::SQLITE_UTF8;
        (connection.create_scalar_function("busy", 0, flags, move |_| Ok(handle.is_busy())))
            .unwrap();
        let script = "CREATE TABLE t AS SELECT busy() AS n";
        connection.run_script(script).unwrap();
        let was_busy = connection.query_one("SELECT n FROM t", [], |row| row.get(0));
        assert_eq!(was_busy, Ok(true));
        assert!(!connection.rules.interrupts.interrupter().is_busy());
    }
}
