//! The `Matcher`, which describes each node as a waiting job finds it.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;

use super::candidate::{Candidate, Offer, WaitCause, share_pool};
use crate::ledger::by_state::ByState;
use crate::ledger::inventory::{
    InventoryLookup, NodeBits, NodeSelector, NodeSet, Overrides, Partitions, fits,
};
use crate::ledger::running::LimitUsage;
use crate::ledger::supply::{Supply, deadlines};
use crate::model::{
    Cause, Condition, GpuKind, Inventory, Name, Node, NodeNeeds, Partition, Pending, Plan, Queue, Request,
    Sharing, Snapshot, State, Stranded, shared,
};

#[derive(Debug)]
pub struct Matcher {
    pub inventory: Arc<Inventory>,
    pub supply: Arc<Supply>,
    pub selector: NodeSelector,
    /// The partitions with the scheduler's own defaults, which are what waiting jobs get. No `Overrides` apply.
    pub partitions: Partitions,
    /// Each node's offer, in the order of the inventory. Many are equal.
    pub offers: Vec<Arc<Offer>>,
    pub limit_usage: LimitUsage,
    /// Empty while the queue is not known.
    pub queue: Arc<Queue>,
    /// By node position, the indices of the node's plans in `Queue::plans`, earliest first.
    plans: HashMap<usize, Vec<usize>>,
    /// The positions of the nodes that each user holds exclusively.
    owned: HashMap<Name, Vec<usize>>,
    /// The nodes with devices that are idle, or reserved and so idle to the jobs of their reservation.
    pub(super) has_idle: NodeBits,
    /// For each node, the position of the first node that every job finds the same.
    pub(super) first_alike: Vec<usize>,
    /// The seconds until the start of each reservation and plan.
    pub(super) seconds_to_deadlines: BTreeSet<u32>,
    /// All limits, reservations and records could be read. Otherwise no job is known to fit.
    sees_all: bool,
    /// The addresses of the requests for which the scheduler has put off some job. It would treat the others alike.
    put_off: HashSet<usize>,
}

/// A job in one of the partitions that it may start in.
#[derive(Clone, Copy)]
pub struct JobRoute<'a> {
    pub job: &'a Pending,
    /// `None` for a job that names no partition.
    pub partition_name: Option<&'a Name>,
    pub partition: &'a Partition,
    pub needs: NodeNeeds,
    /// The scheduler does not start such a job now, so it does not fit even where it seems to.
    pub is_put_off: bool,
}

impl JobRoute<'_> {
    /// The job's `WaitCause` on this node, and the first thing that the node lacks for the job. The two differ on a
    /// node that is too small or closed.
    pub(super) fn judge(&self, node: &Candidate) -> (WaitCause, Cause) {
        match node.cause(&self.needs, self.partition) {
            WaitCause::Fit(lack) => (WaitCause::Fit(lack), lack),
            cause => (cause, node.fit(&self.needs, self.partition)),
        }
    }
}

