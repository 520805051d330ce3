//! A record of `/slurm/…/nodes`.

use serde::{Deserialize, Serialize};

use super::values::{Number, Text};
use crate::model::Name;
use crate::scheduler::slurm::node::{self, NodeRow};
use crate::scheduler::slurm::settings;
use crate::scheduler::slurm::syntax::{given, gres};
use crate::scheduler::slurm::transport::RecordResult;

/// The flags that `scontrol` prints, in its order, so that a node's state reads the same from both.
const FLAGS: [&str; 21] = [
    "BLOCKED",
    "CLOUD",
    "COMPLETING",
    "DRAIN",
    "DYNAMIC_FUTURE",
    "DYNAMIC_NORM",
    "EXTERNAL",
    "INVALID_REG",
    "FAIL",
    "MAINTENANCE",
    "POWER_DOWN",
    "POWER_UP",
    "POWERED_DOWN",
    "REBOOT_REQUESTED",
    "REBOOT_ISSUED",
    "RESERVED",
    "RESUME",
    "NOT_RESPONDING",
    "PLANNED",
    "POWERING_UP",
    "POWERING_DOWN",
];

#[derive(Serialize, Deserialize)]
pub struct Node {
    pub name: String,
    #[serde(default)]
    pub hostname: Text,
    #[serde(default, skip_serializing)]
    comment: Text,
    /// `"mixed"` beside `state_flags` in v0.0.38, and `["MIXED", "DRAIN"]` later.
    state: Text,
    #[serde(default)]
    state_flags: Text,
    #[serde(default)]
    pub reason: Text,
    #[serde(default)]
    reason_changed_at: Number,
    pub partitions: Text,
    #[serde(default)]
    pub features: Text,
    pub gres: Text,
    gres_used: Text,
    tres: Text,
    tres_used: Text,
    cpus: u64,
    /// This field and `specialized_memory` came with v0.0.39.
    #[serde(default)]
    effective_cpus: Number,
    #[serde(default)]
    specialized_memory: u64,
    alloc_cpus: u64,
    sockets: u64,
    cores: u64,
    real_memory: u64,
    alloc_memory: u64,
    #[serde(default)]
    pub owner: Text,
    #[serde(default)]
    pub mcs_label: Text,
    #[serde(default)]
    res_cores_per_gpu: Number,
    #[serde(default)]
    temporary_disk: Number,
    #[serde(default)]
    gres_drained: Text,
    #[serde(default)]
    pub topology: Text,
}

impl Node {
    pub fn host(&self) -> Option<Name> {
        node::host(&self.hostname, &self.comment)
    }

    pub fn runs_jobs(&self) -> bool {
        self.alloc_cpus > 0
    }

    /// Allocated memory stays at 0 unless `SelectTypeParameters` has memory.
    pub fn has_allocated_memory(&self) -> bool {
        self.alloc_memory > 0
    }

    /// A node's TRES have GPUs only if `AccountingStorageTRES` does. slurmdbd's list of TRES proves
    /// nothing: it has those of all clusters, and of the past.
    pub fn accounts_gpus(&self) -> bool {
        gres::lists_gpus(&self.tres)
    }

    pub fn give(&self, take: &mut dyn FnMut(&NodeRow<'_>) -> RecordResult) -> RecordResult {
        let base = self.state.split(',').next().unwrap_or_default().to_ascii_uppercase();
        let flags = FLAGS.into_iter().filter(|flag| self.state.lists(flag) || self.state_flags.lists(flag));
        let mut unmodelled = Vec::new();
        settings::of_node("GresDrain", &self.gres_drained, &mut unmodelled);
        settings::of_node("Topology", &self.topology, &mut unmodelled);
        take(&NodeRow {
            name: &self.name,
            host: self.host(),
            state: &flags.fold(base, |state, flag| state + "+" + flag),
            reason: self.reason.lines().next().unwrap_or_default().trim(),
            reason_time: self.reason_changed_at.time(),
            partitions: &self.partitions,
            features: &self.features,
            gres: &self.gres,
            gres_used: given(&self.gres_used),
            configured_tres: &self.tres,
            allocated_tres: &self.tres_used,
            cpus: self.cpus,
            effective_cpus: self.effective_cpus.0.unwrap_or(self.cpus),
            allocated_cpus: self.alloc_cpus,
            sockets: self.sockets,
            cores_per_gpu: self.res_cores_per_gpu.0.unwrap_or(0),
            tmp_disk_mib: self.temporary_disk.0.unwrap_or(0),
            unmodelled,
            cores: self.sockets.saturating_mul(self.cores),
            memory_mib: self.real_memory,
            specialised_memory_mib: self.specialized_memory,
            allocated_memory_mib: self.alloc_memory,
            owner: &self.owner,
            has_mcs_label: given(&self.mcs_label).is_some(),
        })
    }
}
