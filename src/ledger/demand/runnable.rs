//! Which waiting jobs would start if there were room. Limits are checked here, because a scheduler checks a job's
//! limits only when it tries to start that job.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;

use foldhash::HashMap;

use super::limits::{GpuAmount, JobAmounts, JobOwner, LimitUsage, ReachedLimit};
use super::requested_gpus::requested_gpus;
use crate::ledger::fit::{Matcher, admits};
use crate::model::{GpuKind, GpuRequest, Limits, Name, NodeNeeds, Pending, Reason, Request, Resource, Run};

/// The partitions in which a job could not start even with room, as one bit for each place in the job's list.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct ClosedPartitions(u64);

impl ClosedPartitions {
    fn insert(&mut self, place: usize) {
        self.0 |= Self::bit(place);
    }

    fn bit(place: usize) -> u64 {
        u32::try_from(place).ok().and_then(|place| 1_u64.checked_shl(place)).unwrap_or(0)
    }

    pub fn others(self, partitions: &[Name]) -> impl Iterator<Item = &Name> {
        (0..).zip(partitions).filter(move |&(place, _)| self.0 & Self::bit(place) == 0).map(|(_, name)| name)
    }

    /// The job's partitions that are not closed, or a single `None` for a job that names no partition.
    pub fn routes(self, partitions: &[Name]) -> impl Iterator<Item = Option<&Name>> {
        self.others(partitions).map(Some).chain(partitions.is_empty().then_some(None))
    }
}

/// Those tasks of a job that wait for one reason.
pub struct Waiting<'a> {
    pub job: &'a Pending,
    pub reason: Reason,
    pub tasks: u64,
    /// The partitions in which the job could not start, even with room.
    pub closed: ClosedPartitions,
    /// The limit that holds these tasks back. Looked up only if the job has a `PendingDetail`.
    pub limit: Option<ReachedLimit<'a>>,
}

pub struct Runnable<'a> {
    matcher: &'a Matcher,
    usage: Option<LimitUsage<'a>>,
    /// Cached results of `gpus()`, keyed by the address of the request, which many jobs share.
    gpus: HashMap<*const Request, Rc<[(GpuKind, GpuRequest)]>>,
}

impl<'a> Runnable<'a> {
    pub fn new(matcher: &'a Matcher, limits: Option<&'a Limits>) -> Self {
        let Matcher { queue, partitions, selector, .. } = matcher;
        let usage = limits.filter(|limits| !limits.is_empty()).map(|limits| {
            let mut usage = LimitUsage::new(limits, partitions);
            for run in &queue.running {
                let held = selector.lookup.settle(run);
                let gpus = held.iter().map(|held| GpuAmount {
                    gpu_type: &held.kind.gpu_type,
                    count: held.count,
                    named: true,
                });
                let amounts = JobAmounts {
                    nodes: run.hosts.len() as u64,
                    cpus: run.cpus.unwrap_or(0),
                    memory_mib: run.memory_mib.unwrap_or(0),
                    gpus: gpus.collect(),
                };
                usage.start(JobOwner::of_run(run), &amounts, 1);
            }
            usage.end_of_running_jobs();
            usage
        });
        Self { matcher, usage, gpus: HashMap::default() }
    }

    /// The GPUs that one task counts as demand, under the kinds that the metrics show.
    pub fn gpus(&mut self, request: &'a Request) -> Rc<[(GpuKind, GpuRequest)]> {
        let selector = &self.matcher.selector;
        let resolve = || requested_gpus(request, &selector.nodes_for(&request.placement), selector).into();
        Rc::clone(self.gpus.entry(request).or_insert_with(resolve))
    }

