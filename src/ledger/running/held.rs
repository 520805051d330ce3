//! What running jobs hold of a node, and when they give it back.

use std::collections::BTreeMap;

use foldhash::HashMap;
use jiff::Timestamp;

use crate::ledger::inventory::InventoryLookup;
use crate::model::{GpuCount, Node, Run};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Held {
    pub cpus: u64,
    pub memory_mib: u64,
    /// In the order of `Node::devices`.
    pub devices: Vec<u64>,
}

impl Held {
    /// Adds a job that has these `gpus` in all. `share` gives the node's part of an amount.
    pub(super) fn add(&mut self, run: &Run, gpus: &[GpuCount], node: &Node, share: impl Fn(u64) -> u64) {
        self.cpus = self.cpus.saturating_add(share(run.cpus.unwrap_or(0)));
        self.memory_mib = self.memory_mib.saturating_add(share(run.memory_mib.unwrap_or(0)));
        self.devices.resize(node.devices.len(), 0);
        for (count, devices) in self.devices.iter_mut().zip(&node.devices) {
            let more = gpus.iter().find(|gpus| gpus.kind == devices.kind).map_or(0, |gpus| share(gpus.count));
            *count = count.saturating_add(more).min(devices.allocated.min(devices.total));
        }
    }
}

/// By node position, what its jobs hold until each of their time limits. Jobs without a limit are left out.
pub type Endings = HashMap<usize, BTreeMap<Timestamp, Held>>;

pub fn endings(running: &[Run], nodes: &[Node], lookup: &InventoryLookup) -> Endings {
    let mut by_node = Endings::default();
    for (run, end) in running.iter().filter_map(|run| Some((run, run.live.ends_by?))) {
        let gpus = lookup.settle(run);
        for (position, share) in lookup.nodes_of(run) {
            by_node.entry(position).or_default().entry(end).or_default().add(
                run,
                &gpus,
                &nodes[position],
                share,
            );
        }
    }
    by_node
}
