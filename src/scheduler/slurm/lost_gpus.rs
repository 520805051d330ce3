//! GPUs that a running job holds, and that Slurm's record of the node has lost. 26.05 loses those of a job with
//! `--exclusive=topo`, and still starts no other job on them.

use std::sync::Arc;

use foldhash::HashMap;

use super::holdings::Layout;
use crate::model::{Inventory, Node, Run};

/// The inventory with those GPUs allocated. It is copied only if there are some.
pub fn restore(inventory: &Arc<Inventory>, running: &[Run], layouts: &[Layout]) -> Arc<Inventory> {
    // Only a node that has CPUs in use and no GPU is in question. Elsewhere, a difference is more likely due to a job
    // that began or ended between the two queries.
    let has_only_cpu_jobs =
        |node: &Node| node.cpus_left < node.cpus && node.devices.iter().all(|devices| devices.allocated == 0);
    let in_question = inventory.nodes.iter().enumerate().filter(|(_, node)| has_only_cpu_jobs(node));
    let positions: HashMap<_, _> = in_question.map(|(position, node)| (&node.name, position)).collect();
    let mut restored = Arc::clone(inventory);
    for (run, layout) in running.iter().zip(layouts).filter(|(run, _)| !run.gpus.is_empty()) {
        for &position in run.hosts.iter().filter_map(|host| positions.get(host)) {
            let devices = &mut Arc::make_mut(&mut restored).nodes[position].devices;
            for held in &run.gpus {
                let least = if run.hosts.len() == 1 { held.count } else { layout.asked_per_node.max(1) };
                let is_held = |kind| held.kind.has_unknown_type() || held.kind == kind;
                if let Some(devices) = devices.iter_mut().find(|devices| is_held(devices.kind.clone())) {
                    devices.allocated = devices.allocated.saturating_add(least).min(devices.total);
                }
            }
        }
    }
    restored
}
