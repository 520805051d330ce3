//! The controller's configuration and statistics.

use serde::{Deserialize, Serialize};

use super::values::{Number, Text};
use crate::scheduler::slurm::config::SlurmConfig;
use crate::scheduler::slurm::partition::{Defaults, Preemption};
use crate::scheduler::slurm::privacy::PrivateData;
use crate::scheduler::slurm::syntax::gres;
use crate::scheduler::slurm::transport::Backlog;

/// The controller's configuration, which only v0.0.45 serves.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Config {
    accounting_storage_enforce: Text,
    #[serde(rename = "AccountingStorageTRES")]
    accounting_storage_tres: Text,
    accounting_storage_type: Text,
    #[serde(rename = "DefMemPerCPU", default)]
    memory_per_cpu: Number,
    #[serde(rename = "DefMemPerNode", default)]
    memory_per_node: Number,
    preempt_type: Option<Text>,
    preempt_mode: Option<Text>,
    job_acct_gather_type: Option<Text>,
    #[serde(default)]
    job_acct_gather_frequency: Text,
    #[serde(default)]
    job_acct_gather_params: Text,
    #[serde(default)]
    job_defaults: Vec<JobDefault>,
    private_data: Text,
    select_type_parameters: Text,
    pub slurm_user: Text,
    /// Despite its name, this field is set only for `MaxMemPerNode`.
    #[serde(rename = "MaxMemPerCPU", default)]
    max_memory: Number,
    #[serde(rename = "MCSParameters", default)]
    pub mcs_parameters: Text,
    #[serde(default)]
    pub licenses: Text,
    #[serde(default)]
    preempt_exempt_time: Number,
    #[serde(default)]
    preempt_parameters: Text,
    #[serde(default)]
    priority_flags: Text,
    #[serde(default)]
    scheduler_parameters: Text,
    #[serde(default)]
    select_type: Text,
    #[serde(default)]
    topology_plugin: Text,
}

#[derive(Serialize, Deserialize)]
struct JobDefault {
    r#type: Text,
    value: Number,
}

/// What slurm.conf hides from all but operators and `slurm_user`.
#[derive(Debug, Clone)]
pub struct Hidden {
    pub jobs: bool,
    pub reservations: bool,
    pub slurm_user: String,
}

impl Config {
    pub fn config(&self) -> SlurmConfig {
        let default = |name| self.job_defaults.iter().find(|default| default.r#type.lists(name))?.value.0;
        let unset = Text::default();
        let texts = [
            ("AccountingStorageEnforce", &self.accounting_storage_enforce),
            ("AccountingStorageTRES", &self.accounting_storage_tres),
            ("JobAcctGatherFrequency", &self.job_acct_gather_frequency),
            ("JobAcctGatherParams", &self.job_acct_gather_params),
            ("Licenses", &self.licenses),
            ("MCSParameters", &self.mcs_parameters),
            ("PreemptMode", self.preempt_mode.as_ref().unwrap_or(&unset)),
            ("PreemptParameters", &self.preempt_parameters),
            ("PriorityFlags", &self.priority_flags),
            ("SchedulerParameters", &self.scheduler_parameters),
            ("SelectType", &self.select_type),
            ("SelectTypeParameters", &self.select_type_parameters),
            ("TopologyPlugin", &self.topology_plugin),
        ];
        let texts = texts
            .into_iter()
            .chain(self.job_acct_gather_type.as_ref().map(|name| ("JobAcctGatherType", name)));
        let numbers = [("MaxMemPerNode", self.max_memory), ("PreemptExemptTime", self.preempt_exempt_time)];
        let numbers =
            numbers.into_iter().filter_map(|(key, number)| Some((key, number.positive()?.to_string())));
        SlurmConfig {
            settings: texts.map(|(key, text)| (key, text.to_string())).chain(numbers).collect(),
            defaults: Defaults {
                cpus_per_gpu: default("DefCpuPerGPU"),
                memory_per_gpu_mib: default("DefMemPerGPU"),
                memory_per_cpu_mib: self.memory_per_cpu.positive(),
                memory_per_node_mib: self.memory_per_node.positive(),
                is_whole: true,
            },
            allocates_memory: self.select_type_parameters.to_ascii_uppercase().contains("MEMORY"),
            preemption: (self.preempt_mode.as_ref())
                .and_then(|mode| Preemption::new(self.preempt_type.as_deref().unwrap_or_default(), mode)),
            enforces_limits: Some(self.accounting_storage_enforce.lists("limits")),
            has_database: self.accounting_storage_type.contains("slurmdbd"),
            accounts_gpus: gres::lists_gpus(&self.accounting_storage_tres),
            records_no_jobs: self.accounting_storage_enforce.lists("nojobs"),
            checks_accounts: self.accounting_storage_enforce.lists("associations"),
            private_data: PrivateData::Words((*self.private_data).into()),
            ..SlurmConfig::default()
        }
    }

    pub fn privacy(&self) -> Hidden {
        Hidden {
            jobs: self.private_data.lists("jobs"),
            reservations: self.private_data.lists("reservations"),
            slurm_user: self.slurm_user.to_string(),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Statistics {
    req_time: Number,
    dbd_agent_queue_size: u64,
}

impl Statistics {
    pub fn backlog(&self) -> Option<Backlog> {
        Some(Backlog { clock: self.req_time.time()?, records: self.dbd_agent_queue_size })
    }
}

/// What the tree of accounts needs of an association.
#[derive(Deserialize)]
pub struct AccountParent {
    pub account: Text,
    pub parent_account: Text,
}

/// An account or a cluster of slurmdbd.
#[derive(Serialize, Deserialize)]
pub struct Named {
    pub name: Text,
}
