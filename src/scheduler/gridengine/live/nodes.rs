//! Hosts as nodes: their devices, and whether a job can reach them.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashSet;

use super::jobs::Jobs;
use super::pending;
use super::placement::Offers;
use super::pools::{self, HostResource, HostUse, SLACK};
use super::queues::{GpuHost, Queues};
use super::quotas::QuotaUsage;
use crate::model::{Devices, Gap, GpuKind, Inventory, MAX_DEVICES, Name, Node};
use crate::scheduler::gridengine::answers::qhost::{Dominance, ExecHost, Hosts, Value};
use crate::scheduler::gridengine::config::{GridEngineConfig, MEMORY_NAMES};
use crate::scheduler::gridengine::host_kinds::HostKinds;
use crate::scheduler::gridengine::resource::{Resource, Scope};
use crate::scheduler::gridengine::values;
use crate::scheduler::{BadRecord, RecordCounts};
use crate::source::SourceError;

pub struct Nodes {
    pub inventory: Arc<Inventory>,
    pub(super) offers: Offers,
    pub(super) kinds: HostKinds,
    pub disagreements: HashSet<(Name, Name)>,
    /// A log message that says which resources count as GPUs.
    pub counted: String,
    /// A log message that says that two resources may count the same cards.
    pub overlap: Option<String>,
    pub gaps: Vec<Gap>,
    pub counts: RecordCounts,
}

impl Nodes {
    pub fn new(config: &GridEngineConfig, hosts: &Hosts, jobs: &Jobs) -> Result<Self, SourceError> {
        let (uses, idle) = (pools::by_host(config, jobs), HostUse::default());
        let (mut gpu_hosts, mut offers, mut counts) =
            (Vec::new(), Offers::default(), RecordCounts::default());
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
                ..bare_node(config, host)
            };
            let (mut offered, mut on_host, mut idle) = (Vec::new(), Vec::new(), Vec::new());
            for pool in &pools {
                let kind = config.kind_on(host, &pool.resource);
                disagreements.extend(pool.disagrees.then(|| (host.name.clone(), pool.resource.name.clone())));
                on_host.push((pool.resource.name.clone(), kind.clone()));
                counted.entry(pool.resource.name.clone()).or_insert_with(|| describe(&pool.resource));
                if let Some(count) = add_devices(&mut node, &kind, pool) {
                    idle.push((pool.resource.name.clone(), count));
                    offered.push((pool.resource.name.clone(), kind, (pool.total + SLACK) as u64));
                }
            }
            kinds.insert(&host.name, on_host);
            if let [first, second, ..] =
                offered.iter().filter(|(_, kind, _)| kind.mig.is_none()).collect::<Vec<_>>()[..]
            {
                overlap.get_or_insert_with(|| overlap_notice(&host.name, &first.0, &second.0));
            }
            node.features = offers.add(config, host, host_use, &offered).into();
            gpu_hosts.extend((!node.devices.is_empty()).then_some(GpuHost { node, host, host_use, idle }));
        }
        if counted.is_empty() && counts.unreadable() == 0 {
            return Err(SourceError::unusable(
                "no host has a consumable that counts GPUs",
                "find it with `qhost -F`, and name it with --gridengine.resource",
            ));
        }
        let counted = format!("counting as GPUs: {}", Vec::from_iter(counted.into_values()).join(", "));
        let mut queues = Queues::new(config, QuotaUsage::new(config, hosts, &uses), &gpu_hosts);
        let mut nodes: Vec<_> = gpu_hosts.into_iter().map(|host| queues.node(host)).collect();
        pending::mark_reserved(config, jobs, &offers, &mut nodes);
        let (partitions, gaps) = queues.finish();
        let inventory = Arc::new(Inventory { nodes, partitions, scheduler_version: config.version.clone() });
        Ok(Self { inventory, offers, kinds, disagreements, counted, overlap, gaps, counts })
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

fn bare_node(config: &GridEngineConfig, host: &ExecHost) -> Node {
    let left = |name: &str| {
        // A sensor's reading takes the place of a consumable's count while it is the lower.
        let is_consumable = |value: &&Value| match value.dominance {
            Dominance::HostSensor => config.memory().any(|memory| memory.name == name),
            dominance => dominance == Dominance::HostConsumable,
        };
        let value = host.value(name).filter(is_consumable)?;
        Some(values::amount(&value.text)? as u64)
    };
    Node {
        name: host.name.clone(),
        host: Some(host.name.clone()),
        devices: Vec::with_capacity(1),
        cpus_left: left("slots"),
        memory_left_mib: MEMORY_NAMES.into_iter().filter_map(left).min().map(|bytes| bytes >> 20),
        ..Node::default()
    }
}

/// Adds a resource's devices to the node and, if there are any, gives the idle ones. A partly held one is allocated.
fn add_devices(node: &mut Node, kind: &GpuKind, pool: &HostResource) -> Option<u64> {
    let (total, allocated) = ((pool.total + SLACK) as u64, (pool.used - SLACK).ceil() as u64);
    if total == 0 && allocated == 0 {
        return None;
    }
    let position = node.devices.iter().position(|devices| devices.kind == *kind).unwrap_or_else(|| {
        node.devices.push(Devices::new(kind.clone(), 0, 0));
        node.devices.len() - 1
    });
    let devices = &mut node.devices[position];
    devices.total += total;
    devices.allocated += allocated.min(total);
    devices.extra_claims += allocated.saturating_sub(total);
    let unallocated = total.saturating_sub(allocated);
    let idle = pool.sensed.map_or(unallocated, |left| unallocated.min(left as u64));
    devices.faulty += unallocated - idle;
    Some(idle)
}
