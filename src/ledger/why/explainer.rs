//! Gives each waiting job its cause: the one that the `Matcher` finds, unless the scheduler's reason outranks it.

use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;

use super::change::{Change, least_change};
use super::gaps::gaps;
use super::nodes::{NodeReport, node_reports};
use super::overtaking::mark_overtaking;
use crate::ledger::demand::{ClosedPartitions, ReachedLimit, Runnable, Waiting};
use crate::ledger::figures::Ledger;
use crate::ledger::fit::{JobRoute, Matcher, Refusal, WaitCause, bars, refusal};
use crate::model::{
    Cause, DeviceSize, Gap, GpuKind, GpuRequest, Name, NodeNeeds, Pending, PendingDetail, Reason, Run,
    Snapshot, TaskIds,
};

/// A job, or those tasks of an array that wait for one reason.
pub struct Wait<'a> {
    pub job: &'a Pending,
    pub detail: &'a PendingDetail,
    pub tasks: Option<TaskIds>,
    pub reason: Reason,
    /// The GPUs that one task asks for, under the kinds that the metrics show.
    pub gpus: Rc<[(GpuKind, GpuRequest)]>,
    /// The limit of a QOS or an association that holds the job back.
    pub limit: Option<ReachedLimit<'a>>,
    pub(super) closed: ClosedPartitions,
    /// Only waiting jobs use up the job's limit, and they are not sure to start, so it may start before them.
    pub(super) overtakes: bool,
}

impl Wait<'_> {
    pub fn wants_gpus(&self) -> bool {
        let request = &self.job.request;
        !(request.gpus.is_empty() && request.shares.is_empty() && self.gpus.is_empty())
    }

    /// What the job needs of each node, with the defaults of its first partition.
    pub fn needs(&self) -> NodeNeeds {
        self.job.request.needs_in(self.job.request.placement.partitions.first())
    }
}

/// Everything that is known of one wait, beyond its cause.
pub struct Explanation<'a> {
    pub cause: WaitCause,
    /// Waiting does not help. The job or the site's settings have to change.
    pub never_starts: bool,
    /// The job's begin time, or the start of its reservation.
    pub not_before: Option<Timestamp>,
    pub refusals: Vec<(&'a Name, Refusal)>,
    /// The job's array already has as many tasks under way as its throttle allows.
    pub throttled: bool,
    /// The running jobs that use up the limit that holds the job back.
    pub limit_users: Vec<&'a Run>,
    /// The nodes that the job may use, nearest to starting it first. Empty where nodes are not the cause.
    pub nodes: Vec<NodeReport<'a>>,
    pub change: Option<Change<'a>>,
    /// The scheduler has a reason of its own that the nodes do not show, so no change is known to help.
    pub has_other_reason: bool,
    /// What may keep the job, or the changed job, from starting, and cannot be judged.
    pub gaps: Vec<Gap>,
}

pub struct Explainer<'a> {
    /// The waiting jobs in queue order or, if there are limits, in the order in which they would start.
    pub waits: Vec<Wait<'a>>,
    matcher: &'a Matcher,
    snapshot: &'a Snapshot,
    runnable: Runnable<'a>,
    cuts_instances_on_demand: bool,
}

