//! Hosts as nodes: their devices, and whether a job can reach them.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashSet;

use super::jobs::Jobs;
use super::placement::Offers;
use super::pools::{self, HostResource, HostUse, SLACK};
use crate::model::{Condition, Devices, GpuKind, Inventory, MAX_DEVICES, Name, Node};
use crate::scheduler::gridengine::answers::qhost::{Dominance, ExecHost, HostQueue, Hosts};
use crate::scheduler::gridengine::config::GridEngineConfig;
use crate::scheduler::gridengine::host_kinds::HostKinds;
use crate::scheduler::gridengine::resource::{Resource, Scope};
use crate::scheduler::gridengine::values;
use crate::scheduler::{BadRecord, RecordCounts};
use crate::source::SourceError;

/// The resources through which sites hand out memory.
const MEMORY_NAMES: [&str; 5] = ["h_vmem", "mem_free", "m_mem_free", "virtual_free", "h_data"];

pub struct Nodes {
    pub inventory: Arc<Inventory>,
    pub(super) offers: Offers,
    pub(super) kinds: HostKinds,
    pub disagreements: HashSet<(Name, Name)>,
    /// A log message that says which resources count as GPUs.
    pub counted: String,
    /// A log message that says that two resources may count the same cards.
    pub overlap: Option<String>,
    pub counts: RecordCounts,
}

impl Nodes {
    pub fn new(config: &GridEngineConfig, hosts: &Hosts, jobs: &Jobs) -> Result<Self, SourceError> {
        let (uses, idle) = (pools::by_host(config, jobs), HostUse::default());
        let (mut nodes, mut offers, mut counts) = (Vec::new(), Offers::default(), RecordCounts::default());
        let (mut kinds, mut disagreements) = (HostKinds::default(), HashSet::default());
        let (mut counted, mut overlap) = (BTreeMap::new(), None);
        for host in &hosts.hosts {
            let host_use = uses.get(&host.name).unwrap_or(&idle);
            let mut pools = host_use.pools(config, host)?;
            let is_absurd = pools.iter().any(|pool| pool.total.max(pool.used) > MAX_DEVICES as f64);
            let taken = if is_absurd {
                Err(BadRecord::new(format!("it has over {MAX_DEVICES} GPUs")))
            } else {
                Ok(())
            };
            counts.count("a host", || format!("host {}", host.name), taken);
            pools.retain(|_| !is_absurd);
            let mut node = Node {
                closed: host_use.is_held_exclusively.then_some(crate::model::Stranded::Exclusive),
                ..bare_node(host)
            };
            let (mut offered, mut on_host) = (Vec::new(), Vec::new());
            for pool in &pools {
                let kind = config.kind_on(host, &pool.resource);
                disagreements.extend(pool.disagrees.then(|| (host.name.clone(), pool.resource.name.clone())));
                on_host.push((pool.resource.name.clone(), kind.clone()));
                counted.entry(pool.resource.name.clone()).or_insert_with(|| describe(&pool.resource));
                if add_devices(&mut node, &kind, pool) {
                    offered.push((pool.resource.name.clone(), kind));
                }
            }
            kinds.insert(&host.name, on_host);
            if let [first, second, ..] =
                offered.iter().filter(|(_, kind)| kind.mig.is_none()).collect::<Vec<_>>()[..]
            {
                overlap.get_or_insert_with(|| overlap_notice(&host.name, &first.0, &second.0));
            }
            apply_queues(&mut node, host);
            node.features = offers.add(config, host, &offered);
            nodes.extend((!node.devices.is_empty()).then_some(node));
        }
        if counted.is_empty() && counts.unreadable() == 0 {
            return Err(SourceError::unusable(
                "no host has a consumable that counts GPUs",
                "find it with `qhost -F`, and name it with --gridengine.resource",
            ));
        }
        let counted = format!("counting as GPUs: {}", Vec::from_iter(counted.into_values()).join(", "));
        let inventory =
            Inventory { nodes, partitions: Vec::new(), scheduler_version: config.version.clone() };
        Ok(Self { inventory: Arc::new(inventory), offers, kinds, disagreements, counted, overlap, counts })
    }
}

fn describe(resource: &Resource) -> String {
    let scope = match resource.scope {
        Some(Scope::Slot) => "for each slot",
        Some(Scope::Job) => "for each job",
        Some(Scope::Host) => "for each host",
        None => "scope not known yet",
    };
    format!("{} ({scope})", resource.name)
}

fn overlap_notice(host: &str, first: &str, second: &str) -> String {
    format!(
        "{host} has both {first} and {second}, which are added up; \
         if they count the same cards, choose one with --gridengine.resource"
    )
}

fn bare_node(host: &ExecHost) -> Node {
    let left = |name: &str| {
        let value = host.value(name).filter(|value| value.dominance == Dominance::HostConsumable)?;
        Some(values::amount(&value.text)? as u64)
    };
    Node {
        name: host.name.clone(),
        devices: Vec::with_capacity(1),
        cpus_left: left("slots"),
        memory_left_mib: MEMORY_NAMES.into_iter().filter_map(left).min().map(|bytes| bytes >> 20),
        ..Node::default()
    }
}

/// Adds a resource's devices to the node, and says whether there are any. A partly held device counts as allocated.
fn add_devices(node: &mut Node, kind: &GpuKind, pool: &HostResource) -> bool {
    let (total, allocated) = ((pool.total + SLACK) as u64, (pool.used - SLACK).ceil() as u64);
    if total == 0 && allocated == 0 {
        return false;
    }
    let position = node.devices.iter().position(|devices| devices.kind == *kind).unwrap_or_else(|| {
        node.devices.push(Devices::new(kind.clone(), 0, 0));
        node.devices.len() - 1
    });
    let devices = &mut node.devices[position];
    devices.total += total;
    devices.allocated += allocated.min(total);
    devices.extra_claims += allocated.saturating_sub(total);
    devices.faulty +=
        pool.sensed.map_or(0, |left| total.saturating_sub(allocated).saturating_sub(left as u64));
    true
}

/// Sets the node's partitions, condition and free slots from its queues. A host takes jobs if any of its queues does.
fn apply_queues(node: &mut Node, host: &ExecHost) {
    let queues = || host.queues.iter();
    node.partitions = Some(queues().map(|queue| queue.name.clone()).collect());
    node.flagged_reserved = queues().any(|queue| queue.slots_reserved > 0);
    if !queues().any(HostQueue::is_in_service) {
        node.condition = Condition::Unavailable;
        node.scheduler_state = queues().next().map(|queue| queue.state.clone()).unwrap_or_default();
        node.scheduler_reason = queues().find_map(HostQueue::outage).unwrap_or("in no queue").into();
    }
    let room =
        |queue: &HostQueue| queue.slots.map_or(u64::MAX, |slots| slots.saturating_sub(queue.slots_used));
    let in_queues = queues().filter(|queue| queue.state.is_empty()).map(room).fold(0, u64::saturating_add);
    node.cpus_left = node.cpus_left.into_iter().chain((in_queues < u64::MAX).then_some(in_queues)).min();
}