    /// How many more GPUs each of these partitions may have, for those that are capped.
    pub fn headroom<'n>(&self, partitions: impl Iterator<Item = &'n Name>) -> BTreeMap<Name, u64> {
        partitions.filter_map(|name| Some((name.clone(), self.usage.as_ref()?.headroom(name)?))).collect()
    }

    /// Calls `take` with the waiting jobs. If there are limits, the jobs come in the order in which they would start.
    pub fn each(&mut self, mut take: impl FnMut(Waiting<'a>)) {
        let mut jobs = Vec::from_iter(&self.matcher.queue.pending);
        if self.usage.is_some() {
            jobs.sort_by_cached_key(|job| {
                let tiers = job
                    .request
                    .placement
                    .partitions
                    .iter()
                    .map(|name| self.matcher.partitions.get(name).tier);
                Reverse((tiers.max(), job.priority))
            });
        }
        for job in jobs {
            let (mut closed, mut rest) = (ClosedPartitions::default(), job.reason);
            let runnable = if job.reason.is_runnable() { self.start(job, &mut closed, &mut rest) } else { 0 };
            let parts =
                [(job.reason, runnable, closed), (rest, job.tasks - runnable, ClosedPartitions::default())];
            for (reason, tasks, closed) in parts.into_iter().filter(|&(_, tasks, _)| tasks > 0) {
                let limit =
                    (reason == Reason::Limit && job.detail.is_some()).then(|| self.reached(job)).flatten();
                take(Waiting { job, reason, tasks, closed, limit });
            }
        }
    }

    /// The running jobs that count towards a limit.
    pub fn users_of(&self, limit: &ReachedLimit<'_>) -> Vec<&'a Run> {
        let counts = |run: &&'a Run| {
            let has_some = match &limit.limit.resource {
                Resource::Gpus => !run.gpus.is_empty(),
                Resource::GpusOfType(name) => self
                    .matcher
                    .selector
                    .lookup
                    .settle(run)
                    .iter()
                    .any(|held| name.eq_ignore_ascii_case(&held.kind.gpu_type)),
                _ => true,
            };
            has_some && self.usage.as_ref().is_some_and(|usage| usage.counts(JobOwner::of_run(run), limit))
        };
        let mut runs =
            Vec::from_iter(self.matcher.queue.running.iter().filter(|_| !limit.is_final()).filter(counts));
        runs.sort_by_key(|run| run.live.ends_by);
        runs
    }

    /// The limit that stops the job. Among the job's partitions, prefers a limit that waiting may lift.
    fn reached(&mut self, job: &'a Pending) -> Option<ReachedLimit<'a>> {
        let (gpus, usage) = (self.gpus(&job.request), self.usage.as_mut()?);
        let amounts = amounts(&job.request.needs, &gpus);
        let routes = ClosedPartitions::default().routes(&job.request.placement.partitions);
        let each = routes.filter_map(|name| {
            let owner = JobOwner::of_job(job, name.map_or("", Name::as_str));
            usage.reached(owner, &amounts)
        });
        each.min_by_key(ReachedLimit::is_final)
    }

    /// Returns how many tasks would start, and sets `rest` to the reason why the others would not.
    fn start(&mut self, job: &'a Pending, closed: &mut ClosedPartitions, rest: &mut Reason) -> u64 {
        let (names, needs) = (&job.request.placement.partitions, &job.request.needs);
        let partitions = &self.matcher.partitions;
        let all_are_down = names.iter().all(|name| partitions.get(name).down);
        *rest = if names.len() > 1 && all_are_down { Reason::Unavailable } else { Reason::Limit };

        let mut started = 0;
        let each = names.iter().map(Name::as_str).chain(names.is_empty().then_some(""));
        for (place, name) in each.enumerate() {
            // With one partition the scheduler's own reason is right, and it knows of exemptions.
            let allowed = match names.len() > 1 && !admits(partitions.get(name), needs) {
                true => None,
                false => self.start_in(name, job, job.tasks - started),
            };
            match allowed {
                Some(tasks) => started += tasks,
                None => closed.insert(place),
            }
        }
        started
    }

    /// Counts up to `tasks` tasks as started in the partition, and returns how many. `None` if the limits allow none.
    fn start_in(&mut self, partition: &'a str, job: &'a Pending, tasks: u64) -> Option<u64> {
        let gpus = self.usage.is_some().then(|| self.gpus(&job.request));
        let Some((usage, gpus)) = self.usage.as_mut().zip(gpus) else { return Some(tasks) };
        let (owner, amounts) = (JobOwner::of_job(job, partition), amounts(&job.request.needs, &gpus));
        let left = Some(usage.jobs_left(owner, &amounts)).filter(|&left| left > 0)?;
        usage.start(owner, &amounts, tasks.min(left));
        Some(tasks.min(left))
    }
}

/// The resources that one task counts towards limits.
fn amounts<'a>(needs: &NodeNeeds, gpus: &'a [(GpuKind, GpuRequest)]) -> JobAmounts<'a> {
    let gpus = gpus.iter().map(|(kind, ask)| GpuAmount {
        gpu_type: &kind.gpu_type,
        count: ask.count,
        named: ask.gpu_type.is_some(),
    });
    let (nodes, cpus) = (u64::from(needs.nodes), u64::from(needs.cpus));
    let memory_mib = needs.memory.and_then(|memory| memory.on_a_node(cpus, needs.gpus.into())).unwrap_or(0);
    JobAmounts {
        nodes,
        cpus: nodes * cpus,
        memory_mib: nodes.saturating_mul(memory_mib),
        gpus: gpus.collect(),
    }
}
