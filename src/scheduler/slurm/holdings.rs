//! Which GPUs each running job has on each of its nodes.
//!
//! If a job is the only GPU job on a node, the node's `GresUsed` tells. Otherwise each job's `gres_detail` is needed.

use std::sync::Arc;

use foldhash::HashMap;

use super::syntax::gres::{self, Gres, Resource};
use super::syntax::ranges;
use crate::model::{Holding, Name, Run};

/// What the queue says of a running job's GPUs besides their number.
#[derive(Debug, Clone, Default)]
pub struct Layout {
    /// The GPUs asked for on each node, as in `--gres=gpu:2`, or 0.
    pub asked_per_node: u64,
    /// The job has `--exclusive=topo`.
    pub excludes_topology: bool,
    pub oversubscribes: bool,
    pub details: Option<Details>,
}

/// A job's `Detail` for each of its nodes.
pub type Details = Arc<[Detail]>;

#[derive(Debug, Clone)]
pub struct Detail {
    holding: Holding,
    /// The number of devices in a list of shards. Positions in it are GPU indices only if it has all the node's GPUs.
    listed_devices: Option<u64>,
}

/// The GPUs of a node, and those that jobs hold whole.
pub struct NodeUse {
    total: u64,
    used: Holding,
    /// Whether `GresUsed` has indices. A node with `Gres=gpu:4` and no topology says just `gpu:3`.
    pub lists_indices: bool,
}

impl NodeUse {
    pub fn new(node: &str, configured: &str, used: &str) -> Self {
        let lists_indices =
            gres::parse(used).any(|gres| gres.resource == Resource::Gpu && !gres.detail.is_empty());
        Self { total: gpus_in(configured), used: whole_gpus(node, used), lists_indices }
    }
}

pub fn gpus_in(text: &str) -> u64 {
    gres::parse(text).filter(is_gpu).map(|gres| gres.count).fold(0, u64::saturating_add)
}

fn is_gpu(gres: &Gres<'_>) -> bool {
    gres.resource == Resource::Gpu && gres.count > 0
}

fn indices_of(gres: &Gres<'_>) -> Option<Vec<u32>> {
    ranges::indices(gres.detail.strip_prefix("IDX:")?)
}

/// Reads `gpu:a100:1(IDX:0),gpu:v100:2(IDX:2-3)`.
fn whole_gpus(node: &str, text: &str) -> Holding {
    let count = gpus_in(text);
    let lists: Option<Vec<_>> = gres::parse(text).filter(is_gpu).map(|gres| indices_of(&gres)).collect();
    let mut indices = lists.unwrap_or_default().concat();
    indices.sort_unstable();
    indices.dedup();
    let indices = (indices.len() as u64 == count).then_some(indices);
    Holding { node: node.into(), count, indices, in_part: false }
}

/// Reads whole GPUs, or else `shard:2(0/4,2/4)`, which before 23.11 is `shard:2(IDX:1)`.
fn detail(node: &str, text: &str) -> Option<Detail> {
    let mut holding = whole_gpus(node, text);
    let shares: Vec<_> = gres::parse(text).filter(|gres| gres.resource != Resource::Gpu).collect();
    let mut listed_devices = None;
    if holding.count == 0 && !shares.is_empty() {
        let [share] = shares[..] else { return None };
        let count = share.indexed_devices().or(share.devices_with_units()).filter(|&count| count > 0)?;
        let devices = share.detail.split(',');
        listed_devices = share.devices_with_units().map(|_| devices.clone().count() as u64);
        let in_use = (0..).zip(devices).filter(|(_, units)| !units.starts_with("0/")).map(|(index, _)| index);
        holding =
            Holding { count, indices: listed_devices.map(|_| in_use.collect()), in_part: true, ..holding };
    }
    Some(Detail { holding, listed_devices })
}

/// Reads a job's `gres_detail`. `None` unless every node's is known: a booting cloud node says `gpu:h100:0(IDX:)`.
pub fn details(nodes: &[Name], texts: &[String]) -> Option<Details> {
    if nodes.len() != texts.len() || nodes.is_empty() {
        return None;
    }
    let is_known =
        |detail: &Detail, text: &str| detail.holding.count > 0 || gres::parse(text).next().is_none();
    let each = nodes.iter().zip(texts);
    each.map(|(node, text)| detail(node, text).filter(|detail| is_known(detail, text))).collect()
}

