//! The keys of a keyed pool, with their broker behind one more lock.
//!
//! A change to any key takes this lock first, and carries out the broker's orders before it lets
//! go. Loans that need no decision, in a lane or on a calm stack, never come here.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use smallvec::SmallVec;

#[cfg(feature = "metrics")]
use super::publisher::Publisher;
use super::shared::{Decided, Resident, WholePool};
use super::{Environment, Shared};
use crate::engine::{Broker, Engine, Seat};
use crate::sync::Mutex;
use crate::time::Now;
use crate::{Cause, PoolStats};

const NO_SEAT: Seat = Seat::MAX;

pub(crate) struct Group<T> {
    /// One clock, timer and runner for all keys.
    pub environment: Environment,
    roster: Mutex<Roster<T>>,
    #[cfg(feature = "metrics")]
    publisher: Arc<Publisher>,
}

struct Roster<T> {
    broker: Broker,
    /// By seat.
    members: Vec<Option<Arc<Shared<T>>>>,
    /// The group's name and cap, and the counts of the keys that have left.
    past: PoolStats,
}

/// What ties a key to its group.
pub(crate) struct Membership<T> {
    group: Arc<Group<T>>,
    /// Written under the group's lock.
    seat: AtomicUsize,
    /// Asks for the key to be forgotten.
    pub(super) forget: Box<dyn Fn() + Send + Sync>,
}

impl<T: Send + 'static> Group<T> {
    pub fn new(name: &str, max_total: usize, environment: Environment) -> Arc<Self> {
        let past = PoolStats {
            name: name.into(),
            max_active: max_total,
            ..PoolStats::default()
        };
        let group = Arc::new(Self {
            #[cfg(feature = "metrics")]
            publisher: Publisher::new(&environment.clock, 0),
            environment,
            roster: Mutex::new(Roster {
                broker: Broker::new(max_total),
                members: Vec::new(),
                past,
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
            seat: NO_SEAT.into(),
            forget: Box::new(forget),
        }
    }
}

impl<T> Group<T> {
    pub fn join(&self, member: &Arc<Shared<T>>) {
        let mut roster = self.roster.lock();
        let seat = roster.broker.join();
        if seat == roster.members.len() {
            roster.members.push(None);
        }
        roster.members[seat] = Some(Arc::clone(member));
        seat_of(member).store(seat, Relaxed);
        // The first standing, from which the key counts as quiet. It leaves no effects.
        roster.change(member, self.environment.clock.now(), |_| ());
    }

    /// Closes a key and keeps its counts. Its slots no longer count, so unless the whole group is
    /// closed it must have none.
    pub fn dismiss(&self, member: &Shared<T>) {
        member.close();
        let stats = member.peek(Engine::stats);
        let mut roster = self.roster.lock();
        let seat = seat_of(member).swap(NO_SEAT, Relaxed);
        if seat != NO_SEAT {
            roster.past.add_counts(&stats);
            roster.broker.leave(seat);
            roster.members[seat] = None;
        }
    }

    pub fn members(&self) -> Vec<Arc<Shared<T>>> {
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
        roster.past.closed = true;
        drop(roster);
        self.members().iter().for_each(|member| member.close());
        #[cfg(feature = "metrics")]
        self.publisher.stop();
    }

    /// The keys with objects are read under the lock, so that no slot is seen twice as it moves.
    /// There may be very many others, and they are read without it.
    pub fn stats(&self) -> PoolStats {
        let roster = self.roster.lock();
        let (mut total, mut others) = (roster.past.clone(), Vec::new());
        let mut error = None;
        for (seat, member) in roster.members.iter().enumerate() {
            match member {
                Some(member) if roster.broker.has_slots(seat) => {
                    let stats = read(member, &mut error);
                    total.add_objects(&stats);
                    total.add_counts(&stats);
                }
                member => others.extend(member.clone()),
            }
        }
        drop(roster);
        for member in others {
            total.add_counts(&read(&member, &mut error));
        }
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
        while let Some((seat, order)) = roster.broker.next_order() {
            let other = roster.members[seat].clone().expect("the seat is taken");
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
        let seat = seat_of(member).load(Relaxed);
        if seat == NO_SEAT {
            return member.decide(now, decide);
        }
        member.decide(now, |engine| {
            engine.accept(self.broker.terms(seat));
            let decision = decide(engine);
            self.broker.record(seat, engine.standing());
            decision
        })
    }
}

/// A key's statistics. Its create error goes to `error` if its creates are failing and no other
/// key's is there.
fn read<T>(member: &Shared<T>, error: &mut Option<Cause>) -> PoolStats {
    member.peek(|engine| {
        if error.is_none() {
            *error = engine.outage().cloned();
        }
        engine.stats()
    })
}

fn seat_of<T>(member: &Shared<T>) -> &AtomicUsize {
    &member.membership.as_ref().expect("it is a key").seat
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
