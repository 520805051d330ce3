//! `GPU_ALLOC_COMPAT`, the string in which LSF records the GPUs of each task. See docs/gpu-alloc-compat.md.

mod decode;
#[cfg(test)]
mod tests;

use serde::Serialize;

pub use decode::decode;

use super::request::{mig_in, mig_profile};
use crate::model::{Device, MAX_SLICES, Name};
use crate::scheduler::BadRecord;

pub const KEY: &str = "GPU_ALLOC_COMPAT";

/// A decoded string. `decode-lsf` prints the fields under these names.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Allocation<'a> {
    /// False if the string has been edited, as when a host was renamed.
    pub lengths_exact: bool,
    pub hosts: Vec<HostPart<'a>>,
    pub settings: GpuOptions<'a>,
    /// 1 in the sample of a MIG job, and 0 in the others.
    pub unknown: [i64; 1],
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct HostPart<'a> {
    pub host: &'a str,
    /// Summed over the tasks, so a GPU that four tasks share counts four times.
    pub gpu_entries: i64,
    pub memory_reserved: i64,
    pub tasks: Vec<Task<'a>>,
    pub settings: GpuOptions<'a>,
    /// The samples have 1, 3 and 5.
    pub unknown: [i64; 1],
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Task<'a> {
    pub task: i64,
    pub gpus: Vec<Gpu<'a>>,
    pub mig_instances: Vec<Instance<'a>>,
    pub settings: GpuOptions<'a>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Gpu<'a> {
    pub gpu_index: u32,
    pub card: Option<Card<'a>>,
    pub unknown: [i64; 1],
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Instance<'a> {
    pub gpu_index: u32,
    pub gpu_instance: Place,
    pub compute_instance: Place,
    pub card: Option<Card<'a>>,
    /// The first may be the instance's memory in GB, and the next two the ids of the instances, or -1 if unset.
    pub unknown: [i64; 4],
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Place {
    pub placement: i64,
    pub size: u8,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Card<'a> {
    pub model: &'a str,
    pub memory_mib: i64,
    pub compute_capability_major: i64,
    pub compute_capability_minor: i64,
    pub usable_memory_mib: i64,
    /// `0,1,1` on the MIG card of the samples, and `0,0,0` on the others.
    pub unknown: [i64; 3],
}

#[derive(Debug, Clone, PartialEq)]
pub struct GpuOptions<'a>(pub Vec<(&'a str, &'a str)>);

impl Serialize for GpuOptions<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().copied())
    }
}

impl Allocation<'_> {
    pub fn request(&self) -> Option<&str> {
        self.settings.0.iter().find(|(key, _)| *key == "EFFECTIVE_GPU_REQ").map(|(_, value)| *value)
    }
}

/// The devices of one job's allocations. Each is given once, however many tasks or strings name it.
pub fn devices(allocations: &[Allocation<'_>]) -> Result<Vec<Device>, BadRecord> {
    let mut entries = Vec::new();
    for part in allocations.iter().flat_map(|allocation| &allocation.hosts) {
        for task in &part.tasks {
            entries.extend(task.gpus.iter().map(|gpu| ((part.host, gpu.gpu_index, None), &gpu.card)));
            entries.extend(task.mig_instances.iter().map(|mig| {
                ((part.host, mig.gpu_index, Some((mig.gpu_instance, mig.compute_instance))), &mig.card)
            }));
        }
    }
    entries.sort_unstable_by_key(|(identity, _)| *identity);
    entries.dedup_by_key(|(identity, _)| *identity);

    let requested = allocations.iter().find_map(|allocation| mig_in(allocation.request()?));
    let mut devices = Vec::with_capacity(entries.len());
    for (at, ((host, gpu_index, places), card)) in entries.iter().enumerate() {
        let is_cut = entries.get(at + 1).is_some_and(|(next, _)| (next.0, next.1) == (*host, *gpu_index));
        let mig_profile = match places {
            None if is_cut => continue,
            None => None,
            Some((gpu, compute)) => {
                let placed = || mig_profile(gpu.size.min(MAX_SLICES), compute.size);
                let no_size = || BadRecord::new("a MIG instance has no size");
                Some(requested.clone().or_else(placed).ok_or_else(no_size)?)
            }
        };
        devices.push(Device {
            host: (*host).into(),
            gpu_index: *gpu_index,
            model: card.as_ref().map(|card| card.model.into()).filter(|model: &Name| !model.is_empty()),
            card_memory_mib: card.as_ref().and_then(|card| card.memory_mib.try_into().ok()),
            mig_profile,
        });
    }
    Ok(devices)
}
