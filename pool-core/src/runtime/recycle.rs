//! The fast path of a return. With nobody waiting, a clean object goes to a lane without the lock.

use std::hint::cold_path;
use std::sync::Arc;
use std::{mem, thread};

use super::group::LockedEngine;
use super::inner::BoxedEntry;
use super::lane_cache::with_lanes;
use crate::engine::{LaneControl, ReturnState};
use crate::factory::Condition;
use crate::stats::Reason;
use crate::time::{NEVER, Nanos};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ReturnKind {
    Return,
    Discard,
}

/// Ends a loan: Druid's `recycle`.
#[inline(always)]
pub(crate) fn recycle<T: 'static>(mut entry: BoxedEntry<T>, kind: ReturnKind) {
    if entry.object.is_inherited() {
        return mem::forget(entry);
    }
    let pool = &entry.object.pool;
    let wall = pool.clock.wall();
    entry.last_used = wall;
    if !entry.record.end_loan(wall, &pool.config) {
        return recycle_locked(entry, ReturnState::Reclaimed);
    }
    if kind == ReturnKind::Discard {
        return recycle_locked(entry, ReturnState::Unusable(Reason::Discarded, None));
    }
    if thread::panicking() {
        return recycle_locked(entry, ReturnState::Unusable(Reason::Panicked, None));
    }
    let state = match pool.factory.passivate(&mut entry.object.object) {
        Ok(Condition::Ready) if entry.is_expired(wall) || entry.is_worn_out(&pool.config) => {
            ReturnState::Clean
        }
        Ok(Condition::Ready) => return return_to_lane(entry),
        Ok(Condition::NeedsReset) => ReturnState::Dirty,
        Ok(Condition::NeedsValidation) => ReturnState::Unverified,
        Ok(Condition::Broken) => ReturnState::Unusable(Reason::Broken, None),
        Err(failure) => ReturnState::Unusable(Reason::Broken, Some(failure)),
    };
    recycle_locked(entry, state);
}

pub(crate) fn detach<T>(entry: BoxedEntry<T>) -> T {
    let pool = &entry.object.pool;
    let reclaimed = !entry.record.end_loan(pool.clock.wall(), &pool.config);
    let detached = pool.try_update(|engine| engine.detach(&entry, reclaimed));
    if detached.is_err() {
        pool.leak();
    }
    entry.object.object
}

/// Leaves a clean object where the next borrower will find it.
#[inline(always)]
fn return_to_lane<T: 'static>(mut entry: BoxedEntry<T>) {
    let gate = entry.object.pool.lanes.gate();
    let is_open = gate.is_some_and(|until| until == NEVER || may_bypass(&mut entry, until));
    if !is_open || !entry.object.pool.lanes.is_current(&entry) {
        return return_to_stack(entry);
    }
    let (leftover, gate_changed) = with_lanes(
        entry,
        #[inline(always)]
        move |lanes, entry| {
            let displaced = lanes.put(entry);
            if lanes.gate() == gate {
                return (displaced, false);
            }
            // The engine may have missed the entry, so any entry is taken back to trigger a sweep.
            cold_path();
            (displaced.or_else(|| lanes.take()), true)
        },
    );
    match leftover {
        None => {}
        Some(entry) if gate_changed => put_back(entry),
        Some(entry) => return_to_stack(entry),
    }
}

/// Whether the bypass window is still open. The precise clock costs more than a whole cycle, so an
/// object that keeps being taken straight back reads it only on every eighth return. The timer
/// shuts the lanes at the waiter's turn in any case.
#[inline(never)]
fn may_bypass<T>(entry: &mut BoxedEntry<T>, until: Nanos) -> bool {
    const STRIDE: u32 = 8;
    let skips_clock = entry.bypasses > STRIDE && !entry.bypasses.is_multiple_of(STRIDE);
    let may_bypass = skips_clock || entry.object.pool.clock.mono() < until;
    entry.bypasses = entry.bypasses.wrapping_add(may_bypass.into());
    may_bypass
}

#[inline(never)]
fn return_to_stack<T: 'static>(entry: BoxedEntry<T>) {
    let pool = Arc::clone(&entry.object.pool_handle);
    let contended = match pool.may_be_uncontended() {
        true => pool.with_engine(|engine| engine.put_idle_uncontended(entry)),
        false => Some(entry),
    };
    if let Some(entry) = contended {
        pool.update(|engine| engine.recycle(entry, ReturnState::Clean));
    }
}

#[cold]
pub(super) fn recycle_locked<T>(entry: BoxedEntry<T>, state: ReturnState) {
    let pool = Arc::clone(&entry.object.pool_handle);
    pool.update(|engine| engine.recycle(entry, state));
}

#[cold]
pub(super) fn put_back<T>(entry: BoxedEntry<T>) {
    let pool = Arc::clone(&entry.object.pool_handle);
    pool.update(|engine| engine.put_back(entry));
}
