//! What the running jobs hold.

mod allocations;
mod held;
mod holdings;
mod limit_rules;
mod limit_usage;
mod preemptible;

pub use allocations::Allocations;
pub use held::{Endings, Held, endings};
pub use holdings::{gpu_jobs, holdings};
pub use limit_rules::{Applied, LimitLevel, Rules};
pub use limit_usage::{Allowance, LimitUsage, Used, WHOLE_NODE, partition_names};
pub use preemptible::Preemptible;