impl Matcher {
    pub fn new(
        snapshot: &Snapshot,
        inventory: &Arc<Inventory>,
        lookup: InventoryLookup,
        supply: &Arc<Supply>,
    ) -> Self {
        let queue = snapshot.queue.clone().unwrap_or_default();
        let mut plans = HashMap::<_, Vec<_>>::default();
        for (index, plan) in queue.plans.iter().enumerate() {
            for position in plan.nodes.iter().filter_map(|name| lookup.position(name)) {
                plans.entry(position).or_default().push(index);
            }
        }
        plans.values_mut().for_each(|on_node| on_node.sort_by_key(|&index| queue.plans[index].start));

        let mut owned = HashMap::<_, Vec<_>>::default();
        for (position, node) in inventory.nodes.iter().enumerate() {
            node.owner.iter().for_each(|user| owned.entry(user.clone()).or_default().push(position));
        }

        let deadlines = deadlines(snapshot.known_reservations(), snapshot.time);
        let offer = |(position, node): (usize, &Node)| {
            let planned_from = plans.get(&position).map(|on_node| queue.plans[on_node[0]].start);
            Offer {
                room: supply.room(position, node),
                blocked: blocked(
                    node,
                    supply.nodes[position].unavailable,
                    supply.is_reserved_whole(position),
                ),
                free_until: deadlines.get(node.name.as_str()).copied(),
                planned_from,
                maybe_planned_from: hidden_plan(node, planned_from.is_some(), &queue),
            }
        };
        let mut has_idle = NodeBits::with_capacity(inventory.nodes.len());
        for (position, node) in supply.nodes.iter().enumerate() {
            has_idle.set(
                position,
                node.devices.iter().any(|states| states.idle() > 0 || states[State::Reserved] > 0),
            );
        }
        let times = (deadlines.values().map(|deadline| deadline.time))
            .chain(queue.plans.iter().map(|plan| plan.start))
            .chain(queue.hidden_plans.values().copied())
            .chain(queue.time);
        let seconds_to = |time: Timestamp| u32::try_from(time.duration_since(queue.time?).as_secs()).ok();
        let put_off = queue
            .pending
            .iter()
            .filter(|job| job.is_put_off && job.reason.is_runnable() && !queue.scheduler_stopped);
        let partitions = Partitions::new(inventory, None, &Overrides::default());
        let limit_usage = (snapshot.limits.as_deref())
            .map(|limits| LimitUsage::new(limits, &queue, inventory, &partitions, &lookup));
        let (offers, mut distinct) = (inventory.nodes.iter().enumerate().map(offer), HashSet::default());
        let offers = Vec::from_iter(offers.map(|offer| shared(&mut distinct, offer)));
        Self {
            first_alike: first_alike(inventory, &lookup, supply, &offers),
            has_idle,
            put_off: put_off.map(|job| Arc::as_ptr(&job.request).addr()).collect(),
            seconds_to_deadlines: times.filter_map(seconds_to).collect(),
            offers,
            selector: NodeSelector::new(inventory, lookup, snapshot),
            partitions,
            limit_usage: limit_usage.unwrap_or_default(),
            sees_all: snapshot.limits.as_ref().is_some_and(|limits| !limits.partial)
                && snapshot.reservations.is_some()
                && !snapshot.partial,
            inventory: Arc::clone(inventory),
            supply: Arc::clone(supply),
            queue,
            plans,
            owned,
        }
    }

