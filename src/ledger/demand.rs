//! What waiting jobs want, by kind, reason and owner.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;

use super::by_name::Tally;
use super::idle_wanted::{self, Want};
use super::placement::{NodeSet, Places};
use super::{ByName, ByState, Supply, Types, add};
use crate::model::{
    Ask, GpuKind, Inventory, JobSize, MigProfile, Name, Pending, Reason, Request, Reservation, ShareKind,
    Size,
};

#[derive(Debug, Default)]
pub struct Demand {
    pub devices: BTreeMap<(GpuKind, Reason), u64>,
    pub jobs: BTreeMap<Reason, u64>,
    pub shares: BTreeMap<(ShareKind, Reason), u64>,
    pub runnable_users: BTreeMap<GpuKind, u64>,
    pub runnable_by_size: BTreeMap<(GpuKind, JobSize), u64>,
    pub by_partition: ByName<(GpuKind, Reason)>,
    pub by_account: ByName<(GpuKind, Reason)>,
    pub by_user: ByName<(GpuKind, Reason)>,
    /// By partition, when the job that has been runnable longest became eligible.
    pub oldest_runnable: BTreeMap<Name, Timestamp>,
    /// Only `free`, `planned` and `stranded` are ever above 0.
    pub idle_wanted: BTreeMap<GpuKind, ByState>,
}

/// The jobs that make one request for one reason.
#[derive(Default)]
struct JobGroup<'a> {
    tasks: u64,
    oldest: Option<Timestamp>,
    /// Tasks by user and account.
    owners: Vec<(&'a Name, &'a Name, u64)>,
}

impl Demand {
    pub fn new(
        pending: &[Pending],
        inventory: &Inventory,
        types: &Types<'_>,
        reservations: Option<&[Reservation]>,
        supply: &Supply,
    ) -> Self {
        let places = Places::new(&inventory.nodes, types, reservations.unwrap_or_default());
        let known_partitions: HashSet<&Name> = (inventory.partitions.iter().map(|partition| &partition.name))
            .chain(supply.by_partition.keys().map(|(name, _)| name))
            .collect();
        let mut demand = Self::at_zero(inventory, supply);
        let (mut by_partition, mut by_account, mut by_user) =
            (Tally::default(), Tally::default(), Tally::default());
        for (partition, kind) in supply.by_partition.keys() {
            Reason::ALL
                .into_iter()
                .for_each(|reason| by_partition.add((kind.clone(), reason), [(partition, 0)]));
        }
        let mut wants = Vec::with_capacity(pending.len());

        for ((request, reason), job_group) in job_groups(pending) {
            let nodes = places.nodes_for(&request.placement);
            let asks = resolve(request, &nodes, &places);
            if asks.is_empty() && request.shares.is_empty() {
                continue;
            }
            // A scheduler that lists no partitions has checked their names itself.
            let partitions: BTreeSet<&Name> = (request.placement.partitions.iter())
                .filter(|name| known_partitions.is_empty() || known_partitions.contains(name))
                .collect();
            add(&mut demand.jobs, reason, job_group.tasks);
            for &(kind, units) in &request.shares {
                add(&mut demand.shares, (kind, reason), units.saturating_mul(job_group.tasks));
            }
            if let Some(oldest) = job_group.oldest.filter(|_| reason.is_runnable()) {
                for &partition in &partitions {
                    let earliest = demand.oldest_runnable.entry(partition.clone()).or_insert(oldest);
                    *earliest = oldest.min(*earliest);
                }
            }
            let job_size = JobSize::of(asks.iter().map(|(_, ask)| ask.count).fold(0, u64::saturating_add));
            for (kind, ask) in asks {
                let count = ask.count.saturating_mul(job_group.tasks);
                let key = || (kind.clone(), reason);
                let owners = job_group
                    .owners
                    .iter()
                    .map(|&(user, account, tasks)| (user, account, ask.count.saturating_mul(tasks)));
                add(&mut demand.devices, key(), count);
                by_partition.add(key(), partitions.iter().map(|&partition| (partition, count)));
                by_account.add(key(), owners.clone().map(|(_, account, count)| (account, count)));
                by_user.add(key(), owners.map(|(user, _, count)| (user, count)));
                if reason.is_runnable() {
                    add(&mut demand.runnable_by_size, (kind, job_size), count);
                    let choices = places.choices(&ask, &nodes);
                    wants.push(Want { placement: &request.placement, ask: Ask { count, ..ask }, choices });
                }
            }
        }
        demand.by_partition = by_partition.finish();
        demand.by_account = by_account.finish();
        demand.by_user = by_user.finish();
        let runnable: HashSet<_> = (demand.by_user.iter())
            .filter_map(|(user, (kind, reason), _)| reason.is_runnable().then_some((user, kind)))
            .collect();
        runnable.into_iter().for_each(|(_, kind)| add(&mut demand.runnable_users, kind.clone(), 1));
        demand.idle_wanted = idle_wanted::matched(wants, &places, &inventory.nodes, supply);
        demand
    }

