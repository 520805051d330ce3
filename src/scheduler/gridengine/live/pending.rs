//! What waiting jobs want, and why they wait.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::placement::{Fit, Limits, Offers};
use super::{Jobs, Nodes};
use crate::model::{
    DeviceSize, Features, Gap, GapKind, GpuKind, GpuRequest, Memory, Name, Node, NodeNeeds, Pending,
    PendingDetail, Placement, Reason, Request, Reservation, ShareKind, Sharing, TaskIds, Touches, Unmodelled,
};
use crate::scheduler::Context;
use crate::scheduler::gridengine::answers::job::Job;
use crate::scheduler::gridengine::answers::qstat::Row;
use crate::scheduler::gridengine::config::GridEngineConfig;
use crate::scheduler::gridengine::environment::{Environment, Rule};
use crate::scheduler::gridengine::pattern::Pattern;
use crate::scheduler::gridengine::resource::{Resource, ResourceRequest, Scope, whole_and_hundredths};
use crate::scheduler::gridengine::values;

/// A state that is not known becomes a label value.
const MAX_UNKNOWN_STATES: usize = 8;

pub fn pending(jobs: &Jobs, nodes: &Nodes, reservations: &[Reservation], context: &Context) -> Vec<Pending> {
    let mut requests = Requests::new(&jobs.config, &nodes.offers);
    let mut known = HashMap::default();
    let mut started = HashMap::<u64, u64>::default();
    jobs.running.iter().for_each(|run| *started.entry(run.id.0).or_default() += 1);
    let is_active = |name: &Name| reservations.iter().any(|known| known.active && known.name == *name);

    let mut found = Vec::<Pending>::new();
    for &Job { number, submit, fields: ref row } in &jobs.pending {
        let Job { submit: submit_in_details, fields: details, .. } = jobs.details.get(number);
        let reservation = details.reservation.clone();
        let request = known.entry((Arc::as_ptr(&row.request), row.slots, reservation.clone()));
        let Some((request, obstacle)) = request.or_insert_with(|| requests.of(row, reservation)) else {
            continue;
        };
        let reason = match reason_by_state(row) {
            Some(reason) => reason,
            None if details.not_before > Some(jobs.now) => Reason::BeginTime,
            None if details.reservation.as_ref().is_some_and(|name| !is_active(name)) => Reason::Reservation,
            None => obstacle.unwrap_or(Reason::Resources),
        };
        let detail = context.pending_detail.then(|| {
            Arc::new(PendingDetail {
                id: number.to_string().into(),
                tasks: row.tasks.clone(),
                scheduler_reason: row.state.clone(),
                dependencies: row.predecessors.clone(),
                ..PendingDetail::default()
            })
        });
        let mut job = Pending {
            user: row.user.clone(),
            account: details.project.clone(),
            qos: None,
            reason,
            priority: 0,
            tasks: row.tasks.as_ref().map_or(1, TaskIds::count),
            eligible: submit.or(*submit_in_details).max(details.not_before),
            request: request.clone(),
            plan: None,
            is_put_off: false,
            detail,
        };
        let beyond = (details.most_running_tasks)
            .map(|throttle| job.split_at_throttle(throttle, started.entry(number).or_default()));
        for job in [job].into_iter().chain(beyond).filter(|job| job.tasks > 0) {
            if !found.last_mut().is_some_and(|last| last.merge(&job)) {
                found.push(job);
            }
        }
    }
    found
}

/// Marks the nodes whose idle GPUs may be kept for a job with `qsub -R y`. No command shows the scheduler's plans.
pub fn mark_reserved(config: &GridEngineConfig, jobs: &Jobs, offers: &Offers, nodes: &mut [Node]) {
    let (mut requests, mut seen) = (Requests::new(config, offers), HashSet::default());
    let reserving = jobs.pending.iter().filter(|job| {
        let details = &jobs.details.get(job.number).fields;
        details.reserves && details.not_before <= Some(jobs.now) && reason_by_state(&job.fields).is_none()
    });
    let distinct = reserving.filter(|job| seen.insert((Arc::as_ptr(&job.fields.request), job.fields.slots)));
    let planned: HashSet<_> = (distinct.filter(|_| !config.policy.never_plans))
        .filter_map(|job| requests.of(&job.fields, None).filter(|(_, obstacle)| obstacle.is_none()))
        .map(|(request, _)| (request.needs.gpus, request.placement.clone()))
        .collect();
    let has_idle = |node: &&mut Node| node.devices.iter().any(|devices| devices.allocated < devices.total);
    for node in nodes.iter_mut().filter(has_idle) {
        let total: u64 = node.devices.iter().map(|devices| devices.total).sum();
        let may_be_planned = planned.iter().any(|(gpus, placement)| {
            total >= u64::from(*gpus)
                && placement.features.iter().all(|features| has(node, features))
                && placement.only_nodes.iter().all(|only| only.contains(&node.name))
                && !placement.excluded_nodes.contains(&node.name)
        });
        node.unmodelled.extend(may_be_planned.then(|| Unmodelled::new("qsub -R y", Touches::AllJobs)));
    }
}

