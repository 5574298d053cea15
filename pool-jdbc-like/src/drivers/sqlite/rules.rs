//! What a data source's statements must respect: the writers' queue, a read-only transaction and
//! the query timeout.

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rusqlite::{Connection, Statement};

use super::interrupt::Activity;
use super::target::Target;
use super::writer_queue::Turnstile;
use crate::backend::{Error, ErrorKind, Result};
use crate::session::Settings;

pub struct Limits {
    writers: Arc<Turnstile>,
    query_timeout: Option<Duration>,
    pub activity: Arc<Activity>,
    patience: Duration,
    has_turn: Cell<bool>,
    /// Until the transaction ends. `PRAGMA query_only` would expire every cached statement.
    pub is_read_only: Cell<bool>,
}

impl Limits {
    pub fn new(target: &Target, settings: &Settings, activity: Arc<Activity>) -> Self {
        Self {
            writers: Arc::clone(&target.writers),
            query_timeout: settings.query_timeout,
            activity,
            patience: Duration::ZERO,
            has_turn: false.into(),
            is_read_only: false.into(),
        }
    }

    pub fn set_busy_timeout(&mut self, timeout: Duration) {
        self.patience = timeout.min(self.query_timeout.unwrap_or(Duration::MAX));
    }

    /// Lets a statement start. [`end`](Self::end) follows, whatever the outcome.
    #[inline]
    pub fn admit(&self, native: &Connection, statement: &Statement<'_>) -> Result<()> {
        self.start_clock();
        if statement.readonly() {
            return Ok(());
        }
        if self.is_read_only.get() {
            let message = "cannot write in a read-only transaction";
            return Err(Error::new(ErrorKind::ReadOnly, message));
        }
        // A transaction that began without a turn may hold a lock that the turn's owner needs.
        if !self.has_turn.get() && native.is_autocommit() {
            if !self.writers.enter(self.patience, &self.activity.is_stopped) {
                let message = format_args!("another writer kept the lock for {:?}", self.patience);
                return Err(Error::new(ErrorKind::Timeout, message));
            }
            self.has_turn.set(true);
        }
        Ok(())
    }

    #[inline]
    pub fn start_clock(&self) {
        if let Some(limit) = self.query_timeout {
            *self.activity.deadline.lock() = Instant::now().checked_add(limit);
        }
    }

    #[inline]
    pub fn end(&self, native: &Connection) {
        if self.query_timeout.is_some() {
            *self.activity.deadline.lock() = None;
        }
        if (self.has_turn.get() || self.is_read_only.get()) && native.is_autocommit() {
            self.is_read_only.set(false);
            self.end_turn();
        }
    }

    fn end_turn(&self) {
        if self.has_turn.replace(false) {
            self.writers.leave();
        }
    }
}

impl Drop for Limits {
    fn drop(&mut self) {
        self.end_turn();
    }
}