    /// Zero is never missing: each kind that the cluster has gets its series.
    fn at_zero(inventory: &Inventory, supply: &Supply) -> Self {
        let mut demand = Self::default();
        for kind in supply.cluster.keys().chain([&GpuKind::whole(GpuKind::ANY)]) {
            demand.devices.extend(Reason::ALL.map(|reason| ((kind.clone(), reason), 0)));
            demand.runnable_by_size.extend(JobSize::ALL.map(|size| ((kind.clone(), size), 0)));
            demand.runnable_users.insert(kind.clone(), 0);
        }
        demand.jobs.extend(Reason::ALL.map(|reason| (reason, 0)));
        let share_kinds: BTreeSet<_> =
            inventory.nodes.iter().flat_map(|node| &node.shares).map(|shares| shares.kind).collect();
        demand
            .shares
            .extend(share_kinds.into_iter().flat_map(|kind| Reason::ALL.map(|reason| ((kind, reason), 0))));
        demand
    }
}

/// In the order of the queue, so that equal input gives equal figures.
fn job_groups(pending: &[Pending]) -> Vec<((&Request, Reason), JobGroup<'_>)> {
    let mut positions = HashMap::with_capacity_and_hasher(pending.len(), Default::default());
    let mut job_groups = Vec::<(_, JobGroup<'_>)>::with_capacity(pending.len());
    for job in pending {
        let key = (&*job.request, job.reason);
        let position = *positions.entry(key).or_insert_with(|| {
            job_groups.push((key, JobGroup { owners: Vec::with_capacity(1), ..JobGroup::default() }));
            job_groups.len() - 1
        });
        let job_group = &mut job_groups[position].1;
        job_group.tasks = job_group.tasks.saturating_add(job.tasks);
        job_group.oldest = job_group.oldest.into_iter().chain(job.eligible).min();
        match job_group.owners.last_mut() {
            Some((user, account, tasks)) if **user == job.user && **account == job.account => {
                *tasks = tasks.saturating_add(job.tasks)
            }
            _ => job_group.owners.push((&job.user, &job.account, job.tasks)),
        }
    }
    job_groups
}

/// What one task counts for, each part with the kind that it is shown under.
fn resolve(request: &Request, nodes: &NodeSet, places: &Places<'_>) -> Vec<(GpuKind, Ask)> {
    let asks: Vec<_> = request
        .gpus
        .iter()
        .filter(|ask| ask.count > 0)
        .map(|ask| (places.kinds_for(ask, nodes), ask))
        .collect();

    if let Some(node_count) = request.whole_nodes.filter(|_| asks.iter().all(|(kinds, _)| !kinds.is_empty()))
    {
        let kinds: Vec<_> = asks.iter().flat_map(|(kinds, _)| kinds).copied().collect();
        if let Some(shape) = places.common_shape(&kinds, nodes) {
            let asked = asks.iter().map(|(_, ask)| ask.count).fold(0, u64::saturating_add);
            let on_a_node = shape.iter().map(|&(_, count)| count).fold(0, u64::saturating_add);
            let node_count = node_count.max(asked.div_ceil(on_a_node.max(1)));
            let every_device = |(kind, count): (&GpuKind, u64)| {
                let size = kind.slices().map_or(Size::WholeGpu, Size::MigSlices);
                (
                    kind.clone(),
                    Ask {
                        gpu_type: Some(kind.gpu_type.clone()),
                        size,
                        count: count.saturating_mul(node_count),
                    },
                )
            };
            return shape.into_iter().map(every_device).collect();
        }
    }
    asks.into_iter().map(|(kinds, ask)| (label(ask, kinds, places), ask.clone())).collect()
}

/// The kind that a request is shown under. Only the inventory's names are used, never the user's.
fn label(ask: &Ask, usable: Vec<&GpuKind>, places: &Places<'_>) -> GpuKind {
    let names_something = ask.gpu_type.is_some() || matches!(ask.size, Size::MigSlices(_));
    let kinds = if usable.is_empty() && names_something { places.kinds_anywhere(ask) } else { usable };
    let all_share = |same: &dyn Fn(&GpuKind, &GpuKind) -> bool| {
        kinds.first().filter(|first| kinds.iter().all(|kind| same(first, kind)))
    };
    let gpu_type = match (all_share(&|a, b| a.gpu_type == b.gpu_type), &ask.gpu_type) {
        (Some(kind), _) => &kind.gpu_type,
        (None, Some(typed)) => places.types.spelling(typed).map_or(GpuKind::UNKNOWN, Name::as_str),
        (None, None) => GpuKind::ANY,
    };
    let mig = match (all_share(&|a, b| a.mig == b.mig), ask.size) {
        (Some(kind), _) => kind.mig.clone(),
        (None, Size::MigSlices(slices)) => MigProfile::of_size(slices),
        (None, _) => None,
    };
    GpuKind { gpu_type: gpu_type.into(), mig }
}
