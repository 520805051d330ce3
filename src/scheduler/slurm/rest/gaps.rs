//! What each version of the API does not show.

use std::ops::RangeInclusive;

use super::caller::{VERSIONS, Version};
use crate::model::{Gap, GapKind};
use crate::scheduler::slurm::config::SlurmConfig;

/// The key under which the transport keeps its API version among the settings.
pub const VERSION: &str = "RestApiVersion";

const COMMANDS: &str = "Use Slurm's commands.";
const NEWER: &str = "Use Slurm's commands, or slurmrestd 26.05 or later.";
const DEFAULTS: &str = "Give --cpus-per-gpu and --memory-per-gpu, or use Slurm's commands.";

/// The versions, the gap's detail, what is not shown and what follows from that, and the remedy.
#[rustfmt::skip]
const HIDDEN: [(RangeInclusive<Version>, &str, &str, &str); 14] = [
    (VERSIONS, "JobDefaults", "a partition's DefCpuPerGPU and DefMemPerGPU, so a stranded GPU may count as free", DEFAULTS),
    (38..=44, "DefMemPerCPU", "the cluster's default CPUs and memory, so a stranded GPU may count as free", DEFAULTS),
    (VERSIONS, "events", "node events, so `report` assumes today's nodes and knows no down time", "Give `report` --capacity, or use Slurm's commands."),
    (VERSIONS, "PurgeJobAfter", "whether slurmdbd purges, so a bill of old months may be too low", COMMANDS),
    (38..=44, "SelectTypeParameters", "how CPUs and memory are allocated, so memory counts only while some is in use", NEWER),
    (38..=44, "TopologyPlugin", "the topology, which may keep a job on several nodes waiting", NEWER),
    (38..=44, "PreemptType", "the preemption settings, so hpc_gpu_preemptible_devices is missing", NEWER),
    (38..=44, "AccountingStorageEnforce", "whether limits are enforced, so runnable demand is an upper bound until a job has waited for one", NEWER),
    (40..=44, "ExclusiveUser", "a partition's ExclusiveUser, so GPUs beside another user's job may count as free", NEWER),
    (40..=44, "Hidden", "a partition's Hidden, RootOnly and ReqResv, so `free` and the page offer it to all", NEWER),
    (41..=43, "BLOCKED", "that a node is BLOCKED, so its idle GPUs count as free", NEWER),
    (38..=38, "OverSubscribe", "a partition's OverSubscribe, so its jobs are taken to share nodes but not CPUs", NEWER),
    (38..=38, "CoreSpecCount", "specialized cores and memory, so they count as available to jobs", NEWER),
    (38..=38, "reservations", "which cores a reservation holds, or which reservation a finished run had", NEWER),
];

/// Gives none for a configuration that the commands gave.
pub fn api_gaps(config: &SlurmConfig) -> impl Iterator<Item = Gap> {
    let version = config.setting(VERSION).and_then(|text| text.parse::<Version>().ok());
    HIDDEN.into_iter().filter_map(move |(versions, detail, what, remedy)| {
        let version = version.filter(|version| versions.contains(version))?;
        Some(Gap {
            gap: GapKind::Api,
            detail: detail.into(),
            effect: format!("The API v0.0.{version} does not show {what}."),
            remedy: Some(remedy.to_owned()),
        })
    })
}
