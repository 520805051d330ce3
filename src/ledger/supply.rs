//! Devices by state: on each node, and summed over the cluster, partitions and reservations.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::node_states::NodeStates;
use super::partitions::Partitions;
use super::{ByState, Rules, Types, reserved};
use crate::model::{GpuKind, Inventory, Name, Queue, Reservation};

#[derive(Debug)]
pub struct Supply {
    /// In the order of the inventory.
    pub nodes: Vec<NodeStates>,
    pub cluster: BTreeMap<GpuKind, ByState>,
    /// Compute slices that belong to no instance, by type.
    pub uncut: BTreeMap<Name, ByState>,
    pub by_partition: BTreeMap<(Name, GpuKind), ByState>,
    /// Active ones; `None` while reservations are unknown.
    pub by_reservation: Option<BTreeMap<(Name, GpuKind), ByState>>,
}

impl Supply {
    pub fn new(
        inventory: &Inventory,
        types: &Types<'_>,
        reservations: Option<&[Reservation]>,
        queue: Option<&Queue>,
        rules: &Rules,
    ) -> Self {
        let partitions = Partitions::new(inventory);
        let reserved = reserved::reserve(&inventory.nodes, &partitions, types, reservations, queue);
        let nodes: Vec<_> = (inventory.nodes.iter().zip(&reserved.by_node))
            .map(|(node, on_node)| NodeStates::new(node, &partitions, on_node, rules))
            .collect();

        let mut cluster = HashMap::<&GpuKind, ByState>::default();
        let mut by_partition = HashMap::<(&Name, &GpuKind), ByState>::default();
        let mut uncut = BTreeMap::<Name, ByState>::new();
        for (node, states) in inventory.nodes.iter().zip(&nodes) {
            for (devices, &counts) in node.devices.iter().zip(&states.devices) {
                *cluster.entry(&devices.kind).or_default() += counts;
                for partition in node.partitions.iter().flatten() {
                    *by_partition.entry((partition, &devices.kind)).or_default() += counts;
                }
            }
            for (slices, &counts) in node.uncut.iter().zip(&states.uncut) {
                *uncut.entry(slices.gpu_type.clone()).or_default() += counts;
            }
        }
        Self {
            nodes,
            cluster: cluster.into_iter().map(|(kind, counts)| (kind.clone(), counts)).collect(),
            uncut,
            by_partition: by_partition
                .into_iter()
                .map(|((name, kind), counts)| ((name.clone(), kind.clone()), counts))
                .collect(),
            by_reservation: reserved.by_reservation,
        }
    }
}
