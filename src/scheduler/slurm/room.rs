//! Long lists that are made anew at each poll.

use std::sync::atomic::{AtomicUsize, Ordering};

/// Remembers how long one was. A list that grows step by step leaves holes in the heap, which glibc keeps.
#[derive(Default)]
pub struct Room(AtomicUsize);

impl Room {
    /// The size seldom changes, so that it fits the hole that the list before last has left.
    pub fn list<T>(&self) -> Vec<T> {
        Vec::with_capacity(self.0.load(Ordering::Relaxed))
    }

    pub fn remember<T>(&self, list: &[T]) {
        self.0.store((list.len() + 256).next_multiple_of(512), Ordering::Relaxed);
    }
}
