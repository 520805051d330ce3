//! Jobs that wait, and what they ask for.

use std::sync::Arc;

use jiff::Timestamp;

use super::{Name, Reason, ShareKind, Sharing, TaskIds};

/// A waiting job, or those tasks of an array that wait for one reason.
#[derive(Debug, Clone, PartialEq)]
pub struct Pending {
    pub user: Name,
    pub account: Name,
    pub qos: Option<Name>,
    pub reason: Reason,
    /// A job with a higher priority starts sooner.
    pub priority: u32,
    pub tasks: u64,
    pub eligible: Option<Timestamp>,
    /// Shared, because a long queue has few distinct requests.
    pub request: Arc<Request>,
    /// The index of this job's plan in `Queue::plans`.
    pub plan: Option<usize>,
    /// The scheduler has tried the job and not started it, or expects it to start later.
    pub is_put_off: bool,
    /// Set only for the commands that name each job. Without it, jobs that are alike may be merged into one entry.
    pub detail: Option<Arc<PendingDetail>>,
}

impl Pending {
    /// Merges `job` into this entry if they are alike, and returns whether it did. Users submit thousands of such jobs.
    pub fn merge(&mut self, job: &Self) -> bool {
        let is_alike = Arc::ptr_eq(&self.request, &job.request)
            && job.detail.is_none()
            && (self.plan, self.priority, self.is_put_off) == (job.plan, job.priority, job.is_put_off)
            && (&self.user, &self.account, &self.qos, self.reason, self.eligible)
                == (&job.user, &job.account, &job.qos, job.reason, job.eligible);
        if is_alike {
            self.tasks = self.tasks.saturating_add(job.tasks);
        }
        is_alike
    }

    /// Keeps the tasks that the array's `throttle` lets start, and returns the rest, which may be none.
    /// `under_way` counts the array's tasks that run or may start, and grows by those that are kept.
    pub fn split_at_throttle(&mut self, throttle: u64, under_way: &mut u64) -> Self {
        let mut beyond = 0;
        if self.reason.is_runnable() {
            beyond = self.tasks.saturating_sub(throttle.saturating_sub(*under_way));
            self.tasks -= beyond;
            *under_way = under_way.saturating_add(self.tasks);
        }
        if let Some(detail) = self.detail.as_mut().filter(|_| *under_way >= throttle) {
            Arc::make_mut(detail).throttle = Some(throttle);
        }
        Self { tasks: beyond, reason: Reason::Limit, ..self.clone() }
    }
}

/// The id and other details that distinguish a waiting job from others with the same request.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct PendingDetail {
    /// The job's id or, for tasks of an array, the array's id.
    pub id: Name,
    /// The array's task ids, divided in order among the `Pending` entries that share this detail.
    pub tasks: Option<TaskIds>,
    /// How many tasks of the array may run at once. Set only if that many already run or may start.
    pub throttle: Option<u64>,
    pub scheduler_reason: Name,
    /// Waiting will not clear `scheduler_reason`.
    pub never_starts: bool,
    /// `scheduler_reason` says that the partition bars the job's account, group or QOS.
    pub not_allowed: bool,
    pub expected_start: Option<Timestamp>,
    /// The ids of the jobs that this job waits for.
    pub dependencies: Vec<Name>,
    pub options: SubmitOptions,
}

/// The submit options that would make the job ask for less on each node. Each lacks its value, as in
/// `--gres=gpu:a100:`, and is `None` where no single option does that.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct SubmitOptions {
    pub gpus: Option<Name>,
    pub cpus: Option<Name>,
    /// The option that matches the form of `NodeNeeds::memory`: per CPU, per GPU or else per node.
    pub memory: Option<Name>,
    pub time: Option<Name>,
}

/// The least that one task can start with.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Request {
    pub gpus: Vec<GpuRequest>,
    pub shares: Vec<(ShareKind, u64)>,
    /// The task's needs on each node, as the scheduler shows them.
    pub needs: NodeNeeds,
    /// The needs in each of `placement.partitions`, in that order. Empty if `needs` applies to them all.
    pub needs_by_partition: Vec<NodeNeeds>,
    /// Shared, as many requests differ only in their amounts.
    pub placement: Arc<Placement>,
    /// What else the task counts towards limits, by the scheduler's names, such as `billing` or `license/matlab`.
    pub other_tres: Vec<(Name, u64)>,
    /// What the job asks for that the ledger cannot work out, in words for its user.
    pub unmodelled: Option<&'static str>,
    /// The job shares no block of the topology with other jobs.
    pub needs_empty_block: bool,
}

impl Request {
    pub fn needs_in(&self, partition: Option<&Name>) -> NodeNeeds {
        let mut each = self.placement.partitions.iter().zip(&self.needs_by_partition);
        each.find(|&(name, _)| Some(name) == partition).map_or(self.needs, |(_, &needs)| needs)
    }

    /// The GPUs requested, summed over all the task's nodes.
    pub fn gpu_count(&self) -> u64 {
        self.gpus.iter().map(|ask| ask.count).fold(0, u64::saturating_add)
    }

