//! The past states of the whole GPUs in each partition.
//!
//! Accounting does not record which nodes a partition had, so a partition stands for the nodes that it has today. As in
//! the live metric, a GPU is allocated whichever partition its job ran in.

use std::collections::BTreeMap;

use foldhash::HashMap;
use jiff::Timestamp;

use super::{Capacity, NodeChanges, Period, StateRecorder, Times};
use crate::model::{CapacityHistory, GpuCount, Inventory, Name, Node, NodeCount, NodeEvent, Outage, Run};

#[derive(Default)]
pub struct PartitionStates {
    all: Vec<Partition>,
    /// The positions of each node's partitions.
    by_node: HashMap<Name, Vec<usize>>,
    changes: NodeChanges,
}

struct Partition {
    name: Name,
    recorder: StateRecorder,
    /// When a run held an unknown number of the partition's GPUs.
    unknown: Vec<Period>,
}

impl PartitionStates {
    pub fn new(inventory: &Inventory, history: &CapacityHistory, period: &Period) -> Self {
        let mut members = BTreeMap::<&Name, Vec<Node>>::new();
        for node in inventory.nodes.iter().filter(|node| !node.devices.is_empty()) {
            for name in node.partitions.iter().flatten() {
                members.entry(name).or_default().push(node.clone());
            }
        }
        let mut partitions = Self { changes: NodeChanges::new(inventory, history), ..Self::default() };
        for (position, (name, nodes)) in members.into_iter().enumerate() {
            for node in &nodes {
                partitions.by_node.entry(node.name.clone()).or_default().push(position);
            }
            let history = partitions.history_of(position, &nodes, history);
            let inventory = Inventory { nodes, ..Inventory::default() };
            let capacity = Capacity::recorded(&inventory, &history, NodeChanges::default());
            let recorder = StateRecorder::new(period.clone(), capacity);
            partitions.all.push(Partition { name: name.clone(), recorder, unknown: Vec::new() });
        }
        partitions
    }

    /// The cluster's history, as if it had only these nodes, and each only since it has had today's GPUs.
    fn history_of(&self, position: usize, nodes: &[Node], cluster: &CapacityHistory) -> CapacityHistory {
        let mut history = cluster.clone();
        history.memberships.iter_mut().for_each(|membership| membership.gpus.clear());
        for event in &mut history.events {
            event.nodes.retain(|node| self.by_node.get(node).is_some_and(|own| own.contains(&position)));
        }
        history.events.extend(nodes.iter().filter_map(|node| {
            Some(NodeEvent {
                nodes: vec![node.name.clone()],
                outage: Outage::Absent,
                start: Timestamp::MIN,
                end: Some(Timestamp::from_second(self.changes.unchanged_since(&node.name)).ok()?),
                gpus: None,
            })
        }));
        history
    }

    pub fn add(&mut self, run: &Run) {
        let Some(start) = run.start.filter(|_| !run.gpus.is_empty()).map(Timestamp::as_second) else {
            return;
        };
        let (end, host_count) = (start.saturating_add_unsigned(run.seconds), run.hosts.len() as u64);
        if host_count == 0 || run.node_count != NodeCount::Exact(host_count) {
            self.all.iter_mut().for_each(|partition| partition.unknown.push(start..end));
            return;
        }
        // By partition and by the time from which they count, the hosts of the run.
        let mut parts = BTreeMap::<(usize, i64), Vec<Name>>::new();
        for host in &run.hosts {
            let since = self.changes.unchanged_since(host).max(start);
            for &position in self.by_node.get(host).into_iter().flatten().filter(|_| since < end) {
                parts.entry((position, since)).or_default().push(host.clone());
            }
        }
        for ((position, since), hosts) in parts {
            let (partition, part_count) = (&mut self.all[position], hosts.len() as u64);
            // Accounting has only a run's total. As in `report`, nodes that can have given the same number did.
            let gpus = match &run.gpus[..] {
                all if part_count == host_count => all.to_vec(),
                [GpuCount { kind, count }] if count % host_count == 0 => {
                    vec![GpuCount { kind: kind.clone(), count: count / host_count * part_count }]
                }
                _ => {
                    partition.unknown.push(since..end);
                    continue;
                }
            };
            partition.recorder.add(&Run {
                start: Timestamp::from_second(since).ok(),
                seconds: end.abs_diff(since),
                node_count: NodeCount::Exact(part_count),
                hosts,
                gpus,
                ..Run::default()
            });
        }
    }

