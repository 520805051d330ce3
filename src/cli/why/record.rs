//! What `why` and `jobs --pending` print as JSON. The names of the fields are a public interface.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use super::JobId;
use crate::ledger::{Explainer, Explanation, NodeReport, Wait, WaitCause};
use crate::model::{Cause, Gap, GpuCount, Name, NodeNeeds, Reason, Run, ShareCount, Sharing, TaskIds};

const NODES_SHOWN: usize = 5;

/// A waiting job, or those tasks of an array that wait for one reason.
#[derive(Serialize)]
pub struct Record<'a> {
    pub job_id: String,
    pub tasks: u64,
    pub user: &'a str,
    pub account: Option<&'a str>,
    pub partitions: &'a [Name],
    pub qos: Option<&'a str>,
    pub reason: Reason,
    pub scheduler_reason: &'a str,
    pub cause: &'static str,
    pub eligible: Option<Timestamp>,
    pub expected_start: Option<Timestamp>,
    pub gpus: Vec<GpuCount>,
    pub shares: Vec<ShareCount>,
    pub nodes: u32,
    pub cpus_per_node: u32,
    pub memory_per_node_mib: Option<u64>,
    pub time_limit_seconds: Option<u32>,
    pub exclusive: bool,
}

impl<'a> Record<'a> {
    pub fn new(wait: &Wait<'a>, cause: WaitCause) -> Self {
        let (job, detail, needs) = (wait.job, wait.detail, wait.needs());
        let memory = needs.memory.and_then(|memory| memory.on_a_node(needs.cpus.into(), needs.gpus.into()));
        Self {
            job_id: full_id(wait),
            tasks: wait.tasks.as_ref().map_or(1, TaskIds::count),
            user: &job.user,
            account: Some(job.account.as_str()).filter(|account| !account.is_empty()),
            partitions: &job.request.placement.partitions,
            qos: job.qos.as_deref(),
            reason: wait.reason,
            scheduler_reason: &detail.scheduler_reason,
            cause: cause.word(),
            eligible: job.eligible,
            // The estimate is for an array's next task.
            expected_start: detail.expected_start.filter(|_| wait.reason != Reason::Limit),
            gpus: wait
                .gpus
                .iter()
                .map(|(kind, ask)| GpuCount { kind: kind.clone(), count: ask.count })
                .collect(),
            shares: job.request.shares.iter().map(|&(kind, count)| ShareCount { kind, count }).collect(),
            nodes: needs.nodes,
            cpus_per_node: needs.cpus,
            memory_per_node_mib: memory.filter(|&size| size > 0),
            time_limit_seconds: needs.seconds.filter(|&seconds| seconds != NodeNeeds::UNLIMITED),
            exclusive: needs.sharing == Sharing::Exclusive,
        }
    }
}

/// `12`, `12_7` or `12_[7-20]`.
pub fn full_id(wait: &Wait<'_>) -> String {
    match (&wait.detail.id, &wait.tasks) {
        (id, None) => id.to_string(),
        (id, Some(task)) if task.count() == 1 => format!("{id}_{task}"),
        (id, Some(tasks)) => format!("{id}_[{tasks}]"),
    }
}

#[derive(Serialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum Answer<'a> {
    Pending(Box<PendingAnswer<'a>>),
    /// A running job. It has a waiting job's main fields, left empty, so that a script needs no second case.
    Running {
        job_id: String,
        reason: (),
        scheduler_reason: (),
        cause: (),
        expected_start: (),
        blocking_jobs: [(); 0],
        start: Option<Timestamp>,
        hosts: &'a [Name],
    },
}

#[derive(Serialize)]
pub struct PendingAnswer<'a> {
    #[serde(flatten)]
    pub record: Record<'a>,
    pub never_starts: bool,
    pub blocking_jobs: Vec<Name>,
    /// How many of the nodes that the job may use have each cause.
    node_causes: BTreeMap<&'static str, u64>,
    change: Option<ChangeRecord<'a>>,
    /// When the job's last run was preempted, if that is how it ended.
    preempted: Option<Timestamp>,
    gaps: Vec<Gap>,
    #[serde(skip)]
    pub wait: &'a Wait<'a>,
    #[serde(skip)]
    pub explanation: Explanation<'a>,
}

#[derive(Serialize)]
struct ChangeRecord<'a> {
    options: Vec<String>,
    nodes: Vec<&'a Name>,
    certain: bool,
}

/// The nodes nearest to starting the job. Nodes that are unavailable or too small are shown only if that is its cause.
pub fn shown_nodes<'e, 'a>(explanation: &'e Explanation<'a>) -> impl Iterator<Item = &'e NodeReport<'a>> {
    let least = explanation.cause.min(WaitCause::Gpus);
    explanation.nodes.iter().take(NODES_SHOWN).filter(move |node| node.cause >= least)
}

impl<'a> Answer<'a> {
    pub fn running(job: &JobId, run: &'a Run) -> Self {
        Self::Running {
            job_id: job.to_string(),
            reason: (),
            scheduler_reason: (),
            cause: (),
            expected_start: (),
            blocking_jobs: [],
            start: run.start,
            hosts: &run.hosts,
        }
    }

    pub fn pending<'e: 'a>(
        job: &JobId,
        explainer: &Explainer<'e>,
        wait: &'a Wait<'e>,
        preempted: Option<Timestamp>,
    ) -> Self {
        let explanation = explainer.explain(wait);
        let on_nodes = shown_nodes(&explanation).flat_map(|node| {
            let planned = node.plan.filter(|_| node.cause == WaitCause::Fit(Cause::Backfill));
            node.blocking.iter().map(|run| run.full_id()).chain(planned.map(|plan| plan.job.clone()))
        });
        let of_limit = explanation.limit_users.iter().map(|run| run.full_id());
        let mut blocking_jobs =
            Vec::from_iter(wait.detail.dependencies.iter().cloned().chain(of_limit).chain(on_nodes));
        let mut seen = foldhash::HashSet::default();
        blocking_jobs.retain(|id| seen.insert(id.clone()));
        let mut node_causes = BTreeMap::new();
        explanation.nodes.iter().for_each(|node| *node_causes.entry(node.cause.word()).or_default() += 1);
        let change = explanation.change.as_ref().map(|change| ChangeRecord {
            options: change.options.clone(),
            nodes: change.nodes.clone(),
            certain: change.is_certain,
        });
        Self::Pending(Box::new(PendingAnswer {
            record: Record { job_id: job.to_string(), ..Record::new(wait, explanation.cause) },
            never_starts: explanation.never_starts,
            blocking_jobs,
            node_causes,
            change,
            preempted,
            gaps: explanation.gaps.clone(),
            wait,
            explanation,
        }))
    }
}