/// How many GPU jobs each node has.
pub fn jobs_by_node(running: &[Run]) -> HashMap<&Name, u64> {
    let mut jobs = HashMap::default();
    for host in running.iter().filter(|run| run.uses_gpus()).flat_map(|run| &run.hosts) {
        *jobs.entry(host).or_default() += 1;
    }
    jobs
}

/// Whether the job has no shares and is the only GPU job on its nodes, so that `GresUsed` tells what it holds.
pub fn is_alone(run: &Run, jobs: &HashMap<&Name, u64>) -> bool {
    run.shares.is_empty() && run.hosts.iter().all(|host| jobs.get(host) == Some(&1))
}

/// Gives each job its holdings. Indices are kept only on nodes where the jobs' GPUs add up to `GresUsed`.
pub fn place(running: &mut [Run], layouts: &[Layout], nodes: &HashMap<Name, NodeUse>) {
    let jobs = jobs_by_node(running);
    let claims: Vec<_> =
        running.iter().zip(layouts).map(|(run, layout)| claim(run, layout, &jobs, nodes)).collect();
    let mut by_node = HashMap::<&Name, Vec<&Holding>>::default();
    claims.iter().flatten().for_each(|holding| by_node.entry(&holding.node).or_default().push(holding));
    let agreement: HashMap<_, _> = by_node
        .into_iter()
        .map(|(name, claims)| (name, nodes.get(name).map(|node| agree(&claims, node))))
        .collect();

    for (run, claims) in running.iter_mut().zip(&claims) {
        // After a job has shrunk, its details need not be in the order of its nodes.
        let is_even = claims.iter().all(|holding| holding.count == claims[0].count);
        let checked = claims.iter().filter_map(|holding| {
            let Agreement { counts, indices } = agreement[&holding.node].unwrap_or_default();
            let indices = holding.indices.clone().filter(|_| indices);
            (is_even || counts).then(|| Holding { indices, node: holding.node.clone(), ..*holding })
        });
        run.live.holdings = checked.collect();
    }
}

fn claim(
    run: &Run,
    layout: &Layout,
    jobs: &HashMap<&Name, u64>,
    nodes: &HashMap<Name, NodeUse>,
) -> Vec<Holding> {
    if let Some(details) = &layout.details {
        let holding = |Detail { holding, listed_devices }: &Detail| {
            let total = nodes.get(&holding.node).map(|node| node.total);
            let are_indices = listed_devices.is_none() || *listed_devices == total;
            Holding { indices: holding.indices.clone().filter(|_| are_indices), ..holding.clone() }
        };
        return details.iter().map(holding).collect();
    }
    let total = run.devices();
    if total == 0 {
        return Vec::new();
    }
    let of_node = |host: &Name| nodes.get(host).filter(|_| jobs.get(host) == Some(&1)).map(|node| &node.used);
    let per_node = if run.hosts.len() == 1 { total } else { layout.asked_per_node };
    if per_node.checked_mul(run.hosts.len() as u64) == Some(total) {
        let counted = |host: &Name| Holding { node: host.clone(), count: per_node, ..Holding::default() };
        let indexed = |host| of_node(host).filter(|used| used.count == per_node).cloned();
        return run.hosts.iter().map(|host| indexed(host).unwrap_or_else(|| counted(host))).collect();
    }
    // Check the sum, as the nodes were read at another moment than the queue.
    let all: Option<Vec<_>> = run.hosts.iter().map(|host| of_node(host).cloned()).collect();
    all.filter(|all| all.iter().map(|used| used.count).fold(0, u64::saturating_add) == total)
        .unwrap_or_default()
}

/// Whether the counts, and the indices, of a node's jobs add up to its `GresUsed`.
#[derive(Clone, Copy, Default)]
struct Agreement {
    counts: bool,
    indices: bool,
}

fn agree(claims: &[&Holding], node: &NodeUse) -> Agreement {
    let (parts, whole): (Vec<&Holding>, Vec<_>) = claims.iter().partition(|holding| holding.in_part);
    let counts = whole.iter().map(|holding| holding.count).fold(0, u64::saturating_add) == node.used.count;
    let mut held: Vec<u32> =
        whole.iter().flat_map(|holding| holding.indices.iter().flatten()).copied().collect();
    held.sort_unstable();
    let mut shared = parts.iter().flat_map(|holding| holding.indices.iter().flatten());
    let are_the_nodes = if node.lists_indices {
        Some(&held) == node.used.indices.as_ref()
    } else {
        held.len() as u64 == node.used.count && held.is_sorted_by(|a, b| a < b)
    };
    let indices = are_the_nodes && !shared.any(|index| held.contains(index));
    Agreement { counts, indices: counts && indices }
}
