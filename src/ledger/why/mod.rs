//! What keeps one job waiting, and what would let it start.

mod change;
mod node;

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;

use crate::ledger::demand::{CauseFinder, Closed, Reached, Runnable, requested_gpus};
use crate::ledger::figures::Ledger;
use crate::ledger::fit::{Refusal, refusal};
use crate::ledger::inventory::{NodeSet, Partitions, Places, Rules, Types};
use crate::model::{
    Ask, Cause, GpuCount, Name, Needs, Partition, Pending, PendingDetail, Reason, Run, Size, TaskIds,
};
pub use change::Change;
pub use node::NodeReport;

/// From `Impossible` on, the later it is listed, the nearer the job is to starting.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum WaitCause {
    Limit,
    Held,
    Dependency,
    BeginTime,
    Impossible,
    Unavailable,
    Gpus,
    Fit(Cause),
}

impl WaitCause {
    const UNKNOWN: Self = Self::Fit(Cause::Unknown);

    pub fn word(self) -> &'static str {
        match self {
            Self::Limit => Reason::Limit.word(),
            Self::Held => Reason::Held.word(),
            Self::Dependency => Reason::Dependency.word(),
            Self::BeginTime => Reason::BeginTime.word(),
            Self::Unavailable => Reason::Unavailable.word(),
            Self::Impossible => "impossible",
            Self::Gpus => "gpus",
            Self::Fit(cause) => cause.word(),
        }
    }
}

/// A job, or those tasks of an array that wait for one reason.
pub struct Wait<'a> {
    pub job: &'a Pending,
    pub detail: &'a PendingDetail,
    pub tasks: Option<TaskIds>,
    pub reason: Reason,
    /// The limit of a QOS or an association that holds it back.
    pub limit: Option<Reached<'a>>,
    closed: Closed,
}

/// Everything that is known of one wait, beyond its cause.
pub struct Explanation<'a> {
    pub cause: WaitCause,
    /// Waiting does not help. The job or the site's settings have to change.
    pub never_starts: bool,
    /// Its begin time, or the start of its reservation.
    pub not_before: Option<Timestamp>,
    pub refusals: Vec<(&'a Name, Refusal)>,
    /// Its array has as many tasks under way as it allows itself.
    pub throttled: bool,
    /// The running jobs that use up its limit.
    pub limit_users: Vec<&'a Run>,
    /// The nodes that it may use, the nearest to starting it first. Empty where nodes are not the cause.
    pub nodes: Vec<NodeReport<'a>>,
    pub change: Option<Change<'a>>,
}

/// One partition that a job may start in.
struct Route<'a> {
    partition: &'a Partition,
    needs: Needs,
    nodes: NodeSet,
}

pub struct Explainer<'a> {
    /// In the order of the queue or, where limits matter, in that of starting.
    pub waits: Vec<Wait<'a>>,
    ledger: &'a Ledger,
    finder: CauseFinder<'a>,
    runnable: Runnable<'a>,
    /// By node, when each job is planned to start there. The earliest comes first.
    plans: HashMap<usize, Vec<(Timestamp, &'a Name)>>,
    has_idle: NodeSet,
}

