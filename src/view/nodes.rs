//! The ledger's nodes as people see them, made one at a time.

use foldhash::HashMap;
use jiff::Timestamp;
use serde::{Serialize, Serializer};

use super::wording::Terms;
use super::{Availability, Count, Item, NodeView, PreemptibleView, Unit};
use crate::ledger::{self, Ledger, NodeStates, Supply};
use crate::model::{Condition, Deadline, Name, Node, Queue, ShareKind};

const MAX_REASON_CHARS: usize = 200;

pub struct Nodes<'a> {
    pub(super) nodes: &'a [Node],
    pub(super) supply: &'a Supply,
    queue: Option<&'a Queue>,
    deadlines: HashMap<&'a str, Deadline>,
    pub(super) terms: Terms,
}

impl<'a> Nodes<'a> {
    /// `None` while the nodes are not known.
    pub(super) fn new(ledger: &'a Ledger, now: Timestamp, terms: Terms) -> Option<Self> {
        let reservations = ledger.snapshot.reservations.as_deref().map_or(&[][..], Vec::as_slice);
        Some(Self {
            nodes: &ledger.snapshot.inventory.as_ref()?.nodes,
            supply: ledger.supply.as_ref()?,
            queue: ledger.snapshot.queue.as_deref(),
            deadlines: ledger::deadlines(reservations, now),
            terms,
        })
    }

    /// Those that have GPUs, in the scheduler's order.
    pub fn iter(&self) -> impl Iterator<Item = NodeView> {
        self.with_positions().map(|(_, node)| node)
    }

    pub(super) fn with_positions(&self) -> impl Iterator<Item = (usize, NodeView)> {
        let with_gpus = (self.nodes.iter().zip(&self.supply.nodes).enumerate())
            .filter(|(_, (node, _))| !node.devices.is_empty() || !node.uncut.is_empty());
        with_gpus.map(|(position, (node, states))| {
            let view = NodeView {
                name: node.name.clone(),
                partitions: node.partitions.clone(),
                unavailable: states.unavailable.then(|| self.why_unavailable(position)),
                room: self.supply.room(position, node),
                free_until: self.deadlines.get(node.name.as_str()).copied(),
                planned_from: self.queue.and_then(|queue| queue.plans.get(&node.name).copied()),
                types: availabilities(node, states),
                preemptible: self.preemptible(position),
            };
            (position, view)
        })
    }

    /// What the jobs of one partition find on a node.
    pub(super) fn through(&self, partition: &str, position: usize) -> Vec<Availability> {
        let node = &self.nodes[position];
        availabilities(node, &self.supply.through(partition, position, node))
    }

    fn why_unavailable(&self, position: usize) -> String {
        let node = &self.nodes[position];
        let reason: String = node.scheduler_reason.chars().take(MAX_REASON_CHARS).collect();
        match node.condition {
            Condition::Unavailable if reason.is_empty() => node.scheduler_state.to_string(),
            Condition::Unavailable => format!("{}: {reason}", node.scheduler_state),
            _ if self.supply.nodes[position].maintenance => "in maintenance".to_owned(),
            _ => format!("in no {} that is up", self.terms.partition),
        }
    }

    fn preemptible(&self, position: usize) -> Vec<PreemptibleView> {
        let all = self.supply.preemptible.iter().filter_map(|preemptible| preemptible.by_node.get(&position));
        let views = all.flatten().map(|held| {
            let counts = self.nodes[position].devices.iter().zip(&held.devices);
            let types = counts.map(|(devices, &count)| Count { item: Item::device(&devices.kind), count });
            PreemptibleView {
                tier: held.tier,
                cpus: held.cpus,
                memory_mib: held.memory_mib,
                types: types.collect(),
            }
        });
        views.collect()
    }
}

impl Serialize for Nodes<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

fn availabilities(node: &Node, states: &NodeStates) -> Vec<Availability> {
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
