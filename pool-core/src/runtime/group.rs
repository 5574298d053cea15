//! The keys of a keyed pool, with their broker behind one more lock.
//!
//! A change to any key takes this lock first, and carries out the broker's orders before it lets
//! go. Loans that need no decision, in a lane or on a calm stack, never come here.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use smallvec::SmallVec;

use super::environment::Environment;
use super::inner::{Decided, PoolInner, PoolMember};
use super::process::Process;
#[cfg(feature = "metrics")]
use super::publisher::Publisher;
use super::whole_pool::WholePool;
use crate::engine::{Engine, KeyId, SlotAllocator};
use crate::stats::PoolStats;
use crate::sync::Mutex;
use crate::time::Now;

const NO_KEY: KeyId = KeyId::MAX;

pub(crate) struct Group<T> {
    /// One clock, timer and runner for all keys.
    pub environment: Environment,
    process: Process,
    state: Mutex<GroupState<T>>,
    #[cfg(feature = "metrics")]
    publisher: Arc<Publisher>,
}

struct GroupState<T> {
    allocator: SlotAllocator,
    /// By id.
    members: Vec<Option<Arc<PoolInner<T>>>>,
    /// The keys that are not at rest. There may be very many others.
    active: BTreeSet<KeyId>,
    /// The group's name and cap, and the counts of the keys that are at rest or have left.
    inactive: PoolStats,
}

/// What ties a key to its group.
pub(crate) struct Membership<T> {
    group: Arc<Group<T>>,
    /// Written under the group's lock.
    id: AtomicUsize,
    /// Asks for the key to be forgotten.
    pub(super) forget: Box<dyn Fn() + Send + Sync>,
}

impl<T: Send + 'static> Group<T> {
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
    ) -> Membership<T> {
        Membership {
            group: Arc::clone(self),
            id: NO_KEY.into(),
            forget: Box::new(forget),
        }
    }
}

impl<T> Group<T> {
    pub fn join(&self, member: &Arc<PoolInner<T>>) {
        let mut state = self.state.lock();
        let id = state.allocator.join();
        if id == state.members.len() {
            state.members.push(None);
        }
        state.members[id] = Some(Arc::clone(member));
        state.active.insert(id);
        id_of(member).store(id, Relaxed);
        // The first standing, from which the key counts as quiet. It leaves no effects.
        state.change(member, self.environment.clock.now(), |_| ());
    }

    /// Closes a key and keeps its counts. Its slots no longer count, so unless the whole group is
    /// closed it must have none.
    pub fn remove(&self, member: &PoolInner<T>) {
        member.close();
        let mut state = self.state.lock();
        let id = id_of(member).swap(NO_KEY, Relaxed);
        if id == NO_KEY {
            return;
        }
        if state.active.remove(&id) {
            state
                .inactive
                .add_counts(&member.with_engine(Engine::stats));
        }
        state.allocator.leave(id);
        state.members[id] = None;
    }

    pub fn members(&self) -> Vec<Arc<PoolInner<T>>> {
        if self.process.is_forked() {
            return Vec::new();
        }
        self.state
            .lock()
            .members
            .iter()
            .flatten()
            .cloned()
            .collect()
    }

    pub fn close(&self) {
        let mut state = self.state.lock();
        // First, so that the slots that some keys free are not used by those still open.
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

impl<T> Membership<T> {
    /// Changes one key, and then others as the broker sees fit.
    pub(super) fn change<R>(
        &self,
        member: &PoolInner<T>,
        now: Now,
        decide: impl FnOnce(&mut Engine<PoolMember<T>>) -> R,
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

impl<T: Send + 'static> Membership<T> {
    pub(super) fn whole_pool(&self) -> Weak<dyn WholePool> {
        Arc::downgrade(&self.group) as Weak<_>
    }
}

impl<T> GroupState<T> {
    fn change<R>(
        &mut self,
        member: &PoolInner<T>,
        now: Now,
        decide: impl FnOnce(&mut Engine<PoolMember<T>>) -> R,
    ) -> Decided<T, R> {
        let id = id_of(member).load(Relaxed);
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

fn id_of<T>(member: &PoolInner<T>) -> &AtomicUsize {
    &member.membership.as_ref().expect("it is a key").id
}

impl<T: Send> WholePool for Group<T> {
    #[cfg(feature = "metrics")]
    fn stats(&self) -> PoolStats {
        self.stats()
    }

    #[cfg(feature = "tokio")]
    fn runtime_ended(&self) {
        self.members().iter().for_each(|key| key.runtime_ended());
    }
}
