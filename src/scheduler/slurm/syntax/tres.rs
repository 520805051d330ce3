//! Trackable resources. They mention GPUs, and each type of GPU, only if `AccountingStorageTRES` does.

use super::gres::{Resource, tres_name};
use super::{count, list, mebibytes};
use crate::model::{self, Name, ShareKind};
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
    text: &'a str,
}

impl<'a> Tres<'a> {
    /// Reads `cpu=4,mem=32G,node=1,gres/gpu=4,gres/gpu:a100=2`.
    pub fn parse(text: &'a str) -> Result<Self, BadRecord> {
        let bad = || BadRecord::field("the TRES", text);
        let mut tres = Self { text, ..Self::default() };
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

    /// Every item of the list.
    pub fn amounts(&self) -> Vec<(model::Resource, u64)> {
        use model::Resource::{Billing, Cpus, Gpus, GpusOfType, MemoryMib, Nodes, Other, Shares};
        let plain = [
            (Cpus, self.cpus),
            (MemoryMib, self.memory_mib),
            (Nodes, self.nodes),
            (Billing, self.billing),
            (Gpus, self.gpus),
            (Shares(ShareKind::Shard), self.shards),
            (Shares(ShareKind::Mps), self.mps),
        ];
        let plain = plain.into_iter().filter_map(|(resource, amount)| Some((resource, amount?)));
        let typed = self.typed_gpus.iter().map(|&(name, amount)| (GpusOfType(name.into()), amount));
        plain.chain(typed).chain(self.others().map(|(name, amount)| (Other(name), amount))).collect()
    }

    /// The items that have no field, such as `gres/nic=2` or `bb/lua=1.50G`.
    fn others(&self) -> impl Iterator<Item = (Name, u64)> {
        list(self.text).filter_map(|item| item.split_once('=')).filter_map(|(name, value)| {
            let has_field = matches!(name, "cpu" | "mem" | "node" | "billing")
                || matches!(tres_name(name), Some((Resource::Gpu, _) | (_, None)));
            let read = if name.starts_with("bb/") || name == "gres/gpumem" { mebibytes } else { count };
            (!has_field).then(|| Some((name.into(), read(value)?)))?
        })
    }

    /// The GPUs whose type is not accounted.
    pub fn other_gpus(&self) -> u64 {
        self.typed_gpus.iter().fold(self.gpus.unwrap_or(0), |left, &(_, count)| left.saturating_sub(count))
    }
}

/// What a job counts towards limits besides CPUs, memory, nodes, GPUs and shares.
/// Its TRES have only the licences that `AccountingStorageTRES` names.
pub fn other_tres(tres: &Tres<'_>, own_licenses: &str) -> Vec<(Name, u64)> {
    let billing = tres.billing.map(|billing| ("billing".into(), billing));
    billing.into_iter().chain(tres.others()).chain(licenses(own_licenses)).collect()
}

/// Reads `matlab:2,ansys`, and names each as its TRES. A choice such as `matlab|octave` needs none of them for sure.
pub fn licenses(text: &str) -> impl Iterator<Item = (Name, u64)> {
    let items = list(text).filter(|_| !text.contains('|')).flat_map(|item| item.split(';'));
    items.map(|item| {
        let (name, amount) = item.split_once([':', '=']).unwrap_or((item, "1"));
        (compact_str::format_compact!("license/{name}"), count(amount).unwrap_or(1))
    })
}
