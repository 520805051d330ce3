//! Sums the nodes up by type, for the cluster and for each partition.

use std::collections::BTreeMap;

use super::{Availability, Expiring, Item, NodeView, Nodes, PartitionView, Row};
use crate::ledger::{ByState, Ledger};
use crate::model::{Deadline, GpuKind, Name, Reason};

#[derive(Default)]
struct Sum {
    states: ByState,
    most_free: u64,
    waiting: u64,
    preemptible: u64,
    expiring: BTreeMap<Deadline, u64>,
}

#[derive(Default)]
struct Sums(BTreeMap<Item, Sum>);

impl Sums {
    /// Adds one node. For a partition's sums, `types` and `tier` are those of that partition.
    fn add_node(&mut self, node: &NodeView, types: &[Availability], tier: Option<u64>) {
        for availability in types {
            let sum = self.0.entry(availability.item.clone()).or_default();
            sum.states += availability.states;
            sum.preemptible = sum.preemptible.saturating_add(node.preemptible(&availability.item, tier));
            sum.most_free = sum.most_free.max(availability.free());
            if let Some(deadline) = node.offer.free_until.filter(|_| availability.free() > 0) {
                let free = sum.expiring.entry(deadline).or_default();
                *free = free.saturating_add(availability.free());
            }
        }
    }

    /// Adds runnable demand. A request for any type gets a row of its own, with no devices.
    fn add_demand(&mut self, kind: &GpuKind, reason: Reason, count: u64) {
        if reason.is_runnable() && count > 0 {
            let sum = self.0.entry(Item::device(kind)).or_default();
            sum.waiting = sum.waiting.saturating_add(count);
        }
    }

    fn into_rows(self, ledger: &Ledger) -> Vec<Row> {
        let preemption_known = ledger.supply.as_ref().is_some_and(|supply| supply.preemptible.is_some());
        let row = |(item, sum): (Item, Sum)| Row {
            waiting: (ledger.demand.is_some() && item.is_device()).then_some(sum.waiting),
            preemptible: (preemption_known && item.is_device()).then_some(sum.preemptible),
            availability: Availability::new(item, sum.states),
            most_free_on_a_node: sum.most_free,
            free_until: sum
                .expiring
                .into_iter()
                .map(|(deadline, free)| Expiring { deadline, free })
                .collect(),
        };
        let mut rows: Vec<_> = self.0.into_iter().map(row).collect();
        rows.sort_by_key(|row| row.availability.total == 0);
        rows
    }
}

pub fn sum_up(nodes: &Nodes<'_>, ledger: &Ledger) -> (Vec<Row>, Vec<PartitionView>) {
    let mut cluster = Sums::default();
    let mut groups = BTreeMap::<Option<Name>, Sums>::new();
    let settings = &nodes.supply.partitions;
    for (position, node) in nodes.with_positions() {
        cluster.add_node(&node, &node.types, None);
        for name in node.partitions.iter().flatten() {
            let sums = groups.entry(Some(name.clone())).or_default();
            sums.add_node(&node, &nodes.through(name, position), Some(settings.get(name).tier));
        }
        if node.partitions.is_none() {
            groups.entry(None).or_default().add_node(&node, &node.types, None);
        }
    }
    if let Some(demand) = &ledger.demand {
        for ((kind, reason), &count) in &demand.devices {
            // Skip a type that only hidden partitions have, or it would look like a type that no node has.
            if cluster.0.contains_key(&Item::device(kind)) || !nodes.supply.cluster.contains_key(kind) {
                cluster.add_demand(kind, *reason, count);
            }
            groups.entry(None).and_modify(|untied| untied.add_demand(kind, *reason, count));
        }
        for ((partition, kind, reason), &count) in &demand.by_partition {
            groups.entry(Some(partition.clone())).and_modify(|sums| sums.add_demand(kind, *reason, count));
        }
    }

    // Every partition can use the nodes that are tied to no partition, so list even those without nodes.
    if groups.contains_key(&None) {
        settings.iter().for_each(|partition| _ = groups.entry(Some(partition.name.clone())).or_default());
    }
    let partitions = groups.into_iter().map(|(name, sums)| {
        let partition = settings.get(name.as_deref().unwrap_or_default());
        PartitionView {
            name,
            settings: partition.clone(),
            restricted: partition.access.is_restricted(),
            forbids_gpus: settings.forbids_gpus(partition),
            headroom: ledger.demand.as_ref().and_then(|demand| demand.headroom.get(&partition.name).copied()),
            allowance: ledger.allowance(partition),
            types: sums.into_rows(ledger),
        }
    });
    (cluster.into_rows(ledger), partitions.collect())
}
