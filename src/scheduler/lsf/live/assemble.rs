//! Joins hosts and jobs. Only the jobs show which MIG instances are in use, and only the hosts show the GPU models.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::hosts::{Card, Status};
use super::limits::SharedLimit;
use super::mig::{self, Cutting, Layout};
use super::reservations::ListedReservation;
use crate::model::{
    Detail, Device, Devices, Gap, GpuKind, Inventory, MigProfile, Name, Node, Partition, Pending, Queue,
    Request, Run, Snapshot, Touches, Unmodelled,
};
use crate::scheduler::lsf::allocation::hold_devices;

pub struct Hosts {
    pub hosts: BTreeMap<Name, GpuHost>,
    pub layout: Arc<Layout>,
    pub cuts_on_demand: bool,
    pub queues: Queues,
    pub version: Option<Name>,
}

#[derive(Default)]
pub struct Queues {
    pub partitions: Vec<Partition>,
    pub limits: Vec<SharedLimit>,
    pub gaps: Vec<Gap>,
}

pub struct GpuHost {
    pub status: Status,
    pub cards: Arc<BTreeMap<u32, Card>>,
    pub queues: Option<Vec<Name>>,
    /// The host is in a pool from which hosts or slots are kept for service classes.
    pub is_guaranteed: bool,
}

/// What jobs hold, by host and GPU index: a MIG instance, or `None` for the whole card.
type Claims<'a> = HashMap<(&'a str, u32), Vec<Option<&'a MigProfile>>>;

pub fn snapshot(
    hosts: Option<&Hosts>,
    jobs: Option<&Arc<Queue>>,
    listed_reservations: Option<&[ListedReservation]>,
) -> Snapshot {
    let Some(hosts) = hosts else {
        let reservations =
            listed_reservations.map(|all| all.iter().map(|listed| listed.reservation(|_| None)).collect());
        return Snapshot {
            queue: jobs.cloned(),
            reservations: reservations.map(Arc::new),
            ..Snapshot::default()
        };
    };
    let claims = jobs.map(|jobs| claims(jobs));
    let mut nodes: Vec<Node> = hosts.hosts.values().map(|host| hosts.node(host, claims.as_ref())).collect();
    let size = |name: &str| {
        let node = &nodes[nodes.binary_search_by(|node| node.name.as_str().cmp(name)).ok()?];
        let slots = hosts.hosts.get(name)?.status.slots().unwrap_or(u64::MAX);
        Some((slots, node.devices.iter().map(|devices| devices.total).sum()))
    };
    let reservations =
        listed_reservations.map(|all| all.iter().map(|listed| listed.reservation(size)).collect());

    // LSF takes jobs only for queues that exist, so these names are safe as labels.
    let mut partitions = hosts.queues.partitions.clone();
    let wanted = jobs.iter().flat_map(|jobs| &jobs.pending).flat_map(|job| &job.request.placement.partitions);
    for name in wanted.collect::<BTreeSet<_>>() {
        if !hosts.queues.partitions.iter().any(|partition| partition.name == name) {
            partitions.push(Partition { name: name.clone(), ..Partition::default() });
        }
    }
    for limit in &hosts.queues.limits {
        limit.apply(jobs.map(|jobs| jobs.running.as_slice()), &mut nodes, &mut partitions);
    }
    Snapshot {
        inventory: Some(Arc::new(Inventory { nodes, partitions, scheduler_version: hosts.version.clone() })),
        queue: jobs.cloned(),
        reservations: reservations.map(Arc::new),
        ..Snapshot::default()
    }
}

fn devices_of(run: &Run) -> &[Device] {
    if let Detail::Devices(Some(devices)) = &run.detail { devices } else { &[] }
}

pub fn claims(jobs: &Queue) -> Claims<'_> {
    let mut claims = Claims::new();
    for device in jobs.running.iter().flat_map(devices_of) {
        claims.entry((&device.host, device.gpu_index)).or_default().push(device.mig_profile.as_ref());
    }
    claims
}

