//! What each queue can start on each host.

use std::collections::BTreeMap;

use compact_str::format_compact;

use super::pools::HostUse;
use super::quotas::QuotaUsage;
use crate::model::{Condition, Gap, GapKind, Name, Node, Partition, Stranded, Touches, Unmodelled};
use crate::scheduler::gridengine::answers::qhost::{Dominance, ExecHost, HostQueue};
use crate::scheduler::gridengine::config::{GridEngineConfig, MEMORY_NAMES};
use crate::scheduler::gridengine::policy::{self, Settings};
use crate::scheduler::gridengine::resource::Scope;
use crate::scheduler::gridengine::values;

/// A host with GPUs, before its queues are applied to `node`.
pub struct GpuHost<'a> {
    pub node: Node,
    pub host: &'a ExecHost,
    pub host_use: &'a HostUse<'a>,
    /// The idle devices of each GPU resource.
    pub idle: Vec<(Name, u64)>,
}

impl GpuHost<'_> {
    fn idle(&self) -> u64 {
        self.idle.iter().map(|(_, idle)| idle).sum()
    }

    /// The idle devices that jobs can have, if `left` limits some resources.
    fn idle_within(&self, left: impl Fn(&Name) -> Option<u64>) -> u64 {
        self.idle.iter().map(|&(ref name, idle)| left(name).map_or(idle, |left| left.min(idle))).sum()
    }
}

/// A queue instance that takes jobs.
struct OpenQueue<'a> {
    queue: &'a HostQueue,
    slots_left: u64,
    /// A setting lets it have none of the host's idle devices.
    is_barred: bool,
    /// A setting that may keep it from some of them.
    doubt: Option<Name>,
}

impl OpenQueue<'_> {
    /// The higher it is, the surer a job is to start through this queue.
    fn rank(&self) -> (bool, bool, bool, u64) {
        (!self.is_barred, self.slots_left > 0, self.doubt.is_none(), self.slots_left)
    }
}

pub struct Queues<'a> {
    config: &'a GridEngineConfig,
    quotas: QuotaUsage<'a>,
    partitions: BTreeMap<Name, Partition>,
    /// The most slots that each queue has on a host with GPUs.
    most_slots: BTreeMap<Name, Option<u64>>,
    has_uneven_time_limits: bool,
}

impl<'a> Queues<'a> {
    pub fn new(config: &'a GridEngineConfig, quotas: QuotaUsage<'a>, hosts: &[GpuHost<'_>]) -> Self {
        let (mut partitions, mut most_slots, mut has_uneven_time_limits) =
            (BTreeMap::new(), BTreeMap::new(), false);
        let is_restricted =
            |settings: Option<&Settings>| settings.is_some_and(|settings| settings.is_restricted);
        for GpuHost { host, host_use, .. } in hosts {
            for queue in host.queues.iter() {
                let seconds = host_use.time_limit(&queue.name);
                let partition = partitions.entry(queue.name.clone()).or_insert_with(|| Partition {
                    max_job_seconds: seconds,
                    ..partition(config, &queue.name)
                });
                has_uneven_time_limits |= partition.max_job_seconds != seconds;
                partition.max_job_seconds = partition.max_job_seconds.into_iter().chain(seconds).min();
                partition.access.other |= is_restricted(config.policy.queues.get(&queue.name))
                    || [&host.name, "global"]
                        .into_iter()
                        .any(|name| is_restricted(config.policy.hosts.get(name)));
                let most = most_slots.entry(queue.name.clone()).or_insert(queue.slots);
                *most = most.zip(queue.slots).map(|(most, slots)| most.max(slots));
            }
        }
        Self { config, quotas, partitions, most_slots, has_uneven_time_limits }
    }

    /// The node with its partitions, condition and free slots. It is judged by the queue that can start most.
    pub fn node(&mut self, host: GpuHost<'a>) -> Node {
        let (queues, idle) = (&host.host.queues, host.idle());
        let open: Vec<_> = queues
            .iter()
            .filter(|queue| queue.state.is_empty())
            .map(|queue| self.open(&host, queue))
            .collect();
        let mut node = host.node;
        node.partitions = Some(queues.iter().map(|queue| queue.name.clone()).collect());
        node.flagged_reserved = queues.iter().any(|queue| queue.slots_reserved > 0);
        let settings =
            [&node.name, "global"].into_iter().filter_map(|name| self.config.policy.hosts.get(name));
        node.unmodelled = settings.flat_map(|settings| &settings.unknown_keys).map(touching_all).collect();
        node.down_in
            .extend(queues.iter().filter(|queue| !queue.state.is_empty()).map(|queue| queue.name.clone()));
        let Some(best) = open.iter().max_by_key(|open| open.rank()) else { return closed(node, queues) };

        node.unmodelled.extend(best.doubt.iter().filter(|_| best.slots_left > 0).map(touching_all));
        let cpus = node.cpus_left.unwrap_or(u64::MAX).min(best.slots_left);
        node.cpus_left = Some(cpus).filter(|&cpus| cpus < u64::MAX);
        for other in open.iter().filter(|other| other.rank() < best.rank()) {
            let name = &other.queue.name;
            let Some(partition) = self.partitions.get_mut(name) else { continue };
            // A node has one count of CPUs and a partition one limit for all its nodes, which may not be this one's.
            let most = self.most_slots.get(name).copied().flatten();
            let is_by_limit =
                most.map(|most| most.saturating_sub(other.queue.slots_used)) == Some(other.slots_left);
            if other.slots_left < cpus {
                partition.max_cpus_per_node = most;
            }
            if other.is_barred && !best.is_barred || other.slots_left < cpus.min(idle) && !is_by_limit {
                node.down_in.push(name.clone());
            } else if let Some(doubt) =
                other.doubt.as_ref().filter(|_| best.doubt.is_none()).map(touching_all)
                && !partition.unmodelled.contains(&doubt)
            {
                partition.unmodelled.push(doubt);
            }
        }
        node
    }

    fn open(&self, host: &GpuHost<'a>, queue: &'a HostQueue) -> OpenQueue<'a> {
        let (quotas, idle) = (self.quotas.left(&queue.name, host.host), host.idle());
        let by_quota =
            |name: &str| quotas.iter().filter(|quota| quota.resource == name).map(|quota| quota.left).min();
        // What the queue or the whole cluster has left is shown only if that is less than the host has.
        let shown = |name: &str, of_host_too: bool| {
            let value = host.host_use.value(&queue.name, name)?;
            let is_shared =
                matches!(value.dominance, Dominance::QueueConsumable | Dominance::ClusterConsumable);
            values::amount(&value.text).filter(|_| is_shared || of_host_too)
        };
        let slots_by_quota =
            quotas.iter().filter(|quota| quota.resource == "slots" && !quota.is_slots_of_host);
        let by_defaults =
            self.config.other_consumables.iter().filter(|other| other.default > 0.0).filter_map(|other| {
                // The host's memory is in the node.
                let left = shown(&other.name, !MEMORY_NAMES.contains(&other.name.as_str()))?;
                Some(((left / other.default) as u64, other.name.as_str()))
            });
        let limits = [
            (host.idle_within(|name| Some(shown(name, false)? as u64)), "complex_values"),
            (host.idle_within(|name| by_quota(name)), "resource quota"),
        ];
        let least = (limits.into_iter().chain(slots_by_quota.map(|quota| (quota.left, "resource quota"))))
            .chain(by_defaults)
            .filter(|&(jobs, _)| jobs < idle)
            .min();
        // A scheduler that plans starts no job that would run into a time at which the calendar closes the queue.
        let calendar =
            host.host_use.value(&queue.name, "calendar").filter(|calendar| calendar.text != "NONE");
        let calendar = calendar.filter(|_| !self.config.policy.never_plans).map(|_| "calendar");

        let slots = queue.slots.map(|slots| slots.saturating_sub(queue.slots_used));
        let on_host = quotas.iter().filter(|quota| quota.is_slots_of_host).map(|quota| quota.left);
        OpenQueue {
            queue,
            slots_left: on_host.chain(slots).min().unwrap_or(u64::MAX),
            is_barred: least.is_some_and(|(jobs, _)| jobs == 0),
            doubt: least.map(|(_, setting)| setting).or(calendar).map(Name::from),
        }
    }

