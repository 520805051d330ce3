//! Which devices each running job has on each node, and whether it has them to itself.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use crate::model::{Hold, Name, Run};

pub struct JobHoldings<'a> {
    pub id: Name,
    pub run: &'a Run,
    pub by_node: BTreeMap<(&'a Name, Hold), HeldDevices>,
}

#[derive(Default)]
pub struct HeldDevices {
    pub count: u64,
    /// The devices' indices. Empty unless every job on the node has known indices, as another might share a device.
    pub indices: Vec<u32>,
}

/// The jobs that use GPUs, keyed by id so that a job that the scheduler lists twice cannot repeat a series.
pub fn gpu_jobs(running: &[Run]) -> BTreeMap<Name, &Run> {
    running.iter().filter(|run| run.uses_gpus()).map(|run| (run.full_id(), run)).collect()
}

pub fn holdings(running: &[Run]) -> impl Iterator<Item = JobHoldings<'_>> {
    let jobs = gpu_jobs(running);
    let mut unindexed = HashSet::<&Name>::default();
    let mut users = HashMap::<(&Name, u32), u64>::default();
    for run in jobs.values() {
        let listed: HashSet<_> = run.live.holdings.iter().map(|holding| &holding.node).collect();
        unindexed.extend(run.hosts.iter().filter(|host| !listed.contains(host)));
        for holding in &run.live.holdings {
            unindexed.extend(holding.indices.is_none().then_some(&holding.node));
            for &index in holding.indices.iter().flatten().filter(|_| !run.live.suspended) {
                *users.entry((&holding.node, index)).or_default() += 1;
            }
        }
    }
    jobs.into_iter().map(move |(id, run)| {
        let mut by_node = BTreeMap::<_, HeldDevices>::new();
        for holding in run.live.holdings.iter().filter(|holding| holding.count > 0) {
            let node = &holding.node;
            let mut add = |count: u64, index: Option<u32>| {
                let has_others = index.is_some_and(|index| users.get(&(node, index)) > Some(&1));
                let hold = match run.live.suspended {
                    true => Hold::Suspended,
                    false if holding.in_part || has_others => Hold::Shared,
                    false => Hold::Running,
                };
                let held = by_node.entry((node, hold)).or_default();
                held.count = held.count.saturating_add(count);
                held.indices.extend(index.filter(|_| !unindexed.contains(node)));
            };
            match &holding.indices {
                Some(indices) => indices.iter().for_each(|&index| add(1, Some(index))),
                None => add(holding.count, None),
            }
        }
        JobHoldings { id, run, by_node }
    })
}
