//! What keeps a job off each of many nodes, and from that, what keeps it from starting.

use std::collections::BTreeMap;

use super::candidate::WaitCause;
use super::matcher::{JobRoute, Matcher};
use crate::ledger::by_state::ByState;
use crate::ledger::inventory::{NodeBits, NodeSet};
use crate::model::Cause;

/// Nodes grouped by their `WaitCause` for one job, and by the first thing that they lack for that job.
#[derive(Clone, Default)]
pub struct NodeCauses(BTreeMap<(WaitCause, Cause), NodeBits>);

impl NodeCauses {
    pub fn add(&mut self, matcher: &Matcher, causes: (WaitCause, Cause), nodes: &NodeSet) {
        nodes.add_to(self.0.entry(causes).or_insert_with(|| matcher.no_node()));
    }

    /// Judges anew the job's `Matcher::own_nodes`.
    pub fn with_own_nodes(mut self, matcher: &Matcher, route: &JobRoute<'_>) -> Self {
        for position in matcher.own_nodes(route.job) {
            if let Some(nodes) = self.0.values_mut().find(|nodes| nodes.contains(position)) {
                nodes.remove(position);
                self.add(
                    matcher,
                    route.judge(&matcher.candidate(route.job, position)),
                    &NodeSet::from_iter([position]),
                );
            }
        }
        self
    }

    /// The groups of nodes, beginning with those that are nearest to starting the job.
    pub fn iter(&self) -> impl Iterator<Item = (WaitCause, Cause, &NodeBits)> {
        self.0.iter().rev().map(|(&(cause, lack), nodes)| (cause, lack, nodes))
    }

    /// What keeps the job from starting: the cause of the worst node among the best `usable` ones that it needs.
    pub fn job_cause(&self, matcher: &Matcher, route: &JobRoute<'_>, usable: &NodeSet) -> WaitCause {
        let nodes_from = |least: WaitCause| {
            let sets = self.iter().take_while(move |&(cause, ..)| cause >= least);
            sets.flat_map(|(cause, _, nodes)| usable.among(nodes).map(move |position| (cause, position)))
        };
        let request = &route.job.request;
        // The cause of the last node that the job needs, if the nodes at `least` or better have enough GPUs together.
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
            if route.is_put_off { cause.min(WaitCause::UNKNOWN) } else { cause }
        } else if last_needed(WaitCause::Gpus, ByState::total).is_some() {
            nodes_from(WaitCause::Gpus).next().map_or(WaitCause::Gpus, |(nearest, _)| nearest.min(fragmented))
        } else if last_needed(WaitCause::Unavailable, ByState::total).is_some() {
            WaitCause::Unavailable
        } else {
            WaitCause::Impossible
        }
    }
}
