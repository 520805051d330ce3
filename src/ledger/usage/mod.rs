//! Who has used the devices: the counters.

mod accounts;
mod counters;
mod totals;

pub use accounts::{AccountLabels, AccountLimits};
pub use counters::{Counters, Moment};
pub use totals::{Usage, WAIT_BUCKETS, Waits};