fn has(node: &Node, features: &Features) -> bool {
    match features {
        Features::Has(name) => node.features.contains(name),
        Features::All(all) => all.iter().all(|features| has(node, features)),
        Features::Either(either) => either.iter().any(|features| has(node, features)),
    }
}

/// Whether the state is made of a waiting job's letters: queued, waiting, held, rescheduled, in error and deleted.
fn is_known(state: &str) -> bool {
    !state.is_empty() && state.chars().all(|letter| "qwhREd".contains(letter))
}

/// A gap for each of the first few states of waiting jobs that are not known.
pub fn unknown_states(jobs: &Jobs) -> impl Iterator<Item = Gap> {
    let states = jobs.pending.iter().map(|job| &job.fields.state).filter(|state| !is_known(state));
    BTreeSet::from_iter(states.map(|state| values::state(state))).into_iter().take(MAX_UNKNOWN_STATES).map(|state| Gap {
        gap: GapKind::Reason,
        effect: format!("The job state {state:?} is not known, so its jobs have the reason other and are not runnable."),
        detail: state,
        remedy: Some("Please report it with a `capture --anonymize`.".to_owned()),
    })
}

fn reason_by_state(row: &Row) -> Option<Reason> {
    if row.state.contains(['E', 'd']) || !is_known(&row.state) {
        return Some(Reason::Other);
    }
    row.state.contains('h').then_some(if row.predecessors.is_empty() {
        Reason::Held
    } else {
        Reason::Dependency
    })
}

struct Requests<'a> {
    config: &'a GridEngineConfig,
    offers: &'a Offers,
    fits: HashMap<(Limits, Name), Fit>,
    environment_patterns: HashMap<Name, Pattern>,
}

impl<'a> Requests<'a> {
    fn new(config: &'a GridEngineConfig, offers: &'a Offers) -> Self {
        Self { config, offers, fits: HashMap::default(), environment_patterns: HashMap::default() }
    }

    fn fit(&mut self, limits: &Limits, resource: &Resource) -> &Fit {
        let entry = self.fits.entry((limits.clone(), resource.name.clone()));
        entry.or_insert_with(|| self.offers.fit(limits, &resource.name, &self.config.policy.groups))
    }

    /// The row's request, and why it would not start even with room. `None` if it wants no GPU resource.
    fn of(&mut self, row: &Row, reservation: Option<Name>) -> Option<(Arc<Request>, Option<Reason>)> {
        let (config, limits) = (self.config, self.offers.limits(&row.request));
        let mut all_wanted = config.wanted(row.request.requests()).ok()?;
        for resource in config.defaults() {
            let is_asked = all_wanted.iter().any(|wanted| wanted.resource.name == resource.name);
            let fit = self.fit(&limits, resource);
            if !is_asked && !fit.is_avoidable && !fit.kinds.is_empty() {
                all_wanted.push(ResourceRequest::by_default(resource));
            }
        }
        let pattern = (row.request.environment.as_ref()).map(|name| {
            &*self.environment_patterns.entry(name.clone()).or_insert_with(|| Pattern::new(name))
        });
        let (slots, hosts, environment) =
            least_size(config, pattern, row.request.least_slots.unwrap_or(row.slots).max(1));
        let is_fixed = pattern.is_none() || environment.rule.is_some_and(|rule| rule != Rule::Varying);
        let mut request = Request::default();
        let mut fits = Vec::new();
        for wanted in all_wanted.iter().filter(|wanted| wanted.amounts != [0.0; 3]) {
            let (count, hundredths) = whole_and_hundredths(wanted.total(slots, hosts, environment));
            let fit = self.fit(&limits, &wanted.resource).clone();
            let names_a_type = row.request.requests().any(|(_, name, _)| config.is_type_resource(name));
            request.gpus.extend((count > 0).then(|| ask(&fit, &wanted.resource, count, names_a_type)));
            request.shares.extend((hundredths > 0).then_some((ShareKind::Shard, hundredths)));
            fits.push((fit, count));
        }
        request.needs = needs(config, row, &request, hosts, is_fixed.then(|| slots.div_ceil(hosts.max(1))));
        let (mut placement, mut obstacle) = (None, None);
        for (fit, count) in fits {
            // A partition has the shortest limit of its hosts, and the placement already leaves those hosts out.
            request.needs.seconds = request.needs.seconds.filter(|_| !fit.is_too_long_somewhere);
            let lacks_service = fit.lacks_service(&request.needs, count);
            obstacle = obstacle
                .or(fit.is_too_long.then_some(Reason::Limit))
                .or(lacks_service.then_some(Reason::Unavailable));
            // A job that waits for hosts out of service keeps them, so that it shows under their GPU type.
            placement = Some(both(placement, if lacks_service { fit.placement } else { fit.in_service() }));
        }
        request.placement = Arc::new(Placement { reservations: Vec::from_iter(reservation), ..placement? });
        Some((Arc::new(request), obstacle))
    }
}

