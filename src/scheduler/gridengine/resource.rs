//! Consumables that count GPUs: how they are recognised, and what a request for one comes to.

use std::collections::BTreeMap;

use super::environment::SlavesOnMaster;
use crate::model::{GpuCount, GpuKind, MigProfile, Name, Run, ShareCount, ShareKind};

/// Names of GPU resources that say nothing of the model.
pub const PLAIN_NAMES: [&str; 8] =
    ["gpu", "gpus", "ngpu", "ngpus", "gpu_card", "num_gpu", "num_gpus", "cuda"];

/// Host values that name the model, the likeliest first.
pub const TYPE_NAMES: [&str; 6] = ["gpu_type", "gputype", "gpu_model", "gpumodel", "gpu_name", "gpu_arch"];

const GPU_WORDS: [&str; 7] = ["gpu", "gpus", "ngpu", "ngpus", "cuda", "coproc", "mig"];

/// A resource name with one of these words says that a job wants GPUs, but not how many.
const FLAG_WORDS: [&str; 12] = [
    "enable",
    "excl",
    "exclusive",
    "has",
    "need",
    "needs",
    "node",
    "only",
    "require",
    "requires",
    "use",
    "want",
];

/// A resource name with one of these words is about GPUs, but does not count them.
const OTHER_WORDS: &[&str] = &[
    "arch",
    "c",
    "cap",
    "capability",
    "cc",
    "clock",
    "compute",
    "core",
    "cores",
    "cpu",
    "cpus",
    "driver",
    "free",
    "hours",
    "id",
    "ids",
    "lic",
    "licence",
    "license",
    "load",
    "mem",
    "memory",
    "mode",
    "model",
    "mps",
    "name",
    "power",
    "r",
    "ram",
    "shard",
    "temp",
    "time",
    "type",
    "used",
    "util",
    "ver",
    "version",
    "vmem",
    "vram",
];

/// Whether `-l gpu=N` is charged for each slot, once for the job, or for each host.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Scope {
    Slot,
    Job,
    Host,
}

impl Scope {
    /// Reads a scope from `--gridengine.resource`, or from the `consumable` column of `qconf -sc`.
    pub fn from_word(word: &str) -> Option<Self> {
        match word.to_ascii_lowercase().as_str() {
            "slot" | "yes" => Some(Self::Slot),
            "job" => Some(Self::Job),
            "host" => Some(Self::Host),
            _ => None,
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Resource {
    pub name: Name,
    pub scope: Option<Scope>,
    /// The amount charged to a job that does not ask for the resource, on hosts that have it.
    pub default: f64,
    pub mig: Option<MigProfile>,
    /// False if the resource is taken for a GPU count only because of its name.
    pub confirmed: bool,
}

impl Resource {
    /// The kind of a MIG resource's devices. `None` for other resources, whose kind depends on the host.
    pub fn mig_kind(&self) -> Option<GpuKind> {
        self.mig.clone().map(|mig| GpuKind { gpu_type: self.name.clone(), mig: Some(mig) })
    }

    pub fn kind_without_host(&self) -> GpuKind {
        self.mig_kind().unwrap_or_else(|| GpuKind::whole(GpuKind::UNKNOWN))
    }

    /// The GPU type to use on a host that names no model: the resource's name, unless that is a plain one.
    pub fn own_type(&self) -> &str {
        if PLAIN_NAMES.iter().any(|plain| plain.eq_ignore_ascii_case(&self.name)) { "" } else { &self.name }
    }
}

fn has_word(name: &str, words: &[&str]) -> bool {
    name.split(['_', '-', '.']).any(|part| words.iter().any(|word| word.eq_ignore_ascii_case(part)))
}

/// True of `gpu`, `coproc_v100` and `a100_1g.5gb`, but not of `gpu_mem` or Univa's `cuda.0.temperature`.
pub fn has_usual_name(name: &str) -> bool {
    let is_profile = || {
        name.as_bytes().windows(2).any(|pair| matches!(pair, [b'1'..=b'7', b'g' | b'G']))
            && MigProfile::within(name).is_some_and(|profile| !profile.is_only_a_size())
    };
    (has_word(name, &GPU_WORDS) || is_profile()) && !has_word(name, OTHER_WORDS) && !name.starts_with("cuda.")
}

pub fn has_flag_name(name: &str) -> bool {
    has_word(name, &FLAG_WORDS)
}

/// The tasks that a request is for. Only Open Cluster Scheduler tells them apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Role {
    All,
    Master,
    Slave,
}

/// One job's request for one resource.
#[derive(Debug, Clone, PartialEq)]
pub struct ResourceRequest {
    pub resource: Resource,
    /// The amount for each `Role`, in that enum's order.
    pub amounts: [f64; 3],
}

impl ResourceRequest {
    pub fn by_default(resource: &Resource) -> Self {
        Self { resource: resource.clone(), amounts: [resource.default, 0.0, 0.0] }
    }

    pub fn is_for_slaves(&self) -> bool {
        self.amounts[Role::Slave as usize] > 0.0
    }

    pub fn depends_on_master(&self) -> bool {
        self.resource.scope == Some(Scope::Job) || self.amounts[1..] != [0.0; 2]
    }

    /// The amount charged to one host. If the scope or the environment is unknown, the least possible amount.
    pub fn on_host(&self, slots: f64, is_master: bool, slaves: Option<SlavesOnMaster>) -> f64 {
        let [all, master, slave] = self.amounts;
        let slaves_here = match slaves {
            _ if !is_master => slots,
            Some(SlavesOnMaster::All) => slots,
            Some(SlavesOnMaster::AllButOne) | None => (slots - 1.0).max(0.0),
            Some(SlavesOnMaster::None) => 0.0,
        };
        let master = if is_master { master } else { 0.0 };
        match self.resource.scope {
            Some(Scope::Slot) => all * slots + master + slave * slaves_here,
            Some(Scope::Host) => all + master.max(slave * slaves_here.min(1.0)),
            Some(Scope::Job) | None if is_master => all + master,
            Some(Scope::Job) | None => 0.0,
        }
    }

    pub fn total(&self, slots: u64, hosts: u64, slaves: Option<SlavesOnMaster>) -> f64 {
        let hosts = hosts.max(1) as f64;
        let each = slots as f64 / hosts;
        self.on_host(each, true, slaves) + (hosts - 1.0) * self.on_host(each, false, slaves)
    }
}

/// Whole devices, and the hundredths of one that are left over. Three times 0.33 is one device.
pub fn whole_and_hundredths(amount: f64) -> (u64, u64) {
    let whole = (amount + 0.015).floor();
    (whole as u64, ((amount - whole) * 100.0).round() as u64)
}

/// What one run holds, by kind.
#[derive(Default)]
pub struct RunGpus(BTreeMap<GpuKind, f64>);

impl RunGpus {
    pub fn add(&mut self, kind: GpuKind, amount: f64) {
        *self.0.entry(kind).or_default() += amount;
    }

    pub fn sum(&self) -> f64 {
        self.0.values().sum()
    }

    /// Adds the GPUs to `run`. A fraction of a device becomes a share, so that it is never billed as a card.
    pub fn write_to(self, run: &mut Run) {
        let mut left_over = 0;
        for (kind, amount) in self.0 {
            let (count, hundredths) = whole_and_hundredths(amount);
            left_over += hundredths;
            run.gpus.extend((count > 0).then_some(GpuCount { kind, count }));
        }
        run.shares.extend((left_over > 0).then_some(ShareCount { kind: ShareKind::Shard, count: left_over }));
    }
}
