//! How many jobs the CPUs and memory of a node would hold.

use super::room::Room;
use crate::model::{Memory, NodeNeeds, Partition, Sharing, Stranded};

/// What a GPU is taken to need where the partition has no default, and the node is shared.
const MEMORY_PER_GPU_MIB: u64 = 1024;

/// The memory per GPU that must be free, whatever the job asks for. Slurm requires `DefMemPerGPU` for each GPU even of
/// a job that asks for less, unless the job asks for memory per GPU.
pub fn default_beside_request(needs: &NodeNeeds, partition: &Partition) -> Option<u64> {
    partition.memory_per_gpu_mib.filter(|_| !matches!(needs.memory, Some(Memory::PerGpu(_))))
}

/// How many such jobs the node's CPUs and memory would hold, and what keeps out the next.
pub fn jobs_that_fit(needs: &NodeNeeds, partition: &Partition, room: &Room) -> (u64, Stranded) {
    let sharing = if needs.sharing == Sharing::Shared {
        partition.sharing
    } else {
        needs.sharing.max(partition.sharing)
    };
    if let Some(cause) = room.closed_to(sharing) {
        return (0, cause);
    }
    let gpus = if sharing == Sharing::Exclusive { room.devices_total } else { needs.gpus.into() };
    let default_cpus = partition.cpus_per_gpu.filter(|_| needs.takes_default_cpus);
    let asked = u64::from(needs.cpus).max(default_cpus.unwrap_or(0).saturating_mul(needs.gpus.into()));
    let asked = asked.max(room.cpus_total.filter(|_| sharing == Sharing::Exclusive).unwrap_or(0));
    let cpus = asked.checked_next_multiple_of(room.cpu_step).unwrap_or(asked);

    let memory = match needs.memory.or(partition.default_memory()) {
        Some(memory) => {
            let cpus = if room.memory_by_thread { asked } else { cpus };
            memory.on_a_node(cpus, gpus).or(room.memory_total_mib).unwrap_or(0)
        }
        None if room.has_all_its_memory() => 0,
        None => MEMORY_PER_GPU_MIB.saturating_mul(gpus),
    };
    let memory = memory.max(default_beside_request(needs, partition).unwrap_or(0).saturating_mul(gpus));
    let times =
        |left: Option<u64>, each: u64| left.and_then(|left| left.checked_div(each)).unwrap_or(u64::MAX);
    // Even where CPUs are oversubscribed, one job cannot have more than the node's total.
    let by_cpus = if room.cpus_total.is_some_and(|total| total < asked) {
        0
    } else {
        times(room.cpus_for(partition), cpus)
    };
    match times(room.memory_free_mib, memory) {
        by_memory if by_memory < by_cpus => (by_memory, Stranded::Memory),
        _ => (by_cpus, Stranded::Cpus),
    }
}

/// How many GPUs jobs with the partition's defaults can be given, and what strands the others.
pub fn gpus_by_default(partition: &Partition, room: &Room) -> (u64, Stranded) {
    let one_gpu = NodeNeeds {
        cpus: (partition.cpus_per_gpu != Some(0)).into(),
        takes_default_cpus: true,
        memory: None,
        ..NodeNeeds::default()
    };
    match (jobs_that_fit(&one_gpu, partition, room), partition.default_memory()) {
        // One exclusive job takes all the node's GPUs.
        ((1.., cause), _) if partition.sharing == Sharing::Exclusive => (u64::MAX, cause),
        // One job can take all the GPUs, so the memory per node is needed only once.
        ((1.., _), Some(Memory::PerNode(_))) => {
            jobs_that_fit(&NodeNeeds { memory: Some(Memory::PerNode(0)), ..one_gpu }, partition, room)
        }
        (jobs, _) => jobs,
    }
}
