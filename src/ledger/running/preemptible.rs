//! The running jobs that can be preempted, and what they hold.

use std::collections::BTreeMap;

use crate::ledger::arithmetic::add;
use crate::ledger::inventory::{InventoryLookup, Partitions};
use crate::model::{GpuKind, Limits, Node, PreemptedBy, Run};

#[derive(Debug, Default)]
pub struct Preemptible {
    pub devices: BTreeMap<GpuKind, u64>,
    /// The preemptible jobs of each node that has any, keyed by its position in the inventory.
    pub by_node: foldhash::HashMap<usize, Vec<PreemptibleJobs>>,
}

/// What the preemptible jobs of one tier hold of one node.
#[derive(Debug, Clone, PartialEq)]
pub struct PreemptibleJobs {
    /// The jobs' tier: any job of a higher tier may preempt them. `None` where only some jobs may, or none yet.
    pub tier: Option<u64>,
    pub cpus: u64,
    pub memory_mib: u64,
    /// The devices held, in the order of `Node::devices`.
    pub devices: Vec<u64>,
}

impl Preemptible {
    /// `None` where the scheduler does not say who may preempt.
    pub fn new(
        running: &[Run],
        nodes: &[Node],
        partitions: &Partitions,
        lookup: &InventoryLookup,
        limits: Option<&Limits>,
    ) -> Option<Self> {
        partitions.iter().next()?;
        for partition in partitions.iter() {
            if partition.preempted_by? == PreemptedBy::Qos {
                limits?;
            }
        }
        let devices = lookup.kinds.iter().map(|kind| (kind.clone(), 0)).collect();
        let mut all = Self { devices, ..Self::default() };
        for run in running {
            let partition = partitions.get(&run.partition);
            let qos = run.qos.as_ref().and_then(|name| limits?.find_qos(name));
            let outranked = |position: usize| {
                (partitions.open_on(&nodes[position])).any(|other| other.tier > partition.tier)
            };
            let tier = match partition.preempted_by {
                Some(PreemptedBy::Qos) if qos.is_some_and(|(_, qos)| qos.preemptible) => None,
                Some(PreemptedBy::HigherTier)
                    if lookup.nodes_of(run).any(|(position, _)| outranked(position)) =>
                {
                    Some(partition.tier)
                }
                _ => continue,
            };
            // No job can count on preempting one that its QOS, or its partition's, still exempts.
            let of_partition = partition.qos.as_ref().and_then(|name| limits?.find_qos(name));
            let is_exempt =
                qos.into_iter().chain(of_partition).any(|(_, qos)| qos.exempt_seconds > Some(run.seconds));
            all.add(run, tier.filter(|_| !is_exempt), nodes, lookup);
        }
        Some(all)
    }

    fn add(&mut self, run: &Run, tier: Option<u64>, nodes: &[Node], lookup: &InventoryLookup) {
        let gpus = lookup.settle(run);
        for held in &gpus {
            // A kind that the inventory lacks may be text from the user's request, so it must not become a label.
            let is_known = held.kind.has_unknown_type() || self.devices.contains_key(&held.kind);
            add(
                &mut self.devices,
                if is_known { held.kind.clone() } else { GpuKind::unrecorded() },
                held.count,
            );
        }
        for (position, share) in lookup.nodes_of(run) {
            let (on_node, devices) = (self.by_node.entry(position).or_default(), &nodes[position].devices);
            let index = on_node.iter().position(|held| held.tier == tier).unwrap_or_else(|| {
                on_node.push(PreemptibleJobs {
                    tier,
                    cpus: 0,
                    memory_mib: 0,
                    devices: vec![0; devices.len()],
                });
                on_node.len() - 1
            });
            let held = &mut on_node[index];
            held.cpus = held.cpus.saturating_add(share(run.cpus.unwrap_or(0)));
            held.memory_mib = held.memory_mib.saturating_add(share(run.memory_mib.unwrap_or(0)));
            for (count, devices) in held.devices.iter_mut().zip(devices) {
                let more =
                    gpus.iter().find(|gpus| gpus.kind == devices.kind).map_or(0, |gpus| share(gpus.count));
                *count = count.saturating_add(more).min(devices.allocated.min(devices.total));
            }
        }
    }
}
