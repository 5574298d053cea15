//! The keys of a keyed pool and their slot allocator, behind one more lock.
//!
//! A change to any key takes this lock first, and runs the allocator's commands before releasing
//! it. A loan from a lane, or from the stack while nobody waits, does not take it.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use smallvec::SmallVec;

use super::environment::Environment;
use super::process::Process;
#[cfg(feature = "metrics")]
use super::publisher::Publisher;
use super::whole_pool::WholePool;
use crate::engine::{Engine, KeyId, Poolable, SideEffects, SlotAllocator};
use crate::stats::PoolStats;
use crate::sync::Mutex;
use crate::time::Now;

const NO_KEY: KeyId = KeyId::MAX;

/// An engine behind its lock: a plain pool, or one key of a group.
pub(crate) trait LockedEngine: Sized {
    type Object: Poolable;

    fn membership(&self) -> &Membership<Self>;
    /// Changes the engine under its lock, and returns the effects for [`act_on`](Self::act_on).
    fn decide<R>(
        &self,
        now: Now,
        decide: impl FnOnce(&mut Engine<Self::Object>) -> R,
    ) -> (R, SideEffects<Self::Object>);
    fn act_on(&self, effects: SideEffects<Self::Object>, now: Now);
    /// Locks the engine for a call that needs no new time and leaves no effects.
    fn with_engine<R>(&self, call: impl FnOnce(&mut Engine<Self::Object>) -> R) -> R;
    fn close(&self);
}

pub(crate) struct Group<M> {
    /// One clock, timer and runner for all keys.
    pub environment: Environment,
    process: Process,
    state: Mutex<GroupState<M>>,
    #[cfg(feature = "metrics")]
    publisher: Arc<Publisher>,
}

struct GroupState<M> {
    allocator: SlotAllocator,
    members: Vec<Option<Arc<M>>>,
    /// The keys that are not dormant. `stats` reads only these, as there may be very many others.
    active: BTreeSet<KeyId>,
    /// The group's name and cap, and the counts of the keys that are dormant or forgotten.
    inactive: PoolStats,
}

/// What ties a key to its group.
pub(crate) struct Membership<M> {
    group: Arc<Group<M>>,
    /// The id is written only under the group's lock.
    id: AtomicUsize,
    /// Asks for the key to be forgotten.
    pub(super) forget: Box<dyn Fn() + Send + Sync>,
}

impl<M: LockedEngine + WholePool + 'static> Group<M> {
    pub fn new(name: &str, max_total: usize, environment: Environment) -> Arc<Self> {
        let inactive = PoolStats {
            name: name.into(),
            max_active: max_total,
            ..PoolStats::default()
        };
        let group = Arc::new(Self {
            #[cfg(feature = "metrics")]
            publisher: Publisher::new(&environment.clock, 0),
            environment,
            process: Process::current(),
            state: Mutex::new(GroupState {
                allocator: SlotAllocator::new(max_total),
                members: Vec::new(),
                active: BTreeSet::new(),
                inactive,
            }),
        });
        #[cfg(feature = "metrics")]
        group.publisher.start(Arc::downgrade(&group) as Weak<_>);
        group
    }

    pub fn membership(
        self: &Arc<Self>,
        forget: impl Fn() + Send + Sync + 'static,
    ) -> Membership<M> {
        Membership {
            group: Arc::clone(self),
            id: NO_KEY.into(),
            forget: Box::new(forget),
        }
    }
}

impl<M: LockedEngine> Group<M> {
    pub fn join(&self, member: &Arc<M>) {
        let mut state = self.state.lock();
        let id = state.allocator.join();
        if id == state.members.len() {
            state.members.push(None);
        }
        state.members[id] = Some(Arc::clone(member));
        state.active.insert(id);
        member.membership().id.store(id, Relaxed);
        // The first status starts the key's unused time. It leaves no effects.
        state.change(member, self.environment.clock.now(), |_| ());
    }

