//! Slurm's queue: the jobs that run, and those that wait.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;

use super::config::SlurmConfig;
use super::cycles::Cycles;
use super::holdings::{self, Layout};
use super::request::RequestRow;
use super::request_cache::RequestCache;
use super::syntax::ranges::Tasks;
use super::syntax::tres::{Tres, other_tres};
use super::syntax::{given, hostlist};
use super::{limits, reason};
use crate::model::{
    Gap, GapKind, Inventory, Limits, Name, NodeCount, Pending, PendingDetail, Plan, Queue, Reason, Request,
    Run, RunningDetail, TypeNames,
};
use crate::scheduler::{BadRecord, Context, QueueSize, RecordResult};

/// Each becomes a label value.
const MOST_UNKNOWN_REASONS: usize = 8;

#[derive(Debug, Default)]
pub struct JobRow<'a> {
    /// The job's id or, for a task of an array, the array's id.
    pub id: &'a str,
    /// The task's own job id. Empty if it is not known.
    pub raw_id: &'a str,
    /// One task, or a list such as `0-18:3%4`.
    pub array_tasks: &'a str,
    pub state: &'a str,
    pub reason: &'a str,
    pub user: &'a str,
    pub account: &'a str,
    pub qos: &'a str,
    pub submit: Option<Timestamp>,
    pub eligible: Option<Timestamp>,
    pub start: Option<Timestamp>,
    /// When the scheduler last tried to start the job or, until it has, when the job was submitted.
    pub last_tried: Option<Timestamp>,
    pub node_list: &'a str,
    /// One entry for each node. Empty from `squeue -O`.
    pub gres_detail: &'a [String],
    pub priority: u32,
    /// The nodes on which backfill plans to run the job from `start`.
    pub planned_nodes: &'a str,
    /// Such as `afterok:7(unfulfilled),afterany:8_*(unfulfilled)`.
    pub dependency: &'a str,
    pub request: RequestRow<'a>,
    /// A cache key for `request`. Equal keys mean equal requests, even across readings.
    pub request_key: &'a str,
}

impl JobRow<'_> {
    fn ends_by(&self) -> Option<Timestamp> {
        let limit = i64::try_from(self.request.details.as_ref()?.seconds?).ok()?;
        Timestamp::from_second(self.start?.as_second().checked_add(limit)?).ok()
    }

    /// Whether the job has several partitions or QOS. Slurm then shows only the reason of the last that it tried.
    fn has_choices(&self) -> bool {
        self.request.partitions.contains(',') || self.qos.contains(',')
    }

    /// A reason that may hold for only one of the job's choices counts as `Priority`, and the ledger judges each.
    fn class(&self) -> Reason {
        let is_open = if self.request.partitions.contains(',') {
            reason::is_about_one_partition(self.reason, self.request.details.is_some())
                || reason::may_be_about_one_partition(self.reason) && given(self.planned_nodes).is_some()
        } else {
            self.has_choices() && reason::bars_the_qos(self.reason)
        };
        if is_open { Reason::Priority } else { reason::classify(self.reason) }
    }

    fn detail(&self, array: Option<&Tasks>, request: &Request) -> PendingDetail {
        let awaited = self.dependency.split([',', '?']).filter_map(|item| {
            let id = item.split_once(':')?.1.split(['(', '+']).next()?;
            Some(id.trim_end_matches("_*").into())
        });
        PendingDetail {
            id: self.id.into(),
            tasks: array.map(|tasks| tasks.ids.clone()),
            throttle: None,
            scheduler_reason: given(self.reason).unwrap_or_default().into(),
            never_starts: self.reason == "DependencyNeverSatisfied"
                || !self.has_choices() && reason::is_final(self.reason),
            not_allowed: !self.has_choices() && reason::is_not_allowed(self.reason),
            expected_start: self.start,
            dependencies: awaited.collect(),
            options: self.request.options(request),
        }
    }
}

