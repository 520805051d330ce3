//! The partitions of an inventory by name, with the site's `Overrides` applied.

use foldhash::HashMap;

use super::amounts::{Bounds, GpuAmount, JobAmounts};
use super::taken::Taken;
use crate::model::{BillingWeights, Inventory, Limit, Limits, Measure, Name, Node, Numbering, Partition};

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
    /// The limits of each partition's QOS, with the partition's billing weights.
    limits: HashMap<Name, (Vec<Limit>, Option<BillingWeights>)>,
}

impl Partitions {
    pub fn new(inventory: &Inventory, limits: Option<&Limits>, overrides: &Overrides) -> Self {
        let overridden = |partition: &Partition| Partition {
            cpus_per_gpu: overrides.cpus_per_gpu.or(partition.cpus_per_gpu),
            memory_per_gpu_mib: overrides.memory_per_gpu_mib.or(partition.memory_per_gpu_mib),
            ..partition.clone()
        };
        let of_qos = |partition: &Partition| {
            let (_, qos) = limits?.find_qos(partition.qos.as_ref()?)?;
            Some((
                partition.name.clone(),
                (qos.limits.clone(), limits?.billing.get(&partition.name).cloned()),
            ))
        };
        let listed = || inventory.partitions.iter();
        Self {
            listed: listed().map(|partition| (partition.name.clone(), overridden(partition))).collect(),
            unlisted: overridden(&Partition::default()),
            limits: listed().filter_map(of_qos).collect(),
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
        self.stopping(partition, 1, 0).any(|limit| limit.measure != Measure::Minimum)
    }

    /// Whether the partition's QOS admits a one-GPU job of this size while nothing else runs.
    pub fn allows(&self, partition: &Partition, job: &Taken) -> bool {
        self.stopping(partition, job.cpus, job.memory_mib.unwrap_or(0)).next().is_none()
    }

    /// The limits of the partition's QOS that stop a job with one GPU, for one minute.
    fn stopping(&self, partition: &Partition, cpus: u64, memory_mib: u64) -> impl Iterator<Item = &Limit> {
        self.limits.get(&partition.name).into_iter().flat_map(move |(limits, weights)| {
            let job = JobAmounts {
                nodes: 1,
                cpus: Bounds::exactly(cpus),
                memory_mib: Bounds::exactly(memory_mib),
                minutes: Bounds::exactly(1),
                gpus: vec![GpuAmount { gpu_type: "", count: 1, named: false }],
                weights: weights.as_ref(),
                ..JobAmounts::default()
            };
            limits.iter().filter(move |limit| !job.surely_passes(limit, limit.value, 1.0))
        })
    }

    /// The partitions through which a job can reach the node.
    pub fn open_on(&self, node: &Node) -> impl Iterator<Item = &Partition> {
        let named = node.partitions.iter().flatten().map(|name| self.get(name));
        named.chain(node.partitions.is_none().then_some(&self.unlisted)).filter(|partition| !partition.down)
    }
}
