//! The idle objects, in the order of their last use.

use std::collections::VecDeque;
use std::mem;

use super::{Entry, Poolable};

/// The stack is always sorted, so the newest entry is also the least likely to need validation.
/// Druid lets keep-alive break this order.
pub(super) struct IdleStack<T: Poolable>(VecDeque<Box<Entry<T>>>);

impl<T: Poolable> Default for IdleStack<T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T: Poolable> IdleStack<T> {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn insert(&mut self, entry: Box<Entry<T>>) {
        let precedes = |other: &Entry<T>| other.last_used <= entry.last_used;
        if self.0.back().is_none_or(|newest| precedes(newest)) {
            self.0.push_back(entry);
        } else {
            let place = self.0.partition_point(|other| precedes(other));
            self.0.insert(place, entry);
        }
    }

    pub fn oldest(&self) -> Option<&Entry<T>> {
        self.iter().next()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Entry<T>> {
        self.0.iter().map(|entry| &**entry)
    }

    pub fn pop_oldest(&mut self) -> Option<Box<Entry<T>>> {
        self.0.pop_front()
    }

    pub fn pop_if(
        &mut self,
        newest: bool,
        wanted: impl FnOnce(&Entry<T>) -> bool,
    ) -> Option<Box<Entry<T>>> {
        if newest {
            self.0.pop_back_if(|entry| wanted(entry))
        } else {
            self.0.pop_front_if(|entry| wanted(entry))
        }
    }

    /// Takes every entry, oldest first.
    pub fn take_all(&mut self) -> VecDeque<Box<Entry<T>>> {
        let room = VecDeque::with_capacity(self.len());
        mem::replace(&mut self.0, room)
    }
}