    /// Returns a function that gives the known partitions' GPUs at a moment. The moments must be in order.
    pub fn replay(self, period: &Period) -> impl FnMut(i64) -> Vec<(Name, Times)> + use<> {
        let mut sweeps = Vec::from_iter(self.all.into_iter().map(|mut partition| {
            partition.unknown.sort_by_key(|during| during.start);
            let unknown = partition.unknown.into_iter().peekable();
            (partition.name, partition.recorder.finish(period, None), unknown, i64::MIN)
        }));
        move |time| {
            let known = sweeps.iter_mut().filter_map(|(name, sweep, unknown, unknown_until)| {
                while let Some(during) = unknown.next_if(|during| during.start <= time) {
                    *unknown_until = during.end.max(*unknown_until);
                }
                // The devices at a moment are the device-seconds of its first second.
                sweep.until(time);
                let gpus = sweep.until(time + 1).whole_gpus?;
                let is_known =
                    time >= *unknown_until && gpus.states().iter().all(|(_, count)| count.is_some());
                is_known.then(|| (name.clone(), gpus))
            });
            known.collect()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ledger::period::tests::{at, event, gpus, hours, inventory, run};

    /// The partition `gpu` has the nodes a1 and a2, of four GPUs each, and `short` has a1.
    fn replayed(events: Vec<NodeEvent>, runs: &[Run], moments: &[i64]) -> Vec<String> {
        let mut inventory = inventory(&[("a1", "gpu", "a100", 4), ("a2", "gpu", "a100", 4)]);
        inventory.nodes[0].partitions = Some(vec!["gpu".into(), "short".into()]);
        let history = CapacityHistory { events, ..CapacityHistory::default() };
        let mut partitions = PartitionStates::new(&inventory, &history, &hours(0, 10));
        runs.iter().for_each(|run| partitions.add(run));
        let mut gpus_at = partitions.replay(&hours(0, 10));
        let text = |(name, gpus): (Name, Times)| {
            let [allocated, idle] = [gpus.allocated, gpus.idle].map(Option::unwrap);
            format!("{name} {allocated}/{}", allocated + idle)
        };
        let at_hour = |&hour| Vec::from_iter(gpus_at(at(hour).as_second()).into_iter().map(text)).join(", ");
        moments.iter().map(at_hour).collect()
    }

    fn on_both(count: u64, times: [i64; 3]) -> Run {
        let hosts = vec!["a1".into(), "a2".into()];
        Run { hosts, node_count: NodeCount::Exact(2), ..run("a1", "a100", count, times) }
    }

    #[test]
    fn gpus_and_outages_count_in_every_partition_of_their_node() {
        let runs = [run("a1", "a100", 3, [0, 1, 3]), run("a2", "a100", 1, [0, 2, 3])];
        assert_eq!(
            replayed(vec![event("a2", Outage::Unavailable, 4, 5)], &runs, &[0, 1, 2, 4]),
            ["gpu 0/8, short 0/4", "gpu 3/8, short 3/4", "gpu 4/8, short 3/4", "gpu 0/4, short 0/4"]
        );
    }

    #[test]
    fn partition_is_unknown_while_its_part_of_a_run_is() {
        let nowhere = Run { hosts: Vec::new(), ..run("a1", "a100", 1, [3, 3, 4]) };
        assert_eq!(
            replayed(Vec::new(), &[on_both(6, [0, 0, 1]), on_both(5, [1, 1, 2]), nowhere], &[0, 1, 2, 3]),
            ["gpu 6/8, short 3/4", "gpu 5/8", "gpu 0/8, short 0/4", ""]
        );
    }

    #[test]
    fn node_counts_only_since_it_has_had_todays_gpus() {
        let smaller = NodeEvent { gpus: Some(gpus("a100", 2)), ..event("a2", Outage::Unavailable, 1, 2) };
        let as_today = NodeEvent { gpus: Some(gpus("a100", 4)), ..event("a2", Outage::Unavailable, 5, 6) };
        assert_eq!(
            replayed(vec![smaller, as_today], &[on_both(4, [3, 3, 8])], &[4, 7]),
            ["gpu 2/4, short 2/4", "gpu 4/8, short 2/4"]
        );
    }
}
