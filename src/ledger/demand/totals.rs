//! What waiting jobs want, by kind, reason and owner.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;

use super::idle_wanted::{IdleWanted, RunnableDemand};
use super::requested_gpus::requested_gpus;
use super::runnable::{ClosedPartitions, Runnable, Waiting};
use crate::ledger::arithmetic::add;
use crate::ledger::by_state::ByState;
use crate::ledger::fit::Matcher;
use crate::ledger::supply::Supply;
use crate::model::{
    Cause, GpuKind, GpuRequest, Inventory, JobSize, Name, Pending, Reason, Request, ShareKind,
};

#[derive(Debug, Default)]
pub struct Demand {
    pub devices: BTreeMap<(GpuKind, Reason), u64>,
    pub jobs: BTreeMap<Reason, u64>,
    pub shares: BTreeMap<(ShareKind, Reason), u64>,
    pub runnable_users: BTreeMap<GpuKind, u64>,
    pub runnable_by_size: BTreeMap<(GpuKind, JobSize), u64>,
    pub by_partition: BTreeMap<(Name, GpuKind, Reason), u64>,
    pub by_account: BTreeMap<(Name, GpuKind, Reason), u64>,
    pub by_user: BTreeMap<(Name, GpuKind, Reason), u64>,
    /// By partition, when the job that has been runnable longest became eligible.
    pub oldest_runnable: BTreeMap<Name, Timestamp>,
    /// Idle and wanted devices by state. Only `free`, `planned` and `stranded` are ever above 0.
    pub idle_wanted: BTreeMap<GpuKind, ByState>,
    /// The devices of `idle_wanted`, by cause.
    pub idle_wanted_by_cause: BTreeMap<(GpuKind, Cause), u64>,
    /// By partition, how many more GPUs its QOS allows.
    pub headroom: BTreeMap<Name, u64>,
}

/// The jobs that ask for the same devices in the same places, and wait for one reason.
struct JobGroup<'a> {
    /// One job from each series of consecutive jobs that share their request, owner and plan.
    jobs: Vec<&'a Pending>,
    reason: Reason,
    closed: ClosedPartitions,
    tasks: u64,
    oldest: Option<Timestamp>,
    /// Tasks by user and account.
    owners: Vec<(&'a Name, &'a Name, u64)>,
}

impl Demand {
    pub fn new(matcher: &Matcher) -> Self {
        let Matcher { inventory, supply, selector, .. } = matcher;
        let runnable = Runnable::new(matcher);
        let known_partitions: HashSet<&Name> = (inventory.partitions.iter().map(|partition| &partition.name))
            .chain(supply.by_partition.keys().map(|(name, _)| name))
            .collect();
        let mut demand = Self::at_zero(inventory, supply);
        demand.headroom = runnable.headroom(supply.by_partition.keys().map(|(name, _)| name));
        let mut wants = Vec::new();

        for job_group in job_groups(runnable) {
            let JobGroup { reason, closed, .. } = job_group;
            let (request, jobs) = (&*job_group.jobs[0].request, Rc::<[_]>::from(job_group.jobs));
            let nodes =
                selector.nodes_through(closed.others(&request.placement.partitions), &request.placement);
            let asks = requested_gpus(request, &nodes, selector);
            if asks.is_empty() && request.shares.is_empty() {
                continue;
            }
            // A scheduler that lists no partitions has checked their names itself.
            let partitions: BTreeSet<&Name> = (request.placement.partitions.iter())
                .filter(|name| known_partitions.is_empty() || known_partitions.contains(name))
                .collect();
            add(&mut demand.jobs, reason, job_group.tasks);
            for &(kind, units) in &request.shares {
                add(&mut demand.shares, (kind, reason), units.saturating_mul(job_group.tasks));
            }
            if let Some(oldest) = job_group.oldest.filter(|_| reason.is_runnable()) {
                for &partition in &partitions {
                    let earliest = demand.oldest_runnable.entry(partition.clone()).or_insert(oldest);
                    *earliest = oldest.min(*earliest);
                }
            }
            let job_size = JobSize::of(asks.iter().map(|(_, ask)| ask.count).fold(0, u64::saturating_add));
            for (kind, ask) in asks {
                let count = ask.count.saturating_mul(job_group.tasks);
                let key = |name: &Name| (name.clone(), kind.clone(), reason);
                add(&mut demand.devices, (kind.clone(), reason), count);
                partitions.iter().for_each(|partition| add(&mut demand.by_partition, key(partition), count));
                for &(user, account, tasks) in &job_group.owners {
                    add(&mut demand.by_account, key(account), ask.count.saturating_mul(tasks));
                    add(&mut demand.by_user, key(user), ask.count.saturating_mul(tasks));
                }
                if reason.is_runnable() {
                    add(&mut demand.runnable_by_size, (kind, job_size), count);
                    let choices = selector.choices(&ask, &nodes);
                    wants.push(RunnableDemand {
                        jobs: Rc::clone(&jobs),
                        closed,
                        ask: GpuRequest { count, ..ask },
                        choices,
                    });
                }
            }
        }
        let runnable: HashSet<_> = (demand.by_user.keys())
            .filter_map(|(user, kind, reason)| reason.is_runnable().then_some((user, kind)))
            .collect();
        runnable.into_iter().for_each(|(_, kind)| add(&mut demand.runnable_users, kind.clone(), 1));
        IdleWanted { by_state: demand.idle_wanted, by_cause: demand.idle_wanted_by_cause } =
            IdleWanted::new(wants, matcher);
        demand
    }

