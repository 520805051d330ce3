//! Matches idle devices with runnable demand. Each device and each requested GPU is matched once.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::node_states::take;
use super::placement::{NodeSet, Places};
use super::{ByState, Supply};
use crate::model::{Ask, GpuKind, Node, Placement, State};

/// Devices kept for a waiting job are matched first, so that ordinary backfill raises no alarm.
const ORDER: [State; 3] = [State::Planned, State::Free, State::Stranded];

pub struct Want<'a> {
    pub placement: &'a Placement,
    pub ask: Ask,
}

/// The devices of one kind, in one state, that are not matched yet.
struct Idle {
    nodes: NodeSet,
    left: HashMap<usize, u64>,
}

pub fn matched(
    wants: Vec<Want<'_>>,
    places: &Places<'_>,
    nodes: &[Node],
    supply: &Supply,
) -> BTreeMap<GpuKind, ByState> {
    let mut idle = idle_devices(nodes, supply);
    let mut matched: BTreeMap<_, _> =
        supply.cluster.keys().map(|kind| (kind.clone(), ByState::default())).collect();

    // A set of nodes is made again when it is needed, as keeping one for each request takes too much memory.
    let mut wants: Vec<_> = merged(wants)
        .into_iter()
        .map(|want| (places.kinds_for(&want.ask, &places.nodes_for(want.placement)), want))
        .collect();
    wants.sort_by_cached_key(|(kinds, _)| kinds.iter().map(|(_, nodes)| nodes).sum::<usize>());

    for (kinds, want) in wants {
        let usable = places.nodes_for(want.placement);
        let mut wanted = want.ask.count;
        for (state, &(kind, _)) in
            ORDER.into_iter().flat_map(|state| kinds.iter().map(move |kind| (state, kind)))
        {
            let Some(pool) = idle.get_mut(&(kind, state)).filter(|pool| wanted > 0 && !pool.left.is_empty())
            else {
                continue;
            };
            let before = wanted;
            for position in (&pool.nodes & &usable).ones() {
                let left = pool.left.entry(position).or_default();
                wanted -= take(left, wanted);
                if *left > 0 {
                    break;
                }
                pool.left.remove(&position);
                pool.nodes.remove(position);
            }
            matched.entry(kind.clone()).or_default()[state] += before - wanted;
        }
    }
    matched
}

fn merged(wants: Vec<Want<'_>>) -> Vec<Want<'_>> {
    let mut positions = HashMap::default();
    let mut merged = Vec::<Want<'_>>::new();
    for want in wants {
        let next = merged.len();
        let position =
            *positions.entry((want.placement, want.ask.gpu_type.clone(), want.ask.size)).or_insert(next);
        match merged.get_mut(position) {
            Some(earlier) => earlier.ask.count = earlier.ask.count.saturating_add(want.ask.count),
            None => merged.push(want),
        }
    }
    merged
}

fn idle_devices<'a>(nodes: &'a [Node], supply: &Supply) -> HashMap<(&'a GpuKind, State), Idle> {
    let mut idle = HashMap::default();
    for (position, (node, states)) in nodes.iter().zip(&supply.nodes).enumerate() {
        for (devices, counts) in node.devices.iter().zip(&states.devices) {
            for state in ORDER.into_iter().filter(|&state| counts[state] > 0) {
                let pool = idle.entry((&devices.kind, state)).or_insert_with(|| Idle {
                    nodes: NodeSet::with_capacity(nodes.len()),
                    left: HashMap::default(),
                });
                pool.nodes.insert(position);
                pool.left.insert(position, counts[state]);
            }
        }
    }
    idle
}