impl Hosts {
    /// How a card is divided into instances. `None` for a card that is not in MIG mode.
    fn cutting(&self, host: &str, index: u32) -> Option<Cutting<'_>> {
        let listed = self.layout.get(host)?.get(&index).filter(|listed| listed.in_mig_mode)?;
        Some(match &listed.instances {
            _ if self.cuts_on_demand => Cutting::OnDemand,
            Some(instances) => Cutting::Fixed(instances),
            None => Cutting::Unknown,
        })
    }

    fn node(&self, host: &GpuHost, claims: Option<&Claims<'_>>) -> Node {
        let mut node =
            Node { partitions: host.queues.clone(), devices: Vec::with_capacity(1), ..host.status.node() };
        node.unmodelled
            .extend(host.is_guaranteed.then(|| Unmodelled::new("GuaranteedResourcePool", Touches::AllJobs)));
        let mut devices = Vec::new();
        for (index, card) in host.cards.iter() {
            // A host that has stopped reporting may still have jobs, so without the jobs its cards are left out.
            if card.holders.is_none() && claims.is_none() {
                continue;
            }
            let held =
                claims.and_then(|claims| claims.get(&(&node.name, *index))).map_or(&[][..], Vec::as_slice);
            let instances: Vec<_> = held.iter().flatten().copied().collect();
            let cutting = match self.cutting(&node.name, *index) {
                Some(_) if instances.is_empty() && !held.is_empty() => None,
                None if instances.is_empty() => None,
                None if self.cuts_on_demand => Some(Cutting::OnDemand),
                listed => listed.or(Some(Cutting::Unknown)),
            };
            let Some(cutting) = cutting else {
                let holders = card.holders.unwrap_or(held.len() as u64);
                devices.push(Devices {
                    extra_claims: holders.saturating_sub(1),
                    planned: u64::from(holders == 0 && card.reservers > 0),
                    ..Devices::new(GpuKind::whole(&card.model), 1, holders.min(1))
                });
                continue;
            };
            // Without the jobs, leave out all MIG cards. Only idle ones could be shown, and would look like the total.
            if claims.is_none() {
                continue;
            }
            let (cut, uncut) = mig::divide(card, &cutting, &instances);
            devices.extend(cut);
            if let Some(uncut) = uncut {
                match node.uncut.iter_mut().find(|other| other.gpu_type == uncut.gpu_type) {
                    Some(other) => other.slices += uncut.slices,
                    None => node.uncut.push(uncut),
                }
            }
        }
        for mut one in devices {
            one.planned |= u64::from(one.allocated == 0 && host.status.is_full_of_plans());
            let Some(same) = node.devices.iter_mut().find(|other| other.kind == one.kind) else {
                node.devices.push(one);
                continue;
            };
            same.total += one.total;
            same.allocated += one.allocated;
            same.extra_claims += one.extra_claims;
            same.planned += one.planned;
        }
        node
    }

    /// Writes the hosts' GPU models into the jobs. A second call with the same hosts changes nothing.
    pub fn add_models(&self, jobs: &mut Queue) {
        for run in jobs.running.iter_mut().filter(|run| !devices_of(run).is_empty()) {
            let devices = devices_of(run).iter().map(|device| self.named(device)).collect();
            hold_devices(run, devices);
        }
        let cards = self.hosts.values().flat_map(|host| host.cards.values());
        let models: BTreeSet<&Name> = cards.map(|card| &card.model).collect();
        // Jobs that shared a request go on sharing it, as the ledger works on each request once.
        let mut resolved = HashMap::new();
        let names_a_model = |job: &&mut Pending| job.request.gpus.iter().any(|ask| ask.gpu_type.is_some());
        for job in jobs.pending.iter_mut().filter(names_a_model) {
            let request = resolved.entry(Arc::clone(&job.request)).or_insert_with(|| {
                let mut request = Request::clone(&job.request);
                for ask in &mut request.gpus {
                    ask.gpu_type = ask.gpu_type.take().and_then(|typed| full_model(typed, &models));
                }
                Arc::new(request)
            });
            job.request = Arc::clone(request);
        }
    }

    fn named(&self, device: &Device) -> Device {
        let card = self.hosts.get(&device.host).and_then(|host| host.cards.get(&device.gpu_index));
        let fixed = match self.cutting(&device.host, device.gpu_index) {
            Some(Cutting::Fixed(instances)) => instances,
            _ => &[],
        };
        let full_name =
            |size: &MigProfile| fixed.iter().find(|p| mig::same_size(p, size)).unwrap_or(size).clone();
        Device {
            model: card.map(|card| card.model.clone()),
            mig_profile: device.mig_profile.as_ref().map(full_name),
            ..device.clone()
        }
    }
}

/// The model that `gmodel` means, which may be part of a name, as `V100` is. `None`, for any model, if several fit.
fn full_model(typed: Name, models: &BTreeSet<&Name>) -> Option<Name> {
    let part = typed.to_ascii_lowercase();
    let fitting: Vec<_> = models.iter().filter(|model| model.to_ascii_lowercase().contains(&*part)).collect();
    match fitting[..] {
        [only] => Some((*only).clone()),
        [_, _, ..] if !fitting.iter().any(|model| model.eq_ignore_ascii_case(&part)) => None,
        _ => Some(typed),
    }
}
