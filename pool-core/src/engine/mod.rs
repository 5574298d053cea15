//! Druid's pool algorithm as a state machine: no threads, clock, atomics or factory.
//!
//! Each method runs under the pool's one lock. It changes the state for the time passed to
//! [`Engine::set_time`], and leaves whatever has to happen outside the lock as a [`SideEffect`].
//!
//! An object is one boxed [`Entry`], so it has one owner at a time, and that owner is its state:
//!
//! ```text
//!  create job ──> idle stack or lane ──> waiter ──> borrower ──> reset job
//!                   ^   │                              │            │
//!                   │   └──> validate job ─────────────┼────────────┤
//!                   └──────────────────────────────────┴────────────┘
//!  any of them ──> destroy job
//! ```
//!
//! A slot is taken when a create starts and freed when the destroy ends, unless it is written off
//! before. Every change ends in [`Engine::balance`], which restores the invariants from the state
//! alone, so no path can forget to wake a waiter or to ask the creator.
//!
//! | Druid | Here |
//! |---|---|
//! | `getConnectionInternal`, `notEmpty` | [`borrow`], [`waiters`] |
//! | `recycle`, `handleFatalError` | [`recycle`] |
//! | `CreateConnectionThread`, `empty` | [`creator`] |
//! | `DestroyTask`, `shrink`, `removeAbandoned` | [`destroyer`] |
//! | `connections[]` | [`idle`], with the [lanes](crate::lanes) as its top |
//!
//! A keyed pool has one engine for each key, and an [`allocator`] that shares slots between them.

mod allocator;
mod backoff;
mod borrow;
mod config;
mod creator;
mod destroyer;
mod effect;
mod entry;
mod idle;
mod job_table;
mod jobs;
mod keyed;
mod recycle;
mod report;
mod traits;
mod waiters;

use std::mem;
use std::sync::Arc;
use std::task::Waker;

use slab::Slab;

pub(crate) use allocator::{KeyId, SlotAllocator};
pub(crate) use borrow::{BorrowStart, Claim, Request};
pub(crate) use config::EngineConfig;
pub(crate) use destroyer::OverdueLoan;
pub(crate) use effect::{CallFailure, Event, SideEffect, SideEffects};
pub(crate) use entry::{CallSite, Entry};
pub(crate) use job_table::{JobId, JobKind};
pub(crate) use jobs::{NewObject, Outcome};
pub(crate) use recycle::ReturnState;
pub(crate) use traits::{LaneControl, Poolable, RecordView};
pub(crate) use waiters::Ticket;

use crate::config::check_not_zero;
use crate::error::PoolError;
use crate::stats::Reason;
use crate::time::{NEVER, Nanos, Now};

/// The fields that every hand-off writes come first, so that they share cache lines with the lock.
#[repr(C)]
pub(crate) struct Engine<T: Poolable> {
    now: Now,
    waiters: waiters::Waiters<T>,
    effects: SideEffects<T>,
    keyed: Option<Box<keyed::KeyState>>,
    counters: report::Counters,

    name: Arc<str>,
    config: EngineConfig,
    max_active: usize,
    closed: bool,

    /// Slots taken: objects in any state, and creates in flight.
    slots: usize,
    /// Overdue jobs and reclaimed loans that gave up their slots.
    written_off: usize,
    /// Every object that is not yet being destroyed, wherever its entry is.
    registry: Slab<entry::Registration<T::Record>>,
    idle: idle::IdleStack<T>,
    lanes: Arc<T::Lanes>,
    jobs: job_table::JobTable<T::Record>,
    last_check: Option<jobs::LastCheck>,
    creator: creator::Creator,
    generations: recycle::Generations,
    /// How many bypass windows in a row borrowers have used to take objects straight back.
    bypass_windows: u32,
    /// The callers of `fill` and `close_gracefully`, who are woken after every change.
    watchers: Vec<Waker>,

    next_shrink: Nanos,
    next_stats_log: Nanos,
    /// When [`Engine::tick`] is next due.
    alarm: Nanos,
    rng: fastrand::Rng,
}

/// Each written-off slot may still hold a thread or a connection, so their number is limited.
fn max_written_off(cap: usize) -> usize {
    cap.max(8)
}

impl<T: Poolable> Engine<T> {
    pub fn new(
        name: Arc<str>,
        config: EngineConfig,
        lanes: Arc<T::Lanes>,
        now: Now,
        seed: u64,
    ) -> Self {
        let next_shrink = now.mono.saturating_add(config.shrink_period);
        let next_stats_log = now.mono.saturating_add(config.stats_period);
        Self {
            name,
            max_active: config.initial_max_active,
            config,
            now,
            closed: false,
            slots: 0,
            written_off: 0,
            registry: Slab::new(),
            idle: Default::default(),
            lanes,
            waiters: Default::default(),
            jobs: job_table::JobTable::new(),
            last_check: None,
            creator: creator::Creator::new(&config),
            keyed: None,
            generations: Default::default(),
            bypass_windows: 0,
            watchers: Vec::new(),
            next_shrink,
            next_stats_log,
            alarm: next_shrink.min(next_stats_log),
            rng: fastrand::Rng::with_seed(seed),
            counters: Default::default(),
            effects: SideEffects::new(),
        }
    }