    /// Closes a key and keeps its counts. Its slots no longer count, so unless the whole group is
    /// closed it must have none.
    pub fn remove(&self, member: &M) {
        member.close();
        let mut state = self.state.lock();
        let id = member.membership().id.swap(NO_KEY, Relaxed);
        if id == NO_KEY {
            return;
        }
        if state.active.remove(&id) {
            let stats = member.with_engine(Engine::stats);
            state.inactive.add_counts(&stats);
        }
        state.allocator.leave(id);
        state.members[id] = None;
    }

    pub fn members(&self) -> Vec<Arc<M>> {
        if self.process.is_forked() {
            return Vec::new();
        }
        let state = self.state.lock();
        state.members.iter().flatten().cloned().collect()
    }

    pub fn close(&self) {
        let mut state = self.state.lock();
        // The allocator closes first, or keys that are still open would create in the freed slots.
        state.allocator.close();
        state.inactive.closed = true;
        drop(state);
        self.members().iter().for_each(|member| member.close());
        #[cfg(feature = "metrics")]
        self.publisher.stop();
    }

    /// Reads the keys under the lock, so that no slot is seen twice as it moves.
    pub fn stats(&self) -> PoolStats {
        let state = self.state.lock();
        let (mut total, mut error) = (state.inactive.clone(), None);
        for member in state.active.iter().flat_map(|&id| &state.members[id]) {
            member.with_engine(|engine| {
                total.add_key(&engine.stats());
                error = error.take().or_else(|| engine.outage().cloned());
            });
        }
        drop(state);
        total.last_create_error = error.map(|error| error.to_string());
        total
    }
}

impl<M: LockedEngine> Membership<M> {
    /// Changes one key, and then runs the allocator's commands on any others.
    pub(super) fn change<R>(
        &self,
        member: &M,
        now: Now,
        decide: impl FnOnce(&mut Engine<M::Object>) -> R,
    ) -> R {
        let mut state = self.group.state.lock();
        let (decision, effects) = state.change(member, now, decide);
        let mut others = SmallVec::<[_; 2]>::new();
        while let Some((id, command)) = state.allocator.next_command() {
            let other = state.members[id].clone().expect("the key has joined");
            let ((), effects) = state.change(&other, now, |engine| engine.execute(command));
            others.push((other, effects));
        }
        drop(state);
        member.act_on(effects, now);
        for (other, effects) in others {
            other.act_on(effects, now);
        }
        decision
    }
}

impl<M: LockedEngine + WholePool + 'static> Membership<M> {
    pub(super) fn whole_pool(&self) -> Weak<dyn WholePool> {
        Arc::downgrade(&self.group) as Weak<_>
    }
}

impl<M: LockedEngine> GroupState<M> {
    fn change<R>(
        &mut self,
        member: &M,
        now: Now,
        decide: impl FnOnce(&mut Engine<M::Object>) -> R,
    ) -> (R, SideEffects<M::Object>) {
        let id = member.membership().id.load(Relaxed);
        if id == NO_KEY {
            return member.decide(now, decide);
        }
        member.decide(now, |engine| {
            if engine.is_dormant() {
                self.active.insert(id);
                self.inactive.remove_counts(&engine.stats());
            }
            engine.set_group_status(self.allocator.group_status(id));
            let decision = decide(engine);
            self.allocator.record(id, engine.status());
            if engine.is_dormant() {
                self.active.remove(&id);
                self.inactive.add_counts(&engine.stats());
            }
            decision
        })
    }
}

impl<M: LockedEngine + WholePool> WholePool for Group<M> {
    #[cfg(feature = "metrics")]
    fn stats(&self) -> PoolStats {
        self.stats()
    }

    #[cfg(feature = "tokio")]
    fn runtime_ended(&self) {
        self.members().iter().for_each(|key| key.runtime_ended());
    }
}
