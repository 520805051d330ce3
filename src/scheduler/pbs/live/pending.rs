//! Gathers the waiting jobs and subjobs, with their reasons and the scheduler's plans for them.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use jiff::{SignedDuration, Timestamp};

use super::hosts::Hosts;
use super::reasons;
use super::request::{JobRequest, Requests};
use super::vnodes::Vnode;
use crate::model::{
    Gap, GapKind, Name, Pending, PendingDetail, Plan, Queue, Reason, Sharing, SubmitOptions, TaskIds,
};
use crate::scheduler::BadRecord;
use crate::scheduler::pbs::options::PbsOptions;
use crate::scheduler::pbs::record::Record;
use crate::scheduler::pbs::site::state_counts;
use crate::scheduler::pbs::values::{self, Amounts, JobId};

/// A former top job keeps its estimate, so one that is this much overdue is no plan any more.
const OVERDUE: SignedDuration = SignedDuration::from_mins(10);

pub struct Waiting<'a> {
    hosts: &'a Hosts,
    keeps_detail: bool,
    now: Timestamp,
    requests: Requests<'a>,
    /// The requests that wait for resources, by the address of their `Request`.
    short_of_resources: HashMap<usize, Arc<JobRequest>>,
    array: Option<Array>,
    queue: Queue,
    pub unknown_comment: Option<Gap>,
    pub is_dedicated_time: bool,
}

/// The array whose subjobs are being listed.
struct Array {
    number: u64,
    reason: Option<Reason>,
    throttle: Option<u64>,
    running: u64,
    plan: Option<Plan>,
    /// The waiting subjobs that are alike, with their indices if details are kept.
    parts: Vec<(Pending, Vec<u64>)>,
}

impl<'a> Waiting<'a> {
    pub fn new(hosts: &'a Hosts, options: &'a PbsOptions, keeps_detail: bool, now: Timestamp) -> Self {
        let (short_of_resources, array, queue, unknown_comment, is_dedicated_time) = Default::default();
        let requests = Requests::new(hosts, options);
        Self {
            hosts,
            keeps_detail,
            now,
            requests,
            short_of_resources,
            array,
            queue,
            unknown_comment,
            is_dedicated_time,
        }
    }

    /// How many jobs and distinct requests are kept.
    pub fn size(&self) -> usize {
        self.queue.pending.len() + self.requests.count()
    }

    /// Takes an array's own record, which comes before those of its subjobs and is no demand itself.
    pub fn begin_array(&mut self, id: JobId, record: &Record) -> Result<(), BadRecord> {
        self.end_array();
        let counts = state_counts(record.get("array_state_count").unwrap_or_default());
        let running =
            counts.filter(|(state, _)| ["Running", "Exiting"].contains(state)).map(|(_, count)| count);
        self.array = Some(Array {
            number: id.number,
            reason: reasons::of_state(record),
            throttle: record.parse("max_run_subjobs", values::number)?,
            running: running.fold(0, u64::saturating_add),
            plan: self.plan(id, record),
            parts: Vec::new(),
        });
        Ok(())
    }

    pub fn add(&mut self, id: JobId, record: &Record, user: Name, account: Name) -> Result<(), BadRecord> {
        if self.array.as_ref().is_some_and(|array| array.number != id.number) {
            self.end_array();
        }
        let wanted = self.requests.of(record)?;
        let of_array = self.array.as_ref().and_then(|array| array.reason);
        let reason =
            of_array.or_else(|| reasons::of_state(record)).unwrap_or_else(|| self.reason(record, &wanted));
        let eligible = record
            .parse(if reason == Reason::BeginTime { "Execution_Time" } else { "etime" }, values::time)?;
        let priority = record.get("Priority").and_then(|text| text.parse::<i16>().ok()).unwrap_or(0);
        let plan = self.plan(id, record);
        let detail = self.keeps_detail.then(|| detail(id, record, &wanted, reason));
        let mut job = Pending {
            user,
            account,
            qos: None,
            reason,
            priority: priority.abs_diff(i16::MIN).into(),
            tasks: 1,
            eligible,
            request: Arc::clone(&wanted.request),
            plan: None,
            is_put_off: true,
            detail: None,
        };
        if reason == Reason::Resources {
            self.short_of_resources.entry(Arc::as_ptr(&job.request).addr()).or_insert(wanted);
        }
        let (Some(array), Some(task)) = (&mut self.array, id.task) else {
            job.detail = detail.map(Arc::new);
            self.push(job, plan);
            return Ok(());
        };
        array.plan = array.plan.take().or(plan);
        if !array.parts.last_mut().is_some_and(|(last, _)| last.merge(&job)) {
            job.detail = detail.map(Arc::new);
            array.parts.push((job, Vec::new()));
        }
        array
            .parts
            .last_mut()
            .filter(|_| self.keeps_detail)
            .into_iter()
            .for_each(|(_, tasks)| tasks.push(task));
        Ok(())
    }