    pub fn finish(self) -> (Vec<Partition>, Vec<Gap>) {
        let mut gaps = self.config.policy.gaps.clone();
        if self.partitions.values().any(|partition| partition.access.other) {
            gaps.push(policy::unapplied("access lists", "Access lists"));
        }
        gaps.extend(self.has_uneven_time_limits.then(|| {
            Gap {
                gap: GapKind::Setting,
                detail: "h_rt".into(),
                effect:
                    "A queue's time limit differs between its hosts, and `free --time` goes by the shortest."
                        .to_owned(),
                remedy: None,
            }
        }));
        (self.partitions.into_values().collect(), gaps)
    }
}

fn touching_all(setting: &Name) -> Unmodelled {
    Unmodelled::new(setting.clone(), Touches::AllJobs)
}

/// The settings of a queue that do not depend on its hosts.
fn partition(config: &GridEngineConfig, name: &Name) -> Partition {
    let default_memory = |scope| {
        let defaults = config.memory().filter(|memory| memory.scope == Some(scope));
        defaults.map(|memory| memory.default as u64 >> 20).max().filter(|&mib| mib > 0)
    };
    let unknown_keys = config.policy.queues.get(name).into_iter().flat_map(|settings| &settings.unknown_keys);
    Partition {
        name: name.clone(),
        memory_per_cpu_mib: default_memory(Scope::Slot),
        memory_per_job_mib: default_memory(Scope::Job).max(default_memory(Scope::Host)),
        default_job_seconds: config.policy.default_seconds,
        unmodelled: unknown_keys.map(touching_all).collect(),
        ..Partition::default()
    }
}

/// A host on which no queue takes jobs: it is too busy, or else out of service.
fn closed(mut node: Node, queues: &[HostQueue]) -> Node {
    let in_service = queues.iter().find(|queue| queue.is_in_service());
    node.scheduler_state = in_service.or(queues.first()).map(|queue| queue.state.clone()).unwrap_or_default();
    let Some(busy) = in_service else {
        node.condition = Condition::Unavailable;
        node.scheduler_reason = queues.iter().find_map(HostQueue::outage).unwrap_or("in no queue").into();
        return node;
    };
    match busy.overload() {
        Some(cause) => {
            (node.closed, node.scheduler_reason) = (node.closed.or(Some(Stranded::Other)), cause.into())
        }
        None => {
            node.unmodelled.push(touching_all(&format_compact!("queue state {}", values::state(&busy.state))))
        }
    }
    node
}
