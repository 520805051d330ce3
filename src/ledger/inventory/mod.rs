//! The nodes and partitions, indexed for the other folders.

mod index;
mod node_set;
mod partitions;
mod placement;

pub use index::{Shape, Types};
pub use node_set::{NodeBits, NodeSet};
pub use partitions::{Partitions, Rules};
pub use placement::{Places, fits};