    fn reason(&mut self, job: &Record, wanted: &JobRequest) -> Reason {
        let (queue, comment) = (job.get("queue").unwrap_or_default(), job.get("comment").unwrap_or_default());
        let listed = self.hosts.site.queues.get(queue);
        self.is_dedicated_time |= comment.starts_with(reasons::DEDICATED_TIME) && !queue.starts_with("ded");
        match reasons::of_comment(comment) {
            // Until its reservation begins, a job reads "Queue not started".
            _ if values::is_reservation(queue) => Reason::Reservation,
            _ if listed.is_some_and(|queue| !queue.is_started) => Reason::Unavailable,
            // No queue has taken the job from its routing queue.
            _ if listed.is_some_and(|queue| queue.partition.is_none()) && !wanted.request.gpus.is_empty() => {
                Reason::Other
            }
            // The scheduler says "Insufficient" of these too.
            Some(reason) if reason.is_runnable() && wanted.is_too_large => Reason::Other,
            Some(reason) if reason.is_runnable() && wanted.is_unavailable => Reason::Unavailable,
            Some(reason) => reason,
            None => {
                self.unknown_comment.get_or_insert_with(|| Gap {
                    gap: GapKind::Reason,
                    detail: "comment".into(),
                    effect: "Some jobs wait with a comment that is not understood, and count under the reason other.".to_owned(),
                    remedy: Some("`jobs --pending` shows the comments; please report them.".to_owned()),
                });
                Reason::Other
            }
        }
    }

    /// Where and when the scheduler expects a top job to start. Only operators are shown `topjob`.
    fn plan(&self, id: JobId, job: &Record) -> Option<Plan> {
        let start = values::time(job.get("estimated.start_time")?)?;
        let vnodes = values::chunks(job.get("estimated.exec_vnode")?).filter_map(|(vnode, _)| vnode);
        let mut nodes = Vec::from_iter(vnodes.map(|vnode| Name::from(self.hosts.host_of(vnode))));
        nodes.sort_unstable();
        nodes.dedup();
        let is_current = self.now.duration_since(start) < OVERDUE && !job.is("topjob", "false");
        is_current.then(|| Plan { job: id.name(), start, nodes })
    }

    fn push(&mut self, mut job: Pending, plan: Option<Plan>) {
        if let Some(plan) = plan.filter(|_| job.reason.is_runnable() && job.tasks > 0) {
            job.plan = Some(self.queue.plans.len());
            job.detail.iter_mut().for_each(|detail| Arc::make_mut(detail).expected_start = Some(plan.start));
            self.queue.plans.push(plan);
        }
        let is_wanted = job.tasks > 0 && (self.keeps_detail || !job.request.gpus.is_empty());
        if is_wanted && !self.queue.pending.last_mut().is_some_and(|last| last.merge(&job)) {
            self.queue.pending.push(job);
        }
    }

    fn end_array(&mut self) {
        let Some(Array { throttle, mut running, mut plan, parts, .. }) = self.array.take() else { return };
        for (mut job, tasks) in parts {
            let mut beyond = throttle.map(|throttle| job.split_at_throttle(throttle, &mut running));
            let tasks = TaskIds::from_iter(tasks);
            let own = [
                Some((tasks.slice(0, job.tasks), &mut job.detail)),
                beyond.as_mut().map(|beyond| (tasks.slice(job.tasks, u64::MAX), &mut beyond.detail)),
            ];
            for (tasks, detail) in own.into_iter().flatten() {
                detail.iter_mut().for_each(|detail| Arc::make_mut(detail).tasks = Some(tasks.clone()));
            }
            let own_plan = plan.take_if(|_| job.reason.is_runnable());
            self.push(job, own_plan);
            beyond.into_iter().for_each(|beyond| self.push(beyond, None));
        }
    }

    pub fn finish(mut self) -> Queue {
        self.end_array();
        // A job that only a top job's plan keeps from idle GPUs also reads "Insufficient amount of resource".
        let planned = HashSet::from_iter(self.queue.plans.iter().flat_map(|plan| &plan.nodes));
        let with_idle = planned.into_iter().filter_map(|name| self.hosts.host(name)).map(|host| {
            (host, self.hosts.vnodes[host.vnodes.clone()].iter().map(Vnode::room).sum::<Amounts>())
        });
        let with_idle = Vec::from_iter(with_idle.filter(|(_, idle)| idle.gpus > 0));
        self.short_of_resources.retain(|_, wanted| {
            let (request, needs) = (&wanted.request, wanted.request.needs);
            let memory_mib = needs.memory.and_then(|memory| memory.on_a_node(0, 0)).unwrap_or(0);
            let fits = |idle: &Amounts| {
                (1..=idle.gpus).contains(&request.gpu_count())
                    && idle.cpus >= needs.cpus.into()
                    && idle.memory_kib / 1024 >= memory_mib
            };
            needs.nodes == 1
                && needs.sharing == Sharing::Shared
                && with_idle.iter().any(|(host, idle)| fits(idle) && wanted.may_use(host))
        });
        for job in
            self.queue.pending.iter_mut().filter(|job| job.reason == Reason::Resources && job.plan.is_none())
        {
            if self.short_of_resources.contains_key(&Arc::as_ptr(&job.request).addr()) {
                job.reason = Reason::Priority;
            }
        }
        self.queue
    }
}

fn detail(id: JobId, job: &Record, wanted: &JobRequest, reason: Reason) -> PendingDetail {
    let comment = job.get("comment").unwrap_or_default().trim();
    // Reads `afterok:20.pbs01@pbs01:21.pbs01@pbs01,beforeok:41.pbs01@pbs01`.
    let awaited = job.get("depend").unwrap_or_default().split(',').filter(|list| list.starts_with("after"));
    PendingDetail {
        id: id.name(),
        scheduler_reason: comment.into(),
        never_starts: reason == Reason::Other && (comment.starts_with(reasons::NEVER) || wanted.is_too_large),
        dependencies: awaited
            .flat_map(|list| list.split(':'))
            .filter_map(JobId::parse)
            .map(JobId::name)
            .collect(),
        options: SubmitOptions { time: Some("-l walltime=".into()), ..SubmitOptions::default() },
        ..PendingDetail::default()
    }
}
