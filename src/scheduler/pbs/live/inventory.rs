//! Joins the vnodes, jobs and reservations to a snapshot with a node for each host.

use std::sync::Arc;

use foldhash::HashSet;

use super::hosts::{Host, Hosts};
use super::jobs::Jobs;
use super::packing::{Packing, fitting};
use super::reservations::ListedReservation;
use super::vnodes::Vnode;
use crate::model::{
    Condition, Devices, Gap, GapKind, Inventory, Limit, Name, Node, Resource, Run, Snapshot, Touches,
    Unmodelled,
};
use crate::scheduler::pbs::values::{self, Amounts};

/// How a vnode's `assigned` amounts divide.
#[derive(Clone, Copy, Default)]
struct Assigned {
    to_jobs: Amounts,
    /// To reservations, and not in use by their jobs.
    idle: Amounts,
    /// To reservations, and taken to be in use, as the vnode has jobs that are not known.
    uncounted: Amounts,
}

/// `jobs` are those of all users, unless `sees_all_jobs` is false.
pub fn snapshot(
    hosts: Option<&Hosts>,
    jobs: Option<&Jobs>,
    listed: Option<&[ListedReservation]>,
    sees_all_jobs: bool,
) -> Snapshot {
    let all_jobs = jobs.filter(|_| sees_all_jobs);
    let assigned = hosts.map(|hosts| divide(hosts, all_jobs, listed)).unwrap_or_default();
    let reservations = listed.map(|listed| {
        let uncounted = |at: usize| assigned[at].uncounted;
        Arc::new(listed.iter().map(|listed| listed.to_model(hosts, all_jobs, uncounted)).collect())
    });
    let inventory =
        hosts.map(|hosts| inventory(hosts, &assigned, jobs, all_jobs.is_some(), listed.is_some()));
    let mut gaps = Vec::from_iter(jobs.into_iter().flat_map(|jobs| jobs.gaps.clone()));
    gaps.push(Gap {
        gap: GapKind::Limits,
        detail: "sched_config".into(),
        effect: "Hooks, sched_config and the limits of groups and named users are not read, and may hold a job back."
            .to_owned(),
        remedy: None,
    });
    let mut devices = inventory.iter().flat_map(|inventory| &inventory.nodes).flat_map(|node| &node.devices);
    gaps.extend(devices.any(|devices| devices.kind.has_unknown_size()).then(|| Gap {
        gap: GapKind::UntrackedType,
        detail: "mig".into(),
        effect: "By the name of their queue or type, some devices are MIG instances, and their profile is unknown.".to_owned(),
        remedy: Some("Give it with --pbs.mig-queue or --mig-type.".to_owned()),
    }));
    Snapshot {
        inventory: inventory.map(Arc::new),
        queue: jobs.map(|jobs| Arc::clone(&jobs.queue)),
        reservations,
        limits: hosts.map(|hosts| Arc::clone(&hosts.site.limits)),
        gaps,
        partial: !sees_all_jobs,
        ..Snapshot::default()
    }
}

/// PBS assigns all of an active reservation's resources, and does not count those of its jobs again.
fn divide(hosts: &Hosts, jobs: Option<&Jobs>, listed: Option<&[ListedReservation]>) -> Vec<Assigned> {
    let mut reserved = vec![Amounts::default(); hosts.vnodes.len()];
    for (at, amounts) in listed.into_iter().flatten().flat_map(|listed| listed.assigned(hosts)) {
        reserved[at] = reserved[at].plus(amounts);
    }
    let of_vnode = |(vnode, reserved): (&Vnode, Amounts)| {
        let used = jobs
            .map(|jobs| (jobs.held(&vnode.name, |_| true), jobs.held(&vnode.name, values::is_reservation)));
        let (idle, uncounted) = match (used.or((!vnode.has_jobs).then(Default::default)), listed) {
            _ if vnode.reservations.is_empty() => Default::default(),
            (Some((_, own)), Some(_)) => (reserved.minus(own), Amounts::default()),
            (Some((all, _)), None) => (vnode.assigned.minus(all), Amounts::default()),
            (None, _) => (Amounts::default(), reserved),
        };
        Assigned { to_jobs: vnode.assigned.minus(idle), idle, uncounted }
    };
    hosts.vnodes.iter().zip(reserved).map(of_vnode).collect()
}

