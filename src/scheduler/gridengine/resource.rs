//! Consumables that count GPUs: how they are recognised, and what a request for one comes to.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

use super::environment::{Environment, SlavesOnMaster};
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

/// True of `nvidia_v100`, `a100` and `gpu_pascal`. `maxwell` and `ampere` are left out, as a licence and a CPU have
/// those names too.
pub fn names_a_model(name: &str) -> bool {
    static MODEL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r"(?ix-u) (^|[_.-]) (gpu)? (
                (nvidia|tesla|geforce|quadro|[gr]tx)[a-z0-9]* | titan(x|xp|v|rtx)? | kepler | pascal | volta | [1-5]0[89]0ti
                | k[248]0[mx]? | m[46]0 | m20[579]0 | p40 | [pv]100s? | t4 | l4 | l40s? | a(10|16|30|40|[456]000)
                | [ah][18]00 | g?[hb][23]00 | mi(50|[123][0-9][05][ax]?)
            ) (gpu)? ($|[_.-])",
        )
        .expect("the pattern is a constant")
    });
    MODEL.is_match(name)
}

/// True of `nvidia_v100`, but not of `gpu_v100`. Many sites use such a name only to choose hosts.
pub fn names_only_a_model(name: &str) -> bool {
    !has_gpu_word(name) && names_a_model(name)
}

fn has_word(name: &str, words: &[&str]) -> bool {
    name.split(['_', '-', '.']).any(|part| words.iter().any(|word| word.eq_ignore_ascii_case(part)))
}

/// True of `gpu`, `nvidia_v100` and `a100_1g.5gb`, but not of `gpu_mem` or Univa's `cuda.0.temperature`.
pub fn has_usual_name(name: &str) -> bool {
    (has_gpu_word(name) || names_a_model(name)) && !has_word(name, OTHER_WORDS) && !name.starts_with("cuda.")
}

fn has_gpu_word(name: &str) -> bool {
    let is_profile = || {
        name.as_bytes().windows(2).any(|pair| matches!(pair, [b'1'..=b'7', b'g' | b'G']))
            && MigProfile::within(name).is_some_and(|profile| !profile.is_only_a_size())
    };
    has_word(name, &GPU_WORDS) || is_profile()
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
    /// The job's requests have another reading, as it is not known which of their resources count GPUs.
    pub is_guess: bool,
}

impl ResourceRequest {
    pub fn by_default(resource: &Resource) -> Self {
        Self { resource: resource.clone(), amounts: [resource.default, 0.0, 0.0], is_guess: false }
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

    pub fn total(&self, slots: u64, hosts: u64, environment: Environment) -> f64 {
        let (slots, others, slaves) = (slots as f64, (hosts.max(1) - 1) as f64, environment.slaves_on_master);
        let fixed =
            environment.master_slots.map(|fixed| fixed as f64).filter(|fixed| hosts > 1 && *fixed < slots);
        let on_master = fixed.unwrap_or(slots / (others + 1.0));
        let on_each_other = (slots - on_master) / others.max(1.0);
        self.on_host(on_master, true, slaves) + others * self.on_host(on_each_other, false, slaves)
    }
}

/// Where a job asks for several resources and only their names say that they count GPUs, keeps one of them:
/// `gpu=1,gpu_pascal=1` is more often one card than two.
pub fn keep_one_reading(wanted: &mut Vec<ResourceRequest>) {
    let counts = || wanted.iter().filter(|wanted| wanted.amounts != [0.0; 3]);
    if counts().count() < 2 || counts().all(|wanted| wanted.resource.confirmed) {
        return;
    }
    let rank = |ResourceRequest { resource, amounts, .. }: &&ResourceRequest| {
        let amount = amounts.iter().sum::<f64>().ceil() as u64;
        (resource.confirmed, amount, resource.mig.is_some(), resource.own_type().is_empty())
    };
    let likeliest = counts().max_by_key(rank).map(|wanted| wanted.resource.name.clone());
    wanted.retain(|wanted| wanted.resource.confirmed || Some(&wanted.resource.name) == likeliest.as_ref());
    wanted.iter_mut().for_each(|wanted| wanted.is_guess = true);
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
