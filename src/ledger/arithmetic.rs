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

/// The next multiple of `step`, or `count` itself if there is none.
pub fn round_up(count: u64, step: u64) -> u64 {
    count.checked_next_multiple_of(step).unwrap_or(count)
}
