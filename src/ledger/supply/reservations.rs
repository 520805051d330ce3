//! What reservations take from each node, now or later.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use jiff::Timestamp;

use crate::ledger::arithmetic::add;
use crate::ledger::by_state::ByState;
use crate::ledger::inventory::{InventoryLookup, Partitions};
use crate::model::{
    Condition, Deadline, Extent, GpuKind, Holding, Name, Node, Queue, Reservation, ReservationKind,
    ReservedGpus, Run, State,
};

/// What reservations keep from other jobs on one node.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ReservedOnNode {
    pub maintenance: bool,
    pub whole: bool,
    /// The reserved devices that are idle, in the order of `Node::devices`.
    pub devices: Vec<u64>,
    pub idle_cpus: u64,
}

pub fn is_unavailable(node: &Node, partitions: &Partitions, on_node: &ReservedOnNode) -> bool {
    node.condition == Condition::Unavailable
        || on_node.maintenance
        || partitions.open_on(node).next().is_none()
}

/// The next reservation of each node. A partial reservation counts too, as it may hold the part that a job needs.
pub fn deadlines(reservations: &[Reservation], now: Timestamp) -> HashMap<&str, Deadline> {
    let mut deadlines = HashMap::default();
    let coming = reservations
        .iter()
        .filter(|reservation| !reservation.active && reservation.end.is_none_or(|end| end > now));
    for reservation in coming {
        let Some(time) = reservation.start else { continue };
        let deadline = Deadline { time, kind: reservation.kind };
        for node in &reservation.nodes {
            let earliest = deadlines.entry(node.as_str()).or_insert(deadline);
            *earliest = deadline.min(*earliest);
        }
    }
    deadlines
}

pub fn by_maintenance(
    reservations: &[Reservation],
    nodes: &[Node],
    lookup: &InventoryLookup,
) -> BTreeMap<(Name, GpuKind), u64> {
    let mut totals = BTreeMap::new();
    for reservation in
        reservations.iter().filter(|reservation| reservation.kind == ReservationKind::Maintenance)
    {
        let positions: BTreeSet<_> =
            reservation.nodes.iter().filter_map(|name| lookup.position(name)).collect();
        for devices in positions.into_iter().flat_map(|position| &nodes[position].devices) {
            add(&mut totals, (reservation.name.clone(), devices.kind.clone()), devices.total);
        }
    }
    totals
}

pub struct Reserved {
    /// What is reserved on each node, in the order of the inventory.
    pub by_node: Vec<ReservedOnNode>,
    /// `None` while reservations are unknown.
    pub by_reservation: Option<BTreeMap<(Name, GpuKind), ByState>>,
}

pub fn reserve(
    nodes: &[Node],
    partitions: &Partitions,
    lookup: &InventoryLookup,
    reservations: Option<&[Reservation]>,
    queue: Option<&Queue>,
) -> Reserved {
    let Some(reservations) = reservations else {
        let by_node = nodes.iter().map(|node| ReservedOnNode {
            whole: node.flagged_reserved,
            maintenance: node.flagged_maintenance,
            ..ReservedOnNode::default()
        });
        return Reserved { by_node: by_node.collect(), by_reservation: None };
    };
    let mut jobs: HashMap<&str, Vec<&Run>> = HashMap::default();
    for run in queue.iter().flat_map(|queue| &queue.running) {
        if let Some(reservation) = &run.reservation {
            jobs.entry(reservation).or_default().push(run);
        }
    }
    let mut builder = ReservedBuilder {
        nodes,
        partitions,
        lookup,
        by_node: vec![ReservedOnNode::default(); nodes.len()],
        counts: BTreeMap::new(),
    };
    let mut active: Vec<_> = reservations.iter().filter(|reservation| reservation.active).collect();
    // Maintenance comes first, as it makes the devices of an overlapping reservation unavailable.
    active.sort_by_key(|reservation| reservation.kind);
    for reservation in active {
        let mut positions: Vec<_> =
            reservation.nodes.iter().filter_map(|name| lookup.position(name)).collect();
        positions.sort_unstable();
        positions.dedup();
        match &reservation.extent {
            Extent::WholeNodes => builder.whole_nodes(reservation, &positions),
            Extent::Part { gpus, cores } => {
                let mut own =
                    OwnUse::of(jobs.get(reservation.name.as_str()).map_or(&[], Vec::as_slice), lookup);
                builder.cores(cores, &own);
                for claim in gpus {
                    builder.gpus(&reservation.name, claim, &positions, &mut own);
                }
            }
        }
    }
    // Leave out partial reservations while the queue is unknown: the devices that their jobs use would seem idle.
    for reservation in
        reservations.iter().filter(|reservation| queue.is_none() && reservation.extent != Extent::WholeNodes)
    {
        builder.counts.retain(|(name, _), _| *name != reservation.name);
    }
    Reserved { by_node: builder.by_node, by_reservation: Some(builder.counts) }
}

