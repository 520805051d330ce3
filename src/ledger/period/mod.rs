//! GPU time within a past period: the reports (`states`, `bill`, `waits`, `activity`), and the `timeline` of `backfill`.

mod activity;
mod bill;
mod doubts;
mod grouping;
mod interval;
mod kind_matching;
mod node_changes;
mod partitions;
mod queue;
mod states;
mod steps;
#[cfg(test)]
pub mod tests;
mod timeline;
mod waits;

pub use activity::{ActivityTable, ActivityTimes};
pub use bill::{Bill, BillRow, Charges, Costs, Per, RateCard, Rule, Unpriced};
pub use doubts::{DoubtTotal, DoubtTotals};
pub use grouping::{Grouping, Key, Unit};
pub use interval::{ALWAYS, Period, TimeSpan};
pub use kind_matching::looseness;
pub use node_changes::NodeChanges;
pub use partitions::PartitionStates;
pub use queue::QueueRuns;
pub use states::{Capacity, StateRecorder, Times, Utilization};
pub use timeline::{AllocationLabel, Point, STEP, Timeline};
pub use waits::{WaitRow, WaitTable};
