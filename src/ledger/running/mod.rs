//! What the running jobs hold.

mod allocations;
mod holdings;
mod preemptible;

pub use allocations::Allocations;
pub use holdings::{gpu_jobs, holdings};
pub use preemptible::Preemptible;
