//! The partitions of an inventory, by name.

use foldhash::HashMap;

use crate::model::{Inventory, Node, Partition};

pub struct Partitions<'a> {
    listed: HashMap<&'a str, &'a Partition>,
    unlisted: Partition,
}

impl<'a> Partitions<'a> {
    pub fn new(inventory: &'a Inventory) -> Self {
        let listed = inventory.partitions.iter().map(|partition| (partition.name.as_str(), partition));
        Self { listed: listed.collect(), unlisted: Partition::default() }
    }

    /// The partitions through which a job can reach the node.
    pub fn open_on(&self, node: &Node) -> impl Iterator<Item = &Partition> {
        let named = node
            .partitions
            .iter()
            .flatten()
            .map(|name| self.listed.get(name.as_str()).copied().unwrap_or(&self.unlisted));
        named.chain(node.partitions.is_none().then_some(&self.unlisted)).filter(|partition| !partition.down)
    }
}
