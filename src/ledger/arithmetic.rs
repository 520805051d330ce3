//! Sums that do not overflow, whatever a scheduler has said.

use std::collections::BTreeMap;

pub fn add<K: Ord>(totals: &mut BTreeMap<K, u64>, key: K, amount: u64) {
    let total = totals.entry(key).or_default();
    *total = total.saturating_add(amount);
}

/// Subtracts up to `wanted` from `left`, and returns the amount subtracted.
pub fn take(left: &mut u64, wanted: u64) -> u64 {
    let taken = wanted.min(*left);
    *left -= taken;
    taken
}
