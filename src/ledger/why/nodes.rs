//! What each node lacks for one job, and which jobs are in the way.

use std::cmp::Reverse;

use foldhash::HashMap;
use jiff::Timestamp;

use crate::ledger::fit::{Candidate, JobRoute, Matcher, Released, WaitCause, accepts};
use crate::ledger::inventory::NodeBits;
use crate::ledger::supply::default_beside_request;
use crate::model::{Cause, Name, Node, Pending, Plan, Request, Run, Unmodelled};

pub struct NodeReport<'a> {
    pub node: &'a Node,
    pub candidate: Candidate,
    pub cause: WaitCause,
    /// The first other job that is planned on this node.
    pub plan: Option<&'a Plan>,
    /// The running jobs that have to end before there is room, in the order in which they end.
    pub blocking: Vec<&'a Run>,
    pub(super) route: JobRoute<'a>,
}

impl NodeReport<'_> {
    /// When the time limits of the blocking jobs are over, if all are known.
    fn room_from(&self) -> Option<Timestamp> {
        self.blocking.last()?.live.ends_by
    }

    /// The partition and its default memory for each GPU, if the node lacks that much.
    pub fn lacking_default(&self) -> Option<(&Name, u64)> {
        let JobRoute { needs, partition, .. } = self.route;
        let each = default_beside_request(&needs, partition)?;
        let is_lacking = self.candidate.offer.room.memory_free_mib? < each.saturating_mul(needs.gpus.into());
        (is_lacking && self.cause == WaitCause::Fit(Cause::Memory)).then_some((&partition.name, each))
    }

    /// Everything that the node lacks for the job.
    pub fn shortages(&self) -> impl Iterator<Item = Cause> {
        self.candidate.shortages(&self.route.needs, self.route.partition)
    }

    pub(super) fn settings_in_doubt(&self) -> Vec<&Unmodelled> {
        self.candidate.settings_in_doubt(&self.route.needs, self.route.partition)
    }

    /// What the node would lack even if it were empty.
    pub fn lacks_when_empty(&self) -> Cause {
        self.candidate.emptied().fit(&self.route.needs, self.route.partition)
    }
}

/// A report for each node that the job may use, judged in the partition that is best for the job there. The node that
/// is nearest to starting the job comes first.
pub fn node_reports<'a>(matcher: &'a Matcher, job: &Pending, routes: &[JobRoute<'a>]) -> Vec<NodeReport<'a>> {
    let mut running = running_by_node(matcher, &job.request);
    let usable = |route| NodeBits::from_iter(matcher.nodes_of(route).iter());
    let routes: Vec<_> = routes.iter().map(|route| (route, usable(route))).collect();
    let report = |(position, node)| {
        let candidate = Some(matcher.candidate(job, position)).filter(|node| node.devices.total() > 0)?;
        let usable = routes.iter().filter(|(_, nodes)| nodes.contains(position));
        let judged = usable.map(|&(&route, _)| (candidate.cause(&route.needs, route.partition), route));
        let (cause, route) = judged.max_by_key(|&(cause, _)| cause)?;
        let lacks_room = (WaitCause::Gpus..WaitCause::Fit(Cause::Time)).contains(&cause);
        let running = running.remove(&position).filter(|_| lacks_room).unwrap_or_default();
        let blocking = blocking(&candidate, &route, running);
        Some(NodeReport { node, candidate, cause, plan: matcher.other_plan(job, position), blocking, route })
    };
    let mut reports: Vec<_> = matcher.inventory.nodes.iter().enumerate().filter_map(report).collect();
    reports.sort_by_key(|report| (Reverse(report.cause), report.room_from().unwrap_or(Timestamp::MAX)));
    reports
}

/// The running jobs of a node, each with what it would give back.
type Running<'a> = Vec<(&'a Run, Released<'a>)>;

fn running_by_node<'a>(matcher: &'a Matcher, request: &Request) -> HashMap<usize, Running<'a>> {
    let (lookup, mut by_node) = (&matcher.selector.lookup, HashMap::<_, Running<'a>>::default());
    for run in &matcher.queue.running {
        let gpus = lookup.settle(run);
        let accepted =
            gpus.iter().filter(|held| held.kind.has_unknown_type() || accepts(request, &held.kind));
        let devices =
            accepted.map(|held| held.count).fold(u64::from(!run.shares.is_empty()), u64::saturating_add);
        for (position, share) in lookup.nodes_of(run) {
            let released = Released {
                partition: Some(&run.partition),
                devices: share(devices),
                cpus: share(run.cpus.unwrap_or(0)),
                memory_mib: share(run.memory_mib.unwrap_or(0)),
            };
            by_node.entry(position).or_default().push((run, released));
        }
    }
    by_node
}

/// The jobs that must end to make room. Takes jobs in order of their end, then drops any that make no difference.
fn blocking<'a>(node: &Candidate, route: &JobRoute<'_>, mut jobs: Running<'a>) -> Vec<&'a Run> {
    let has_room_without = |jobs: &[(&Run, Released<'_>)]| {
        let node = node.without(jobs.iter().map(|&(_, released)| released));
        node.devices.idle() > 0 && node.fit(&route.needs, route.partition) >= Cause::Time
    };
    jobs.sort_by_key(|(run, _)| run.live.ends_by.unwrap_or(Timestamp::MAX));
    if let Some(count) = (0..=jobs.len()).find(|&count| has_room_without(&jobs[..count])) {
        jobs.truncate(count);
        for index in (0..count).rev() {
            let job = jobs.remove(index);
            if !has_room_without(&jobs) {
                jobs.insert(index, job);
            }
        }
    }
    jobs.into_iter().map(|(run, _)| run).collect()
}