    /// Callers read the clock before they get the lock, so an older reading must not move time
    /// back.
    pub fn set_time(&mut self, now: Now) {
        self.now.mono = self.now.mono.max(now.mono);
        self.now.wall = now.wall;
    }

    pub fn take_effects(&mut self) -> SideEffects<T> {
        // `mem::take` would write even to an empty list, and take its cache line from other cores.
        match self.effects.is_empty() {
            true => SideEffects::new(),
            false => mem::take(&mut self.effects),
        }
    }

    pub fn alarm(&self) -> Nanos {
        self.alarm
    }

    /// Does whatever the passing of time has made due.
    pub fn tick(&mut self) {
        self.alarm = NEVER;
        self.age_jobs();
        if !self.closed {
            if self.now.mono >= self.next_shrink {
                self.next_shrink = self.after(self.config.shrink_period);
                self.run_destroyer();
            }
            if self.now.mono >= self.next_stats_log {
                self.next_stats_log = self.after(self.config.stats_period);
                self.effects.push(SideEffect::LogStats);
            }
            self.tick_at(self.next_shrink.min(self.next_stats_log));
        }
        self.expire_waiters();
        self.tick_at(self.jobs.next_due());
        self.balance();
    }

    /// Restores the invariants after any change: no object idles while somebody waits, every waiter
    /// has a job working for it, and the lanes are open only while nobody needs what is in them.
    fn balance(&mut self) {
        if !self.lanes_may_open() {
            self.shut_lanes();
        }
        while self.is_over_cap()
            && let Some(entry) = self.idle.pop_oldest()
        {
            self.destroy(entry, Reason::Surplus);
        }
        self.serve_waiters();
        if !self.closed {
            self.run_creator();
        } else if self.jobs.is_empty() {
            self.alarm = NEVER;
        }
        if self.lanes_may_open() {
            self.lanes.open_until(NEVER);
        }
        self.note_peaks();
        while let Some(watcher) = self.watchers.pop() {
            self.effects.push(SideEffect::Wake(watcher));
        }
    }

    pub fn resize(&mut self, max_active: usize) -> Result<(), PoolError> {
        check_not_zero("max_active", max_active == 0)?;
        self.check_open()?;
        self.max_active = max_active;
        self.balance();
        Ok(())
    }

    pub fn close(&mut self) {
        self.closed = true;
        self.refuse_all_waiters(&PoolError::Closed);
        self.recheck_all();
    }

    /// Whether nothing is left of a closed pool.
    pub fn is_drained(&self) -> bool {
        self.slots == 0 && self.written_off == 0
    }

    /// Whether a closed pool has ended all its destroys, apart from those that are written off.
    pub fn has_finished_destroys(&self) -> bool {
        self.jobs.in_flight() == self.jobs.count(JobKind::Create)
    }

    /// Wakes `waker` after the next change, or at `deadline`.
    pub fn watch(&mut self, waker: &mut Option<Waker>, deadline: Nanos) {
        let new = waker.take_if(|new| !self.watchers.iter().any(|known| known.will_wake(new)));
        self.watchers.extend(new);
        self.tick_at(deadline);
    }

    fn check_open(&self) -> Result<(), PoolError> {
        if self.closed {
            return Err(PoolError::Closed);
        }
        Ok(())
    }

    /// The slots that are not about to be freed.
    fn live(&self) -> usize {
        self.slots - self.jobs.count(JobKind::Destroy)
    }

    fn is_over_cap(&self) -> bool {
        self.slots > self.max_active && self.live() > self.max_active
    }

    fn has_free_slot(&self) -> bool {
        self.slots < self.max_active
    }

    fn may_write_off(&self) -> bool {
        self.written_off < max_written_off(self.max_active).min(self.shared_write_offs())
    }

    fn write_off_slot(&mut self) {
        self.written_off += 1;
        self.slots -= 1;
    }

    fn free_slot(&mut self, written_off: bool) {
        if written_off {
            self.written_off -= 1;
        } else {
            self.slots -= 1;
        }
    }

    fn lanes_may_open(&self) -> bool {
        self.waiters.is_empty() && self.may_use_lanes()
    }

    /// Whether a return could do without the lock, if it were not for the waiters.
    fn may_use_lanes(&self) -> bool {
        self.config.use_lanes && !self.closed && !self.is_over_cap() && !self.intercepts_returns()
    }

    /// Sends all returns to the lock from now on, and collects the objects already in the lanes.
    fn shut_lanes(&mut self) {
        if self.lanes.shut() {
            self.sweep_lanes();
        }
    }

    fn sweep_lanes(&mut self) {
        for entry in self.lanes.drain() {
            self.put_idle(entry);
        }
    }

    fn after(&self, delay: Nanos) -> Nanos {
        self.now.mono.saturating_add(delay)
    }

    fn tick_at(&mut self, time: Nanos) {
        if time < self.alarm {
            self.alarm = time;
        }
    }

    fn log(&mut self, event: Event) {
        self.effects.push(SideEffect::Log(Box::new(event)));
    }
}
