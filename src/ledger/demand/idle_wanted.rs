//! Matches idle devices with runnable demand. Each device and each requested GPU is matched once.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use foldhash::HashMap;

use super::runnable::ClosedPartitions;
use crate::ledger::arithmetic::{add, take};
use crate::ledger::by_state::ByState;
use crate::ledger::fit::Matcher;
use crate::ledger::inventory::{NodeBits, NodeSet, fits};
use crate::model::{Cause, Devices, GpuKind, GpuRequest, Pending, State};

/// Devices kept for a waiting job are matched first, so that ordinary backfill raises no alarm.
const ORDER: [State; 3] = [State::Planned, State::Free, State::Stranded];

pub struct RunnableDemand<'a> {
    /// At least one job. The jobs differ only in needs that affect their `Cause`, such as memory.
    pub jobs: Rc<[&'a Pending]>,
    pub closed: ClosedPartitions,
    pub ask: GpuRequest,
    /// How many pairs of a node and a kind would satisfy the request. Demand with fewer choices is matched first.
    pub choices: usize,
}

/// The devices that are idle and wanted, counted once by state and once by cause.
#[derive(Debug, Default)]
pub struct IdleWanted {
    pub by_state: BTreeMap<GpuKind, ByState>,
    pub by_cause: BTreeMap<(GpuKind, Cause), u64>,
}

/// The idle devices of one kind, in one state.
struct IdleDevices<'a> {
    kind: &'a GpuKind,
    state: State,
    /// The nodes that have devices left to match: those on which some job fits, and then the others.
    nodes: [NodeBits; 2],
    left: HashMap<usize, (u64, Cause)>,
    matched: [u64; Cause::ALL.len()],
}

impl IdleDevices<'_> {
    /// Matches these devices on the `usable` nodes with `wanted`, and lowers `wanted` by the number matched.
    fn serve(&mut self, wanted: &mut u64, usable: &NodeSet) {
        let mut uses_up = |position| {
            let (left, cause) = self.left.entry(position).or_insert((0, Cause::Unknown));
            let taken = take(wanted, *left);
            *left -= taken;
            self.matched[*cause as usize] = self.matched[*cause as usize].saturating_add(taken);
            *left == 0 && self.left.remove(&position).is_some()
        };
        let [fitting, others] = &mut self.nodes;
        if usable.take_from(fitting, &mut uses_up) {
            usable.take_from(others, uses_up);
        }
    }
}

impl IdleWanted {
    pub fn new(mut wants: Vec<RunnableDemand<'_>>, matcher: &Matcher) -> Self {
        let Matcher { selector, supply, .. } = matcher;
        let mut pools = pools(matcher, &causes(&wants, matcher));
        wants.sort_by_key(|want| want.choices);
        for want in wants.iter().filter(|want| want.choices > 0) {
            let placement = &want.jobs[0].request.placement;
            let usable = LazyCell::new(|| {
                selector.nodes_through(want.closed.others(&placement.partitions), placement)
            });
            let mut wanted = want.ask.count;
            for pool in pools.iter_mut().filter(|pool| !pool.left.is_empty() && fits(&want.ask, pool.kind)) {
                pool.serve(&mut wanted, &usable);
                if wanted == 0 {
                    break;
                }
            }
        }
        let mut all = Self::default();
        for kind in supply.cluster.keys() {
            all.by_state.insert(kind.clone(), ByState::default());
            all.by_cause.extend(Cause::ALL.map(|cause| ((kind.clone(), cause), 0)));
        }
        for pool in pools {
            all.by_state.entry(pool.kind.clone()).or_default()[pool.state] =
                pool.matched.into_iter().fold(0, u64::saturating_add);
            for (cause, count) in Cause::ALL.into_iter().zip(pool.matched) {
                add(&mut all.by_cause, (pool.kind.clone(), cause), count);
            }
        }
        all
    }
}

/// The cause for each kind of device on each node, keyed by node position and index in `Node::devices`.
type Causes = HashMap<(usize, usize), Cause>;

/// The cause for each idle device that some job wants: that of the job which is nearest to starting on it.
fn causes(wants: &[RunnableDemand<'_>], matcher: &Matcher) -> Causes {
    let mut routes = HashMap::<_, Vec<_>>::default();
    for RunnableDemand { jobs, closed, ask, .. } in wants {
        let open = closed.routes(&jobs[0].request.placement.partitions);
        let each = open.flat_map(|name| jobs.iter().map(move |job| matcher.route(job, name)));
        routes.entry(GpuRequest { count: 0, ..ask.clone() }).or_default().extend(each);
    }
    let mut causes = Causes::default();
    for (ask, routes) in routes {
        for (position, cause) in matcher.idle_causes(&routes) {
            let kinds = matcher.inventory.nodes[position].devices.iter().enumerate();
            for (index, _) in kinds.filter(|(_, devices)| fits(&ask, &devices.kind)) {
                let nearest = causes.entry((position, index)).or_insert(cause);
                *nearest = cause.max(*nearest);
            }
        }
    }
    causes
}

/// Groups the idle and wanted devices by state and kind, in the order in which they are matched.
fn pools<'a>(matcher: &'a Matcher, causes: &Causes) -> Vec<IdleDevices<'a>> {
    let (nodes, supply) = (&matcher.inventory.nodes, &matcher.supply);
    let mut pools = BTreeMap::new();
    for (position, (node, states)) in nodes.iter().zip(&supply.nodes).enumerate() {
        for (index, (Devices { kind, .. }, counts)) in node.devices.iter().zip(&states.devices).enumerate() {
            // Devices that no job wants have no cause.
            let Some(&cause) = causes.get(&(position, index)) else { continue };
            for (rank, state) in ORDER.into_iter().enumerate().filter(|&(_, state)| counts[state] > 0) {
                let pool = pools.entry((rank, kind)).or_insert_with(|| IdleDevices {
                    kind,
                    state,
                    nodes: std::array::from_fn(|_| matcher.no_node()),
                    left: HashMap::default(),
                    matched: Default::default(),
                });
                // If the plan's start is not shown, no job is known to end before it.
                let is_kept = state == State::Planned && matcher.offers[position].planned_from.is_none();
                let cause = if is_kept { cause.min(Cause::Backfill) } else { cause };
                pool.nodes[usize::from(cause != Cause::Fits)].insert(position);
                pool.left.insert(position, (counts[state], cause));
            }
        }
    }
    pools.into_values().collect()
}
