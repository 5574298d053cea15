//! What a data source's statements must respect: the writers' queue, a read-only transaction and
//! the query timeout.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rusqlite::{Connection, Statement};

use super::turnstile::Turnstile;
use crate::{Error, ErrorKind, Result};

/// How many of SQLite's instructions run between two looks at the clock.
const CLOCK_INTERVAL: i32 = 2000;

/// What all of a factory's connections share.
#[derive(Clone, Default)]
pub struct Rules {
    pub writers: Arc<Turnstile>,
    pub query_timeout: Option<Duration>,
    /// They serve a data source, which takes their commit and rollback hooks for its guards.
    pub has_guards: bool,
}

pub struct Limits {
    pub rules: Rules,
    patience: Duration,
    deadline: Arc<Mutex<Option<Instant>>>,
    has_turn: Cell<bool>,
    /// The loan has been interrupted. SQLite's own flag misses a statement that has not started.
    pub is_stopped: Arc<AtomicBool>,
    /// Until the transaction ends. `PRAGMA query_only` would expire every cached statement.
    pub is_read_only: Cell<bool>,
}

impl Limits {
    pub fn new(
        rules: Rules,
        native: &mut Connection,
        busy_timeout: Duration,
    ) -> rusqlite::Result<Self> {
        let deadline = Arc::<Mutex<Option<Instant>>>::default();
        if rules.query_timeout.is_some() {
            let deadline = Arc::clone(&deadline);
            let is_late = move || deadline.lock().is_some_and(|at| Instant::now() >= at);
            native.progress_handler(CLOCK_INTERVAL, Some(is_late))?;
        }
        Ok(Self {
            patience: busy_timeout.min(rules.query_timeout.unwrap_or(Duration::MAX)),
            rules,
            deadline,
            has_turn: false.into(),
            is_stopped: Arc::default(),
            is_read_only: false.into(),
        })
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
            if !self.rules.writers.enter(self.patience, &self.is_stopped) {
                let message = format_args!("another writer kept the lock for {:?}", self.patience);
                return Err(Error::new(ErrorKind::Timeout, message));
            }
            self.has_turn.set(true);
        }
        Ok(())
    }

    #[inline]
    pub fn start_clock(&self) {
        if let Some(limit) = self.rules.query_timeout {
            *self.deadline.lock() = Instant::now().checked_add(limit);
        }
    }

    #[inline]
    pub fn end(&self, native: &Connection) {
        if self.rules.query_timeout.is_some() {
            *self.deadline.lock() = None;
        }
        if (self.has_turn.get() || self.is_read_only.get()) && native.is_autocommit() {
            self.is_read_only.set(false);
            self.end_turn();
        }
    }

    fn end_turn(&self) {
        if self.has_turn.replace(false) {
            self.rules.writers.leave();
        }
    }
}

impl Drop for Limits {
    fn drop(&mut self) {
        self.end_turn();
    }
}
