//! Turns the ledger's nodes into `NodeView`s, one at a time.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::sync::Arc;

use serde::{Serialize, Serializer};

use super::{Availability, Count, Ending, HeldView, Item, NodeView, PreemptibleView, Unit};
use crate::ledger::{Endings, Held, Matcher, NodeStates, Offer, Supply, endings};
use crate::metrics::Figures;
use crate::model::{Condition, Name, Node, Privacy, ShareKind, State};
use crate::scheduler::Terms;

pub struct Nodes<'a> {
    pub(super) nodes: &'a [Node],
    pub(super) supply: &'a Supply,
    offers: &'a [Arc<Offer>],
    pub(super) terms: Terms,
    pub(super) withheld: &'a Privacy,
    only_visible: bool,
    endings: Endings,
}

impl<'a> Nodes<'a> {
    /// `None` while the nodes are not known.
    pub(super) fn new(figures: &'a Figures) -> Option<Self> {
        let Matcher { inventory, supply, offers, queue, selector, .. } = figures.ledger.matcher.as_ref()?;
        Some(Self {
            nodes: &inventory.nodes,
            supply,
            offers,
            terms: Terms::of(figures.scheduler),
            withheld: &figures.withheld,
            only_visible: false,
            endings: endings(&queue.running, &inventory.nodes, &selector.lookup),
        })
    }

    /// Leaves out hidden partitions, and the nodes that are only in those.
    pub(super) fn only_visible(self) -> Self {
        Self { only_visible: true, ..self }
    }

    pub(super) fn has_hidden_partitions(&self) -> bool {
        self.supply.partitions.iter().any(|partition| partition.hidden)
    }

    fn is_listed(&self, partition: &str) -> bool {
        !(self.only_visible && self.supply.partitions.get(partition).hidden)
    }

    fn is_hidden(&self, node: &Node) -> bool {
        let is_hidden = |name: &Name| self.supply.partitions.get(name).hidden;
        node.partitions.as_ref().is_some_and(|names| !names.is_empty() && names.iter().all(is_hidden))
    }

    /// A node's states, judged by the listed partition that can use most of its GPUs.
    pub(super) fn states(&self, position: usize) -> Cow<'a, NodeStates> {
        let (node, of_all) = (&self.nodes[position], Cow::Borrowed(&*self.supply.nodes[position]));
        let names = || node.partitions.iter().flatten();
        if names().all(|name| self.is_listed(name)) {
            return of_all;
        }
        let listed =
            names().filter(|name| self.is_listed(name)).map(|name| self.supply.through(name, position, node));
        let stranded =
            |states: &NodeStates| states.devices.iter().map(|counts| counts[State::Stranded]).sum::<u64>();
        listed
            .max_by_key(|states| (!states.unavailable, Reverse(stranded(states))))
            .map_or(of_all, Cow::Owned)
    }

    /// The nodes that have GPUs, in the scheduler's order.
    pub fn iter(&self) -> impl Iterator<Item = NodeView> {
        self.with_positions().map(|(_, node)| node)
    }

    pub(super) fn with_positions(&self) -> impl Iterator<Item = (usize, NodeView)> {
        let listed = (self.nodes.iter().enumerate())
            .filter(|(_, node)| !node.devices.is_empty() || !node.uncut.is_empty())
            .filter(|(_, node)| !(self.only_visible && self.is_hidden(node)));
        listed.map(|(position, node)| {
            let (states, mut partitions) = (self.states(position), node.partitions.clone());
            partitions.iter_mut().for_each(|names| names.retain(|name| self.is_listed(name)));
            let view = NodeView {
                name: node.name.clone(),
                partitions,
                hidden: self.is_hidden(node),
                unavailable: states.unavailable.then(|| self.why_unavailable(position)),
                offer: Offer::clone(&self.offers[position]),
                types: availabilities(node, &states),
                preemptible: self.preemptible(position),
                endings: self.endings(position),
            };
            (position, view.withhold(self.withheld))
        })
    }

    /// What the jobs of one partition find on a node.
    pub(super) fn through(&self, partition: &str, position: usize) -> Vec<Availability> {
        let node = &self.nodes[position];
        availabilities(node, &self.supply.through(partition, position, node))
    }

    fn why_unavailable(&self, position: usize) -> String {
        let node = &self.nodes[position];
        let reason = node.short_reason();
        match node.condition {
            Condition::Unavailable if reason.is_empty() => node.scheduler_state.to_string(),
            Condition::Unavailable => format!("{}: {reason}", node.scheduler_state),
            _ if self.supply.nodes[position].maintenance => "in maintenance".to_owned(),
            _ => format!("in no {} that is up", self.terms.partition),
        }
    }

    fn preemptible(&self, position: usize) -> Vec<PreemptibleView> {
        let all = self.supply.preemptible.iter().filter_map(|preemptible| preemptible.by_node.get(&position));
        all.flatten().map(|(&tier, held)| PreemptibleView { tier, held: self.held(position, held) }).collect()
    }

    fn endings(&self, position: usize) -> Vec<Ending> {
        let all = self.endings.get(&position).into_iter().flatten();
        all.map(|(&time, held)| Ending { time, held: self.held(position, held) }).collect()
    }

    fn held(&self, position: usize, held: &Held) -> HeldView {
        let counts = self.nodes[position].devices.iter().zip(&held.devices);
        let types = counts.map(|(devices, &count)| Count { item: Item::device(&devices.kind), count });
        HeldView { cpus: held.cpus, memory_mib: held.memory_mib, types: types.collect() }
    }
}

impl Serialize for Nodes<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

pub(super) fn availabilities(node: &Node, states: &NodeStates) -> Vec<Availability> {
    let part = |gpu_type: &Name, unit| Item { gpu_type: gpu_type.clone(), mig_profile: None, unit };
    let devices = (node.devices.iter().zip(&states.devices))
        .map(|(devices, &counts)| Availability::new(Item::device(&devices.kind), counts));
    let uncut = (node.uncut.iter().zip(&states.uncut))
        .map(|(uncut, &counts)| Availability::new(part(&uncut.gpu_type, Unit::MigSlice), counts));
    let shares = node.shares.iter().zip(&states.shares).filter_map(|(shares, counts)| {
        let unit = match shares.kind {
            ShareKind::Shard => Unit::Shard,
            ShareKind::Mps => Unit::Mps,
        };
        Some(Availability::new(part(&shares.gpu_type, unit), (*counts)?))
    });
    devices.chain(uncut).chain(shares).collect()
}