pub struct Jobs {
    pub queue: Arc<Queue>,
    /// Indices in `queue.running` of the jobs that hold every GPU of their nodes, although their TRES list none.
    pub exclusive: Vec<usize>,
    /// One for each running job.
    pub layouts: Vec<Layout>,
    /// Each array's throttle. This field and `requests` are kept for the next reading.
    pub throttles: HashMap<Name, u64>,
    pub requests: RequestCache,
    /// Some job waits for a limit of a QOS or an association.
    pub shows_a_limit: bool,
    pub gaps: Vec<Gap>,
    /// From this index on, `queue.pending` has the jobs that have choices, and wait for a limit in one of them.
    first_limited: usize,
}

impl Jobs {
    /// Leaves it to the ledger whether a limit holds a job back, if that limit may not apply to all its choices.
    pub fn judge_limits_where_they_differ(&mut self, limits: Option<&Limits>, inventory: &Inventory) {
        for index in self.first_limited..self.queue.pending.len() {
            let job = &self.queue.pending[index];
            let is_open =
                limits.is_some_and(|limits| !limits.partial && limits::differ(limits, inventory, job));
            let reason = if is_open { Reason::Priority } else { Reason::Limit };
            if reason != job.reason {
                Arc::make_mut(&mut self.queue).pending[index].reason = reason;
            }
        }
    }
}

pub struct QueueBuilder<'a> {
    names: &'a TypeNames,
    keeps_detail: bool,
    now: Timestamp,
    queue: Queue,
    exclusive: Vec<usize>,
    layouts: Vec<Layout>,
    requests: RequestCache,
    /// For each array, the number of tasks that count against its throttle.
    under_way: HashMap<Name, u64>,
    /// Throttled arrays, as id, throttle and index in `queue.pending`. `finish` splits them, once all rows are read.
    throttled: Vec<(Name, u64, usize)>,
    /// The previous reading's throttles.
    /// `squeue` drops the throttle when it merges a task, such as a requeued one, into the array's row.
    earlier_throttles: HashMap<Name, u64>,
    throttles: HashMap<Name, u64>,
    shows_a_limit: bool,
    /// The jobs that go at the end of the queue, from `Jobs::first_limited` on.
    limited: Vec<Pending>,
    unknown_reasons: BTreeSet<Name>,
    cycles: Cycles,
    pub size: QueueSize,
}

impl<'a> QueueBuilder<'a> {
    pub fn new(context: &'a Context, earlier_throttles: HashMap<Name, u64>, requests: RequestCache) -> Self {
        let now = context.backend.now();
        Self {
            names: &context.type_names,
            keeps_detail: context.pending_detail,
            now,
            queue: Queue { time: Some(now), ..Queue::default() },
            exclusive: Vec::new(),
            layouts: Vec::new(),
            requests,
            under_way: HashMap::default(),
            throttled: Vec::new(),
            earlier_throttles,
            throttles: HashMap::default(),
            shows_a_limit: false,
            limited: Vec::new(),
            unknown_reasons: BTreeSet::new(),
            cycles: Cycles::new(now),
            size: QueueSize::default(),
        }
    }

    pub fn add(&mut self, row: &JobRow<'_>) -> RecordResult {
        match row.state {
            _ if self.size.is_too_large() => Ok(()),
            "PENDING" | "REQUEUED" | "REQUEUE_FED" | "EXPEDITING" => {
                let plan = self.add_plan(row)?;
                self.shows_a_limit |= reason::is_accounting_limit(row.reason);
                let class = row.class();
                if class == Reason::Other && self.unknown_reasons.len() < MOST_UNKNOWN_REASONS {
                    self.unknown_reasons.extend(reason::unknown(row.reason).map(Name::from));
                }
                self.add_pending(row, class, plan)
            }
            "REQUEUE_HOLD" | "RESV_DEL_HOLD" | "SPECIAL_EXIT" => self.add_pending(row, Reason::Held, None),
            "RUNNING" | "SUSPENDED" | "CONFIGURING" | "STOPPED" | "SIGNALING" | "RESIZING" => {
                self.add_running(row)
            }
            // A completing job has given its GPUs back, although its nodes take no other job yet.
            "COMPLETING" | "STAGE_OUT" | "REVOKED" => Ok(()),
            state if super::run::outcome(state).is_some() => Ok(()),
            state => Err(BadRecord::field("the state", state)),
        }
    }

