//! The wait queue: Druid's `notEmpty`, first come first served. Joining and leaving are O(1).

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::task::Waker;

use slab::Slab;

use super::Entry;
use crate::PoolError;
use crate::time::{NEVER, Nanos};

/// A borrower's place. It is all that a pending borrow holds, so cancelling one loses nothing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket(usize);

pub(super) struct Waiter<T> {
    /// When the borrow began, which orders the queue.
    pub since: Nanos,
    pub deadline: Nanos,
    /// `None` from a wake-up until the next poll.
    pub waker: Option<Waker>,
    /// It was woken for an object that it has to come and take.
    pub offered: bool,
    state: State<T>,
}

enum State<T> {
    Queued(Links),
    Answered(Answer<T>),
}

pub(super) type Answer<T> = Result<Box<Entry<T>>, Box<PoolError>>;

#[derive(Clone, Copy, Default)]
struct Links {
    previous: Option<Ticket>,
    next: Option<Ticket>,
}

/// A linked list through a slab. An answered waiter leaves the list and stays in the slab until it
/// collects its answer.
pub(super) struct Waiters<T> {
    all: Slab<Waiter<T>>,
    /// The ends of the list: `next` is the first waiter and `previous` the last.
    ends: Links,
    queued: usize,
    assigned: usize,
    /// Leaving does not search this heap. Its stale items are skipped, and dropped in bulk.
    deadlines: BinaryHeap<Reverse<(Nanos, Ticket)>>,
}

impl<T> Default for Waiters<T> {
    fn default() -> Self {
        Self {
            all: Slab::new(),
            ends: Links::default(),
            queued: 0,
            assigned: 0,
            deadlines: BinaryHeap::new(),
        }
    }
}

impl<T> Waiters<T> {
    pub fn len(&self) -> usize {
        self.queued
    }

    pub fn is_empty(&self) -> bool {
        self.queued == 0
    }

    /// How many objects are assigned and not yet claimed.
    pub fn assigned(&self) -> usize {
        self.assigned
    }

    pub fn first(&self) -> Option<Ticket> {
        self.ends.next
    }

    pub fn last(&self) -> Option<Ticket> {
        self.ends.previous
    }

    pub fn is_answered(&self, ticket: Ticket) -> bool {
        matches!(self[ticket].state, State::Answered(_))
    }

    /// The waiters that have an object to claim.
    pub fn with_objects(&self) -> Vec<Ticket> {
        let holds = |waiter: &Waiter<T>| matches!(waiter.state, State::Answered(Ok(_)));
        let holders = self.all.iter().filter(|(_, waiter)| holds(waiter));
        holders.map(|(key, _)| Ticket(key)).collect()
    }

    /// Joins at the back, unless this is a borrow that began earlier and keeps its place.
    pub fn join(&mut self, since: Nanos, deadline: Nanos) -> Ticket {
        let mut next = None;
        if self.last().is_some_and(|last| self[last].since > since) {
            next = self.first();
            while let Some(earlier) = next.filter(|&other| self[other].since < since) {
                next = self.links(Some(earlier)).next;
            }
        }
        let previous = self.links(next).previous;
        let ticket = Ticket(self.all.insert(Waiter {
            since,
            deadline,
            waker: None,
            offered: false,
            state: State::Queued(Links { previous, next }),
        }));
        self.links(previous).next = Some(ticket);
        self.links(next).previous = Some(ticket);
        self.queued += 1;

        if self.deadlines.len() > 2 * self.all.capacity() {
            self.rebuild_deadlines();
        } else if deadline != NEVER {
            self.deadlines.push(Reverse((deadline, ticket)));
        }
        ticket
    }

    /// Gives the waiter its answer and returns the one that it had before.
    pub fn answer(&mut self, ticket: Ticket, answer: Answer<T>) -> Option<Answer<T>> {
        self.assigned += usize::from(answer.is_ok());
        let before = std::mem::replace(&mut self[ticket].state, State::Answered(answer));
        self.end(before)
    }

    /// Forgets the waiter and returns its answer, if it had one.
    pub fn leave(&mut self, ticket: Ticket) -> Option<Answer<T>> {
        let waiter = self.all.remove(ticket.0);
        self.end(waiter.state)
    }

    /// No waiter's deadline is earlier than this.
    pub fn next_deadline(&self) -> Nanos {
        self.deadlines.peek().map_or(NEVER, |item| item.0.0)
    }

    /// A waiter that is past its deadline and has not been refused yet.
    pub fn pop_overdue(&mut self, now: Nanos) -> Option<Ticket> {
        while self.next_deadline() <= now {
            let Reverse((_, ticket)) = self.deadlines.pop()?;
            if self.all.get(ticket.0).is_some_and(|waiter| {
                waiter.deadline <= now && !matches!(waiter.state, State::Answered(Err(_)))
            }) {
                return Some(ticket);
            }
        }
        None
    }

    /// Gives back the memory of a burst that is over.
    pub fn release_memory(&mut self) {
        if self.all.is_empty() {
            *self = Self::default();
        }
    }

    fn end(&mut self, state: State<T>) -> Option<Answer<T>> {
        match state {
            State::Queued(Links { previous, next }) => {
                self.links(previous).next = next;
                self.links(next).previous = previous;
                self.queued -= 1;
                None
            }
            State::Answered(answer) => {
                self.assigned -= usize::from(answer.is_ok());
                Some(answer)
            }
        }
    }

    /// The links of a queued waiter, or for `None` the ends, which close the list into a ring.
    fn links(&mut self, ticket: Option<Ticket>) -> &mut Links {
        match ticket.map(|ticket| &mut self.all[ticket.0].state) {
            None => &mut self.ends,
            Some(State::Queued(links)) => links,
            Some(State::Answered(_)) => unreachable!("an answered waiter is not linked"),
        }
    }

    fn rebuild_deadlines(&mut self) {
        self.deadlines.clear();
        let waiters = self.all.iter();
        self.deadlines
            .extend(waiters.map(|(key, waiter)| Reverse((waiter.deadline, Ticket(key)))));
    }
}

impl<T> std::ops::Index<Ticket> for Waiters<T> {
    type Output = Waiter<T>;

    fn index(&self, ticket: Ticket) -> &Waiter<T> {
        &self.all[ticket.0]
    }
}

impl<T> std::ops::IndexMut<Ticket> for Waiters<T> {
    fn index_mut(&mut self, ticket: Ticket) -> &mut Waiter<T> {
        &mut self.all[ticket.0]
    }
}
