//! Nodes and partitions, as the scheduler reports them.

use super::{GpuKind, Name, ShareKind};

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
    pub condition: Condition,
    /// The scheduler's own words for the node's state and its cause, shown when it is unavailable.
    pub scheduler_state: Name,
    pub scheduler_reason: Name,
    /// `None` where the scheduler does not tie nodes to partitions, so that any job may come.
    /// With an empty list no job can, and the node is unavailable.
    pub partitions: Option<Vec<Name>>,
    pub features: Vec<Name>,
    /// One entry for each kind.
    pub devices: Vec<Devices>,
    pub uncut: Vec<UncutSlices>,
    pub shares: Vec<Shares>,
    /// What more jobs could be given; `None` where that sets no limit or is not known.
    pub cpus_left: Option<u64>,
    pub memory_left_mib: Option<u64>,
    /// CPUs are handed out in multiples of this, such as the threads of a core. 0 counts as 1.
    pub cpu_step: u64,
    /// Healthy, but takes no further job, as when one user holds it exclusively.
    pub closed: bool,
    /// The node's own claims, which are believed only while reservations are unknown.
    pub flagged_reserved: bool,
    pub flagged_maintenance: bool,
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
    /// Those that a job holds, whole or through a share. What exceeds `total` is oversubscription.
    pub allocated: u64,
    /// Further claims on devices that are already allocated.
    pub extra_claims: u64,
    /// At most this many idle ones are kept for a waiting job.
    pub planned: u64,
    /// Those of `total` that are configured but missing or broken, on a node that otherwise works.
    pub faulty: u64,
}

impl Devices {
    pub fn new(kind: GpuKind, total: u64, allocated: u64) -> Self {
        Self { kind, total, allocated, extra_claims: 0, planned: 0, faulty: 0 }
    }

    /// Claims beyond the devices that there are.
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

/// A Slurm partition, or an LSF or Grid Engine queue.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Partition {
    pub name: Name,
    /// It starts no jobs.
    pub down: bool,
    /// What a job gets for each GPU, or each CPU, unless it says otherwise.
    pub cpus_per_gpu: Option<u64>,
    pub memory_per_gpu_mib: Option<u64>,
    pub memory_per_cpu_mib: Option<u64>,
    /// Only some accounts, groups or QOS may use it.
    pub restricted: bool,
    pub max_job_seconds: Option<u64>,
}
