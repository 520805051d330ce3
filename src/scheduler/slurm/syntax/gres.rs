//! Generic resources, as nodes and requests list them.

use std::sync::OnceLock;

use super::{count, given, list, ranges, split_outside};
use crate::model::ShareKind;

/// The GRES names from `--slurm.gres`. Global, as a process reads one cluster and nearly every parser needs them.
static GPU_NAMES: OnceLock<Vec<String>> = OnceLock::new();

pub fn set_gpu_names(names: &[String]) {
    if !names.is_empty() {
        GPU_NAMES.get_or_init(|| names.to_vec());
    }
}

/// The first GRES name that counts as a GPU, for messages and for writing a TRES.
pub fn gpu_name() -> &'static str {
    GPU_NAMES.get().map_or("gpu", |names| &names[0])
}

/// Reads `gres/gpu` or `gres/gpu:a100`, and gives the type too.
pub fn tres_name(name: &str) -> Option<(Resource, Option<&str>)> {
    let name = name.strip_prefix("gres/")?;
    let (name, type_name) = name.split_once(':').map_or((name, None), |(name, kind)| (name, Some(kind)));
    Some((Resource::named(name)?, type_name))
}

/// Whether a list such as `cpu,gres/gpu` or `cpu=4,gres/gpu=2` has the untyped `gres/gpu`.
pub fn lists_gpus(tres: &str) -> bool {
    list(tres).any(|item| item.split('=').next().and_then(tres_name) == Some((Resource::Gpu, None)))
}

/// The name of every resource in `dcu:Hygon:8(S:0-1),bandwidth:4G`.
pub fn names(text: &str) -> impl Iterator<Item = &str> {
    split_outside(given(text).unwrap_or_default(), b'(', b')')
        .filter_map(|item| item.split([':', '(']).next())
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Resource {
    Gpu,
    Share(ShareKind),
}

impl Resource {
    pub const SHARES: [ShareKind; 2] = [ShareKind::Shard, ShareKind::Mps];

    pub fn named(name: &str) -> Option<Self> {
        let is_gpu = GPU_NAMES
            .get()
            .map_or(name == "gpu", |names| names.iter().any(|gpu| gpu.eq_ignore_ascii_case(name)));
        match name {
            _ if is_gpu => Some(Self::Gpu),
            "shard" => Some(Self::Share(ShareKind::Shard)),
            "mps" => Some(Self::Share(ShareKind::Mps)),
            _ => None,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Gres<'a> {
    pub resource: Resource,
    /// Empty if the resource has no type.
    pub type_name: &'a str,
    pub count: u64,
    /// The text in the brackets after the count, such as `IDX:0-1`.
    pub detail: &'a str,
}

impl Gres<'_> {
    /// How many devices `IDX:0,2-3` names.
    pub fn indexed_devices(&self) -> Option<u64> {
        indexed_devices(self.detail)
    }

    /// How many sockets `S:0-1` names.
    pub fn sockets(&self) -> Option<u64> {
        ranges::count(self.detail.strip_prefix("S:")?)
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
    // Slurm does not allocate `no_consume` resources, so it never says that they are in use.
    if type_name.ends_with("no_consume") {
        return None;
    }
    Some(Gres { resource, type_name: if type_name == "(null)" { "" } else { type_name }, count, detail })
}
