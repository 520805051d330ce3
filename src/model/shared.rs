//! Stores equal values once, as a large cluster has thousands of hosts and jobs that are alike.

use std::borrow::Borrow;
use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashSet;

/// Gives the copy of `value` in `known`, and adds it first if there is none.
pub fn shared<T: Hash + Eq>(known: &mut HashSet<Arc<T>>, value: impl Borrow<T> + Into<Arc<T>>) -> Arc<T> {
    known.get(value.borrow()).cloned().unwrap_or_else(|| {
        let value = value.into();
        known.insert(Arc::clone(&value));
        value
    })
}