/// What the job needs on each host. `slots` is the number on each, or `None` if the job may spread in any way.
fn needs(
    config: &GridEngineConfig,
    row: &Row,
    request: &Request,
    hosts: u64,
    slots: Option<u64>,
) -> NodeNeeds {
    let gpus = request.gpus.iter().map(|ask| ask.count).min().filter(|_| slots.is_some());
    // A node has one figure for its memory, so a request is compared with it only where one consumable counts memory.
    let memory = config.memory().next().filter(|_| config.memory().count() == 1).map(|memory| {
        let mib =
            row.request.asked(&memory.name).and_then(values::amount).unwrap_or(memory.default) as u64 >> 20;
        match memory.scope {
            Some(Scope::Slot) => Memory::PerCpu(mib),
            Some(Scope::Job) if hosts > 1 => Memory::PerNode(0),
            _ => Memory::PerNode(mib),
        }
    });
    NodeNeeds {
        nodes: NodeNeeds::count(hosts),
        gpus: NodeNeeds::count(gpus.map_or(1, |gpus| gpus / hosts.max(1)).max(1)),
        cpus: NodeNeeds::count(slots.unwrap_or(1)),
        sharing: if config.is_exclusive(&row.request) { Sharing::Exclusive } else { Sharing::Shared },
        memory: memory.or(NodeNeeds::default().memory),
        seconds: row.request.seconds().map(NodeNeeds::count),
        ..NodeNeeds::default()
    }
}

fn both(first: Option<Placement>, second: Placement) -> Placement {
    let Some(mut first) = first else { return second };
    first.partitions.retain(|queue| second.partitions.contains(queue));
    first.features = Some(Features::All(first.features.into_iter().chain(second.features).collect()));
    first
}

fn ask(fit: &Fit, resource: &Resource, count: u64, names_a_type: bool) -> GpuRequest {
    let gpu_type = match Vec::from_iter(&fit.kinds)[..] {
        [only] => Some(only.gpu_type.clone()),
        [] if resource.mig.is_some() => Some(resource.name.clone()),
        [] if names_a_type => Some(GpuKind::UNKNOWN.into()),
        _ => None,
    };
    let is_whole = resource.mig.is_none() && fit.kinds.iter().all(|kind| kind.mig.is_none());
    GpuRequest { gpu_type, size: if is_whole { DeviceSize::WholeGpu } else { DeviceSize::Any }, count }
}

/// The fewest slots and hosts that any of the matching environments would start the job with.
fn least_size(config: &GridEngineConfig, pattern: Option<&Pattern>, slots: u64) -> (u64, u64, Environment) {
    let matching = (config.environments.iter())
        .filter(|(name, _)| pattern.is_some_and(|pattern| pattern.matches(name)))
        .map(|(name, environment)| {
            (environment.rule.map_or((slots, 1), |rule| rule.least(slots)), name, *environment)
        });
    let least = matching.min_by_key(|&(size, name, _)| (size, name));
    least.map_or((slots, 1, Environment::default()), |((slots, hosts), _, environment)| {
        (slots, hosts, environment)
    })
}