impl<'a> Explainer<'a> {
    /// `None` unless the nodes and the queue are known. Only jobs that were read with their detail are explained.
    pub fn new(ledger: &'a Ledger) -> Option<Self> {
        let (snapshot, matcher) = (&ledger.snapshot, ledger.matcher.as_ref()?);
        let mut waiting = Vec::with_capacity(snapshot.queue.as_ref()?.pending.len());
        let mut runnable = Runnable::new(matcher);
        runnable.each(|part| waiting.push(part));
        // The parts of an array share one list of task ids. The parts that would start first get the first ids.
        let mut tasks_seen = HashMap::<_, u64>::default();
        let waits = waiting.into_iter().filter_map(|Waiting { job, reason, tasks, closed, limit }| {
            let detail = job.detail.as_ref()?;
            let tasks = detail.tasks.as_ref().map(|ids| {
                let seen = tasks_seen.entry(Arc::as_ptr(detail)).or_default();
                ids.slice(std::mem::replace(seen, *seen + tasks), tasks)
            });
            Some(Wait {
                job,
                detail,
                tasks,
                reason,
                gpus: runnable.gpus(&job.request),
                limit,
                closed,
                overtakes: false,
            })
        });
        let mut uncut = matcher.inventory.nodes.iter().flat_map(|node| &node.uncut);
        let mut waits = Vec::from_iter(waits);
        mark_overtaking(&mut waits, matcher);
        Some(Self {
            waits,
            cuts_instances_on_demand: uncut.any(|uncut| uncut.cut_on_demand),
            snapshot,
            matcher,
            runnable,
        })
    }

