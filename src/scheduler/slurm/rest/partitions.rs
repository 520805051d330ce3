//! A record of `/slurm/…/partitions`. v0.0.38 has flat fields, where later versions nest them.

use serde::{Deserialize, Serialize};

use super::caller::Version;
use super::values::{Number, Text};
use crate::scheduler::BadRecord;
use crate::scheduler::slurm::partition::{Defaults, PartitionRow};
use crate::scheduler::slurm::syntax::given;
use crate::scheduler::slurm::transport::Taken;

/// Without the flag, most releases leave out hidden partitions.
pub fn query(version: Version) -> String {
    if version >= 40 { "?flags=ALL" } else { "" }.to_owned()
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Partition {
    name: Text,
    flags: Text,
    partition: Status,
    defaults: JobDefaults,
    maximums: Maximums,
    accounts: Admission,
    groups: Admission,
    qos: Qos,

    state: Text,
    default_memory_per_cpu: Number,
    max_time_limit: Number,
    allowed_accounts: Text,
    allowed_groups: Text,
    allowed_qos: Text,
    denied_accounts: Text,
    denied_qos: Text,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Status {
    state: Text,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct JobDefaults {
    partition_memory_per_cpu: Number,
    /// Meant for `DefCpuPerGPU` and `DefMemPerGPU`, but no release up to 26.05 fills it.
    job: Text,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Maximums {
    time: Number,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Admission {
    allowed: Text,
    deny: Text,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Qos {
    Admission(Admission),
    /// The partition's own, in v0.0.38.
    Name(Text),
}

impl Default for Qos {
    fn default() -> Self {
        Self::Admission(Admission::default())
    }
}

impl Partition {
    /// The lists of who may, or may not, use it that are set.
    pub fn restrictions(&mut self) -> impl Iterator<Item = &mut Text> {
        let mut lists = vec![
            &mut self.allowed_accounts,
            &mut self.allowed_groups,
            &mut self.allowed_qos,
            &mut self.denied_accounts,
            &mut self.denied_qos,
            &mut self.accounts.allowed,
            &mut self.accounts.deny,
            &mut self.groups.allowed,
        ];
        if let Qos::Admission(Admission { allowed, deny }) = &mut self.qos {
            lists.extend([allowed, deny]);
        }
        lists.into_iter().filter(|list| given(list).is_some_and(|list| !list.eq_ignore_ascii_case("ALL")))
    }

    pub fn give(mut self, take: &mut dyn FnMut(&PartitionRow<'_>) -> Taken) -> Taken {
        let restricted = self.restrictions().next().is_some()
            || ["ROOT_ONLY", "REQ_RESV", "reservation_required"].iter().any(|flag| self.flags.lists(flag));
        let state = given(&self.partition.state).or(given(&self.state));
        let memory =
            self.defaults.partition_memory_per_cpu.positive().or(self.default_memory_per_cpu.positive());
        let minutes = self.maximums.time.positive().or(self.max_time_limit.positive());
        take(&PartitionRow {
            name: &self.name,
            state: state.ok_or_else(|| {
                BadRecord::new("it has no state; on Slurm 23.02, let slurmrestd load v0.0.38 as well")
            })?,
            defaults: Defaults::new(&self.defaults.job, memory),
            restricted,
            max_job_seconds: minutes.map(|minutes| minutes * 60),
        })
    }
}
