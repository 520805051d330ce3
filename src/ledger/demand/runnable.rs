//! Which waiting jobs would start if there were room. Limits are checked here, because a scheduler checks a job's
//! limits only when it tries to start that job.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;

use foldhash::HashMap;

use super::limits::{ReachedLimit, Tally};
use super::requested_gpus::requested_gpus;
use crate::ledger::fit::{Matcher, admits, bars};
use crate::ledger::inventory::{GpuAmount, JobAmounts};
use crate::ledger::running::{LimitUsage, Rules, partition_names};
use crate::model::{GpuKind, GpuRequest, Name, NodeNeeds, Partition, Pending, Reason, Request, Run};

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
    usage: &'a LimitUsage,
    tally: Tally,
    /// Cached results of `gpus()`, keyed by the address of the request, which many jobs share.
    gpus: HashMap<*const Request, Rc<[(GpuKind, GpuRequest)]>>,
}

impl<'a> Runnable<'a> {
    pub fn new(matcher: &'a Matcher) -> Self {
        let usage = &matcher.limit_usage;
        Self { matcher, usage, tally: Tally::new(usage), gpus: HashMap::default() }
    }

    /// The GPUs that one task counts as demand, under the kinds that the metrics show.
    pub fn gpus(&mut self, request: &'a Request) -> Rc<[(GpuKind, GpuRequest)]> {
        let selector = &self.matcher.selector;
        let resolve = || requested_gpus(request, &selector.nodes_for(&request.placement), selector).into();
        Rc::clone(self.gpus.entry(request).or_insert_with(resolve))
    }

