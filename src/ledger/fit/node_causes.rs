//! What keeps a job off each of many nodes, and from that, what keeps it from starting.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::candidate::{Candidate, WaitCause};
use super::matcher::{Matcher, Route};
use crate::ledger::by_state::ByState;
use crate::ledger::inventory::{NodeSet, SparseNodeSet};
use crate::model::{Cause, Request};

/// Nodes that a request finds alike, each kind once. A large cluster has many nodes in the same state.
pub struct AlikeNodes(HashMap<Candidate, SparseNodeSet>);

impl AlikeNodes {
    pub fn new(matcher: &Matcher, request: &Request, nodes: &NodeSet) -> Self {
        let mut alike = HashMap::<_, SparseNodeSet>::default();
        for position in nodes.ones() {
            let mut candidate = matcher.candidate_without_plan(request, position);
            // With no idle device, only the node's size bears on the cause.
            if !matcher.has_idle.contains(position) {
                candidate.offer.room = candidate.offer.room.empty();
            }
            alike.entry(candidate).or_default().push(position);
        }
        Self(alike)
    }
}

/// The nodes by their cause for one job, and by the first thing that they lack for it.
pub struct NodeCauses(BTreeMap<(WaitCause, Cause), NodeSet>);

impl NodeCauses {
    pub fn new(matcher: &Matcher, route: &Route<'_>, nodes: &AlikeNodes) -> Self {
        let none = || NodeSet::with_capacity(matcher.offers.len());
        let mut sets = BTreeMap::new();
        for (candidate, positions) in &nodes.0 {
            positions.add_to(sets.entry(route.judge(candidate)).or_insert_with(none));
        }
        for position in matcher.planned_nodes(route.job) {
            if let Some(set) = sets.values_mut().find(|set| set.contains(position)) {
                set.remove(position);
                let own = route.judge(&matcher.candidate(route.job, position));
                sets.entry(own).or_insert_with(none).insert(position);
            }
        }
        Self(sets)
    }

    /// The nearest to starting the job come first.
    pub fn iter(&self) -> impl Iterator<Item = (WaitCause, Cause, &NodeSet)> {
        self.0.iter().rev().map(|(&(cause, lack), nodes)| (cause, lack, nodes))
    }

    /// The job gets as far as the last of the nodes that it needs, of those that are `usable`.
    pub fn job_cause(&self, matcher: &Matcher, route: &Route<'_>, usable: &SparseNodeSet) -> WaitCause {
        let nodes_from = |least: WaitCause| {
            let sets = self.iter().take_while(move |&(cause, ..)| cause >= least);
            sets.flat_map(|(cause, _, nodes)| {
                usable.intersection(nodes).map(move |position| (cause, position))
            })
        };
        let request = &route.job.request;
        // The cause of the last node that the job needs, if the nodes from `least` on have its GPUs between them.
        let last_needed = |least: WaitCause, count: fn(&ByState) -> u64| {
            let (cause, _) = nodes_from(least).nth(route.needs.nodes.saturating_sub(1) as usize)?;
            let mut missing = request.gpu_count();
            let completes = |(_, position)| {
                missing = missing.saturating_sub(count(&matcher.devices(request, position)));
                missing == 0
            };
            nodes_from(least).any(completes).then_some(cause)
        };
        let fragmented = WaitCause::Fit(Cause::Fragmented);
        if let Some(cause) = last_needed(fragmented, ByState::idle) {
            cause
        } else if last_needed(WaitCause::Gpus, ByState::total).is_some() {
            nodes_from(WaitCause::Gpus).next().map_or(WaitCause::Gpus, |(nearest, _)| nearest.min(fragmented))
        } else if last_needed(WaitCause::Unavailable, ByState::total).is_some() {
            WaitCause::Unavailable
        } else {
            WaitCause::Impossible
        }
    }
}
