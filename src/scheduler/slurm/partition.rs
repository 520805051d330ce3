//! A Slurm partition.

use super::syntax::list;
use crate::model::Partition;

#[derive(Debug, Default)]
pub struct PartitionRow<'a> {
    pub name: &'a str,
    /// `UP`, `DOWN`, `DRAIN` or `INACTIVE`.
    pub state: &'a str,
    pub defaults: Defaults,
    pub restricted: bool,
    pub max_job_seconds: Option<u64>,
}

/// What a job gets unless it says otherwise.
#[derive(Debug, Clone, Copy, Default)]
pub struct Defaults {
    pub cpus_per_gpu: Option<u64>,
    pub memory_per_gpu_mib: Option<u64>,
    pub memory_per_cpu_mib: Option<u64>,
}

impl Defaults {
    /// `job_defaults` is like `DefCpuPerGPU=4,DefMemPerGPU=8000`.
    pub fn new(job_defaults: &str, memory_per_cpu_mib: Option<u64>) -> Self {
        let value = |key: &str| list(job_defaults).find_map(|item| item.strip_prefix(key)?.parse().ok());
        Self {
            cpus_per_gpu: value("DefCpuPerGPU="),
            memory_per_gpu_mib: value("DefMemPerGPU="),
            memory_per_cpu_mib,
        }
    }
}

impl PartitionRow<'_> {
    pub fn to_partition(&self, cluster: &Defaults) -> Partition {
        Partition {
            name: self.name.into(),
            down: self.state != "UP",
            cpus_per_gpu: self.defaults.cpus_per_gpu.or(cluster.cpus_per_gpu),
            memory_per_gpu_mib: self.defaults.memory_per_gpu_mib.or(cluster.memory_per_gpu_mib),
            memory_per_cpu_mib: self.defaults.memory_per_cpu_mib.or(cluster.memory_per_cpu_mib),
            restricted: self.restricted,
            max_job_seconds: self.max_job_seconds,
        }
    }
}
