//! The partitions of an inventory by name, with the site's `Overrides` applied.

use foldhash::{HashMap, HashSet};

use super::amounts::{Bounds, GpuAmount, JobAmounts};
use crate::model::{Inventory, Limits, Measure, Name, Node, Numbering, Partition};

/// Settings that the site gives the exporter, in place of what the scheduler reports.
#[derive(Debug, Clone, Default)]
pub struct Overrides {
    /// The CPUs and memory that a one-GPU job needs. They replace the partitions' defaults.
    pub cpus_per_gpu: Option<u64>,
    pub memory_per_gpu_mib: Option<u64>,
    pub numbering: Option<Numbering>,
    /// `Unmodelled` settings to ignore.
    pub harmless_settings: Vec<String>,
}

#[derive(Debug)]
pub struct Partitions {
    listed: HashMap<Name, Partition>,
    unlisted: Partition,
    without_gpus: HashSet<Name>,
}

impl Partitions {
    pub fn new(inventory: &Inventory, limits: Option<&Limits>, overrides: &Overrides) -> Self {
        let overridden = |partition: &Partition| Partition {
            cpus_per_gpu: overrides.cpus_per_gpu.or(partition.cpus_per_gpu),
            memory_per_gpu_mib: overrides.memory_per_gpu_mib.or(partition.memory_per_gpu_mib),
            ..partition.clone()
        };
        let forbids_gpus =
            |partition: &&Partition| limits.is_some_and(|limits| stops_the_least_job(limits, partition));
        let listed = || inventory.partitions.iter();
        Self {
            listed: listed().map(|partition| (partition.name.clone(), overridden(partition))).collect(),
            unlisted: overridden(&Partition::default()),
            without_gpus: listed().filter(forbids_gpus).map(|partition| partition.name.clone()).collect(),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Partition> {
        self.listed.values()
    }

    /// The partition with this name. One that is not listed counts as up, with no defaults of its own.
    pub fn get(&self, name: &str) -> &Partition {
        self.listed.get(name).unwrap_or(&self.unlisted)
    }

    /// Whether the partition's QOS lets no job have a GPU.
    pub fn forbids_gpus(&self, partition: &Partition) -> bool {
        self.without_gpus.contains(&partition.name)
    }

    /// The partitions through which a job can reach the node.
    pub fn open_on(&self, node: &Node) -> impl Iterator<Item = &Partition> {
        let named = node.partitions.iter().flatten().map(|name| self.get(name));
        named.chain(node.partitions.is_none().then_some(&self.unlisted)).filter(|partition| !partition.down)
    }
}

/// Whether the partition's QOS stops even a job with one GPU and one CPU, for one minute.
fn stops_the_least_job(limits: &Limits, partition: &Partition) -> bool {
    let Some((_, qos)) = partition.qos.as_ref().and_then(|name| limits.find_qos(name)) else { return false };
    let job = JobAmounts {
        nodes: 1,
        cpus: Bounds::exactly(1),
        minutes: Bounds::exactly(1),
        gpus: vec![GpuAmount { gpu_type: "", count: 1, named: false }],
        weights: limits.billing.get(&partition.name),
        ..JobAmounts::default()
    };
    let mut maxima = qos.limits.iter().filter(|limit| limit.measure != Measure::Minimum);
    maxima.any(|limit| job.under(limit, true, 1.0).least > limit.value)
}
