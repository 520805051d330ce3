//! Matches idle devices with runnable demand. Each device and each requested GPU is matched once.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use foldhash::HashMap;

use super::causes::Causes;
use super::runnable::Closed;
use crate::ledger::arithmetic::{add, take};
use crate::ledger::by_state::ByState;
use crate::ledger::inventory::{NodeSet, Places, SparseNodeSet, fits};
use crate::ledger::supply::Supply;
use crate::model::{Ask, Cause, Devices, GpuKind, Node, Request, State};

/// Devices kept for a waiting job are matched first, so that ordinary backfill raises no alarm.
const ORDER: [State; 3] = [State::Planned, State::Free, State::Stranded];

pub struct Want<'a> {
    pub request: &'a Request,
    pub closed: Closed,
    pub ask: Ask,
    /// The fewer, the earlier it is matched.
    pub choices: usize,
}

/// The same devices, split in two ways.
#[derive(Debug, Default)]
pub struct IdleWanted {
    pub by_state: BTreeMap<GpuKind, ByState>,
    pub by_cause: BTreeMap<(GpuKind, Cause), u64>,
}

/// The idle devices of one kind, in one state.
struct Pool<'a> {
    kind: &'a GpuKind,
    state: State,
    /// The nodes that have devices left to match: those on which some job fits, and then the others.
    nodes: [NodeSet; 2],
    left: HashMap<usize, (u64, Cause)>,
    matched: [u64; Cause::ALL.len()],
}

impl Pool<'_> {
    /// Takes from `wanted` what it can match on the `usable` nodes.
    fn serve(&mut self, wanted: &mut u64, usable: &SparseNodeSet) {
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
    pub fn new(
        mut wants: Vec<Want<'_>>,
        causes: &Causes,
        places: &Places<'_>,
        nodes: &[Node],
        supply: &Supply,
    ) -> Self {
        let mut pools = pools(nodes, supply, causes);
        wants.sort_by_key(|want| want.choices);
        for want in wants.iter().filter(|want| want.choices > 0) {
            // It is made again, as keeping a set for each request takes too much memory.
            let placement = &want.request.placement;
            let usable = LazyCell::new(|| {
                SparseNodeSet::from(
                    &places.nodes_through(want.closed.others(&placement.partitions), placement),
                )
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

/// In the order in which they are matched.
fn pools<'a>(nodes: &'a [Node], supply: &Supply, causes: &Causes) -> Vec<Pool<'a>> {
    let mut pools = BTreeMap::new();
    for (position, (node, states)) in nodes.iter().zip(&supply.nodes).enumerate() {
        for (index, (Devices { kind, .. }, counts)) in node.devices.iter().zip(&states.devices).enumerate() {
            // It has none if no job wants it.
            let Some(&cause) = causes.get(&(position, index)) else { continue };
            for (rank, state) in ORDER.into_iter().enumerate().filter(|&(_, state)| counts[state] > 0) {
                let pool = pools.entry((rank, kind)).or_insert_with(|| Pool {
                    kind,
                    state,
                    nodes: std::array::from_fn(|_| NodeSet::with_capacity(nodes.len())),
                    left: HashMap::default(),
                    matched: Default::default(),
                });
                let cause = if state == State::Planned { cause.min(Cause::Backfill) } else { cause };
                pool.nodes[usize::from(cause != Cause::Fits)].insert(position);
                pool.left.insert(position, (counts[state], cause));
            }
        }
    }
    pools.into_values().collect()
}