fn inventory(
    hosts: &Hosts,
    assigned: &[Assigned],
    jobs: Option<&Jobs>,
    sees_all_jobs: bool,
    knows_reservations: bool,
) -> Inventory {
    let planned =
        HashSet::from_iter(jobs.iter().flat_map(|jobs| &jobs.queue.plans).flat_map(|plan| &plan.nodes));
    let nodes = Vec::from_iter(
        hosts
            .hosts
            .iter()
            .map(|host| node(hosts, host, assigned, planned.contains(&host.name), knows_reservations)),
    );
    let devices = nodes.iter().flat_map(|node| &node.devices);
    let idle =
        devices.map(|devices| devices.total.saturating_sub(devices.allocated)).fold(0, u64::saturating_add);
    let running = jobs.filter(|_| sees_all_jobs).map(|jobs| &jobs.queue.running[..]);
    let tight = hosts.site.limits.cluster.iter().filter(|limit| left_of(limit, running) < idle);
    let dedicated = jobs.filter(|jobs| jobs.is_dedicated_time).map(|_| Name::from("dedicated_time"));
    let of_server = Vec::from_iter(
        tight
            .map(|limit| limit.setting.clone())
            .chain(dedicated)
            .map(|name| Unmodelled::new(name, Touches::AllJobs)),
    );
    let with_gpus = HashSet::from_iter(hosts.hosts.iter().flat_map(|host| &host.class.queues));
    let mut partitions =
        Vec::from_iter(hosts.site.queues.values().filter_map(|queue| queue.partition.clone()));
    for partition in &mut partitions {
        partition.unmodelled.extend(of_server.iter().cloned());
        partition.unmodelled.retain(|_| with_gpus.contains(&partition.name));
    }
    Inventory { nodes, partitions, scheduler_version: hosts.site.server.get("pbs_version").map(Name::from) }
}

/// What is left of a limit on all jobs together. Nothing is known to be left while the running jobs are not known.
fn left_of(limit: &Limit, running: Option<&[Run]>) -> u64 {
    let used = |run: &Run| match limit.resource {
        Resource::Gpus => run.devices(),
        Resource::Cpus => run.cpus.unwrap_or(0),
        Resource::MemoryMib => run.memory_mib.unwrap_or(0),
        _ => 1,
    };
    running.map_or(0, |running| running.iter().map(used).fold(limit.value, u64::saturating_sub))
}

/// The host filled with one-GPU jobs of its best queue, if fewer start than the sum of its vnodes has room for.
fn uneven_packing(hosts: &Hosts, host: &Host) -> Option<Packing> {
    let vnodes = hosts.vnodes.get(host.vnodes.clone()).filter(|vnodes| vnodes.len() > 1)?;
    let rooms = Vec::from_iter(vnodes.iter().map(Vnode::room));
    let queues = host.class.queues.iter().filter_map(|name| hosts.site.queues.get(name)?.partition.as_ref());
    let jobs = queues.filter(|queue| !queue.down).map(|queue| Amounts {
        gpus: 1,
        cpus: queue.cpus_per_gpu.unwrap_or(0),
        memory_kib: queue.memory_per_gpu_mib.unwrap_or(0).saturating_mul(1024),
    });
    let by_sum = jobs.clone().map(|job| fitting(rooms.iter().copied().sum(), job)).max()?;
    let best = jobs.map(|job| Packing::new(rooms.clone(), job)).max_by_key(|packing| packing.jobs);
    best.filter(|packing| packing.jobs < by_sum)
}

