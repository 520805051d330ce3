//! Trackable resources. They mention GPUs, and each type of GPU, only if `AccountingStorageTRES` does.

use super::gres::{Resource, tres_name};
use super::{count, list, mebibytes};
use crate::model::{Name, ShareKind};
use crate::scheduler::BadRecord;

#[derive(Debug, Default, PartialEq)]
pub struct Tres<'a> {
    pub cpus: Option<u64>,
    pub memory_mib: Option<u64>,
    pub nodes: Option<u64>,
    pub billing: Option<u64>,
    /// The GPUs of all types, MIG instances included.
    pub gpus: Option<u64>,
    pub typed_gpus: Vec<(&'a str, u64)>,
    shards: Option<u64>,
    mps: Option<u64>,
}

impl<'a> Tres<'a> {
    /// Reads `cpu=4,mem=32G,node=1,gres/gpu=4,gres/gpu:a100=2`.
    pub fn parse(text: &'a str) -> Result<Self, BadRecord> {
        let bad = || BadRecord::field("the TRES", text);
        let mut tres = Self::default();
        for item in list(text) {
            let (name, value) = item.split_once('=').ok_or_else(bad)?;
            let total = match name {
                // In a TRES list of usage, `cpu` is a time and not a count.
                "cpu" if !value.contains(':') => &mut tres.cpus,
                "mem" => {
                    tres.memory_mib = mebibytes(value);
                    continue;
                }
                "node" => &mut tres.nodes,
                "billing" => &mut tres.billing,
                _ => match tres_name(name) {
                    Some((Resource::Gpu, None)) => &mut tres.gpus,
                    Some((Resource::Share(ShareKind::Shard), None)) => &mut tres.shards,
                    Some((Resource::Share(ShareKind::Mps), None)) => &mut tres.mps,
                    Some((Resource::Gpu, Some(type_name))) => {
                        tres.typed_gpus.push((type_name, count(value).ok_or_else(bad)?));
                        continue;
                    }
                    _ => continue,
                },
            };
            // Several GRES may count as GPUs.
            *total = Some(count(value).ok_or_else(bad)?.saturating_add(total.unwrap_or(0)));
        }
        Ok(tres)
    }

    pub fn of(&self, resource: Resource) -> Option<u64> {
        match resource {
            Resource::Gpu => self.gpus,
            Resource::Share(ShareKind::Shard) => self.shards,
            Resource::Share(ShareKind::Mps) => self.mps,
        }
    }

    pub fn gpus_of_type(&self, type_name: &str) -> Option<u64> {
        self.typed_gpus.iter().find(|(name, _)| name.eq_ignore_ascii_case(type_name)).map(|&(_, count)| count)
    }

    /// The GPUs whose type is not accounted.
    pub fn other_gpus(&self) -> u64 {
        self.typed_gpus.iter().fold(self.gpus.unwrap_or(0), |left, &(_, count)| left.saturating_sub(count))
    }
}

/// What a job counts towards limits besides CPUs, memory, nodes and GPUs. `licenses` is such as `matlab:2,ansys`.
pub fn other_tres(tres: &Tres<'_>, licenses: &str) -> Vec<(Name, u64)> {
    let licenses = list(licenses).map(|item| {
        let (name, wanted) = item.split_once(':').unwrap_or((item, "1"));
        (format!("license/{name}").into(), count(wanted).unwrap_or(1))
    });
    tres.billing.map(|billing| ("billing".into(), billing)).into_iter().chain(licenses).collect()
}
