//! How long devices were in each state within a period.
//!
//! The `recorder` notes the runs against the `capacity`, and the `sweep` through time makes a `utilization` of both.

mod capacity;
mod device_classes;
mod recorder;
mod sweep;
mod utilization;

pub use capacity::Capacity;
pub use recorder::StateRecorder;
pub use utilization::{Times, Utilization};
