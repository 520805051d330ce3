//! Who has used the devices: the counters, and the runs that they are fed with.

mod accounts;
mod counters;
mod distinct;
mod totals;

pub use accounts::{AccountLabels, AccountLimits};
pub use counters::{Counters, Moment};
pub use distinct::DistinctRuns;
pub use totals::{Usage, WAIT_BUCKETS, Waits};
