//! The state of each device, and what each node has left.

mod doubts;
mod jobs_that_fit;
pub mod maintenance;
mod node_states;
mod reservations;
mod room;
mod totals;

pub use doubts::doubts;
pub use jobs_that_fit::{JobsThatFit, default_beside_request};
pub use node_states::NodeStates;
pub use reservations::deadlines;
pub use room::Room;
pub use totals::Supply;
