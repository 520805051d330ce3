//! The ledger's nodes as people see them, made one at a time.

use foldhash::HashMap;
use jiff::Timestamp;
use serde::{Serialize, Serializer};

use super::{Availability, Deadline, Item, NodeView, Unit};
use crate::ledger::{Ledger, NodeStates};
use crate::model::{Condition, Name, Node, Reservation, ShareKind};

const MAX_REASON_CHARS: usize = 200;

pub struct Nodes<'a> {
    nodes: &'a [Node],
    states: &'a [NodeStates],
    deadlines: HashMap<&'a str, Deadline>,
}

impl<'a> Nodes<'a> {
    /// `None` while the nodes are not known.
    pub(super) fn new(ledger: &'a Ledger, now: Timestamp) -> Option<Self> {
        let reservations = ledger.snapshot.reservations.as_deref().map_or(&[][..], Vec::as_slice);
        Some(Self {
            nodes: &ledger.snapshot.inventory.as_ref()?.nodes,
            states: &ledger.supply.as_ref()?.nodes,
            deadlines: deadlines(reservations, now),
        })
    }

    /// Those that have GPUs, in the scheduler's order.
    pub fn iter(&self) -> impl Iterator<Item = NodeView> {
        let with_gpus = (self.nodes.iter().zip(self.states))
            .filter(|(node, _)| !node.devices.is_empty() || !node.uncut.is_empty());
        with_gpus.map(|(node, states)| NodeView {
            name: node.name.clone(),
            partitions: node.partitions.clone(),
            unavailable: states.unavailable.then(|| why_unavailable(node)),
            cpus_free: states.cpus_left,
            memory_free_mib: node.memory_left_mib,
            free_until: self.deadlines.get(node.name.as_str()).copied(),
            types: availabilities(node, states),
        })
    }
}

impl Serialize for Nodes<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

/// The next reservation of each node. One of only a part counts too, as it may be the part that a job needs.
fn deadlines(reservations: &[Reservation], now: Timestamp) -> HashMap<&str, Deadline> {
    let mut deadlines = HashMap::default();
    let coming = reservations
        .iter()
        .filter(|reservation| !reservation.active && reservation.end.is_none_or(|end| end > now));
    for reservation in coming {
        let Some(time) = reservation.start else { continue };
        let deadline = Deadline { time, kind: reservation.kind };
        for node in &reservation.nodes {
            let earliest = deadlines.entry(node.as_str()).or_insert(deadline);
            *earliest = deadline.min(*earliest);
        }
    }
    deadlines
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

fn why_unavailable(node: &Node) -> String {
    if node.condition != Condition::Unavailable {
        return "in maintenance, or in no partition that is up".to_owned();
    }
    let reason: String = node.scheduler_reason.chars().take(MAX_REASON_CHARS).collect();
    if reason.is_empty() {
        node.scheduler_state.to_string()
    } else {
        format!("{}: {reason}", node.scheduler_state)
    }
}
