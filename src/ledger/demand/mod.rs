//! What the waiting jobs want, and which idle devices they could use.

mod idle_wanted;
mod limits;
mod requested_gpus;
mod runnable;
mod totals;

pub use limits::ReachedLimit;
pub use runnable::{ClosedPartitions, Runnable, Waiting};
pub use totals::Demand;
