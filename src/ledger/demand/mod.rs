//! What the waiting jobs want, and which idle devices they could use.

mod causes;
mod idle_nodes;
mod idle_wanted;
mod limits;
mod requested_gpus;
mod runnable;
mod totals;

pub use causes::CauseFinder;
pub use limits::{Holder, Reached};
pub use requested_gpus::requested_gpus;
pub use runnable::{Closed, Runnable};
pub use totals::Demand;
