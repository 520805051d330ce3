//! What keeps one job waiting, and what would let it start.

mod change;
mod explainer;
mod nodes;

pub use explainer::{Explainer, Explanation, Wait};
pub use nodes::NodeReport;
