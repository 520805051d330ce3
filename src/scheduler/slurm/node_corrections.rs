//! What running jobs hold, although Slurm's records of their nodes do not show it.

use std::sync::Arc;

use foldhash::HashMap;

use super::holdings::Layout;
use super::settings::may_have_blocks;
use crate::model::{Devices, Inventory, Node, Run, Stranded};

/// The corrected inventory. It is copied only if something changes.
pub fn correct(inventory: &Arc<Inventory>, running: &[Run], layouts: &[Layout]) -> Arc<Inventory> {
    let mut corrected = Arc::clone(inventory);
    let has_blocks = inventory.partitions.iter().any(|partition| may_have_blocks(&partition.unmodelled));
    let jobs = || running.iter().zip(layouts);

    // A job with `--exclusive=topo` closes its block. Only the block's other nodes are marked `BLOCKED`.
    let closing = jobs().filter(|(_, layout)| has_blocks && layout.excludes_topology);
    let closed = foldhash::HashSet::from_iter(closing.flat_map(|(run, _)| &run.hosts));
    for position in positions(inventory, |node| closed.contains(&node.name)).into_values() {
        Arc::make_mut(&mut corrected).nodes[position].closed.get_or_insert(Stranded::Exclusive);
    }

    // 26.05 can lose count of a node's GPUs, and still starts no other job on them. Where some GPU is counted, a
    // difference is more likely due to a job that began or ended between the two queries.
    let in_question = positions(inventory, |node| {
        node.cpus_left < node.cpus && node.devices.iter().all(|devices| devices.allocated == 0)
    });
    for (run, layout) in jobs().filter(|(run, _)| !run.gpus.is_empty()) {
        for &position in run.hosts.iter().filter_map(|host| in_question.get(host.as_str())) {
            let devices = &mut Arc::make_mut(&mut corrected).nodes[position].devices;
            for held in &run.gpus {
                let least = if run.hosts.len() == 1 { held.count } else { layout.asked_per_node.max(1) };
                let is_held =
                    |devices: &&mut Devices| held.kind.has_unknown_type() || held.kind == devices.kind;
                if let Some(devices) = devices.iter_mut().find(is_held) {
                    devices.allocated = devices.allocated.saturating_add(least).min(devices.total);
                }
            }
        }
    }
    corrected
}

fn positions(inventory: &Inventory, is_wanted: impl Fn(&Node) -> bool) -> HashMap<&str, usize> {
    let nodes = inventory.nodes.iter().enumerate().filter(|(_, node)| is_wanted(node));
    nodes.map(|(position, node)| (node.name.as_str(), position)).collect()
}
