//! Sums the nodes up by type, for the cluster and for each partition.

use std::collections::BTreeMap;

use super::{Availability, Deadline, Expiring, Item, NodeView, Nodes, PartitionView, Row};
use crate::ledger::{ByState, Ledger};
use crate::model::{GpuKind, Name, Reason};

#[derive(Default)]
struct Sum {
    states: ByState,
    most_free: u64,
    waiting: u64,
    expiring: BTreeMap<Deadline, u64>,
}

#[derive(Default)]
struct Sums(BTreeMap<Item, Sum>);

impl Sums {
    fn add_node(&mut self, node: &NodeView) {
        for availability in &node.types {
            let sum = self.0.entry(availability.item.clone()).or_default();
            sum.states += availability.states;
            sum.most_free = sum.most_free.max(availability.free());
            if let Some(deadline) = node.free_until.filter(|_| availability.free() > 0) {
                let free = sum.expiring.entry(deadline).or_default();
                *free = free.saturating_add(availability.free());
            }
        }
    }

    /// A request for any type makes a row that has nothing but that.
    fn add_demand(&mut self, kind: &GpuKind, reason: Reason, count: u64) {
        if reason.is_runnable() && count > 0 {
            let sum = self.0.entry(Item::device(kind)).or_default();
            sum.waiting = sum.waiting.saturating_add(count);
        }
    }

    fn into_rows(self, demand_known: bool) -> Vec<Row> {
        let row = |(item, sum): (Item, Sum)| Row {
            waiting: (demand_known && item.is_device()).then_some(sum.waiting),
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
    for node in nodes.iter() {
        cluster.add_node(&node);
        let named = node.partitions.iter().flatten().cloned().map(Some);
        for name in named.chain(node.partitions.is_none().then_some(None)) {
            groups.entry(name).or_default().add_node(&node);
        }
    }
    if let Some(demand) = &ledger.demand {
        for ((kind, reason), &count) in &demand.devices {
            cluster.add_demand(kind, *reason, count);
            groups.entry(None).and_modify(|untied| untied.add_demand(kind, *reason, count));
        }
        for (partition, (kind, reason), count) in demand.by_partition.iter() {
            groups.entry(Some(partition.clone())).and_modify(|sums| sums.add_demand(kind, *reason, count));
        }
    }

    let listed: BTreeMap<_, _> =
        (ledger.snapshot.inventory.iter().flat_map(|inventory| &inventory.partitions))
            .map(|partition| (&partition.name, partition))
            .collect();
    // Every partition reaches the nodes that are tied to none, though it may have none of its own.
    if groups.contains_key(&None) {
        listed.keys().for_each(|&name| _ = groups.entry(Some(name.clone())).or_default());
    }
    let demand_known = ledger.demand.is_some();
    let partitions = groups.into_iter().map(|(name, sums)| {
        let settings = name.as_ref().and_then(|name| listed.get(name).copied()).cloned().unwrap_or_default();
        PartitionView {
            name,
            down: settings.down,
            restricted: settings.restricted,
            max_job_seconds: settings.max_job_seconds,
            cpus_per_gpu: settings.cpus_per_gpu,
            memory_per_gpu_mib: settings.memory_per_gpu_mib,
            memory_per_cpu_mib: settings.memory_per_cpu_mib,
            types: sums.into_rows(demand_known),
        }
    });
    (cluster.into_rows(demand_known), partitions.collect())
}
