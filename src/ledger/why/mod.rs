//! What keeps one job waiting, and what would let it start.

mod change;
mod explainer;
mod gaps;
mod nodes;
mod overtaking;

pub use explainer::{Explainer, Explanation, Wait};
pub use nodes::NodeReport;