    /// How many more GPUs each of these partitions may have, for those that are capped.
    pub fn headroom<'n>(&self, partitions: impl Iterator<Item = &'n Name>) -> BTreeMap<Name, u64> {
        partitions.filter_map(|name| Some((name.clone(), self.usage.allowance(name)?.headroom()?))).collect()
    }

    /// Calls `take` with the waiting jobs. If there are limits, the jobs come in the order in which they would start.
    pub fn each(&mut self, take: impl FnMut(Waiting<'a>)) {
        self.each_where(|_| true, take);
    }

    /// `each`, as if only the wanted jobs were waiting.
    pub fn each_where(&mut self, is_wanted: impl Fn(&Pending) -> bool, mut take: impl FnMut(Waiting<'a>)) {
        let mut jobs = Vec::from_iter(self.matcher.queue.pending.iter().filter(|job| is_wanted(job)));
        if !self.usage.is_empty() {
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
        let Matcher { queue, selector, .. } = self.matcher;
        let counts = |run: &&'a Run| self.usage.is_used_by(limit.counter, run, queue, &selector.lookup);
        let mut runs = Vec::from_iter(queue.running.iter().filter(|_| !limit.is_final()).filter(counts));
        runs.sort_by_key(|run| run.live.ends_by);
        runs
    }

    /// The limit that stops the job. Among the job's partitions and QOS, prefers a limit that waiting may lift.
    fn reached(&mut self, job: &'a Pending) -> Option<ReachedLimit<'a>> {
        let (gpus, detail) = (self.gpus(&job.request), job.detail.as_ref()?);
        let (usage, mut reached, mut may_start) = (self.usage, Vec::new(), false);
        for name in partition_names(&job.request) {
            let partition = self.matcher.partitions.get(name);
            let amounts = amounts(usage, &job.request, partition, &gpus);
            for rules in usage.rules_of_job(job, partition) {
                let is_admitted =
                    !detail.not_allowed && is_admitted(partition, &job.request.needs, Some(rules));
                // The scheduler knows more, so its reason may be a limit that is only in doubt here.
                let says_limit = job.reason == Reason::Limit && detail.throttle.is_none() && is_admitted;
                let reason = says_limit.then_some(detail.scheduler_reason.as_str());
                let limit = self.tally.reached(usage, rules, &amounts, reason, name);
                may_start |= is_admitted && limit.is_none();
                reached.extend(limit);
            }
        }
        reached
            .into_iter()
            .min_by_key(ReachedLimit::is_final)
            .filter(|limit| !(limit.is_final() && may_start))
    }

    /// Whether the limits have room for one task beside those counted so far. Gives the partitions in which they have none.
    pub fn has_room_for(&mut self, job: &'a Pending) -> Option<ClosedPartitions> {
        let (mut closed, mut is_open) = (ClosedPartitions::default(), false);
        for (place, name) in partition_names(&job.request).enumerate() {
            match self.start_in(name, job, 0) {
                Some(_) => is_open = true,
                None => closed.insert(place),
            }
        }
        is_open.then_some(closed)
    }

    /// Returns how many tasks would start, and sets `rest` to the reason why the others would not.
    fn start(&mut self, job: &'a Pending, closed: &mut ClosedPartitions, rest: &mut Reason) -> u64 {
        let names = &job.request.placement.partitions;
        let all_are_down = names.iter().all(|name| self.matcher.partitions.get(name).down);
        *rest = if names.len() > 1 && all_are_down { Reason::Unavailable } else { Reason::Limit };

        let mut started = 0;
        for (place, name) in partition_names(&job.request).enumerate() {
            match self.start_in(name, job, job.tasks - started) {
                Some(tasks) => started += tasks,
                None => closed.insert(place),
            }
        }
        started
    }

    /// Counts up to `tasks` tasks as started in the partition, and returns how many. `None` if it would start none.
    fn start_in(&mut self, name: &str, job: &'a Pending, tasks: u64) -> Option<u64> {
        let (request, partition) = (&*job.request, self.matcher.partitions.get(name));
        if bars(partition, job) {
            return None;
        }
        // With one partition the scheduler's own reason is right, and it knows of exemptions.
        let admits =
            |rules| request.placement.partitions.len() < 2 || is_admitted(partition, &request.needs, rules);
        if self.usage.is_empty() {
            return admits(None).then_some(tasks);
        }
        let (gpus, usage, mut started) = (self.gpus(&job.request), self.usage, None);
        let amounts = amounts(usage, request, partition, &gpus);
        for rules in usage.rules_of_job(job, partition) {
            let left = if admits(Some(rules)) { self.tally.jobs_left(usage, rules, &amounts) } else { 0 };
            if left > 0 {
                let started = started.get_or_insert(0);
                let more = left.min(tasks - *started);
                self.tally.start(usage, rules, &amounts, more);
                *started += more;
            }
        }
        started
    }
}

/// Whether the partition admits a job of this size. The job's QOS may exempt it from the partition's limits.
fn is_admitted(partition: &Partition, needs: &NodeNeeds, rules: Option<&Rules>) -> bool {
    let (mut nodes, mut seconds) = (u64::from(needs.nodes), needs.seconds);
    let has_the_nodes = partition.node_count.is_none_or(|count| count >= nodes);
    if let Some(rules) = rules {
        seconds = seconds.filter(|_| !rules.lifts_time);
        nodes = nodes.min(partition.max_job_nodes.filter(|_| rules.lifts_max_nodes).unwrap_or(nodes));
        nodes = nodes.max(if rules.lifts_min_nodes { partition.min_job_nodes } else { 0 });
    }
    has_the_nodes && admits(partition, &NodeNeeds { seconds, nodes: NodeNeeds::count(nodes), ..*needs })
}

/// What one task counts towards limits, with the GPUs that it counts as demand.
fn amounts<'a>(
    usage: &'a LimitUsage,
    request: &'a Request,
    partition: &Partition,
    gpus: &'a [(GpuKind, GpuRequest)],
) -> JobAmounts<'a> {
    let gpus = gpus.iter().map(|(kind, ask)| GpuAmount {
        gpu_type: &kind.gpu_type,
        count: ask.count,
        named: ask.gpu_type.is_some(),
    });
    let mut amounts = usage.amounts(request, &request.needs_in(Some(&partition.name)), partition);
    amounts.gpus.clear();
    amounts.gpus.extend(gpus);
    amounts
}
