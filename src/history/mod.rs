//! Gathers the runs that `jobs`, `report` and `backfill` ask for, from accounting files or the scheduler.

mod capacity;
mod filter;
mod names;
mod period;
mod read;
mod running;
mod types;

pub use capacity::{CapacityBasis, capacity};
pub use filter::RunFilter;
pub use names::KnownNames;
pub use period::{Bounds, PeriodRuns, Unread};
pub use read::{Files, Origin, Reporter, read};
pub use running::running;
pub use types::RunTypes;
