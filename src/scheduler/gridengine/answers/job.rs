//! One job of an answer. Users submit thousands that differ only in number and time, so the rest is stored once.

use std::borrow::Borrow;
use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashSet;
use jiff::Timestamp;

#[derive(Debug, Clone, Default)]
pub struct Job<T> {
    pub number: u64,
    pub submit: Option<Timestamp>,
    pub fields: Arc<T>,
}

/// Gives the copy of `value` that is among the `known` ones.
pub fn shared<T: Hash + Eq>(known: &mut HashSet<Arc<T>>, value: impl Borrow<T> + Into<Arc<T>>) -> Arc<T> {
    known.get(value.borrow()).cloned().unwrap_or_else(|| {
        let value = value.into();
        known.insert(Arc::clone(&value));
        value
    })
}
