//! A record of `/slurm/…/jobs`.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};

use super::values::{Number, Text, Texts, job_state};
use crate::scheduler::slurm::job::JobRow;
use crate::scheduler::slurm::request::{RequestDetails, RequestRow};
use crate::scheduler::slurm::syntax::gres::{self, Resource};
use crate::scheduler::slurm::syntax::tres::Tres;
use crate::scheduler::slurm::syntax::{given, list};
use crate::scheduler::slurm::transport::RecordResult;

#[derive(Serialize, Deserialize)]
pub struct Job {
    pub job_id: u64,
    pub array_job_id: Number,
    pub array_task_id: Number,
    pub array_task_string: Text,
    #[serde(default)]
    pub array_max_tasks: Number,
    job_state: Text,
    pub state_reason: Text,
    #[serde(default)]
    pub state_description: Text,
    pub user_id: u64,
    pub user_name: Text,
    pub account: Text,
    pub qos: Text,
    submit_time: Number,
    eligible_time: Number,
    start_time: Number,
    pub nodes: Text,
    pub partition: Text,
    pub resv_name: Text,
    node_count: Number,
    max_nodes: Number,
    tasks: Number,
    sockets_per_node: Number,
    /// `none` for an exclusive job, up to v0.0.44.
    #[serde(default)]
    shared: Text,
    tres_alloc_str: Text,
    tres_req_str: Text,
    tres_per_job: Text,
    tres_per_node: Text,
    tres_per_socket: Text,
    tres_per_task: Text,
    /// For each node, as in `gpu:a100:2(IDX:0-1)`.
    #[serde(default)]
    gres_detail: Texts,
    pub features: Text,
    pub required_nodes: Text,
    pub excluded_nodes: Text,
    /// If this field is missing, the other details of the request are not known either.
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    time_limit: Option<Number>,
    #[serde(default)]
    time_minimum: Number,
    #[serde(default)]
    priority: Number,
    #[serde(default)]
    pub scheduled_nodes: Text,
    #[serde(default)]
    minimum_cpus_per_node: Number,
    #[serde(default)]
    cpus_per_tres: Text,
    #[serde(default)]
    memory_per_tres: Text,
    #[serde(default)]
    memory_per_cpu: Number,
    #[serde(default)]
    memory_per_node: Number,
    #[serde(default)]
    pub licenses: Text,
    #[serde(default)]
    het_job_id: Number,
    #[serde(default)]
    dependency: Text,
    #[serde(default)]
    last_sched_evaluation: Number,
    #[serde(default)]
    flags: Text,
    #[serde(default)]
    cpus_per_task: Number,
    #[serde(default)]
    threads_per_core: Number,
    #[serde(default)]
    tasks_per_core: Number,
    #[serde(default)]
    tasks_per_socket: Number,
    #[serde(default)]
    cores_per_socket: Number,
    #[serde(default)]
    core_spec: Number,
    #[serde(default)]
    minimum_tmp_disk_per_node: Number,
    #[serde(default)]
    required_switches: Number,
    #[serde(default)]
    contiguous: Option<bool>,
    #[serde(default)]
    pub network: Text,
    #[serde(default)]
    pub burst_buffer: Text,
    #[serde(default)]
    reboot: Option<bool>,
}

/// Reads `null` as an unset number, so that only a missing field gives `None`.
fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Number>, D::Error> {
    Number::deserialize(deserializer).map(Some)
}

impl Job {
    /// The fields that hold `--gres` and its like, as the user typed them.
    pub fn requested_gres(&mut self) -> [&mut Text; 6] {
        [
            &mut self.tres_per_job,
            &mut self.tres_per_node,
            &mut self.tres_per_socket,
            &mut self.tres_per_task,
            &mut self.cpus_per_tres,
            &mut self.memory_per_tres,
        ]
    }

