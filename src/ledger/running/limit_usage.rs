//! How much of each limit the running jobs use, and whether what is left surely lets one more job start.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::limit_rules::{Applied, Counters, JobOwner, LimitLevel, Rules};
use crate::ledger::inventory::{
    Bounds, GpuAmount, InventoryLookup, JobAmounts, NodeSize, NodeSizes, Partitions,
};
use crate::model::{
    BillingWeights, GpuCount, Inventory, Limit, Limits, Measure, Name, NodeNeeds, Partition, Pending, Queue,
    Request, Resource, Run, Scope,
};

/// The unit of `Used::room`. A node's usual numbers of GPUs all divide it.
pub const WHOLE_NODE: u64 = 720_720;

/// The use of one limit.
#[derive(Debug, Clone, Default)]
pub struct Used {
    pub amount: Bounds,
    /// For a limit on nodes, how many of those in use have each fraction of `WHOLE_NODE` left for further jobs.
    pub room: BTreeMap<u64, u64>,
}

#[derive(Debug, Default)]
pub struct LimitUsage {
    /// The rules for the owner of each job in the queue.
    rules: HashMap<JobOwner, Rules>,
    counters: Counters,
    /// In the order of `counters`.
    pub running: Vec<Used>,
    sizes: HashMap<Name, NodeSizes>,
    /// For each listed partition.
    allowances: HashMap<Name, Allowance>,
}

impl LimitUsage {
    pub fn new(
        limits: &Limits,
        queue: &Queue,
        inventory: &Inventory,
        partitions: &Partitions,
        lookup: &InventoryLookup,
    ) -> Self {
        let mut usage = Self::default();
        if limits.is_empty() {
            return usage;
        }
        for node in &inventory.nodes {
            let size = NodeSizes::of(NodeSize::of(node));
            for name in node.partitions.iter().flatten() {
                usage.sizes.entry(name.clone()).or_insert(size).include(size);
            }
        }
        let waiting = queue.pending.iter().flat_map(|job| {
            partition_names(&job.request)
                .flat_map(move |name| JobOwner::of_job(job, &partitions.get(name).name))
        });
        for owner in queue.running.iter().map(JobOwner::of_run).chain(waiting) {
            usage.rules.entry(owner).or_insert_with_key(|owner| {
                Rules::new(limits, owner, partitions.get(&owner.partition).qos.as_ref(), &mut usage.counters)
            });
        }
        usage.running.resize_with(usage.counters.all.len(), Used::default);
        usage.add_running(queue, lookup);
        for partition in partitions.iter() {
            let allowance = usage.new_allowance(limits, partition);
            usage.allowances.insert(partition.name.clone(), allowance);
        }
        usage
    }

    fn add_running(&mut self, queue: &Queue, lookup: &InventoryLookup) {
        // For each limit on nodes, the GPUs that its jobs hold on each node.
        let mut on_nodes = HashMap::<(usize, &Name), u64>::default();
        for run in &queue.running {
            let Some(rules) = self.rules.get(&JobOwner::of_run(run)) else { continue };
            let held = lookup.settle(run);
            let amounts = running_amounts(run, &held, queue);
            for &Applied { counter, .. } in &rules.applied {
                let (limit, used) = (&self.counters.all[counter].1, &mut self.running[counter]);
                if limit.counts_shared_nodes() {
                    let gpus = amounts.of(&Resource::Gpus, false).least / amounts.nodes.max(1);
                    for host in &run.hosts {
                        let sum = on_nodes.entry((counter, host)).or_default();
                        *sum = sum.saturating_add(gpus);
                    }
                } else if limit.adds_running_jobs() {
                    let more = amounts.under(limit, false, rules.usage_factor);
                    used.amount = used.amount.with(more, u64::saturating_add);
                }
            }
        }
        for ((counter, host), held) in on_nodes {
            let gpus = lookup
                .shape(host)
                .into_iter()
                .flatten()
                .map(|(_, count)| *count)
                .fold(0, u64::saturating_add);
            let room = gpus.saturating_sub(held).saturating_mul(WHOLE_NODE).checked_div(gpus).unwrap_or(0);
            let used = &mut self.running[counter];
            used.amount = used.amount.map(|nodes| nodes + 1);
            *used.room.entry(room).or_default() += 1;
        }
    }

