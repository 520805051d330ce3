//! How many jobs the CPUs and memory of a node would hold.

use super::doubts::doubts;
use super::room::Room;
use crate::ledger::inventory::{Partitions, Taken};
use crate::model::{Memory, NodeNeeds, Partition, Stranded};

/// What a GPU is taken to need where the partition has no default, and the node is shared.
const MEMORY_PER_GPU_MIB: u64 = 1024;

/// The memory per GPU that must be free, whatever the job asks for. Slurm requires `DefMemPerGPU` for each GPU even of
/// a job that asks for less, unless the job asks for memory per GPU.
pub fn default_beside_request(needs: &NodeNeeds, partition: &Partition) -> Option<u64> {
    let is_exempt = partition.defaults_are_per_job || matches!(needs.memory, Some(Memory::PerGpu(_)));
    partition.memory_per_gpu_mib.filter(|_| !is_exempt)
}

/// How many jobs of one kind a node holds, by each thing that can run out.
pub struct JobsThatFit {
    /// Why the node takes no such job, whatever it has left.
    pub closed: Option<Stranded>,
    pub by_cpus: u64,
    pub by_memory: u64,
    pub each: Taken,
}

impl JobsThatFit {
    pub fn new(needs: &NodeNeeds, partition: &Partition, room: &Room) -> Self {
        let each = Taken::new(needs, partition, &room.size());
        let without_default = if room.has_all_its_memory() { 0 } else { MEMORY_PER_GPU_MIB };
        let memory = each.memory_mib.unwrap_or(without_default.saturating_mul(each.gpus));
        let memory =
            memory.max(default_beside_request(needs, partition).unwrap_or(0).saturating_mul(each.gpus));
        let times = |left: Option<u64>, each: u64, is_too_large: bool| match is_too_large {
            true => 0,
            false => left.and_then(|left| left.checked_div(each)).unwrap_or(u64::MAX),
        };
        // Even where CPUs are oversubscribed, one job cannot have more than the node's total.
        let has_too_many_cpus = room.cpus_total.is_some_and(|total| total < each.cpus_used);
        // Slurm does not hold memory for each GPU against the partition's maximum.
        let is_by_gpu = matches!(
            needs.memory.or(partition.default_memory()),
            Some(Memory::PerGpu(_) | Memory::PerNodeOrDefault { .. })
        );
        let has_too_much_memory =
            !is_by_gpu && partition.max_memory_per_node_mib.is_some_and(|most| Some(most) < each.memory_mib);
        // A job is held against the partition's maximum before its CPUs are rounded up to a socket.
        let rounding = if each.is_exclusive() { 0 } else { each.cpus - each.cpus_of_cores };
        let allowed = partition
            .max_cpus_per_node
            .map(|most| most.saturating_add(rounding).saturating_sub(room.cpus_of(partition)));
        Self {
            closed: room.closed_to(each.sharing),
            by_cpus: times(
                room.cpus_for(partition).into_iter().chain(allowed).min(),
                each.cpus,
                has_too_many_cpus,
            ),
            by_memory: times(room.memory_free_mib, memory, has_too_much_memory),
            each,
        }
    }

    /// How many jobs fit, and what keeps out the next.
    pub fn count(&self) -> (u64, Stranded) {
        match self.closed {
            Some(cause) => (0, cause),
            None if self.by_memory < self.by_cpus => (self.by_memory, Stranded::Memory),
            None => (self.by_cpus, Stranded::Cpus),
        }
    }
}

/// How many of the `idle` GPUs jobs with the partition's defaults can surely be given, and what strands the others.
pub fn gpus_by_default(
    partitions: &Partitions,
    partition: &Partition,
    room: &Room,
    idle: u64,
) -> (u64, Stranded) {
    let mut one_gpu = NodeNeeds {
        cpus: (partition.cpus_per_gpu != Some(0)).into(),
        takes_default_cpus: true,
        memory: None,
        ..NodeNeeds::default()
    };
    let mut jobs = JobsThatFit::new(&one_gpu, partition, room);
    if !partitions.allows(partition, &jobs.each) {
        return (0, Stranded::Other);
    }
    let (gpus, cause) = match (jobs.count(), partition.default_memory()) {
        // One exclusive job takes all the node's GPUs.
        ((1.., cause), _) if jobs.each.is_exclusive() => (u64::MAX, cause),
        // One job can take all the GPUs, so the memory per node is needed only once.
        ((1.., _), Some(Memory::PerNode(_))) => {
            one_gpu.memory = Some(Memory::PerNode(0));
            jobs = JobsThatFit::new(&one_gpu, partition, room);
            jobs.count()
        }
        (count, _) => count,
    };
    match doubts(&one_gpu, jobs.each, partition, room, idle).map(|doubt| doubt.sure_jobs).min() {
        Some(sure) if sure < gpus.min(idle) => (sure, Stranded::Unknown),
        _ => (gpus, cause),
    }
}