/// `None` unless the nodes and the queue are known. Only jobs that were read with their detail are explained.
pub fn explain<T>(ledger: &Ledger, sees_all_jobs: bool, ask: impl FnOnce(&Explainer<'_>) -> T) -> Option<T> {
    let snapshot = &ledger.snapshot;
    let (inventory, queue) = snapshot.inventory.as_deref().zip(snapshot.queue.as_deref())?;
    let types = Types::new(inventory);
    let places = Places::new(inventory, &types, snapshot.known_reservations());
    let partitions = Partitions::new(inventory, None, &Rules::default());
    let mut finder =
        CauseFinder::new(snapshot, (&inventory.nodes, queue), ledger.supply.as_ref()?, &places, &partitions);
    finder.sees_all &= sees_all_jobs;

    let mut runnable = Runnable::new(queue, snapshot.limits.as_deref(), &partitions, &places);
    let (mut waits, mut plans) = (Vec::new(), HashMap::<_, Vec<_>>::default());
    // The parts of an array share its detail, and those that would start first come first.
    let mut tasks_seen = HashMap::<_, u64>::default();
    runnable.each(|waiting| {
        let Some(detail) = &waiting.job.detail else { return };
        let seen = tasks_seen.entry(Arc::as_ptr(detail)).or_default();
        let tasks = detail.tasks.as_ref().map(|tasks| tasks.slice(*seen, waiting.tasks));
        *seen += waiting.tasks;
        if let Some((time, nodes)) = &detail.plan {
            for position in nodes.iter().filter_map(|name| types.position(name)) {
                plans.entry(position).or_default().push((*time, &detail.id));
            }
        }
        let (job, reason, limit, closed) = (waiting.job, waiting.reason, waiting.limit, waiting.closed);
        waits.push(Wait { job, detail, tasks, reason, limit, closed });
    });
    plans.values_mut().for_each(|plans| plans.sort_unstable());
    let has_idle = finder.nodes_with_idle(&Ask { gpu_type: None, size: Size::Any, count: 0 });
    Some(ask(&Explainer { waits, ledger, has_idle, finder, runnable, plans }))
}

impl<'a> Explainer<'a> {
    /// What one task asks for, under the kinds that the metrics show it as.
    pub fn gpus(&self, wait: &Wait<'_>) -> Vec<GpuCount> {
        let (request, places) = (&*wait.job.request, self.finder.places);
        let asks = requested_gpus(request, &places.nodes_for(&request.placement), places);
        asks.into_iter().map(|(kind, ask)| GpuCount { kind, count: ask.count }).collect()
    }

    pub fn wants_gpus(&self, wait: &Wait<'_>) -> bool {
        let request = &wait.job.request;
        !(request.gpus.is_empty() && request.shares.is_empty() && self.gpus(wait).is_empty())
    }

    /// What the job needs of each node, with the defaults of its first partition.
    pub fn needs(&self, wait: &Wait<'_>) -> Needs {
        let request = &wait.job.request;
        self.finder.needs_in(self.finder.partition(request.placement.partitions.first()), request)
    }

    /// A long queue has few distinct requests, and each is worked out once.
    pub fn causes(&self, waits: &[&Wait<'a>]) -> Vec<WaitCause> {
        let planned: HashSet<_> = self.plans.values().flatten().map(|&(_, id)| id).collect();
        let mut known = HashMap::default();
        let cause = |&wait: &&Wait<'a>| {
            let detail = wait.detail;
            let own = (planned.get(&detail.id), detail.never_starts, detail.expected_start.is_some());
            *known
                .entry((&*wait.job.request, wait.reason, wait.closed, own))
                .or_insert_with(|| self.cause(wait))
        };
        waits.iter().map(cause).collect()
    }

    fn cause(&self, wait: &Wait<'a>) -> WaitCause {
        let by_nodes = || match self.wants_gpus(wait) && !self.is_cut_on_demand(wait) {
            true => self.routes(wait).map(|route| self.cause_in(wait, &route)).max(),
            false => Some(WaitCause::UNKNOWN),
        };
        let cause = match wait.reason {
            Reason::Limit => return WaitCause::Limit,
            Reason::Held => return WaitCause::Held,
            Reason::Dependency => return WaitCause::Dependency,
            Reason::BeginTime => return WaitCause::BeginTime,
            Reason::Reservation if self.reservation_start(wait).is_some() => return WaitCause::BeginTime,
            _ => by_nodes().unwrap_or(WaitCause::Unavailable),
        };
        // The scheduler sees more than its answers show, so it has the last word.
        match (wait.reason, cause) {
            (Reason::Other, _) if wait.detail.never_starts => WaitCause::Impossible,
            (_, WaitCause::Impossible) if wait.detail.expected_start.is_some() => WaitCause::UNKNOWN,
            (_, WaitCause::Impossible | WaitCause::Fit(Cause::Time)) => cause,
            (Reason::Unavailable, _) => WaitCause::Unavailable,
            (Reason::Other, _) => WaitCause::UNKNOWN,
            (Reason::Reservation, _) => cause.min(WaitCause::UNKNOWN),
            _ => cause,
        }
    }

    pub fn explain(&self, wait: &Wait<'a>) -> Explanation<'a> {
        let (cause, request) = (self.cause(wait), &wait.job.request);
        let names = &request.placement.partitions;
        let refusals: Vec<_> = (names.iter().filter(|_| !wait.reason.is_runnable()))
            .filter_map(|name| Some((name, refusal(self.finder.partitions.get(name), &request.needs)?)))
            .collect();
        let too_large = refusals.iter().filter(|(_, refusal)| *refusal != Refusal::Down).count();
        let is_refused = cause == WaitCause::Limit && too_large == names.len().max(1);
        let is_about_nodes = cause >= WaitCause::Impossible && self.wants_gpus(wait);
        let nodes = if is_about_nodes || is_refused { self.node_reports(wait) } else { Vec::new() };
        let may_change = (is_about_nodes && cause < WaitCause::UNKNOWN || is_refused) && wait.limit.is_none();
        Explanation {
            cause,
            never_starts: cause == WaitCause::Impossible
                || is_refused
                || wait.detail.never_starts
                || wait.limit.as_ref().is_some_and(Reached::is_final),
            not_before: self.reservation_start(wait).or(wait.job.eligible),
            refusals,
            throttled: cause == WaitCause::Limit && self.is_throttled(wait),
            limit_users: wait.limit.as_ref().map(|limit| self.runnable.users_of(limit)).unwrap_or_default(),
            change: may_change.then(|| self.change(wait, &nodes)).flatten(),
            nodes: if is_refused { Vec::new() } else { nodes },
        }
    }

    /// When the first of the job's own reservations starts, if none is active.
    fn reservation_start(&self, wait: &Wait<'_>) -> Option<Timestamp> {
        let own = &wait.job.request.placement.reservations;
        let all = self.ledger.snapshot.known_reservations().iter();
        let starts =
            all.filter(|known| own.contains(&known.name)).map(|own| own.start.filter(|_| !own.active));
        starts.min()?
    }

    fn is_throttled(&self, wait: &Wait<'_>) -> bool {
        let id = &wait.detail.id;
        let running = self.finder.queue.running.iter().filter(|run| run.job_id == *id).count() as u64;
        let ahead = self.waits.iter().filter(|other| other.detail.id == *id && other.reason.is_runnable());
        let under_way =
            running + ahead.filter_map(|other| other.tasks.as_ref()).map(TaskIds::count).sum::<u64>();
        wait.detail.throttle.is_some_and(|most| under_way >= most)
    }

    /// Such instances are not in the inventory until a job has them.
    fn is_cut_on_demand(&self, wait: &Wait<'_>) -> bool {
        wait.job.request.gpus.iter().any(|ask| matches!(ask.size, Size::MigSlices(_)))
            && self.finder.nodes.iter().flat_map(|node| &node.uncut).any(|uncut| uncut.cut_on_demand)
    }

    fn routes(&self, wait: &Wait<'a>) -> impl Iterator<Item = Route<'a>> {
        let request = &*wait.job.request;
        wait.closed.routes(&request.placement.partitions).map(|name| {
            let partition = self.finder.partition(name);
            let needs = self.finder.needs_in(partition, request);
            Route {
                partition,
                // A share takes no device for itself.
                needs: if request.gpus.is_empty() { Needs { gpus: 0, ..needs } } else { needs },
                nodes: self.finder.places.nodes_through(name, &request.placement),
            }
        })
    }

    /// It looks at few nodes but those with idle devices, as it is asked for each job of the queue.
    fn cause_in(&self, wait: &Wait<'a>, route: &Route<'a>) -> WaitCause {
        let (request, node_count) = (&wait.job.request, route.needs.nodes.max(1) as usize);
        let gpus = request.gpus.iter().map(|ask| ask.count).fold(0, u64::saturating_add);
        let judge = |position| {
            let node = self.candidate(wait, position);
            (node.cause(&route.needs, route.partition), node.devices)
        };
        let enough_get_past = |cause: WaitCause| {
            let past = route.nodes.ones().map(judge).filter(|node| node.0 > cause);
            let mut totals = past.scan(0_u64, |total, (_, devices)| {
                *total = total.saturating_add(devices.total());
                Some(*total)
            });
            totals.by_ref().skip(node_count - 1).any(|total| total >= gpus)
        };
        if let Some(cause) =
            [WaitCause::Impossible, WaitCause::Unavailable].into_iter().find(|&cause| !enough_get_past(cause))
        {
            return cause;
        }

        let is_plain = request.shares.is_empty() && request.placement.reservations.is_empty();
        let positions = route.nodes.ones().filter(|&position| !is_plain || self.has_idle.contains(position));
        let mut nodes: Vec<_> = positions.map(judge).collect();
        nodes.sort_unstable_by_key(|&(cause, _)| Reverse(cause));
        let nearest = nodes.first().map_or(WaitCause::Gpus, |node| node.0.max(WaitCause::Gpus));
        let fragmented = WaitCause::Fit(Cause::Fragmented);
        let idle = nodes.iter().filter(|node| node.0 >= fragmented).map(|node| node.1.idle());
        match nodes.get(node_count - 1) {
            Some(&(last, _)) if last >= fragmented && idle.fold(0, u64::saturating_add) >= gpus => last,
            _ => nearest.min(fragmented),
        }
    }
}