    pub fn route<'a>(&'a self, job: &'a Pending, partition_name: Option<&'a Name>) -> JobRoute<'a> {
        let request = &job.request;
        let partition = self.partitions.get(partition_name.map_or("", Name::as_str));
        let mut needs = request.needs_in(partition_name);
        needs.complete =
            self.knows_all_needs(job, partition) && self.limit_usage.doubt(job, partition, &needs).is_none();
        // A job that asks only for shares needs no device to itself.
        if request.gpus.is_empty() {
            needs.gpus = 0;
        }
        let is_put_off = self.put_off.contains(&Arc::as_ptr(request).addr());
        JobRoute { job, partition_name, partition, needs, is_put_off }
    }

    /// Whether nothing but the nodes and the limits could keep the job from starting in the partition.
    pub fn knows_all_needs(&self, job: &Pending, partition: &Partition) -> bool {
        // The scheduler refuses a job that none of its partitions admits, unless a partition changes later.
        let may_be_barred = match partition.access.admits(Some(&job.account), job.qos.as_deref()) {
            Some(false) => true,
            admits => {
                (admits.is_none() || partition.access.other) && job.request.placement.partitions.len() > 1
            }
        };
        job.request.needs_in(Some(&partition.name)).complete
            && self.sees_all
            && !partition.down
            && !may_be_barred
    }

    /// The nodes that the job may use in that partition.
    pub fn nodes_of(&self, route: &JobRoute<'_>) -> NodeSet {
        self.selector.nodes_through(route.partition_name, &route.job.request.placement)
    }

    pub fn no_node(&self) -> NodeBits {
        NodeBits::with_capacity(self.offers.len())
    }

    /// The first plan on a node, unless it is the job's own: the later ones leave room for that.
    pub fn other_plan(&self, job: &Pending, position: usize) -> Option<&Plan> {
        let index = self.plans.get(&position)?.first().filter(|&&index| Some(index) != job.plan)?;
        Some(&self.queue.plans[*index])
    }

    /// The nodes that the job's user holds exclusively.
    pub(super) fn owned_nodes(&self, job: &Pending) -> &[usize] {
        self.owned.get(&job.user).map_or(&[], Vec::as_slice)
    }

    /// The nodes that this job finds otherwise than others with its request: those planned for it, and its user's.
    pub(super) fn own_nodes(&self, job: &Pending) -> impl Iterator<Item = usize> {
        let names = job.plan.into_iter().flat_map(|index| &self.queue.plans[index].nodes);
        names
            .filter_map(|name| self.selector.lookup.position(name))
            .chain(self.owned_nodes(job).iter().copied())
    }

    /// A node as the job finds it. Devices that are planned for this job first count as free.
    pub fn candidate(&self, job: &Pending, position: usize) -> Candidate {
        let mut candidate = self.candidate_for_any(&job.request, position);
        if candidate.offer.planned_from.is_some() && self.other_plan(job, position).is_none() {
            candidate.offer.planned_from = None;
            candidate.devices.set_free(State::Planned);
        }
        // Whether a user's further job may join the others depends on options of theirs that are not all shown.
        if self.inventory.nodes[position].owner.as_ref() == Some(&job.user)
            && job.request.needs.sharing != Sharing::Exclusive
        {
            candidate.offer.room.closed = Some(Stranded::Unknown);
        }
        candidate
    }

    /// A node as any job with this request finds it, unless it is one of the job's `own_nodes`.
    pub(super) fn candidate_for_any(&self, request: &Request, position: usize) -> Candidate {
        let (offer, mut devices) = (&self.offers[position], self.devices(request, position));
        if request.placement.reservations.is_empty() {
            return offer.candidate(devices, self.queue.time);
        }
        // What is reserved on the nodes of the job's reservation is reserved for the job.
        let node = &self.inventory.nodes[position];
        devices.set_free(State::Reserved);
        let mut candidate = offer.candidate(devices, self.queue.time);
        candidate.offer.room.cpus_free = node.cpus_left;
        candidate.offer.blocked = blocked(node, self.supply.nodes[position].unavailable, false);
        candidate
    }

    /// The devices of a node that a request accepts. For shares, each pool counts as a device.
    pub(super) fn devices(&self, request: &Request, position: usize) -> ByState {
        let (node, states) = (&self.inventory.nodes[position], &self.supply.nodes[position]);
        let Some((kind, units)) = request.shares_per_node() else {
            let devices = node.devices.iter().zip(&states.devices);
            return devices
                .filter(|(devices, _)| accepts(request, &devices.kind))
                .map(|(_, &states)| states)
                .sum();
        };
        let pools = node.shares.iter().zip(&states.shares).filter(|(pool, _)| pool.kind == kind);
        // A pool whose use is not known may have room.
        pools
            .map(|(_, states)| {
                states.map_or(ByState::only(State::Free, 1), |states| share_pool(states, units))
            })
            .sum()
    }
}

/// Whether the request accepts this kind. One that asks for no GPU, as an exclusive job may, accepts any.
pub fn accepts(request: &Request, kind: &GpuKind) -> bool {
    request.gpus.is_empty() || request.gpus.iter().any(|ask| fits(ask, kind))
}

/// The key has everything that `Matcher::candidate_for_any` reads.
fn first_alike(
    inventory: &Inventory,
    lookup: &InventoryLookup,
    supply: &Supply,
    offers: &[Arc<Offer>],
) -> Vec<usize> {
    let mut first = HashMap::default();
    let nodes = inventory.nodes.iter().enumerate().map(|(position, node)| {
        let shares = Vec::from_iter(node.shares.iter().map(|shares| shares.kind));
        let own = (shares, node.cpus_left, node.condition == Condition::PoweredDown);
        *first
            .entry((&offers[position], &supply.nodes[position], lookup.shape_of[position], own))
            .or_insert(position)
    });
    nodes.collect()
}

fn blocked(node: &Node, is_unavailable: bool, is_reserved: bool) -> Option<State> {
    let states = [
        (State::Unavailable, is_unavailable),
        (State::Reserved, is_reserved),
        (State::PoweredDown, node.condition == Condition::PoweredDown),
    ];
    states.into_iter().find_map(|(state, is_so)| is_so.then_some(state))
}

/// From when the node may have a plan that the scheduler does not show.
fn hidden_plan(node: &Node, has_plan: bool, queue: &Queue) -> Option<Timestamp> {
    let partitions = || node.partitions.iter().flatten();
    let is_planned = has_plan || node.devices.iter().any(|devices| devices.planned > 0);
    if is_planned && partitions().any(|name| queue.incomplete_plans.contains(name)) {
        return queue.time;
    }
    partitions().filter_map(|name| queue.hidden_plans.get(name)).min().copied()
}