    fn add_running(&mut self, row: &JobRow<'_>) -> RecordResult {
        let tres = Tres::parse(row.request.tres)?;
        let (gpus, shares) = row.request.held(&tres, self.names)?;
        let hosts = hostlist::expand(row.node_list)?;
        self.size.add(1 + hosts.len());
        let task = given(row.array_tasks).and_then(|task| task.parse().ok());
        if task.is_some() {
            *self.under_way.entry(row.id.into()).or_default() += 1;
        }
        if row.request.exclusive && tres.gpus.is_none() {
            self.exclusive.push(self.queue.running.len());
        }
        self.layouts.push(Layout {
            asked_per_node: holdings::gpus_in(row.request.per_node),
            excludes_topology: row.request.details.as_ref().is_some_and(|details| details.excludes_topology),
            oversubscribes: row.request.details.as_ref().is_some_and(|details| details.oversubscribes),
            details: holdings::details(&hosts, row.gres_detail),
        });
        let raw_id = if task.is_some() { row.raw_id } else { row.id };
        let licenses = row.request.details.as_ref().map_or("", |details| details.licenses);
        let suspended = matches!(row.state, "SUSPENDED" | "STOPPED");
        self.queue.running.push(Run {
            live: RunningDetail {
                raw_id: raw_id.into(),
                suspended,
                ends_by: row.ends_by().filter(|_| !suspended),
                ..RunningDetail::default()
            },
            job_id: row.id.into(),
            task,
            user: row.user.into(),
            account: given(row.account).unwrap_or_default().into(),
            partition: row.request.partitions.into(),
            qos: given(row.qos).map(Into::into),
            reservation: given(row.request.reservation).map(Into::into),
            submit: row.submit,
            eligible: row.eligible,
            start: row.start,
            seconds: row.start.map_or(0, |start| super::run::seconds_between(start, self.now)),
            node_count: NodeCount::Exact(hosts.len() as u64),
            hosts,
            cpus: tres.cpus,
            memory_mib: tres.memory_mib,
            billing: tres.billing,
            other_tres: other_tres(&tres, licenses)
                .into_iter()
                .filter(|(name, _)| name != "billing")
                .collect(),
            gpus,
            shares,
            ..Run::default()
        });
        Ok(())
    }

    /// Gives the index of backfill's plan for the job, if it has one.
    fn add_plan(&mut self, row: &JobRow<'_>) -> Result<Option<usize>, BadRecord> {
        let Some((nodes, start)) = given(row.planned_nodes).zip(row.start) else { return Ok(None) };
        // Move the start back: backfill counts in whole minutes, and takes up to one more to reach a new job.
        let start = Timestamp::from_second(start.as_second() / 60 * 60 - 60).unwrap_or(start);
        let nodes = hostlist::expand(nodes)?;
        self.size.add(nodes.len());
        self.queue.plans.push(Plan { job: row.id.into(), start, nodes });
        let partitions = || row.request.partitions.split(',').map(Name::from);
        // Backfill plans several tasks of an array, and shows only the last plan.
        if row.array_tasks.contains([',', '-']) {
            self.queue.incomplete_plans.extend(partitions());
        }
        // Backfill plans a job in each of its partitions, and shows only the earliest plan.
        if row.request.partitions.contains(',') {
            for name in partitions() {
                let earliest = self.queue.hidden_plans.entry(name).or_insert(start);
                *earliest = start.min(*earliest);
            }
        }
        Ok(Some(self.queue.plans.len() - 1))
    }

