//! Generic resources, as nodes and requests list them.

use super::{count, given, ranges, split_outside};
use crate::model::ShareKind;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Resource {
    Gpu,
    Share(ShareKind),
}

impl Resource {
    pub const SHARES: [ShareKind; 2] = [ShareKind::Shard, ShareKind::Mps];

    pub fn named(name: &str) -> Option<Self> {
        match name {
            "gpu" => Some(Self::Gpu),
            "shard" => Some(Self::Share(ShareKind::Shard)),
            "mps" => Some(Self::Share(ShareKind::Mps)),
            _ => None,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Gres<'a> {
    pub resource: Resource,
    /// Empty if it has none.
    pub type_name: &'a str,
    pub count: u64,
    /// What stands in the brackets after it.
    pub detail: &'a str,
}

impl Gres<'_> {
    /// How many devices `IDX:0,2-3` names.
    pub fn indexed_devices(&self) -> Option<u64> {
        indexed_devices(self.detail)
    }

    /// How many devices have units in use, from `3/4,0/4`.
    pub fn devices_with_units(&self) -> Option<u64> {
        let in_use = |device: &str| Some(u64::from(device.split_once('/')?.0.parse::<u64>().ok()? > 0));
        self.detail.split(',').map(in_use).sum()
    }
}

fn indexed_devices(detail: &str) -> Option<u64> {
    given(detail.strip_prefix("IDX:")?).map_or(Some(0), ranges::count)
}

/// Reads `gpu:a100:3(IDX:0,2-3),shard:8` and `gres/gpu:h100=2`. Other resources are left out.
pub fn parse(text: &str) -> impl Iterator<Item = Gres<'_>> {
    split_outside(text, b'(', b')').filter_map(item)
}

fn item(text: &str) -> Option<Gres<'_>> {
    let text = text.strip_prefix("gres/").or(text.strip_prefix("gres:")).unwrap_or(text);
    let (text, detail) = text.strip_suffix(')').and_then(|text| text.rsplit_once('(')).unwrap_or((text, ""));
    let (name, rest) = text.split_once([':', '=']).unwrap_or((text, ""));
    let resource = Resource::named(name)?;
    let (front, last) = rest.rsplit_once([':', '=']).unwrap_or(("", rest));
    let (type_name, count) = match count(last) {
        Some(count) => (front, count),
        None => (rest, indexed_devices(detail).unwrap_or(1)),
    };
    // Slurm does not hand these out, so it never says that they are in use.
    if type_name.ends_with("no_consume") {
        return None;
    }
    Some(Gres { resource, type_name: if type_name == "(null)" { "" } else { type_name }, count, detail })
}
