//! Nodes and partitions, as the scheduler reports them.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Access, GpuKind, Memory, Name, ShareKind, Stranded, Unmodelled};

const MAX_REASON_CHARS: usize = 200;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Inventory {
    /// Nodes without GPUs may be left out. A name appears once.
    pub nodes: Vec<Node>,
    /// A partition that a node names and this list lacks is taken to be up, with no defaults.
    pub partitions: Vec<Partition>,
    pub scheduler_version: Option<Name>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Node {
    pub name: Name,
    /// The machine that the node runs on, which is the name that dcgm-exporter knows.
    pub host: Option<Name>,
    pub condition: Condition,
    /// The scheduler's own words for the node's state and its cause, shown when it is unavailable.
    pub scheduler_state: Name,
    pub scheduler_reason: Name,
    /// When the node was given `scheduler_reason`.
    pub reason_time: Option<Timestamp>,
    /// `None` where the scheduler does not tie nodes to partitions, so that any job may come.
    /// With an empty list no job can, and the node is unavailable.
    pub partitions: Option<Vec<Name>>,
    /// Those of `partitions` that start no job on this node just now.
    pub down_in: Vec<Name>,
    /// Shared, as many nodes have the same.
    pub features: Arc<[Name]>,
    /// One entry for each kind.
    pub devices: Vec<Devices>,
    pub uncut: Vec<UncutSlices>,
    pub shares: Vec<Shares>,
    /// The CPUs and memory left for further jobs; `None` where they set no limit or are not known.
    pub cpus_left: Option<u64>,
    pub memory_left_mib: Option<u64>,
    /// The CPUs and memory that jobs could be given if the node were empty.
    pub cpus: Option<u64>,
    pub memory_mib: Option<u64>,
    /// CPUs are handed out in multiples of this, such as the threads of a core. 0 counts as 1.
    pub cpu_step: u64,
    /// A job gets memory only for the CPUs that it asked for, not for those added by rounding up to `cpu_step`.
    pub memory_by_thread: bool,
    pub sockets: Sockets,
    pub tmp_disk_mib: u64,
    pub unmodelled: Vec<Unmodelled>,
    /// Why a healthy node takes no further job, as when one user holds it exclusively.
    pub closed: Option<Stranded>,
    /// Why no job can have the `Devices::closed` ones.
    pub partly_closed: Option<Stranded>,
    /// The user whose jobs may still come to a `closed` node.
    pub owner: Option<Name>,
    /// Flags from the node's own state, which are used only while reservations are unknown.
    pub flagged_reserved: bool,
    pub flagged_maintenance: bool,
}

impl Node {
    /// The beginning of `scheduler_reason`, with a mark if there is more.
    pub fn short_reason(&self) -> String {
        let mut characters = self.scheduler_reason.chars();
        let mut reason: String = characters.by_ref().take(MAX_REASON_CHARS).collect();
        reason.extend(characters.next().map(|_| '…'));
        reason
    }
}

/// How a node's CPUs and GPUs lie on its sockets. Everything is 0 where the scheduler does not tell.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Sockets {
    pub count: u64,
    /// The CPUs of each, including those that the node keeps for itself.
    pub cpus: u64,
    /// How many sockets have GPUs bound to them.
    pub with_gpus: u64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Condition {
    #[default]
    Up,
    /// Asleep, or on its way up or down.
    PoweredDown,
    Unavailable,
}

/// The devices of one kind on one node.
#[derive(Debug, Clone, PartialEq)]
pub struct Devices {
    pub kind: GpuKind,
    pub total: u64,
    /// Devices that a job holds, whole or through a share. What exceeds `total` is oversubscription.
    pub allocated: u64,
    /// Further claims on devices that are already allocated.
    pub extra_claims: u64,
    /// At most this many idle devices are kept for a waiting job.
    pub planned: u64,
    /// Devices in `total` that are configured but missing or broken, on a node that otherwise works.
    pub faulty: u64,
    /// Idle devices in a part of the node that takes no further job.
    pub closed: u64,
}

impl Devices {
    pub fn new(kind: GpuKind, total: u64, allocated: u64) -> Self {
        Self { kind, total, allocated, extra_claims: 0, planned: 0, faulty: 0, closed: 0 }
    }

    /// How many more claims there are than devices to satisfy them.
    pub fn oversubscribed(&self) -> u64 {
        self.allocated.saturating_sub(self.total).saturating_add(self.extra_claims)
    }
}

/// Compute slices of cards in MIG mode that belong to no instance.
#[derive(Debug, Clone, PartialEq)]
pub struct UncutSlices {
    pub gpu_type: Name,
    pub slices: u64,
    /// Whether the scheduler cuts instances from them as jobs ask. If not, they are stranded.
    pub cut_on_demand: bool,
}

/// The shard or MPS units of one type on one node.
#[derive(Debug, Clone, PartialEq)]
pub struct Shares {
    pub gpu_type: Name,
    pub kind: ShareKind,
    pub total: u64,
    pub allocated: Option<u64>,
    /// Units on devices that a job holds whole.
    pub blocked: u64,
}

/// A Slurm partition, or another scheduler's queue. The API carries the fields that are not skipped.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Partition {
    #[serde(skip)]
    pub name: Name,
    /// The partition starts no jobs.
    pub down: bool,
    /// What a job gets for each GPU, or each CPU, unless it says otherwise.
    pub cpus_per_gpu: Option<u64>,
    pub memory_per_gpu_mib: Option<u64>,
    pub memory_per_cpu_mib: Option<u64>,
    /// A job's default memory on each of its nodes.
    pub memory_per_job_mib: Option<u64>,
    /// The defaults for each GPU are those of a job with one, and a job with more GPUs gets no more.
    #[serde(default)]
    pub defaults_are_per_job: bool,
    /// The partition is known to have none of the memory defaults above, so a job gets all of a node's memory.
    pub whole_memory_by_default: bool,
    /// A job that asks for more memory than this gets more CPUs.
    pub max_memory_per_cpu_mib: Option<u64>,
    pub max_memory_per_node_mib: Option<u64>,
    pub access: Access,
    /// The scheduler lists the partition only on request.
    pub hidden: bool,
    pub max_job_seconds: Option<u64>,
    /// The time limit of a job that gives none, if that is not `max_job_seconds`.
    pub default_job_seconds: Option<u64>,
    pub min_job_nodes: u64,
    pub max_job_nodes: Option<u64>,
    /// The most CPUs that all the partition's jobs together may use on one node.
    pub max_cpus_per_node: Option<u64>,
    /// Jobs get whole sockets.
    pub whole_sockets: bool,
    pub sharing: Sharing,
    pub unmodelled: Vec<Unmodelled>,
    /// The partition's resources in all, as the scheduler prints them.
    #[serde(skip)]
    pub tres: Name,
    /// What each resource adds to a job's billing, as the scheduler prints it.
    #[serde(skip)]
    pub billing_weights: Name,
    /// How many nodes the partition has, including those without GPUs.
    #[serde(skip)]
    pub node_count: Option<u64>,
    /// The QOS whose limits apply to every job of the partition.
    #[serde(skip)]
    pub qos: Option<Name>,
    /// The jobs of a higher tier start first.
    pub tier: u64,
    /// `None` where the scheduler does not say.
    #[serde(skip)]
    pub preempted_by: Option<PreemptedBy>,
}

impl Partition {
    pub fn default_memory(&self) -> Option<Memory> {
        (self.memory_per_gpu_mib.map(Memory::PerGpu))
            .or(self.memory_per_cpu_mib.map(Memory::PerCpu))
            .or(self.memory_per_job_mib.map(Memory::PerNode))
    }
}

/// With whom a job shares its nodes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sharing {
    /// This many jobs may have the same CPU. Such jobs and ordinary ones keep off each other's nodes.
    Oversubscribed(u16),
    #[default]
    Shared,
    ExclusiveUser,
    Exclusive,
}

/// Whose jobs may take the GPUs of a partition's running jobs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PreemptedBy {
    Nobody,
    HigherTier,
    /// Whether a running job can be preempted depends on its QOS.
    Qos,
}
