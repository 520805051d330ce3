//! What waiting jobs want, and why they wait.

use std::sync::Arc;

use foldhash::HashMap;

use super::placement::{Fit, Limits};
use super::{Jobs, Nodes};
use crate::model::{
    DeviceSize, Features, GpuKind, GpuRequest, Name, NodeNeeds, Pending, PendingDetail, Placement, Reason,
    Request, Reservation, ShareKind, Sharing, TaskIds,
};
use crate::scheduler::Context;
use crate::scheduler::gridengine::answers::job::Job;
use crate::scheduler::gridengine::answers::qstat::Row;
use crate::scheduler::gridengine::config::GridEngineConfig;
use crate::scheduler::gridengine::environment::{Environment, Rule};
use crate::scheduler::gridengine::pattern::Pattern;
use crate::scheduler::gridengine::resource::{Resource, ResourceRequest, whole_and_hundredths};
use crate::scheduler::gridengine::values;

pub fn pending(jobs: &Jobs, nodes: &Nodes, reservations: &[Reservation], context: &Context) -> Vec<Pending> {
    let mut requests = Requests {
        config: &jobs.config,
        nodes,
        fits: HashMap::default(),
        environment_patterns: HashMap::default(),
    };
    let mut known = HashMap::default();
    let mut started = HashMap::<u64, u64>::default();
    jobs.running.iter().for_each(|run| *started.entry(run.id.0).or_default() += 1);
    let is_active = |name: &Name| reservations.iter().any(|known| known.active && known.name == *name);

    let mut found = Vec::<Pending>::new();
    for &Job { number, submit, fields: ref row } in &jobs.pending {
        let Job { submit: submit_in_details, fields: details, .. } = jobs.details.get(number);
        let reservation = details.reservation.clone();
        let request = known.entry((Arc::as_ptr(&row.request), row.slots, reservation.clone()));
        let Some((request, is_reachable)) = request.or_insert_with(|| requests.of(row, reservation)) else {
            continue;
        };
        let reason = match reason_by_state(row) {
            Some(reason) => reason,
            None if details.not_before > Some(jobs.now) => Reason::BeginTime,
            None if details.reservation.as_ref().is_some_and(|name| !is_active(name)) => Reason::Reservation,
            None if !*is_reachable => Reason::Unavailable,
            None => Reason::Resources,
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

fn reason_by_state(row: &Row) -> Option<Reason> {
    if row.state.contains(['E', 'd']) {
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
    nodes: &'a Nodes,
    fits: HashMap<(Limits, Name), Fit>,
    environment_patterns: HashMap<Name, Pattern>,
}

impl Requests<'_> {
    fn fit(&mut self, limits: &Limits, resource: &Resource) -> &Fit {
        let entry = self.fits.entry((limits.clone(), resource.name.clone()));
        entry.or_insert_with(|| self.nodes.offers.fit(limits, &resource.name))
    }

    /// The row's request, and whether a queue that would take it is in service. `None` if it wants no GPU resource.
    fn of(&mut self, row: &Row, reservation: Option<Name>) -> Option<(Arc<Request>, bool)> {
        let (config, limits) = (self.config, self.nodes.offers.limits(&row.request));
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
        let (mut placement, mut is_reachable) = (None, true);
        for wanted in all_wanted.iter().filter(|wanted| wanted.amounts != [0.0; 3]) {
            let (count, hundredths) =
                whole_and_hundredths(wanted.total(slots, hosts, environment.slaves_on_master));
            let fit = self.fit(&limits, &wanted.resource).clone();
            let names_a_type = row.request.requests().any(|(_, name, _)| config.is_type_resource(name));
            request.gpus.extend((count > 0).then(|| ask(&fit, &wanted.resource, count, names_a_type)));
            request.shares.extend((hundredths > 0).then_some((ShareKind::Shard, hundredths)));
            is_reachable &= fit.is_reachable;
            placement = Some(both(placement, fit.placement));
        }
        request.placement = Placement { reservations: Vec::from_iter(reservation), ..placement? };
        request.needs = needs(row, &request, hosts, is_fixed.then(|| slots.div_ceil(hosts.max(1))));
        Some((Arc::new(request), is_reachable))
    }
}

/// What the job needs on each host. `slots` is the number on each, or `None` if the job may spread in any way.
fn needs(row: &Row, request: &Request, hosts: u64, slots: Option<u64>) -> NodeNeeds {
    let asked =
        |wanted: &str| row.request.requests().find(|(_, name, _)| *name == wanted).map(|(.., value)| value);
    let gpus = request.gpus.iter().map(|ask| ask.count).min().filter(|_| slots.is_some());
    // `3600` or `1:00:00`, where an empty part is 0.
    let seconds = asked("h_rt").and_then(|time| {
        time.split(':').try_fold(0.0, |sum, part| {
            Some(sum * 60.0 + if part.is_empty() { 0.0 } else { values::amount(part)? })
        })
    });
    NodeNeeds {
        nodes: NodeNeeds::count(hosts),
        gpus: NodeNeeds::count(gpus.map_or(1, |gpus| gpus / hosts.max(1)).max(1)),
        cpus: NodeNeeds::count(slots.unwrap_or(1)),
        sharing: if row.request.is_exclusive() { Sharing::Exclusive } else { Sharing::Shared },
        seconds: seconds.map(|seconds| seconds as u32),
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
