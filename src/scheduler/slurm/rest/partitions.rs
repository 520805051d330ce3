//! A record of `/slurm/…/partitions`. v0.0.38 has flat fields, where later versions nest them.

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::caller::Version;
use super::values::{Number, Text};
use crate::model::Access;
use crate::scheduler::BadRecord;
use crate::scheduler::slurm::access::access_list;
use crate::scheduler::slurm::partition::{Defaults, PartitionRow};
use crate::scheduler::slurm::settings::{self, is_neutral};
use crate::scheduler::slurm::syntax::given;
use crate::scheduler::slurm::transport::RecordResult;

/// Slurm's `SHARED_FORCE`.
const FORCED: u64 = 0x8000;

/// The query string for partitions. Without `flags=ALL`, most releases leave out hidden partitions.
pub fn query(version: Version) -> String {
    if version >= 40 { "?flags=ALL" } else { "" }.to_owned()
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Partition {
    pub name: Text,
    flags: Text,
    partition: Status,
    defaults: JobDefaults,
    maximums: Maximums,
    accounts: Admission,
    groups: Admission,
    qos: Qos,
    #[serde(deserialize_with = "total")]
    nodes: Total,
    priority: Priority,
    preempt_mode: Option<Text>,
    minimums: Minimums,
    select_type: Text,
    grace_time: Number,
    pub topology: Text,
    #[serde(deserialize_with = "configured")]
    tres: Tres,

    state: Text,
    default_memory_per_cpu: Number,
    default_memory_per_node: Number,
    maximum_cpus_per_node: Number,
    total_nodes: Number,
    priority_tier: Number,
    max_time_limit: Number,
    billing_weights: Text,
    default_time_limit: Number,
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
    /// This field and `oversubscribe` came with v0.0.45.
    exclusive: Text,
    oversubscribe: Text,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Total {
    total: Number,
}

/// Reads `nodes.total`. In v0.0.38, `nodes` is a list of names and has no total.
fn total<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Total, D::Error> {
    Ok(Total { total: Number(Value::deserialize(deserializer)?["total"].as_u64()) })
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Tres {
    configured: Text,
    billing_weights: Text,
}

/// Reads `tres`. In v0.0.38, it is the text of `tres.configured`.
fn configured<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Tres, D::Error> {
    let tres = Value::deserialize(deserializer)?;
    Ok(Tres {
        configured: tres.get("configured").unwrap_or(&tres).clone().into(),
        billing_weights: tres["billing_weights"].clone().into(),
    })
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Minimums {
    nodes: Number,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Priority {
    tier: Number,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct JobDefaults {
    partition_memory_per_cpu: Number,
    partition_memory_per_node: Number,
    /// Meant for `DefCpuPerGPU` and `DefMemPerGPU`, but no release up to 26.05 fills it.
    job: Text,
    time: Number,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Maximums {
    time: Number,
    nodes: Number,
    cpus_per_node: Number,
    cpus_per_socket: Number,
    partition_memory_per_cpu: Number,
    partition_memory_per_node: Number,
    /// How many jobs may share a CPU, with 0 for an exclusive partition. v0.0.45 always has 0.
    shares: Number,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Admission {
    allowed: Text,
    deny: Text,
    /// The partition's own QOS.
    assigned: Text,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Qos {
    Admission(Admission),
    /// The partition's own QOS, in v0.0.38.
    Name(Text),
}

impl Default for Qos {
    fn default() -> Self {
        Self::Admission(Admission::default())
    }
}

impl Partition {
    /// The allowed and the denied accounts.
    pub fn account_lists(&mut self) -> [&mut Text; 2] {
        match self.allowed_accounts.is_empty() && self.denied_accounts.is_empty() {
            true => [&mut self.accounts.allowed, &mut self.accounts.deny],
            false => [&mut self.allowed_accounts, &mut self.denied_accounts],
        }
    }

    pub fn qos_lists(&mut self) -> [&mut Text; 2] {
        match &mut self.qos {
            Qos::Admission(Admission { allowed, deny, .. }) => [allowed, deny],
            Qos::Name(_) => [&mut self.allowed_qos, &mut self.denied_qos],
        }
    }

    /// The allowed groups, unless all are.
    pub fn groups(&mut self) -> Option<&mut Text> {
        [&mut self.allowed_groups, &mut self.groups.allowed].into_iter().find(|list| !is_neutral(list))
    }

    pub fn own_qos(&mut self) -> &mut Text {
        match &mut self.qos {
            Qos::Admission(Admission { assigned: name, .. }) | Qos::Name(name) => name,
        }
    }

    pub fn give(mut self, take: &mut dyn FnMut(&PartitionRow<'_>) -> RecordResult) -> RecordResult {
        let list = |[allowed, denied]: [&mut Text; 2]| access_list(allowed, denied);
        let access = Access {
            accounts: list(self.account_lists()),
            qos: list(self.qos_lists()),
            other: self.groups().is_some() || self.flags.lists("ROOT_ONLY"),
        };
        let mut unmodelled = Vec::new();
        settings::of_partition("GraceTime", &self.grace_time.0.unwrap_or(0).to_string(), &mut unmodelled);
        settings::of_partition("Topology", &self.topology, &mut unmodelled);
        let default_minutes = self.defaults.time.positive().or(self.default_time_limit.positive());
        let qos = self.own_qos().clone();
        let state = given(&self.partition.state).or(given(&self.state));
        let memory =
            self.defaults.partition_memory_per_cpu.positive().or(self.default_memory_per_cpu.positive());
        let minutes = self.maximums.time.positive().or(self.max_time_limit.positive());
        let over_subscribe = match (given(&self.partition.oversubscribe), self.maximums.shares.0) {
            (Some(setting), _) => setting.to_owned(),
            (None, Some(0)) => "EXCLUSIVE".to_owned(),
            (None, Some(shares @ FORCED..)) => format!("FORCE:{}", shares - FORCED),
            (None, _) => String::new(),
        };
        let by_user = self.flags.lists("EXCLUSIVE_USER").then_some("USER");
        take(&PartitionRow {
            name: &self.name,
            state: state.ok_or_else(|| {
                BadRecord::new("it has no state; on Slurm 23.02, let slurmrestd load v0.0.38 as well")
            })?,
            defaults: Defaults {
                memory_per_cpu_mib: memory,
                memory_per_node_mib: (self.defaults.partition_memory_per_node.positive())
                    .or(self.default_memory_per_node.positive()),
                ..Defaults::new(|key| (key == "JobDefaults").then_some(&self.defaults.job))
            },
            max_memory_per_cpu_mib: self.maximums.partition_memory_per_cpu.positive(),
            max_memory_per_node_mib: self.maximums.partition_memory_per_node.positive(),
            access,
            needs_reservation: self.flags.lists("REQ_RESV") || self.flags.lists("reservation_required"),
            default_job_seconds: default_minutes.map(|minutes| minutes * 60),
            min_job_nodes: self.minimums.nodes.positive(),
            max_cpus_per_socket: self.maximums.cpus_per_socket.positive(),
            selects: &self.select_type,
            tres: &self.tres.configured,
            billing_weights: given(&self.tres.billing_weights).unwrap_or(&self.billing_weights),
            unmodelled,
            hidden: self.flags.lists("HIDDEN"),
            max_job_seconds: minutes.map(|minutes| minutes * 60),
            max_job_nodes: self.maximums.nodes.positive(),
            max_cpus_per_node: self
                .maximums
                .cpus_per_node
                .positive()
                .or(self.maximum_cpus_per_node.positive()),
            over_subscribe: &over_subscribe,
            exclusive: by_user.unwrap_or(&self.partition.exclusive),
            node_count: self.nodes.total.0.or(self.total_nodes.0),
            qos: &qos,
            tier: self.priority.tier.0.or(self.priority_tier.0).unwrap_or(0),
            preempt_mode: self
                .preempt_mode
                .as_deref()
                .map(|mode| if mode == "DISABLED" { "OFF" } else { mode }),
        })
    }
}
