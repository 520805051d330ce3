//! Devices by state: on each node, and summed over the cluster, partitions and reservations.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::node_states::NodeStates;
use super::reservations::{ReservedOnNode, by_maintenance, reserve};
use super::room::{PartitionJobs, Room, jobs_by_node};
use crate::ledger::by_state::ByState;
use crate::ledger::inventory::{InventoryLookup, Overrides, Partitions};
use crate::ledger::running::Preemptible;
use crate::model::{GpuKind, Inventory, Name, Node, Snapshot, shared};

#[derive(Debug)]
pub struct Supply {
    /// Each node's states, in the order of the inventory. Many are equal.
    pub nodes: Vec<Arc<NodeStates>>,
    pub cluster: BTreeMap<GpuKind, ByState>,
    /// Compute slices that belong to no instance, by type.
    pub uncut: BTreeMap<Name, ByState>,
    /// Device states of each partition, judged by that partition's defaults.
    pub by_partition: BTreeMap<(Name, GpuKind), ByState>,
    /// Device states of each active reservation; `None` while reservations are unknown.
    pub by_reservation: Option<BTreeMap<(Name, GpuKind), ByState>>,
    /// All devices on the nodes of each maintenance reservation, including future ones.
    pub by_maintenance: BTreeMap<(Name, GpuKind), u64>,
    pub preemptible: Option<Preemptible>,
    /// The partitions, with the site's `Overrides` in place of their defaults.
    pub partitions: Partitions,
    /// `reserved` and `jobs` have one entry for each node, in the order of the inventory.
    reserved: Vec<ReservedOnNode>,
    jobs: Vec<Vec<PartitionJobs>>,
}

impl Supply {
    pub fn new(
        snapshot: &Snapshot,
        inventory: &Inventory,
        lookup: &InventoryLookup,
        overrides: &Overrides,
    ) -> Self {
        let (queue, limits) = (snapshot.queue.as_deref(), snapshot.limits.as_deref());
        let reservations = snapshot.reservations.as_deref().map(Vec::as_slice);
        let running = queue.map(|queue| queue.running.as_slice());
        let partitions = Partitions::new(inventory, limits, overrides);
        let reserved = reserve(&inventory.nodes, &partitions, lookup, reservations, queue);
        let jobs = jobs_by_node(running.unwrap_or_default(), &partitions, lookup, inventory.nodes.len());

        let (mut nodes, mut distinct) = (Vec::new(), HashSet::default());
        let mut cluster = HashMap::<&GpuKind, ByState>::default();
        let mut by_partition = HashMap::<(&Name, &GpuKind), ByState>::default();
        let mut uncut = BTreeMap::<Name, ByState>::new();
        for ((node, on_node), jobs) in inventory.nodes.iter().zip(&reserved.by_node).zip(&jobs) {
            let room = Room::new(node, on_node, jobs.clone());
            let through = |partition| NodeStates::new(node, &room, on_node, &partitions, partition);
            let states = through(None);
            for (devices, &counts) in node.devices.iter().zip(&states.devices) {
                *cluster.entry(&devices.kind).or_default() += counts;
            }
            for name in node.partitions.iter().flatten() {
                for (devices, counts) in node.devices.iter().zip(through(Some(partitions.get(name))).devices)
                {
                    *by_partition.entry((name, &devices.kind)).or_default() += counts;
                }
            }
            for (slices, &counts) in node.uncut.iter().zip(&states.uncut) {
                *uncut.entry(slices.gpu_type.clone()).or_default() += counts;
            }
            nodes.push(shared(&mut distinct, states));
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
            by_maintenance: by_maintenance(reservations.unwrap_or_default(), &inventory.nodes, lookup),
            preemptible: running
                .and_then(|running| Preemptible::new(running, &inventory.nodes, &partitions, lookup, limits)),
            partitions,
            reserved: reserved.by_node,
            jobs,
        }
    }

    /// What `node` has left for jobs. `position` is its position in the inventory.
    pub fn room(&self, position: usize, node: &Node) -> Room {
        Room::new(node, &self.reserved[position], self.jobs[position].clone())
    }

    pub fn is_reserved_whole(&self, position: usize) -> bool {
        self.reserved[position].whole
    }

    /// A node's states for the jobs of one partition.
    pub fn through(&self, partition: &str, position: usize, node: &Node) -> NodeStates {
        let (room, only) = (self.room(position, node), Some(self.partitions.get(partition)));
        NodeStates::new(node, &room, &self.reserved[position], &self.partitions, only)
    }
}