fn node(
    hosts: &Hosts,
    host: &Host,
    assigned: &[Assigned],
    is_planned: bool,
    knows_reservations: bool,
) -> Node {
    let vnodes = || host.vnodes.clone().map(|at| (&hosts.vnodes[at], &*hosts.roles[at], assigned[at]));
    let with_gpus = || vnodes().filter(|(vnode, ..)| vnode.total.gpus > 0);
    let condition = host.condition;
    let in_service = || with_gpus().filter(|(vnode, ..)| vnode.condition == condition);
    let is_closed = in_service().all(|(vnode, ..)| vnode.closed.is_some());
    let mut node = Node {
        name: host.name.clone(),
        condition,
        partitions: Some(host.class.queues.clone()),
        features: Arc::clone(&host.class.features),
        devices: Vec::with_capacity(1),
        closed: in_service().find_map(|(vnode, ..)| vnode.closed).filter(|_| is_closed),
        flagged_reserved: with_gpus().any(|(vnode, _, assigned)| vnode.is_reserved || assigned.idle.gpus > 0),
        flagged_maintenance: with_gpus().any(|(vnode, ..)| {
            vnode.is_reserved && vnode.reservations.iter().all(|name| name.starts_with('M'))
        }),
        ..Node::default()
    };
    if let Some((vnode, ..)) = in_service().next() {
        (node.scheduler_state, node.scheduler_reason) = (vnode.state.clone(), vnode.comment.clone());
        node.reason_time = vnode.changed.filter(|_| condition == Condition::Unavailable);
    }

    // A chunk may take its CPUs and memory from any of the host's open vnodes.
    let has_open = with_gpus().any(|(vnode, ..)| vnode.is_open());
    let usable =
        vnodes().filter(|(vnode, ..)| if has_open { vnode.is_open() } else { vnode.condition == condition });
    let total: Amounts = vnodes().map(|(vnode, ..)| vnode.total).sum();
    let left: Amounts = usable.map(|(vnode, ..)| vnode.total.minus(vnode.assigned)).sum();
    // The ledger subtracts the idle CPUs of the reservations that it knows.
    let reserved_cpus =
        vnodes().filter(|_| knows_reservations).map(|(.., assigned)| assigned.idle).sum::<Amounts>();
    (node.cpus, node.cpus_left) = (Some(total.cpus), Some(left.plus(reserved_cpus).cpus));
    (node.memory_mib, node.memory_left_mib) = (total.memory_kib > 0 || has_open)
        .then_some((total.memory_kib / 1024, left.memory_kib / 1024))
        .unzip();

    let packing = uneven_packing(hosts, host);
    for (place, (vnode, role, assigned)) in
        vnodes().enumerate().filter(|(_, (vnode, ..))| vnode.total.gpus > 0)
    {
        let index =
            node.devices.iter().position(|devices| devices.kind == role.kind).unwrap_or(node.devices.len());
        node.devices.extend((index == node.devices.len()).then(|| Devices::new(role.kind.clone(), 0, 0)));
        let (devices, idle) = (&mut node.devices[index], vnode.total.minus(vnode.assigned));
        devices.total += vnode.total.gpus;
        devices.allocated += assigned.to_jobs.gpus;
        devices.planned += if is_planned { vnode.total.gpus } else { 0 };
        let of_packing = || packing.as_ref().map(|packing| (packing.unused_gpus[place], packing.cause));
        let closed = vnode.closed.map(|cause| (idle.gpus, cause)).or_else(of_packing);
        if vnode.condition != condition {
            devices.faulty += vnode.total.minus(assigned.to_jobs).gpus;
        } else if let Some((count @ 1.., cause)) = closed.filter(|_| !is_closed && !vnode.is_reserved) {
            devices.closed += count;
            node.partly_closed = node.partly_closed.max(Some(cause));
        }
        let is_in_some_queues = role.queues.len() < host.class.queues.len();
        let own = is_in_some_queues.then(|| Unmodelled::new("vnodes_in_different_queues", Touches::AllJobs));
        node.unmodelled.extend(vnode.traits.unmodelled.iter().cloned().chain(own));
    }
    node.unmodelled.sort_unstable();
    node.unmodelled.dedup();
    node
}