    fn new_allowance(&mut self, limits: &Limits, partition: &Partition) -> Allowance {
        let mut allowance =
            Allowance { weights: limits.billing.get(&partition.name).cloned(), ..Allowance::default() };
        let Some((name, qos)) = partition.qos.as_ref().and_then(|name| limits.find_qos(name)) else {
            return allowance;
        };
        allowance.unmodelled = qos.unmodelled.as_ref().or(qos.may_refuse.as_ref()).cloned();
        for limit in &qos.limits {
            // This index is that of a total. A limit for each user or account gets a new one, which nobody uses.
            let counter = self.counters.index(&LimitLevel::Qos(name.clone()), limit, "");
            self.running.resize_with(self.counters.all.len(), Used::default);
            let value = self.surely_left(counter, limit.value);
            allowance.left.push(Limit { value, ..limit.clone() });
        }
        allowance
    }

    /// Whether there is no limit at all.
    pub fn is_empty(&self) -> bool {
        self.rules.is_empty() && self.allowances.is_empty()
    }

    /// For a job of the queue in one of its partitions, the rules for each of its QOS that the partition does not bar.
    pub fn rules_of_job(&self, job: &Pending, partition: &Partition) -> impl Iterator<Item = &Rules> {
        let is_barred = |qos: &str| !qos.is_empty() && partition.access.qos.admits(qos) == Some(false);
        let owners = JobOwner::of_job(job, &partition.name).filter(move |owner| !is_barred(&owner.qos));
        owners.filter_map(|owner| self.rules.get(&owner))
    }

    pub fn limit(&self, counter: usize) -> &(LimitLevel, Limit) {
        &self.counters.all[counter]
    }

    /// Whether the running job takes some of a limit.
    pub fn is_used_by(&self, counter: usize, run: &Run, queue: &Queue, lookup: &InventoryLookup) -> bool {
        let (rules, limit) = (self.rules.get(&JobOwner::of_run(run)), &self.limit(counter).1);
        limit.adds_running_jobs()
            && rules.is_some_and(|rules| rules.applied.iter().any(|applied| applied.counter == counter))
            && running_amounts(run, &lookup.settle(run), queue).of(&limit.resource, false).most > 0
    }

    /// What a waiting job counts towards limits, if it starts in the partition with these needs.
    pub fn amounts<'a>(
        &'a self,
        request: &'a Request,
        needs: &NodeNeeds,
        partition: &Partition,
    ) -> JobAmounts<'a> {
        let sizes = self.sizes.get(&partition.name).copied().unwrap_or_default();
        let weights = self.allowance(&partition.name).and_then(|allowance| allowance.weights.as_ref());
        JobAmounts::new(request, needs, partition, &sizes, weights)
    }

    fn surely_left(&self, counter: usize, value: u64) -> u64 {
        match self.limit(counter).1.measure {
            Measure::PastMinutes => 0,
            _ => value.saturating_sub(self.running[counter].amount.most),
        }
    }

    /// The limits that may stop the job, even if no other waiting job starts.
    pub fn doubtful(&self, rules: &Rules, job: &JobAmounts<'_>) -> impl Iterator<Item = Applied> {
        rules.applied.iter().copied().filter(move |&Applied { counter, value }| {
            let passes = |value| {
                job.surely_passes(
                    &self.limit(counter).1,
                    self.surely_left(counter, value),
                    rules.request_factor,
                )
            };
            !value.is_none_or(passes)
        })
    }

    /// The name of a limit that may keep a job of the queue from starting in one of its partitions with these needs,
    /// such as `GrpTRESMins`. `None` if the limits surely let it start now.
    pub fn doubt(&self, job: &Pending, partition: &Partition, needs: &NodeNeeds) -> Option<&Name> {
        if self.is_empty() {
            return None;
        }
        let amounts = self.amounts(&job.request, needs, partition);
        let doubts = self.rules_of_job(job, partition).map(|rules| {
            let doubtful = self.doubtful(rules, &amounts).next();
            doubtful.map(|applied| &self.limit(applied.counter).1.setting).or(rules.unmodelled.as_ref())
        });
        // One of a job's QOS is enough.
        doubts.reduce(Option::and)?
    }

    /// `None` if there are no limits, or the partition is not listed.
    pub fn allowance(&self, partition: &str) -> Option<&Allowance> {
        self.allowances.get(partition)
    }
}

