//! What a data source's statements must respect: the writers' queue, a read-only transaction and
//! the query timeout.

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
    max_wait: Duration,
    holds_lock: Cell<bool>,
    /// Until the transaction ends. `PRAGMA query_only` would expire every cached statement.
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

    /// Lets a statement start. [`end`](Self::end) follows, whatever the outcome.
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
        // A transaction that began without a turn may hold a lock that the turn's owner needs.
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
