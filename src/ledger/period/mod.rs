//! GPU time within a past period: the three reports (`states`, `bill`, `waits`), and the `timeline` of `backfill`.

mod bill;
mod doubts;
mod grouping;
mod interval;
mod kind_matching;
mod node_changes;
mod queue;
mod states;
mod steps;
#[cfg(test)]
pub mod tests;
mod timeline;
mod waits;

pub use bill::{Bill, BillRow, Charges, Costs, Price};
pub use doubts::{DoubtTotal, DoubtTotals};
pub use grouping::{Grouping, Key, Unit};
pub use interval::{ALWAYS, Activity, Period};
pub use node_changes::NodeChanges;
pub use queue::QueueRuns;
pub use states::{Capacity, StateRecorder, Times, Utilization};
pub use timeline::{AllocationLabel, Point, STEP, Timeline};
pub use waits::{WaitRow, WaitTable};
