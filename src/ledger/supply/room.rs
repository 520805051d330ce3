//! What a node has left for the jobs of each partition.

use serde::{Deserialize, Serialize};

use super::reservations::ReservedOnNode;
use crate::ledger::inventory::{InventoryLookup, NodeSize, Partitions};
use crate::model::{Name, Node, Partition, Run, Sharing, Sockets, Stranded, Touches, Unmodelled};

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Room {
    /// Free CPUs outside reservations. `None` where the scheduler sets no limit, or does not tell.
    pub cpus_free: Option<u64>,
    pub memory_free_mib: Option<u64>,
    pub devices_total: u64,
    pub cpus_total: Option<u64>,
    pub memory_total_mib: Option<u64>,
    /// CPUs are handed out in multiples of this.
    pub cpu_step: u64,
    pub memory_by_thread: bool,
    pub sockets: Sockets,
    pub unmodelled: Vec<Unmodelled>,
    /// The partitions that start no job on this node.
    pub down_in: Vec<Name>,
    pub closed: Option<Stranded>,
    /// How many idle devices no job can have on a node that is otherwise open, and why.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partly_closed: Option<(u64, Stranded)>,
    /// A job or a reservation holds some of the node.
    pub in_use: bool,
    /// The node's jobs by partition. Filled only if some partition of the cluster limits or oversubscribes CPUs.
    pub jobs: Vec<PartitionJobs>,
}

/// The jobs of one partition on one node.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PartitionJobs {
    pub partition: Name,
    pub cpus: u64,
    pub oversubscribed: bool,
}

impl Room {
    pub fn new(node: &Node, reserved: &ReservedOnNode, jobs: Vec<PartitionJobs>) -> Self {
        Self {
            cpus_free: node.cpus_left.map(|cpus| cpus.saturating_sub(reserved.idle_cpus)),
            memory_free_mib: node.memory_left_mib,
            devices_total: NodeSize::of(node).gpus,
            cpus_total: node.cpus,
            memory_total_mib: node.memory_mib,
            cpu_step: node.cpu_step.max(1),
            memory_by_thread: node.memory_by_thread,
            sockets: node.sockets,
            unmodelled: node.unmodelled.clone(),
            down_in: node.down_in.clone(),
            closed: node.closed,
            partly_closed: (node.partly_closed).map(|cause| {
                (node.devices.iter().map(|devices| devices.closed).fold(0, u64::saturating_add), cause)
            }),
            in_use: node.cpus_left < node.cpus
                || node.memory_left_mib < node.memory_mib
                || node.devices.iter().any(|devices| devices.allocated > 0)
                || reserved.idle_cpus > 0,
            jobs,
        }
    }

    /// The room after jobs that hold `cpus` and `memory_mib` have left. `partition` is theirs, if they have only one.
    pub fn without(&self, partition: Option<&Name>, cpus: u64, memory_mib: u64) -> Self {
        let cpus_free = self.cpus_free.map(|free| free.saturating_add(cpus));
        if self.cpus_total.is_some() && cpus_free >= self.cpus_total {
            return self.empty();
        }
        let memory_free_mib = self.memory_free_mib.map(|free| free.saturating_add(memory_mib));
        let mut room = Self { cpus_free, memory_free_mib, ..self.clone() };
        for jobs in room.jobs.iter_mut().filter(|jobs| Some(&jobs.partition) == partition) {
            jobs.cpus = jobs.cpus.saturating_sub(cpus);
        }
        room.jobs.retain(|jobs| jobs.cpus > 0);
        room
    }

    pub fn empty(&self) -> Self {
        let (cpus_free, memory_free_mib) = (self.cpus_total, self.memory_total_mib);
        Self {
            cpus_free,
            memory_free_mib,
            closed: None,
            partly_closed: None,
            in_use: false,
            jobs: Vec::new(),
            ..self.clone()
        }
    }

    pub fn size(&self) -> NodeSize {
        NodeSize {
            gpus: self.devices_total,
            cpus: self.cpus_total,
            memory_mib: self.memory_total_mib,
            cpu_step: self.cpu_step,
            sockets: self.sockets.count,
            memory_by_thread: self.memory_by_thread,
        }
    }

    pub fn has_all_its_memory(&self) -> bool {
        self.memory_free_mib.is_none() || self.memory_free_mib == self.memory_total_mib
    }

    pub fn is_down_in(&self, partition: &Partition) -> bool {
        partition.down || self.down_in.contains(&partition.name)
    }

    /// Why a job with this `sharing` cannot start on the node, however little it needs.
    pub fn closed_to(&self, sharing: Sharing) -> Option<Stranded> {
        let oversubscribes = matches!(sharing, Sharing::Oversubscribed(_));
        let clashes = sharing > Sharing::Shared && self.in_use
            || self.jobs.iter().any(|jobs| jobs.oversubscribed != oversubscribes);
        self.closed.or(clashes.then_some(Stranded::Exclusive))
    }

    /// The free CPUs for further jobs of the partition, each as often as jobs may share it.
    pub fn cpus_for(&self, partition: &Partition) -> Option<u64> {
        let own = self.jobs.iter().find(|jobs| jobs.partition == partition.name);
        let used = own.map_or(0, |jobs| jobs.cpus);
        match (partition.sharing, self.cpus_free, self.cpus_total) {
            // Slurm does not oversubscribe whole sockets.
            (Sharing::Oversubscribed(times), Some(free), Some(total))
                if (own.is_some() || !self.in_use) && !partition.whole_sockets =>
            {
                let open = free.saturating_add(used).min(total);
                Some(open.saturating_mul(times.into()).saturating_sub(used))
            }
            (_, free, _) => free,
        }
    }

    /// The CPUs that the partition's jobs hold. While the jobs are not known, those in use may all be theirs.
    pub fn cpus_of(&self, partition: &Partition) -> u64 {
        match self.jobs.iter().find(|jobs| jobs.partition == partition.name) {
            Some(own) => own.cpus,
            None if self.jobs.is_empty() => {
                self.cpus_total.unwrap_or(0).saturating_sub(self.cpus_free.unwrap_or(0))
            }
            None => 0,
        }
    }
}

/// The CPUs that each partition's running jobs hold on each node, in the order of the inventory.
pub fn jobs_by_node(
    running: &[Run],
    partitions: &Partitions,
    lookup: &InventoryLookup,
    node_count: usize,
) -> Vec<Vec<PartitionJobs>> {
    let mut by_node = vec![Vec::<PartitionJobs>::new(); node_count];
    let oversubscribes = |partition: &Partition| matches!(partition.sharing, Sharing::Oversubscribed(_));
    let limits_cpus = |partition: &Partition| {
        let by_socket = |setting: &Unmodelled| matches!(setting.touches, Touches::CpusPerSocket(_));
        partition.max_cpus_per_node.is_some() || partition.unmodelled.iter().any(by_socket)
    };
    if !partitions.iter().any(|partition| oversubscribes(partition) || limits_cpus(partition)) {
        return by_node;
    }
    for run in running {
        for (position, share) in lookup.nodes_of(run) {
            let (on_node, cpus) = (&mut by_node[position], share(run.cpus.unwrap_or(0)));
            match on_node.iter_mut().find(|jobs| jobs.partition == run.partition) {
                Some(jobs) => jobs.cpus = jobs.cpus.saturating_add(cpus),
                None => on_node.push(PartitionJobs {
                    partition: run.partition.clone(),
                    cpus,
                    oversubscribed: oversubscribes(partitions.get(&run.partition)),
                }),
            }
        }
    }
    by_node
}
