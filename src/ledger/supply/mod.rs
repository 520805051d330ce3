//! The state of each device, and what each node has left.

mod jobs_that_fit;
pub mod maintenance;
mod node_states;
mod reservations;
mod room;
mod totals;

pub use jobs_that_fit::{default_beside_request, jobs_that_fit};
pub use node_states::NodeStates;
pub use reservations::deadlines;
pub use room::Room;
pub use totals::Supply;
