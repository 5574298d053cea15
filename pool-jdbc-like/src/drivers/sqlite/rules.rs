//! Enforces the writer queue, read-only transactions and the query timeout on a data source's
//! statements.

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rusqlite::{Connection, Statement};

use super::interrupt::InterruptState;
use super::target::Target;
use super::writer_queue::WriterQueue;
use crate::backend::{Error, ErrorKind, Result};
use crate::session::Settings;

pub struct StatementRules {
    writers: Arc<WriterQueue>,
    query_timeout: Option<Duration>,
    pub interrupts: Arc<InterruptState>,
    /// How long a write waits in the writer queue.
    max_wait: Duration,
    holds_lock: Cell<bool>,
    /// The open transaction is read-only. `PRAGMA query_only` could enforce that too, but it would
    /// expire every cached statement.
    pub is_read_only: Cell<bool>,
}

impl StatementRules {
    pub fn new(target: &Target, settings: &Settings, interrupts: Arc<InterruptState>) -> Self {
        Self {
            writers: Arc::clone(&target.writers),
            query_timeout: settings.query_timeout,
            interrupts,
            max_wait: Duration::ZERO,
            holds_lock: false.into(),
            is_read_only: false.into(),
        }
    }

    pub fn set_busy_timeout(&mut self, timeout: Duration) {
        self.max_wait = timeout.min(self.query_timeout.unwrap_or(Duration::MAX));
    }

    /// Starts the timeout, and queues for the lock if the statement writes. The caller must call
    /// [`end`](Self::end) afterwards, even if this fails.
    #[inline]
    pub fn begin(&self, native: &Connection, statement: &Statement<'_>) -> Result<()> {
        self.start_clock();
        if statement.readonly() {
            return Ok(());
        }
        if self.is_read_only.get() {
            let message = "cannot write in a read-only transaction";
            return Err(Error::new(ErrorKind::ReadOnly, message));
        }
        // An open transaction must not queue: it may have a lock in SQLite that the queue's holder
        // needs.
        if !self.holds_lock.get() && native.is_autocommit() {
            let is_stopped = &self.interrupts.is_stopped;
            if !self.writers.acquire(self.max_wait, is_stopped) {
                let message = format_args!("another writer kept the lock for {:?}", self.max_wait);
                return Err(Error::new(ErrorKind::Timeout, message));
            }
            self.holds_lock.set(true);
        }
        Ok(())
    }

    #[inline]
    pub fn start_clock(&self) {
        if let Some(limit) = self.query_timeout {
            *self.interrupts.deadline.lock() = Instant::now().checked_add(limit);
        }
    }

    /// Stops the timeout, and releases the lock unless a transaction is still open.
    #[inline]
    pub fn end(&self, native: &Connection) {
        if self.query_timeout.is_some() {
            *self.interrupts.deadline.lock() = None;
        }
        if (self.holds_lock.get() || self.is_read_only.get()) && native.is_autocommit() {
            self.is_read_only.set(false);
            self.release_lock();
        }
    }

    fn release_lock(&self) {
        if self.holds_lock.replace(false) {
            self.writers.release();
        }
    }
}

impl Drop for StatementRules {
    fn drop(&mut self) {
        self.release_lock();
    }
}