    /// `None` unless the job asks for shares and no GPU.
    pub fn shares_per_node(&self) -> Option<(ShareKind, u64)> {
        let &(kind, units) = self.shares.first().filter(|_| self.gpus.is_empty())?;
        Some((kind, units.div_ceil(self.needs.nodes.max(1).into())))
    }
}

/// What a job needs of each of its nodes. The default is the least that any job needs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct NodeNeeds {
    /// The number of nodes. A job that may spread in several ways is assumed to spread evenly over this many.
    pub nodes: u32,
    /// Some of the job's nodes may provide less than these needs, if others provide more.
    pub may_be_uneven: bool,
    pub gpus: u32,
    pub cpus: u32,
    /// The job gets more than `cpus` if the partition's default for its GPUs is higher.
    pub takes_default_cpus: bool,
    /// The largest defaults for CPUs and MiB for each GPU among the job's partitions, if those differ. The scheduler may
    /// carry one partition's over to the others.
    pub carried_defaults: Option<(u32, u32)>,
    /// The CPUs fall into this many groups that may not share a core, as with one task for each core.
    pub core_groups: u32,
    pub one_thread_per_core: bool,
    pub binding: Binding,
    /// The job is known to fit only on an empty node, as when it asks for a layout on sockets that is not modelled.
    pub unsure_if_shared: bool,
    /// `None` for the partition's default.
    pub memory: Option<Memory>,
    /// An exclusive job takes every GPU of its nodes, even if it asks for none.
    pub sharing: Sharing,
    /// The shortest time limit that the job accepts; `None` where that is not known.
    pub seconds: Option<u32>,
    /// The job is known to need nothing else, such as a licence or a network switch.
    pub complete: bool,
}

impl NodeNeeds {
    /// The `seconds` of a job that takes as long as its partition allows.
    pub const UNLIMITED: u32 = u32::MAX;

    /// Narrows a count to `u32`. It saturates, so that a request too large for any node stays too large.
    pub fn count(count: u64) -> u32 {
        u32::try_from(count).unwrap_or(u32::MAX)
    }
}

impl Default for NodeNeeds {
    fn default() -> Self {
        Self {
            nodes: 1,
            may_be_uneven: false,
            gpus: 1,
            cpus: 1,
            takes_default_cpus: false,
            carried_defaults: None,
            core_groups: 1,
            one_thread_per_core: false,
            binding: Binding::None,
            unsure_if_shared: false,
            memory: Some(Memory::PerNode(0)),
            sharing: Sharing::Shared,
            seconds: None,
            complete: false,
        }
    }
}

/// How a job's CPUs depend on the sockets of its GPUs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Binding {
    None,
    /// The scheduler does not show whether the job asks for binding. Few jobs do.
    NotShown,
    /// The job counts its CPUs by GPU, or its GPUs by task, and the scheduler then looks for both on one socket.
    Counted,
    Enforced,
}

/// A job's memory request, in MiB.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Memory {
    PerNode(u64),
    PerCpu(u64),
    PerGpu(u64),
    /// The scheduler does not show whether the amount is per node or per CPU.
    PerNodeOrCpu(u64),
    /// `size` is either what the job asked for on a node or, if it asked for no memory, what its CPUs would get without
    /// the default per GPU. The scheduler shows both cases alike.
    PerNodeOrDefault {
        size: u32,
        cpus: u32,
        per_gpu: u32,
    },
    WholeNode,
}

impl Memory {
    /// The least memory that the job needs on one node; `None` if it takes all of the node's.
    pub fn on_a_node(self, cpus: u64, gpus: u64) -> Option<u64> {
        match self {
            Self::PerNode(size) | Self::PerNodeOrCpu(size) => Some(size),
            Self::PerNodeOrDefault { per_gpu, .. } => Some(u64::from(per_gpu).saturating_mul(gpus)),
            Self::PerCpu(each) => Some(each.saturating_mul(cpus)),
            Self::PerGpu(each) => Some(each.saturating_mul(gpus)),
            Self::WholeNode => None,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct GpuRequest {
    /// The type as the user typed it. The ledger checks it against the inventory before it becomes a label.
    pub gpu_type: Option<Name>,
    pub size: DeviceSize,
    /// For the whole task, over all its nodes.
    pub count: u64,
}

/// Which devices of a type satisfy a request.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum DeviceSize {
    Any,
    WholeGpu,
    MigSlices(u8),
}

/// What narrows the nodes that a job may use. The default allows every node.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Placement {
    /// Empty for any partition. A name becomes a label only if the inventory has it.
    pub partitions: Vec<Name>,
    pub features: Option<Features>,
    pub only_nodes: Option<Vec<Name>>,
    pub excluded_nodes: Vec<Name>,
    pub tmp_disk_mib: u64,
    /// The job must run in one of these reservations, unless the list is empty.
    pub reservations: Vec<Name>,
    /// GPU types that each of the job's nodes must have side by side, as the user typed them.
    pub types_together: Vec<Name>,
}

/// A condition on a node's features.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Features {
    Has(Name),
    All(Vec<Features>),
    Either(Vec<Features>),
}
