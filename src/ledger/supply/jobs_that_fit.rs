//! How many jobs the CPUs and memory of a node would hold.

use super::doubts::{Doubt, doubts};
use super::room::Room;
use crate::ledger::arithmetic::round_up;
use crate::model::{Memory, NodeNeeds, Partition, Sharing, Stranded};

/// What a GPU is taken to need where the partition has no default, and the node is shared.
const MEMORY_PER_GPU_MIB: u64 = 1024;

/// The memory per GPU that must be free, whatever the job asks for. Slurm requires `DefMemPerGPU` for each GPU even of
/// a job that asks for less, unless the job asks for memory per GPU.
pub fn default_beside_request(needs: &NodeNeeds, partition: &Partition) -> Option<u64> {
    partition.memory_per_gpu_mib.filter(|_| !matches!(needs.memory, Some(Memory::PerGpu(_))))
}

/// How many jobs of one kind a node holds, by each thing that can run out.
pub struct JobsThatFit {
    /// Why the node takes no such job, whatever it has left.
    pub closed: Option<Stranded>,
    pub by_cpus: u64,
    pub by_memory: u64,
    /// The CPUs and memory that each job takes.
    pub cpus: u64,
    pub memory_mib: u64,
    /// `cpus` before they are rounded up to whole sockets or nodes.
    pub cpus_needed: u64,
    pub is_exclusive: bool,
}

impl JobsThatFit {
    pub fn new(needs: &NodeNeeds, partition: &Partition, room: &Room) -> Self {
        let sharing = if needs.sharing == Sharing::Shared {
            partition.sharing
        } else {
            needs.sharing.max(partition.sharing)
        };
        let is_exclusive = sharing == Sharing::Exclusive;
        let gpus = if is_exclusive { room.devices_total } else { needs.gpus.into() };
        let default_cpus = partition.cpus_per_gpu.filter(|_| needs.takes_default_cpus);
        let asked = u64::from(needs.cpus).max(default_cpus.unwrap_or(0).saturating_mul(needs.gpus.into()));
        let memory = needs.memory.or(partition.default_memory());
        let (asked, memory) = within_memory_per_cpu(asked, memory, needs.gpus.into(), partition, room);
        let asked =
            asked.max(room.cpus_total.filter(|_| is_exclusive && !needs.one_thread_per_core).unwrap_or(0));
        let least = threads_taken(asked, needs, room);
        let cpus = match room.cpus_total {
            Some(total) if is_exclusive => total.max(least),
            Some(total) if partition.whole_sockets && least <= total => {
                round_up(least, total / room.sockets.count.max(1)).min(total)
            }
            _ => least,
        };

        let memory = match memory {
            Some(memory) => {
                let cpus = match (needs.one_thread_per_core, room.memory_by_thread) {
                    (true, _) => cpus / room.cpu_step.max(1),
                    (false, true) => asked,
                    (false, false) => cpus,
                };
                let whole = room
                    .memory_total_mib
                    .map(|total| total.min(partition.max_memory_per_node_mib.unwrap_or(total)));
                memory.on_a_node(cpus, gpus).or(whole).unwrap_or(0)
            }
            None if room.has_all_its_memory() => 0,
            None => MEMORY_PER_GPU_MIB.saturating_mul(gpus),
        };
        let memory = memory.max(default_beside_request(needs, partition).unwrap_or(0).saturating_mul(gpus));
        let times = |left: Option<u64>, each: u64, is_too_large: bool| match is_too_large {
            true => 0,
            false => left.and_then(|left| left.checked_div(each)).unwrap_or(u64::MAX),
        };
        Self {
            closed: room.closed_to(sharing),
            // Even where CPUs are oversubscribed, one job cannot have more than the node's total.
            by_cpus: times(
                room.cpus_for(partition),
                cpus,
                room.cpus_total.is_some_and(|total| total < asked),
            ),
            by_memory: times(
                room.memory_free_mib,
                memory,
                partition.max_memory_per_node_mib.is_some_and(|most| most < memory),
            ),
            cpus,
            memory_mib: memory,
            cpus_needed: least,
            is_exclusive,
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

/// The job's CPUs and memory once the partition's limit on memory for each CPU has raised the CPUs.
fn within_memory_per_cpu(
    cpus: u64,
    memory: Option<Memory>,
    gpus: u64,
    partition: &Partition,
    room: &Room,
) -> (u64, Option<Memory>) {
    let Some(most) = partition.max_memory_per_cpu_mib.filter(|&most| most > 0) else { return (cpus, memory) };
    match memory {
        Some(Memory::PerCpu(each)) => {
            let times = each.div_ceil(most).max(1);
            (cpus.saturating_mul(times), Some(Memory::PerCpu(each.div_ceil(times))))
        }
        Some(other) => {
            let size = other.on_a_node(cpus, gpus).or(room.memory_total_mib).unwrap_or(0);
            (
                cpus.max(
                    size.div_ceil(most)
                        .min(room.cpus_total.filter(|_| other == Memory::WholeNode).unwrap_or(u64::MAX)),
                ),
                memory,
            )
        }
        None => (cpus, None),
    }
}

/// The CPUs of the whole cores that a job needs for the `asked` ones.
fn threads_taken(asked: u64, needs: &NodeNeeds, room: &Room) -> u64 {
    let groups =
        if needs.one_thread_per_core { asked } else { needs.core_groups.into() }.clamp(1, asked.max(1));
    round_up(asked.div_ceil(groups), room.cpu_step).saturating_mul(groups)
}

/// How many of the `idle` GPUs jobs with the partition's defaults can surely be given, and what strands the others.
pub fn gpus_by_default(partition: &Partition, room: &Room, idle: u64) -> (u64, Stranded) {
    let mut one_gpu = NodeNeeds {
        cpus: (partition.cpus_per_gpu != Some(0)).into(),
        takes_default_cpus: true,
        memory: None,
        ..NodeNeeds::default()
    };
    let mut jobs = JobsThatFit::new(&one_gpu, partition, room);
    let (gpus, cause) = match (jobs.count(), partition.default_memory()) {
        // One exclusive job takes all the node's GPUs.
        ((1.., cause), _) if jobs.is_exclusive => (u64::MAX, cause),
        // One job can take all the GPUs, so the memory per node is needed only once.
        ((1.., _), Some(Memory::PerNode(_))) => {
            one_gpu.memory = Some(Memory::PerNode(0));
            jobs = JobsThatFit::new(&one_gpu, partition, room);
            jobs.count()
        }
        (count, _) => count,
    };
    match doubts(&one_gpu, &jobs, partition, room, idle).map(|Doubt { sure_jobs, .. }| sure_jobs).min() {
        Some(sure) if sure < gpus.min(idle) => (sure, Stranded::Unknown),
        _ => (gpus, cause),
    }
}
