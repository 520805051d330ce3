//! How long devices were in each state within a period.
//!
//! The `recorder` notes the runs against the `capacity`, and the `sweep` through time makes a `utilization` of both.

mod capacity;
mod pools;
mod recorder;
mod sweep;
mod utilization;

pub use capacity::Capacity;
pub use recorder::Tally;
pub use utilization::{Times, Utilization};