    fn add_pending(&mut self, row: &JobRow<'_>, reason: Reason, plan: Option<usize>) -> RecordResult {
        // With details, keep jobs without GPUs too: they can be planned on GPU nodes, and users ask why they wait.
        let read = || row.request.to_request(self.keeps_detail);
        let request = self.requests.get(row.request_key, &mut self.size, read)?;
        let Some(request) = request else { return Ok(()) };
        let array = given(row.array_tasks)
            .map(|tasks| Tasks::parse(tasks).ok_or_else(|| BadRecord::field("the array's tasks", tasks)))
            .transpose()?;
        let count = array.as_ref().map_or(1, |tasks| tasks.ids.count());
        let throttle = array.as_ref().and_then(|tasks| {
            tasks.throttle.or(self.earlier_throttles.get(row.id).copied().filter(|_| count > 1))
        });
        self.size.add(1);
        self.throttles.extend(throttle.map(|throttle| (row.id.into(), throttle)));
        let job = Pending {
            user: row.user.into(),
            account: given(row.account).unwrap_or_default().into(),
            qos: given(row.qos).map(Into::into),
            reason,
            priority: row.priority,
            tasks: count,
            eligible: row.eligible,
            detail: self.keeps_detail.then(|| Arc::new(row.detail(array.as_ref(), &request))),
            plan,
            is_put_off: self.cycles.puts_off(row, reason),
            request,
        };
        match throttle {
            Some(throttle) => {
                self.throttled.push((row.id.into(), throttle, self.queue.pending.len()));
                self.queue.pending.push(job);
            }
            None if row.has_choices() && reason::is_about_present_use(row.reason) => {
                if !self.limited.last_mut().is_some_and(|last| last.merge(&job)) {
                    self.limited.push(job);
                }
            }
            None if array.is_none() || !reason.is_runnable() => self.push(job),
            // The throttle is full, but its size was never seen. Only one task, merged into the row, is runnable.
            None if reason::has_full_throttle(row.reason) => {
                self.push(Pending { tasks: 1, ..job.clone() });
                self.push(Pending { tasks: count - 1, reason: Reason::Limit, ..job });
            }
            None => {
                *self.under_way.entry(row.id.into()).or_default() += count;
                self.push(job);
            }
        }
        Ok(())
    }

    fn push(&mut self, job: Pending) {
        let pending = &mut self.queue.pending;
        let last_is_throttled = self.throttled.last().is_some_and(|&(.., place)| place + 1 == pending.len());
        let is_merged = !last_is_throttled && pending.last_mut().is_some_and(|last| last.merge(&job));
        if !is_merged && job.tasks > 0 {
            pending.push(job);
        }
    }

    /// Splits the throttled arrays, and gives the jobs. `label` rewrites each account to the name that is shown.
    pub fn finish(mut self, config: &SlurmConfig, label: impl Fn(&mut Name)) -> Jobs {
        for (array, throttle, place) in self.throttled {
            let job = &mut self.queue.pending[place];
            let under_way = self.under_way.entry(array.clone()).or_default();
            if *under_way > throttle && job.reason.is_runnable() {
                // More tasks are under way than the throttle allows, so it may have been lifted.
                self.throttles.remove(&array);
            }
            let beyond = job.split_at_throttle(throttle, under_way);
            self.queue.pending.push(beyond);
        }
        self.queue.pending.retain(|job| job.tasks > 0);
        let first_limited = self.queue.pending.len();
        self.queue.pending.extend(self.limited.into_iter().filter(|job| job.tasks > 0));
        self.queue.running.iter_mut().for_each(|run| label(&mut run.account));
        self.queue.pending.iter_mut().for_each(|job| label(&mut job.account));
        self.requests.end_reading();
        self.queue.scheduler_stopped = self.cycles.have_stopped(config);
        Jobs {
            queue: Arc::new(self.queue),
            exclusive: self.exclusive,
            layouts: self.layouts,
            throttles: self.throttles,
            requests: self.requests,
            shows_a_limit: self.shows_a_limit,
            gaps: self.unknown_reasons.into_iter().map(reason_gap).collect(),
            first_limited,
        }
    }
}

fn reason_gap(detail: Name) -> Gap {
    Gap {
        gap: GapKind::Reason,
        detail,
        effect:
            "Slurm gives a reason that is not known. Its jobs have the reason other, and are not runnable."
                .to_owned(),
        remedy: Some("Report the reason as `squeue` prints it.".to_owned()),
    }
}