/// What a reservation's own jobs use. A job's share of each of its nodes is taken to be even, unless it is known.
#[derive(Default)]
struct OwnUse {
    cpus: HashMap<usize, u64>,
    devices: HashMap<(usize, GpuKind), u64>,
}

impl OwnUse {
    fn of(runs: &[&Run], lookup: &InventoryLookup) -> Self {
        let mut own = Self::default();
        for run in runs {
            let held = lookup.settle(run);
            for (position, share) in lookup.nodes_of(run) {
                let cpus = own.cpus.entry(position).or_default();
                *cpus = cpus.saturating_add(share(run.cpus.unwrap_or(0)));
                let is_here = |holding: &&Holding| lookup.position(&holding.node) == Some(position);
                let known = run.live.holdings.iter().find(is_here).filter(|holding| !holding.in_part);
                for gpus in &held {
                    let here = known.map_or(share(gpus.count), |holding| holding.count.min(gpus.count));
                    let sum = own.devices.entry((position, gpus.kind.clone())).or_default();
                    *sum = sum.saturating_add(here);
                }
            }
        }
        own
    }
}

struct ReservedBuilder<'a> {
    nodes: &'a [Node],
    partitions: &'a Partitions,
    lookup: &'a InventoryLookup,
    by_node: Vec<ReservedOnNode>,
    counts: BTreeMap<(Name, GpuKind), ByState>,
}

impl ReservedBuilder<'_> {
    fn idle_state(&self, position: usize) -> State {
        let unavailable = is_unavailable(&self.nodes[position], self.partitions, &self.by_node[position]);
        if unavailable { State::Unavailable } else { State::Reserved }
    }

    fn count(&mut self, reservation: &Name, kind: &GpuKind, state: State, count: u64) {
        let total = &mut self.counts.entry((reservation.clone(), kind.clone())).or_default()[state];
        *total = total.saturating_add(count);
    }

    fn whole_nodes(&mut self, reservation: &Reservation, positions: &[usize]) {
        for &position in positions {
            self.by_node[position].whole = true;
            self.by_node[position].maintenance |= reservation.kind == ReservationKind::Maintenance;
            for devices in &self.nodes[position].devices {
                let allocated = devices.allocated.min(devices.total);
                let faulty = devices.faulty.min(devices.total - allocated);
                self.count(&reservation.name, &devices.kind, State::Allocated, allocated);
                self.count(&reservation.name, &devices.kind, State::Unavailable, faulty);
                self.count(
                    &reservation.name,
                    &devices.kind,
                    self.idle_state(position),
                    devices.total - allocated - faulty,
                );
            }
        }
    }

    fn cores(&mut self, cores: &[(Name, u64)], own: &OwnUse) {
        for (name, cores) in cores {
            let Some(position) = self.lookup.position(name) else { continue };
            let cpus = cores.saturating_mul(self.nodes[position].cpu_step.max(1));
            let idle = cpus.saturating_sub(own.cpus.get(&position).copied().unwrap_or(0));
            self.by_node[position].idle_cpus = self.by_node[position].idle_cpus.saturating_add(idle);
        }
    }

    /// Reserves the GPUs of one claim.
    /// If their split over nodes is not shown, it is estimated by filling the nodes in order.
    fn gpus(&mut self, reservation: &Name, claim: &ReservedGpus, positions: &[usize], own: &mut OwnUse) {
        let named = claim.node.as_ref().map(|name| Vec::from_iter(self.lookup.position(name)));
        let nodes = self.nodes;
        let pools: Vec<_> = (named.as_deref().unwrap_or(positions).iter())
            .flat_map(|&position| {
                nodes[position]
                    .devices
                    .iter()
                    .enumerate()
                    .map(move |(index, devices)| (position, index, devices))
            })
            .filter(|(.., devices)| {
                claim.gpu_type.as_ref().is_none_or(|name| name.eq_ignore_ascii_case(&devices.kind.gpu_type))
            })
            .collect();

        let mut left = claim.count.saturating_sub(claim.faulty);
        if let Some((.., devices)) = pools.first().filter(|_| claim.faulty > 0) {
            self.count(reservation, &devices.kind, State::Unavailable, claim.faulty);
        }
        for &(position, _, devices) in &pools {
            if let Some(used) = own.devices.get_mut(&(position, devices.kind.clone())) {
                let taken = left.min(*used);
                (left, *used) = (left - taken, *used - taken);
                self.count(reservation, &devices.kind, State::Allocated, taken);
            }
        }
        for &(position, index, devices) in &pools {
            let held = &mut self.by_node[position].devices;
            held.resize(nodes[position].devices.len(), 0);
            let idle = devices.total.saturating_sub(devices.allocated).saturating_sub(devices.faulty);
            let taken = left.min(idle - held[index]);
            (left, held[index]) = (left - taken, held[index] + taken);
            if taken > 0 {
                self.count(reservation, &devices.kind, self.idle_state(position), taken);
            }
        }
    }
}
