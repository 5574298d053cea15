//! The wait queue: Druid's `notEmpty`, first come first served. Joining and leaving are O(1).

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::task::Waker;

use slab::Slab;

use super::{Entry, Poolable};
use crate::error::PoolError;
use crate::time::{NEVER, Nanos, SECOND};

/// A borrower's place in the queue. A pending borrow holds nothing else, so cancelling loses
/// nothing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket(u32);

impl Ticket {
    fn new(key: usize) -> Self {
        Self(u32::try_from(key).expect("no machine holds four billion waiters"))
    }

    fn key(self) -> usize {
        self.0 as usize
    }
}

pub(super) struct Waiter<T: Poolable> {
    /// When the borrow began, which orders the queue.
    pub since: Nanos,
    pub deadline: Nanos,
    /// `None` from a wake-up until the next poll.
    pub waker: Option<Waker>,
    /// The waiter was woken for an idle object, which a newcomer may still take first.
    pub offered: bool,
    /// The borrow was not answered at once, and its wait is not yet in the statistics.
    pub is_waiting: bool,
    state: State<T>,
}

enum State<T: Poolable> {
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
#[repr(C)]
pub(super) struct Waiters<T: Poolable> {
    /// The ends of the list: `next` is the first waiter and `previous` the last.
    ends: Links,
    queued: usize,
    assigned: usize,
    all: Slab<Waiter<T>>,
    /// Most waiters are served long before their deadline, so only deadlines up to this time are in
    /// the heap.
    horizon: Nanos,
    /// A waiter that leaves stays in this heap, to keep leaving O(1). Stale items are skipped.
    deadlines: BinaryHeap<Reverse<(Nanos, Ticket)>>,
}

impl<T: Poolable> Default for Waiters<T> {
    fn default() -> Self {
        Self {
            all: Slab::new(),
            ends: Links::default(),
            queued: 0,
            assigned: 0,
            horizon: 0,
            deadlines: BinaryHeap::new(),
        }
    }
}

impl<T: Poolable> Waiters<T> {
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

    /// When the waiter at this place in the queue began to wait.
    pub fn since_of(&self, place: usize) -> Option<Nanos> {
        let next = |&ticket: &Ticket| match self[ticket].state {
            State::Queued(links) => links.next,
            State::Answered(_) => None,
        };
        let ticket = std::iter::successors(self.first(), next).nth(place)?;
        Some(self[ticket].since)
    }

    pub fn is_answered(&self, ticket: Ticket) -> bool {
        matches!(self[ticket].state, State::Answered(_))
    }

    pub fn assigned_to(&self, ticket: Ticket) -> Option<&Entry<T>> {
        match &self[ticket].state {
            State::Answered(Ok(entry)) => Some(entry),
            _ => None,
        }
    }

    /// The waiters that have an object to claim.
    pub fn with_objects(&self) -> Vec<Ticket> {
        let all = self.all.iter().map(|(key, _)| Ticket::new(key));
        all.filter(|&one| self.assigned_to(one).is_some()).collect()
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
        let ticket = Ticket::new(self.all.insert(Waiter {
            since,
            deadline,
            waker: None,
            offered: false,
            is_waiting: false,
            state: State::Queued(Links { previous, next }),
        }));
        self.links(previous).next = Some(ticket);
        self.links(next).previous = Some(ticket);
        self.queued += 1;

        if since >= self.horizon || self.deadlines.len() > 2 * self.all.capacity() {
            self.index_deadlines(since);
        } else if deadline <= self.horizon {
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
        let waiter = self.all.remove(ticket.key());
        self.end(waiter.state)
    }

    /// When to call [`pop_overdue`](Self::pop_overdue) next.
    pub fn next_deadline(&self) -> Nanos {
        match self.deadlines.peek() {
            _ if self.all.is_empty() => NEVER,
            Some(Reverse((deadline, _))) => *deadline,
            None => self.horizon,
        }
    }

    /// A waiter that is past its deadline and has not been refused yet.
    pub fn pop_overdue(&mut self, now: Nanos) -> Option<Ticket> {
        if now >= self.horizon {
            self.index_deadlines(now);
        }
        while self.next_deadline() <= now {
            let Reverse((_, ticket)) = self.deadlines.pop()?;
            if self.all.get(ticket.key()).is_some_and(|waiter| {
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
        match ticket.map(|ticket| &mut self.all[ticket.key()].state) {
            None => &mut self.ends,
            Some(State::Queued(links)) => links,
            Some(State::Answered(_)) => unreachable!("an answered waiter is not linked"),
        }
    }

    fn index_deadlines(&mut self, now: Nanos) {
        self.horizon = self.horizon.max(now.saturating_add(SECOND));
        let near = self.all.iter().filter(|(_, w)| w.deadline <= self.horizon);
        self.deadlines = near
            .map(|(key, waiter)| Reverse((waiter.deadline, Ticket::new(key))))
            .collect();
    }
}

impl<T: Poolable> std::ops::Index<Ticket> for Waiters<T> {
    type Output = Waiter<T>;

    fn index(&self, ticket: Ticket) -> &Waiter<T> {
        &self.all[ticket.key()]
    }
}

impl<T: Poolable> std::ops::IndexMut<Ticket> for Waiters<T> {
    fn index_mut(&mut self, ticket: Ticket) -> &mut Waiter<T> {
        &mut self.all[ticket.key()]
    }
}
