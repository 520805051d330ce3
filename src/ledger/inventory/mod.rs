//! The nodes and partitions, indexed for the other folders.

mod amounts;
mod lookup;
mod node_set;
mod partitions;
mod placement;
mod setting_gaps;
mod taken;

pub use amounts::{Bounds, GpuAmount, JobAmounts, NodeSizes};
pub use lookup::{InventoryLookup, NodeShape};
pub use node_set::{NodeBits, NodeSet};
pub use partitions::{Overrides, Partitions};
pub use placement::{NodeSelector, fits};
pub use setting_gaps::add_setting_gaps;
pub use taken::{NodeSize, Taken};
