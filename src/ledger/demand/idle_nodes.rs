//! The nodes that have idle devices of some kinds, and how near the waiting jobs come to starting on each.

use foldhash::HashMap;

use crate::ledger::fit::Offer;
use crate::ledger::inventory::{NodeSet, SparseNodeSet};
use crate::model::Cause;

pub struct IdleNodes {
    nodes: NodeSet,
    /// Each distinct offer once, as a large cluster has many nodes in the same state.
    offers: Vec<Offer>,
    /// By a node's position, the index of its offer.
    offer_of: Vec<usize>,
    /// By a node's position. `None` while no job wants the node.
    pub nearest: Vec<Option<Cause>>,
}

impl IdleNodes {
    pub fn new(nodes: NodeSet, offer: impl Fn(usize) -> Offer) -> Self {
        let (mut offers, mut offer_of, mut known) = (Vec::new(), vec![0; nodes.len()], HashMap::default());
        for position in nodes.ones() {
            offer_of[position] = *known.entry(offer(position)).or_insert_with_key(|offer| {
                offers.push(offer.clone());
                offers.len() - 1
            });
        }
        Self { nearest: vec![None; nodes.len()], nodes, offers, offer_of }
    }

    /// Adds jobs that differ only in the nodes that they may use. Each needs `node_count` of them.
    pub fn add_jobs(
        &mut self,
        usable_nodes: impl Iterator<Item = NodeSet>,
        node_count: usize,
        fit: impl Fn(&Offer) -> Cause,
    ) {
        let none = || NodeSet::with_capacity(self.nodes.len());
        let (mut known, mut asked) = (vec![None; self.offers.len()], none());
        let mut cause_on = |position: usize| {
            let index = self.offer_of[position];
            *known[index].get_or_insert_with(|| fit(&self.offers[index]))
        };
        // From `Fragmented` on: the nodes that get that far, and those that are wanted by a job that does.
        // A job on one node gets as far as that node does.
        let causes = Cause::ALL[Cause::Fragmented as usize..].iter().filter(|_| node_count > 1);
        let mut levels: Vec<_> = causes.map(|&cause| (cause, none(), none())).collect();

        for mut usable in usable_nodes {
            usable.intersect_with(&self.nodes);
            let usable = SparseNodeSet::from(&usable);
            if !levels.is_empty() {
                for position in usable.difference(&asked) {
                    let cause = cause_on(position);
                    let reached = levels.iter_mut().take_while(|level| level.0 <= cause);
                    reached.for_each(|level| level.1.insert(position));
                }
                let has_enough = |reached: &NodeSet| usable.count_in(reached) >= node_count;
                let further = levels[1..].iter().take_while(|(_, reached, _)| has_enough(reached)).count();
                usable.add_to(&mut levels[further].2);
            }
            usable.add_to(&mut asked);
        }
        for position in asked.ones() {
            let on_node = cause_on(position);
            if Some(on_node) > self.nearest[position] {
                let across = levels.iter().rfind(|(.., wanted)| wanted.contains(position));
                let cause = across.map_or(on_node, |level| level.0.min(on_node));
                self.nearest[position] = self.nearest[position].max(Some(cause));
            }
        }
    }
}