/// The job's partitions, or one empty name for a job that names none.
pub fn partition_names(request: &Request) -> impl Iterator<Item = &str> {
    let names = &request.placement.partitions;
    names.iter().map(Name::as_str).chain(names.is_empty().then_some(""))
}

fn running_amounts<'a>(run: &'a Run, held: &'a [GpuCount], queue: &Queue) -> JobAmounts<'a> {
    let minutes_from = |time: Option<jiff::Timestamp>| {
        Some(run.live.ends_by?.duration_since(time?).as_mins().max(0).unsigned_abs())
    };
    let gpus =
        held.iter().map(|held| GpuAmount { gpu_type: &held.kind.gpu_type, count: held.count, named: true });
    JobAmounts {
        nodes: run.hosts.len() as u64,
        cpus: Bounds::exactly(run.cpus.unwrap_or(0)),
        memory_mib: Bounds::exactly(run.memory_mib.unwrap_or(0)),
        // The scheduler takes off the minutes that have passed only now and then, or when the job ends.
        minutes: Bounds {
            least: minutes_from(queue.time).unwrap_or(0),
            most: minutes_from(run.start).unwrap_or(u64::MAX),
        },
        gpus: gpus.collect(),
        shares: run.shares.iter().map(|shares| (shares.kind, shares.count)).collect(),
        other: &run.other_tres,
        billing: Bounds::exactly(run.billing.unwrap_or(0)),
        ..JobAmounts::default()
    }
}

/// What a partition's QOS surely leaves for a new job of a user and an account that have nothing running.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Allowance {
    /// The limits of the QOS, each with its value lowered by what may be in use.
    left: Vec<Limit>,
    weights: Option<BillingWeights>,
    unmodelled: Option<Name>,
}

impl Allowance {
    /// How many more GPUs the partition may have, if its QOS caps them as a whole.
    pub fn headroom(&self) -> Option<u64> {
        let is_cap = |limit: &&Limit| {
            (limit.scope, limit.measure, &limit.resource) == (Scope::Total, Measure::Held, &Resource::Gpus)
        };
        self.left.iter().find(is_cap).map(|cap| cap.value)
    }

