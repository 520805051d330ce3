//! The running jobs that can be preempted, and what they hold.

use std::collections::BTreeMap;

use super::held::Held;
use crate::ledger::arithmetic::add;
use crate::ledger::inventory::{InventoryLookup, Partitions};
use crate::model::{GpuKind, Limits, Node, PreemptedBy, Run};

#[derive(Debug, Default)]
pub struct Preemptible {
    pub devices: BTreeMap<GpuKind, u64>,
    /// By node position, what the preemptible jobs of each tier hold. Any job of a higher tier may preempt them. The
    /// tier is `None` where only some jobs may, or none yet.
    pub by_node: foldhash::HashMap<usize, BTreeMap<Option<u64>, Held>>,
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
            self.by_node.entry(position).or_default().entry(tier).or_default().add(
                run,
                &gpus,
                &nodes[position],
                share,
            );
        }
    }
}