    /// Demand with zeros for each kind that the cluster has, so that a series at 0 is never missing.
    fn at_zero(inventory: &Inventory, supply: &Supply) -> Self {
        let mut demand = Self::default();
        for kind in supply.cluster.keys().chain([&GpuKind::whole(GpuKind::ANY)]) {
            demand.devices.extend(Reason::ALL.map(|reason| ((kind.clone(), reason), 0)));
            demand.runnable_by_size.extend(JobSize::ALL.map(|size| ((kind.clone(), size), 0)));
            demand.runnable_users.insert(kind.clone(), 0);
        }
        for (partition, kind) in supply.by_partition.keys() {
            demand
                .by_partition
                .extend(Reason::ALL.map(|reason| ((partition.clone(), kind.clone(), reason), 0)));
        }
        demand.jobs.extend(Reason::ALL.map(|reason| (reason, 0)));
        let share_kinds: BTreeSet<_> =
            inventory.nodes.iter().flat_map(|node| &node.shares).map(|shares| shares.kind).collect();
        demand
            .shares
            .extend(share_kinds.into_iter().flat_map(|kind| Reason::ALL.map(|reason| ((kind, reason), 0))));
        demand
    }
}

/// Groups the waiting jobs. Groups are in order of first appearance, so that equal input gives equal figures.
fn job_groups(mut jobs: Runnable<'_>) -> Vec<JobGroup<'_>> {
    let (mut positions, mut job_groups) = (HashMap::default(), Vec::new());
    jobs.each(|Waiting { job, reason, tasks, closed, .. }| {
        let Request { gpus, shares, needs, placement, .. } = &*job.request;
        let key = (gpus, shares, (needs.sharing, needs.nodes, needs.gpus), placement, reason, closed);
        let position = *positions.entry(key).or_insert_with(|| {
            job_groups.push(JobGroup {
                jobs: Vec::new(),
                reason,
                closed,
                tasks: 0,
                oldest: None,
                owners: Vec::new(),
            });
            job_groups.len() - 1
        });
        let job_group = &mut job_groups[position];
        let is_alike = |last: &&Pending| {
            Arc::ptr_eq(&last.request, &job.request)
                && (last.plan, &last.user, &last.account, &last.qos)
                    == (job.plan, &job.user, &job.account, &job.qos)
        };
        if !job_group.jobs.last().is_some_and(is_alike) {
            job_group.jobs.push(job);
        }
        job_group.tasks = job_group.tasks.saturating_add(tasks);
        job_group.oldest = job_group.oldest.into_iter().chain(job.eligible).min();
        match job_group.owners.last_mut() {
            Some((user, account, sum)) if **user == job.user && **account == job.account => {
                *sum = sum.saturating_add(tasks)
            }
            _ => job_group.owners.push((&job.user, &job.account, tasks)),
        }
    });
    job_groups
}