    pub fn causes(&self, waits: &[&Wait<'a>]) -> Vec<WaitCause> {
        let is_about_nodes = |&index: &usize| self.cause_apart_from_nodes(waits[index]).is_none();
        let (indices, routes): (Vec<_>, Vec<_>) = (0..waits.len())
            .filter(is_about_nodes)
            .flat_map(|index| self.routes(waits[index]).map(move |route| (index, route)))
            .unzip();
        let mut by_nodes = vec![None; waits.len()];
        for (index, cause) in indices.into_iter().zip(self.matcher.job_causes(&routes)) {
            by_nodes[index] = by_nodes[index].max(Some(cause));
        }
        let cause = |(wait, by_nodes): (&&Wait<'a>, Option<WaitCause>)| {
            (self.cause_apart_from_nodes(wait)).unwrap_or_else(|| {
                self.with_schedulers_reason(wait, by_nodes.unwrap_or(WaitCause::Unavailable))
            })
        };
        waits.iter().zip(by_nodes).map(cause).collect()
    }

    fn cause_apart_from_nodes(&self, wait: &Wait<'_>) -> Option<WaitCause> {
        let (job, names) = (wait.job, &wait.job.request.placement.partitions);
        let is_barred = |name: &Name| bars(self.matcher.partitions.get(name), job);
        let is_not_allowed =
            wait.detail.not_allowed && names.len() <= 1 || !names.is_empty() && names.iter().all(is_barred);
        match wait.reason {
            _ if is_not_allowed => Some(WaitCause::NotAllowed),
            Reason::Limit if !wait.overtakes => Some(WaitCause::Limit),
            Reason::Held => Some(WaitCause::Held),
            Reason::Dependency => Some(WaitCause::Dependency),
            Reason::BeginTime => Some(WaitCause::BeginTime),
            Reason::Reservation => self.reservation_start(wait).map(|_| WaitCause::BeginTime),
            _ => None,
        }
    }

    /// Corrects the cause found from the nodes with the scheduler's reason, as the scheduler knows more than it shows.
    fn with_schedulers_reason(&self, wait: &Wait<'_>, by_nodes: WaitCause) -> WaitCause {
        // An instance that is cut on demand is not in the inventory until a job has it.
        let may_be_cut = self.cuts_instances_on_demand
            && wait.job.request.gpus.iter().any(|ask| matches!(ask.size, DeviceSize::MigSlices(_)));
        let cause = match (wait.wants_gpus(), may_be_cut) {
            (false, _) => WaitCause::UNKNOWN,
            (true, true) => by_nodes.max(WaitCause::UNKNOWN),
            (true, false) => by_nodes,
        };
        match (wait.reason, cause) {
            (Reason::Other, _) if wait.detail.never_starts => {
                // Slurm gives the same reason for a partition that is only for root or some groups.
                let is_restricted = self.routes(wait).any(|route| route.partition.access.other);
                if is_restricted && cause > WaitCause::Impossible {
                    WaitCause::NotAllowed
                } else {
                    WaitCause::Impossible
                }
            }
            (_, WaitCause::Impossible) if wait.detail.expected_start.is_some() => WaitCause::UNKNOWN,
            (_, WaitCause::Impossible | WaitCause::Fit(Cause::Time)) => cause,
            (Reason::Unavailable, _) => WaitCause::Unavailable,
            (Reason::Other, _) => WaitCause::UNKNOWN,
            (Reason::Reservation, _) => cause.min(WaitCause::UNKNOWN),
            _ => cause,
        }
    }

    pub fn explain(&self, wait: &Wait<'a>) -> Explanation<'a> {
        let (cause, request) = (self.causes(&[wait])[0], &wait.job.request);
        let names = &request.placement.partitions;
        let refusal = |partition| match bars(partition, wait.job) {
            true => Some(Refusal::Barred),
            false => {
                refusal(partition, &request.needs).filter(|_| !wait.reason.is_runnable() || names.len() > 1)
            }
        };
        let refusals = Vec::from_iter(
            names.iter().filter_map(|name| Some((name, refusal(self.matcher.partitions.get(name))?))),
        );
        let too_large = refusals.iter().filter(|(_, refusal)| *refusal != Refusal::Down).count();
        let is_refused = cause == WaitCause::Limit && too_large == names.len().max(1);
        let is_about_nodes = cause >= WaitCause::Impossible && wait.wants_gpus();
        let routes = Vec::from_iter(self.routes(wait).filter(|_| is_about_nodes || is_refused));
        let mut nodes = node_reports(self.matcher, wait.job, &routes);
        // If the job is not known to fit although nothing is short, none of its nodes is.
        if cause == WaitCause::UNKNOWN {
            nodes.iter_mut().for_each(|node| node.cause = node.cause.min(cause));
        }
        let may_change = (is_about_nodes && cause < WaitCause::UNKNOWN || is_refused) && wait.limit.is_none();
        let has_other_reason = wait.reason == Reason::Other
            && nodes.first().is_some_and(|node| node.cause > WaitCause::Impossible);
        let change = (may_change && !has_other_reason)
            .then(|| least_change(self.matcher, wait.job, &wait.detail.options, &nodes))
            .flatten();
        let is_in_doubt =
            cause == WaitCause::UNKNOWN || change.as_ref().is_some_and(|change| !change.is_certain);
        Explanation {
            cause,
            gaps: if is_in_doubt {
                gaps(wait.job, &nodes, change.as_ref(), self.matcher, self.snapshot)
            } else {
                Vec::new()
            },
            never_starts: matches!(cause, WaitCause::Impossible | WaitCause::NotAllowed)
                || is_refused
                || wait.detail.never_starts
                || wait.limit.as_ref().is_some_and(ReachedLimit::is_final),
            not_before: self.reservation_start(wait).or(wait.job.eligible),
            refusals,
            throttled: cause == WaitCause::Limit && wait.detail.throttle.is_some(),
            limit_users: wait.limit.as_ref().map(|limit| self.runnable.users_of(limit)).unwrap_or_default(),
            change,
            has_other_reason,
            nodes: if is_refused { Vec::new() } else { nodes },
        }
    }

    /// When the first of the job's own reservations starts, if none is active.
    fn reservation_start(&self, wait: &Wait<'_>) -> Option<Timestamp> {
        let own = &wait.job.request.placement.reservations;
        let known = self.snapshot.known_reservations().iter().filter(|known| own.contains(&known.name));
        known.map(|own| own.start.filter(|_| !own.active)).min()?
    }

    fn routes(&self, wait: &Wait<'a>) -> impl Iterator<Item = JobRoute<'a>> {
        let job = wait.job;
        let routes =
            wait.closed.routes(&job.request.placement.partitions).map(|name| self.matcher.route(job, name));
        routes.filter(move |route| !bars(route.partition, job))
    }
}