    /// The name of a limit that may keep the job off a node of this size, such as `MaxWall`. `None` if the QOS surely
    /// admits it. A job with no `seconds` gets the partition's default or, without one, what the QOS allows.
    pub fn doubt(&self, request: &Request, partition: &Partition, node: NodeSize) -> Option<&Name> {
        let seconds = request.needs.seconds.or(partition.default_job_seconds.map(NodeNeeds::count));
        let mut walls = self
            .left
            .iter()
            .filter(|limit| (limit.measure, &limit.resource) == (Measure::Minutes, &Resource::Jobs));
        let allowed = walls.next().map(|wall| NodeNeeds::count(wall.value.saturating_mul(60)));
        let needs = NodeNeeds { seconds: seconds.or(allowed), ..request.needs };
        let job = JobAmounts::new(request, &needs, partition, &NodeSizes::of(node), self.weights.as_ref());
        let doubtful = self.left.iter().find(|limit| !job.surely_passes(limit, limit.value, 1.0));
        doubtful.map(|limit| &limit.setting).or(self.unmodelled.as_ref())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::ledger::inventory::Overrides;
    use crate::model::{DeviceSize, Devices, GpuKind, GpuRequest, Node, Placement, Qos, Reason};

    /// The doubts about a waiting job of one GPU and one CPU for an hour, and about such a job of a new user.
    /// The partition's QOS has the limit. The waiting job's user has one GPU and two CPUs, and a core has two.
    fn doubts(scope: Scope, measure: Measure, resource: Resource, value: u64) -> [bool; 2] {
        let partition = Partition { name: "gpu".into(), qos: Some("cap".into()), ..Partition::default() };
        let node = Node {
            name: "n1".into(),
            partitions: Some(vec!["gpu".into()]),
            devices: vec![Devices::new(GpuKind::whole("a100"), 4, 1)],
            cpu_step: 2,
            ..Node::default()
        };
        let limit = Limit { setting: "Cap".into(), scope, measure, resource, value, past: None };
        let mut limits = Limits::default();
        limits.qos.insert("cap".into(), Qos { limits: vec![limit], ..Qos::default() });
        let sum_of = vec![(Resource::Cpus, 1.0), (Resource::Gpus, 10.0)];
        limits.billing.insert("gpu".into(), BillingWeights { sum_of, ..BillingWeights::default() });
        let request = Arc::new(Request {
            gpus: vec![GpuRequest { gpu_type: None, size: DeviceSize::Any, count: 1 }],
            needs: NodeNeeds { seconds: Some(3600), ..NodeNeeds::default() },
            placement: Arc::new(Placement { partitions: vec!["gpu".into()], ..Placement::default() }),
            ..Request::default()
        });
        let run = Run {
            user: "ann".into(),
            partition: "gpu".into(),
            hosts: vec!["n1".into()],
            cpus: Some(2),
            billing: Some(12),
            gpus: vec![GpuCount { kind: GpuKind::whole("a100"), count: 1 }],
            ..Run::default()
        };
        let job = Pending {
            user: "ann".into(),
            account: Name::default(),
            qos: None,
            reason: Reason::Priority,
            priority: 1,
            tasks: 1,
            eligible: None,
            request: Arc::clone(&request),
            plan: None,
            is_put_off: false,
            detail: None,
        };
        let queue = Queue { running: vec![run], pending: vec![job.clone()], ..Queue::default() };
        let size = NodeSize::of(&node);
        let inventory =
            Inventory { nodes: vec![node], partitions: vec![partition.clone()], ..Inventory::default() };
        let partitions = Partitions::new(&inventory, None, &Overrides::default());
        let usage =
            LimitUsage::new(&limits, &queue, &inventory, &partitions, &InventoryLookup::new(&inventory));
        let sent = serde_json::to_string(usage.allowance("gpu").unwrap()).unwrap();
        let allowance: Allowance = serde_json::from_str(&sent).unwrap();
        [usage.doubt(&job, &partition, &request.needs), allowance.doubt(&request, &partition, size)]
            .map(|doubt| doubt.is_some())
    }

    #[test]
    fn job_is_sure_only_if_the_most_that_it_may_take_is_left() {
        use Measure::{Held, Minimum, Minutes, PastMinutes};
        for (scope, measure, resource, value, expected) in [
            (Scope::Total, Held, Resource::Cpus, 4, [false, false]),
            (Scope::Total, Held, Resource::Cpus, 3, [true, true]),
            (Scope::Total, Held, Resource::Billing, 24, [false, false]),
            (Scope::EachUser, Held, Resource::Billing, 23, [true, false]),
            (Scope::EachUser, Held, Resource::Billing, 11, [true, true]),
            // The job is sure to pass only on the node that its user already has.
            (Scope::EachUser, Held, Resource::Nodes, 1, [true, false]),
            (Scope::EachUser, Held, Resource::Nodes, 2, [false, false]),
            (Scope::EachJob, Minutes, Resource::Jobs, 60, [false, false]),
            (Scope::EachJob, Minutes, Resource::Jobs, 59, [true, true]),
            (Scope::EachJob, Minimum, Resource::Gpus, 2, [true, true]),
            (Scope::Total, PastMinutes, Resource::Gpus, 1_000_000, [true, true]),
            (Scope::Total, PastMinutes, Resource::GpusOfType("h100".into()), 1, [false, false]),
        ] {
            assert_eq!(
                doubts(scope, measure, resource.clone(), value),
                expected,
                "{scope:?} {resource:?} {value}"
            );
        }
    }
}
