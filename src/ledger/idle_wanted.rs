//! Matches idle devices with runnable demand. Each device and each requested GPU is matched once.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use fixedbitset::Block;
use foldhash::HashMap;

use super::node_states::take;
use super::placement::{NodeSet, Places, fits};
use super::{ByState, Supply};
use crate::model::{Ask, Devices, GpuKind, Node, Placement, State};

/// Devices kept for a waiting job are matched first, so that ordinary backfill raises no alarm.
const ORDER: [State; 3] = [State::Planned, State::Free, State::Stranded];

pub struct Want<'a> {
    pub placement: &'a Placement,
    pub ask: Ask,
    /// The fewer, the earlier it is matched.
    pub choices: usize,
}

/// The idle devices of one kind, in one state.
struct Pool<'a> {
    kind: &'a GpuKind,
    state: State,
    /// Those that have devices left to match, and how many each has.
    nodes: NodeSet,
    left: HashMap<usize, u64>,
    matched: u64,
}

/// The words of a set that have nodes in them, by index. A narrow request has few, however large the cluster.
fn words(nodes: &NodeSet) -> Vec<(usize, Block)> {
    nodes.as_slice().iter().copied().enumerate().filter(|&(_, word)| word != 0).collect()
}

impl Pool<'_> {
    /// Takes from `wanted` what it can match on the `usable` nodes.
    fn serve(&mut self, wanted: &mut u64, usable: &[(usize, Block)]) {
        let words = self.nodes.as_mut_slice();
        for &(index, usable) in usable {
            while words[index] & usable != 0 {
                let bit = (words[index] & usable).trailing_zeros();
                let position = index * Block::BITS as usize + bit as usize;
                let left = self.left.entry(position).or_default();
                let taken = take(wanted, *left);
                *left -= taken;
                self.matched = self.matched.saturating_add(taken);
                if *left > 0 {
                    return;
                }
                self.left.remove(&position);
                words[index] &= !(1 << bit);
            }
        }
    }
}

pub fn matched(
    mut wants: Vec<Want<'_>>,
    places: &Places<'_>,
    nodes: &[Node],
    supply: &Supply,
) -> BTreeMap<GpuKind, ByState> {
    let mut pools = pools(nodes, supply);
    wants.sort_by_key(|want| want.choices);
    for want in wants.iter().filter(|want| want.choices > 0) {
        // It is made again, as keeping a set for each request takes too much memory.
        let usable = LazyCell::new(|| words(&places.nodes_for(want.placement)));
        let mut wanted = want.ask.count;
        for pool in pools.iter_mut().filter(|pool| !pool.left.is_empty() && fits(&want.ask, pool.kind)) {
            pool.serve(&mut wanted, &usable);
            if wanted == 0 {
                break;
            }
        }
    }
    let mut matched: BTreeMap<_, _> =
        supply.cluster.keys().map(|kind| (kind.clone(), ByState::default())).collect();
    for pool in pools {
        matched.entry(pool.kind.clone()).or_default()[pool.state] = pool.matched;
    }
    matched
}

/// In the order in which they are matched.
fn pools<'a>(nodes: &'a [Node], supply: &Supply) -> Vec<Pool<'a>> {
    let mut pools = BTreeMap::new();
    for (position, (node, states)) in nodes.iter().zip(&supply.nodes).enumerate() {
        for (Devices { kind, .. }, counts) in node.devices.iter().zip(&states.devices) {
            for (rank, state) in ORDER.into_iter().enumerate().filter(|&(_, state)| counts[state] > 0) {
                let pool = pools.entry((rank, kind)).or_insert_with(|| Pool {
                    kind,
                    state,
                    nodes: NodeSet::with_capacity(nodes.len()),
                    left: HashMap::default(),
                    matched: 0,
                });
                pool.nodes.insert(position);
                pool.left.insert(position, counts[state]);
            }
        }
    }
    pools.into_values().collect()
}
