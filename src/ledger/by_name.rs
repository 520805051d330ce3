//! Counts by a key that has few values, such as the kind, and by a name that may have thousands.

use std::collections::BTreeMap;
use std::hash::Hash;

use foldhash::HashMap;

use crate::model::Name;

/// The key is not repeated for each name, as it takes more room than the name and the count together.
#[derive(Debug)]
pub struct ByName<K>(BTreeMap<K, Vec<(Name, u64)>>);

impl<K> Default for ByName<K> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K> ByName<K> {
    /// In the order of the keys, and then of the names.
    pub fn iter(&self) -> impl Iterator<Item = (&Name, &K, u64)> {
        self.0.iter().flat_map(|(key, counts)| counts.iter().map(move |(name, count)| (name, key, *count)))
    }
}

/// A `ByName` that is being added up.
pub struct Tally<'a, K>(HashMap<K, HashMap<&'a Name, u64>>);

impl<K> Default for Tally<'_, K> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<'a, K: Hash + Ord> Tally<'a, K> {
    pub fn add(&mut self, key: K, amounts: impl IntoIterator<Item = (&'a Name, u64)>) {
        let totals = self.0.entry(key).or_default();
        for (name, amount) in amounts {
            let total = totals.entry(name).or_default();
            *total = total.saturating_add(amount);
        }
    }

    pub fn finish(self) -> ByName<K> {
        let sorted = |totals: HashMap<&Name, u64>| {
            let mut counts: Vec<_> = totals.into_iter().map(|(name, count)| (name.clone(), count)).collect();
            counts.sort_unstable();
            counts
        };
        ByName(self.0.into_iter().map(|(key, totals)| (key, sorted(totals))).collect())
    }
}
