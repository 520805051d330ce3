//! What a job takes of a node, once the partition's defaults and the node's cores and sockets have raised its request.

use crate::ledger::arithmetic::round_up;
use crate::model::{Memory, Node, NodeNeeds, Partition, Sharing};

#[derive(Debug, Clone, Copy, Default)]
pub struct NodeSize {
    pub gpus: u64,
    /// `None` where the scheduler sets no limit, or does not tell.
    pub cpus: Option<u64>,
    pub memory_mib: Option<u64>,
    pub cpu_step: u64,
    pub sockets: u64,
    pub memory_by_thread: bool,
}

impl NodeSize {
    pub fn of(node: &Node) -> Self {
        Self {
            gpus: node.devices.iter().map(|devices| devices.total).fold(0, u64::saturating_add),
            cpus: node.cpus,
            memory_mib: node.memory_mib,
            cpu_step: node.cpu_step,
            sockets: node.sockets.count,
            memory_by_thread: node.memory_by_thread,
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Taken {
    pub sharing: Sharing,
    pub gpus: u64,
    /// The CPUs that the job uses, those of the whole cores that it needs, and those that it is given.
    pub cpus_used: u64,
    pub cpus_of_cores: u64,
    pub cpus: u64,
    /// `None` if neither the job nor the partition says how much.
    pub memory_mib: Option<u64>,
}

impl Taken {
    pub fn new(needs: &NodeNeeds, partition: &Partition, node: &NodeSize) -> Self {
        let sharing = if needs.sharing == Sharing::Shared {
            partition.sharing
        } else {
            needs.sharing.max(partition.sharing)
        };
        let is_exclusive = sharing == Sharing::Exclusive;
        let gpus = if is_exclusive { node.gpus } else { needs.gpus.into() };
        let default_cpus = partition.cpus_per_gpu.filter(|_| needs.takes_default_cpus);
        let (defaults, default_memory) = match partition.defaults_are_per_job {
            true => (1, partition.memory_per_gpu_mib.map(Memory::PerNode)),
            false => (needs.gpus.into(), partition.default_memory()),
        };
        let asked = u64::from(needs.cpus).max(default_cpus.unwrap_or(0).saturating_mul(defaults));
        let memory = needs.memory.or(default_memory);
        let (cpus_used, memory) = within_memory_per_cpu(asked, memory, needs.gpus.into(), partition, node);
        let cpus_of_cores = threads_taken(cpus_used, needs, node);
        let cpus = match node.cpus {
            Some(total) if is_exclusive => total.max(cpus_of_cores),
            Some(total) if partition.whole_sockets && cpus_of_cores <= total => {
                round_up(cpus_of_cores, total / node.sockets.max(1)).min(total)
            }
            _ => cpus_of_cores,
        };

        let cpus_with_memory = match (needs.one_thread_per_core, node.memory_by_thread && !is_exclusive) {
            (true, _) => cpus / node.cpu_step.max(1),
            (false, true) => cpus_used,
            (false, false) => cpus,
        };
        let whole =
            node.memory_mib.map(|total| total.min(partition.max_memory_per_node_mib.unwrap_or(total)));
        let memory_mib = memory.map(|memory| memory.on_a_node(cpus_with_memory, gpus).or(whole).unwrap_or(0));
        Self { sharing, gpus, cpus_used, cpus_of_cores, cpus, memory_mib }
    }

    pub fn is_exclusive(&self) -> bool {
        self.sharing == Sharing::Exclusive
    }
}

/// The job's CPUs and memory once the partition's limit on memory for each CPU has raised the CPUs.
fn within_memory_per_cpu(
    cpus: u64,
    memory: Option<Memory>,
    gpus: u64,
    partition: &Partition,
    node: &NodeSize,
) -> (u64, Option<Memory>) {
    let Some(most) = partition.max_memory_per_cpu_mib.filter(|&most| most > 0) else { return (cpus, memory) };
    match memory {
        Some(Memory::PerCpu(each)) => {
            let times = each.div_ceil(most).max(1);
            (cpus.saturating_mul(times), Some(Memory::PerCpu(each.div_ceil(times))))
        }
        Some(other) => {
            let size = other.on_a_node(cpus, gpus).or(node.memory_mib).unwrap_or(0);
            (cpus.max(size.div_ceil(most)), memory)
        }
        None => (cpus, None),
    }
}

/// The CPUs of the whole cores that a job needs for the `asked` ones.
fn threads_taken(asked: u64, needs: &NodeNeeds, node: &NodeSize) -> u64 {
    let groups =
        if needs.one_thread_per_core { asked } else { needs.core_groups.into() }.clamp(1, asked.max(1));
    round_up(asked.div_ceil(groups), node.cpu_step).saturating_mul(groups)
}