    pub fn give(&self, take: &mut dyn FnMut(&JobRow<'_>) -> RecordResult) -> RecordResult {
        let request = RequestRow {
            tres: &self.tres(),
            per_job: &self.tres_per_job,
            per_node: &self.tres_per_node,
            per_socket: &self.tres_per_socket,
            per_task: &self.tres_per_task,
            nodes: self.node_count.positive().unwrap_or(0),
            max_nodes: self.max_nodes.positive(),
            tasks: self.tasks.positive(),
            sockets_per_node: self.sockets_per_node.small(),
            exclusive: self.shared.lists("none"),
            partitions: &self.partition,
            features: &self.features,
            required_nodes: &self.required_nodes,
            excluded_nodes: &self.excluded_nodes,
            reservation: &self.resv_name,
            details: self.time_limit.map(|minutes| RequestDetails {
                cpus_per_node: self.minimum_cpus_per_node.positive().unwrap_or(0),
                cpus_per_gres: &self.cpus_per_tres,
                memory_per_gres: &self.memory_per_tres,
                memory_mib: self.memory_per_cpu.positive().or(self.memory_per_node.positive()).unwrap_or(0),
                memory_is_per_cpu: Some(self.memory_per_cpu.positive().is_some()),
                seconds: minutes.positive().map(|minutes| minutes * 60),
                least_seconds: self.time_minimum.positive().unwrap_or(0) * 60,
                exclusive_user: self.shared.lists("user") || self.shared.lists("mcs"),
                licenses: &self.licenses,
                cpus_per_task: self.cpus_per_task.small(),
                threads_per_core: self.threads_per_core.small(),
                tasks_per_core: self.tasks_per_core.small(),
                enforces_binding: given(&self.flags).map(|flags| flags.contains("GRES_BINDING_ENFORCED")),
                tmp_disk_mib: self.minimum_tmp_disk_per_node.positive().unwrap_or(0),
                oversubscribes: self.shared.lists("oversubscribe"),
                is_heterogeneous: self.het_job_id.positive().is_some(),
                excludes_topology: self.shared.lists("topo"),
                names_sockets: self.tasks_per_socket.small().is_some()
                    || self.cores_per_socket.small() > Some(1),
                specialises_cores: self.core_spec.small().is_some(),
                needs_close_nodes: self.required_switches.positive().is_some()
                    || self.contiguous == Some(true),
                network: &self.network,
                burst_buffer: &self.burst_buffer,
                reboots: self.reboot == Some(true),
            }),
        };
        let task = self.array_task_id.0.map(|task| task.to_string());
        take(&JobRow {
            id: &self.array_job_id.positive().unwrap_or(self.job_id).to_string(),
            raw_id: &self.job_id.to_string(),
            gres_detail: &self.gres_detail.0,
            array_tasks: given(&self.array_task_string).or(task.as_deref()).unwrap_or_default(),
            state: job_state(&self.job_state),
            reason: given(&self.state_description).unwrap_or(&self.state_reason),
            // The server's host may not know the user.
            user: &if self.user_name.is_empty() {
                self.user_id.to_string()
            } else {
                self.user_name.to_string()
            },
            account: &self.account,
            qos: &self.qos,
            submit: self.submit_time.time(),
            eligible: self.eligible_time.time(),
            start: self.start_time.time(),
            last_tried: self.last_sched_evaluation.time(),
            node_list: &self.nodes,
            priority: self.priority.0.and_then(|priority| priority.try_into().ok()).unwrap_or(0),
            planned_nodes: &self.scheduled_nodes,
            dependency: &self.dependency,
            request_key: &format!("{request:?}"),
            request,
        })
    }

    /// The allocated TRES, or else the requested ones. GPU types are added from `gres_detail`, accounted or not.
    fn tres(&self) -> Cow<'_, str> {
        let Some(allocated) = given(&self.tres_alloc_str) else { return Cow::Borrowed(&self.tres_req_str) };
        let mut held = BTreeMap::<&str, u64>::new();
        for gres in self
            .gres_detail
            .0
            .iter()
            .flat_map(|node| gres::parse(node))
            .filter(|gres| gres.resource == Resource::Gpu)
        {
            let count = held.entry(gres.type_name).or_default();
            *count = count.saturating_add(gres.count);
        }
        let total = held.values().copied().fold(0, u64::saturating_add);
        let adds_to = |tres: Tres<'_>| tres.gpus.is_none_or(|gpus| gpus == total && !held.contains_key(""));
        if total == 0 || !Tres::parse(allocated).is_ok_and(adds_to) {
            return allocated.into();
        }
        let is_gpu = |item: &str| gres::parse(item).any(|gres| gres.resource == Resource::Gpu);
        let gpu = gres::gpu_name();
        let others = list(allocated).filter(|item| !is_gpu(item)).map(str::to_owned);
        let typed = held.iter().filter(|(name, _)| !name.is_empty());
        let typed = typed.map(|(name, count)| format!("gres/{gpu}:{name}={count}"));
        others.chain([format!("gres/{gpu}={total}")]).chain(typed).collect::<Vec<_>>().join(",").into()
    }
}
