//! The keys of a keyed pool, with their broker behind one more lock.
//!
//! A change to any key takes this lock first, and carries out the broker's orders before it lets
//! go. Loans that need no decision, in a lane or on a calm stack, never come here.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use smallvec::SmallVec;

use super::inner::{Decided, Resident, WholePool};
use super::process::Process;
#[cfg(feature = "metrics")]
use super::publisher::Publisher;
use super::{Environment, Shared};
use crate::PoolStats;
use crate::engine::{Broker, Engine, KeyId};
use crate::sync::Mutex;
use crate::time::Now;

const NO_KEY: KeyId = KeyId::MAX;

pub(crate) struct Group<T> {
    /// One clock, timer and runner for all keys.
    pub environment: Environment,
    process: Process,
    roster: Mutex<Roster<T>>,
    #[cfg(feature = "metrics")]
    publisher: Arc<Publisher>,
}

struct Roster<T> {
    broker: Broker,
    /// By id.
    members: Vec<Option<Arc<Shared<T>>>>,
    /// The keys that are not at rest. There may be very many others.
    awake: BTreeSet<KeyId>,
    /// The group's name and cap, and the counts of the keys that are at rest or have left.
    settled: PoolStats,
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
        let settled = PoolStats {
            name: name.into(),
            max_active: max_total,
            ..PoolStats::default()
        };
        let group = Arc::new(Self {
            #[cfg(feature = "metrics")]
            publisher: Publisher::new(&environment.clock, 0),
            environment,
            process: Process::current(),
            roster: Mutex::new(Roster {
                broker: Broker::new(max_total),
                members: Vec::new(),
                awake: BTreeSet::new(),
                settled,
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
    pub fn join(&self, member: &Arc<Shared<T>>) {
        let mut roster = self.roster.lock();
        let id = roster.broker.join();
        if id == roster.members.len() {
            roster.members.push(None);
        }
        roster.members[id] = Some(Arc::clone(member));
        roster.awake.insert(id);
        id_of(member).store(id, Relaxed);
        // The first standing, from which the key counts as quiet. It leaves no effects.
        roster.change(member, self.environment.clock.now(), |_| ());
    }

    /// Closes a key and keeps its counts. Its slots no longer count, so unless the whole group is
    /// closed it must have none.
    pub fn dismiss(&self, member: &Shared<T>) {
        member.close();
        let mut roster = self.roster.lock();
        let id = id_of(member).swap(NO_KEY, Relaxed);
        if id == NO_KEY {
            return;
        }
        if roster.awake.remove(&id) {
            roster.settled.add_counts(&member.peek(Engine::stats));
        }
        roster.broker.leave(id);
        roster.members[id] = None;
    }

    pub fn members(&self) -> Vec<Arc<Shared<T>>> {
        if self.process.is_ancestor() {
            return Vec::new();
        }
        self.roster
            .lock()
            .members
            .iter()
            .flatten()
            .cloned()
            .collect()
    }

    pub fn close(&self) {
        let mut roster = self.roster.lock();
        // First, so that the slots that some keys free are not used by those still open.
        roster.broker.close();
        roster.settled.closed = true;
        drop(roster);
        self.members().iter().for_each(|member| member.close());
        #[cfg(feature = "metrics")]
        self.publisher.stop();
    }

    /// Reads the keys under the lock, so that no slot is seen twice as it moves.
    pub fn stats(&self) -> PoolStats {
        let roster = self.roster.lock();
        let (mut total, mut error) = (roster.settled.clone(), None);
        for member in roster.awake.iter().flat_map(|&id| &roster.members[id]) {
            member.peek(|engine| {
                total.add_key(&engine.stats());
                error = error.take().or_else(|| engine.outage().cloned());
            });
        }
        drop(roster);
        total.last_create_error = error.map(|error| error.to_string());
        total
    }
}

impl<T> Membership<T> {
    /// Changes one key, and then others as the broker sees fit.
    pub(super) fn change<R>(
        &self,
        member: &Shared<T>,
        now: Now,
        decide: impl FnOnce(&mut Engine<Resident<T>>) -> R,
    ) -> R {
        let mut roster = self.group.roster.lock();
        let (decision, effects) = roster.change(member, now, decide);
        let mut others = SmallVec::<[_; 2]>::new();
        while let Some((id, order)) = roster.broker.next_order() {
            let other = roster.members[id].clone().expect("the key has joined");
            let ((), effects) = roster.change(&other, now, |engine| engine.obey(order));
            others.push((other, effects));
        }
        drop(roster);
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

impl<T> Roster<T> {
    fn change<R>(
        &mut self,
        member: &Shared<T>,
        now: Now,
        decide: impl FnOnce(&mut Engine<Resident<T>>) -> R,
    ) -> Decided<T, R> {
        let id = id_of(member).load(Relaxed);
        if id == NO_KEY {
            return member.decide(now, decide);
        }
        member.decide(now, |engine| {
            if engine.is_at_rest() {
                self.awake.insert(id);
                self.settled.remove_counts(&engine.stats());
            }
            engine.accept(self.broker.terms(id));
            let decision = decide(engine);
            self.broker.record(id, engine.standing());
            if engine.is_at_rest() {
                self.awake.remove(&id);
                self.settled.add_counts(&engine.stats());
            }
            decision
        })
    }
}

fn id_of<T>(member: &Shared<T>) -> &AtomicUsize {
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
