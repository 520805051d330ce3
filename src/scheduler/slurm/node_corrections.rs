//! What running jobs hold, although Slurm's records of their nodes do not show it.

use std::sync::Arc;

use foldhash::HashMap;

use super::holdings::Layout;
use super::settings::may_have_blocks;
use crate::model::{Devices, Inventory, Node, Run, Sharing, Stranded, Touches, Unmodelled};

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

    // A job with `--oversubscribe` can keep ordinary jobs off its node. The ledger knows where a partition forces that.
    let is_forced = |run: &Run| {
        let mut partitions = inventory.partitions.iter().filter(|partition| partition.name == run.partition);
        partitions.any(|partition| matches!(partition.sharing, Sharing::Oversubscribed(_)))
    };
    let sharing = jobs().filter(|(run, layout)| layout.oversubscribes && !is_forced(run));
    let in_doubt = foldhash::HashSet::from_iter(sharing.flat_map(|(run, _)| &run.hosts));
    for position in positions(inventory, |node| in_doubt.contains(&node.name)).into_values() {
        let setting = Unmodelled::new("--oversubscribe on a running job", Touches::SharedNodes);
        Arc::make_mut(&mut corrected).nodes[position].unmodelled.push(setting);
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
