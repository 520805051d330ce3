//! The matcher's callers agree on every job and node. `why` judges one node at a time, and is the yardstick for
//! `jobs --pending` and the metrics, which judge many at once, and for `free`, which has only the API's answer.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use proptest::prelude::*;
use proptest::sample::select;

use super::tests::figures;
use super::{Filter, Job, Overview};
use crate::ledger::tests::snapshots;
use crate::ledger::{Explainer, NodeReport, WaitCause};
use crate::model::*;
use crate::testing::seeded;

const FRAGMENTED: WaitCause = WaitCause::Fit(Cause::Fragmented);

/// Every job is runnable, and has one partition or any. Most nodes are opened and most jobs made plain, as few of the
/// drawn ones come near to fitting.
fn runnable(mut snapshot: Snapshot) -> Snapshot {
    snapshot.limits = Some(Arc::default());
    for node in Arc::make_mut(snapshot.inventory.as_mut().unwrap()).nodes.iter_mut().skip(1) {
        (node.condition, node.closed) = (Condition::Up, None);
        node.partitions = Some(vec!["gpu".into(), "short".into()]);
        node.devices.iter_mut().for_each(|devices| devices.allocated %= devices.total);
    }
    for job in &mut Arc::make_mut(snapshot.queue.get_or_insert_default()).pending {
        job.reason = Reason::Resources;
        let request = Arc::make_mut(&mut job.request);
        Arc::make_mut(&mut request.placement).partitions.truncate(1);
        request.gpus.retain(|ask| ask.count > 0);
        if job.tasks > 1 {
            let count = (request.needs.gpus * request.needs.nodes).into();
            request.gpus = vec![GpuRequest { gpu_type: None, size: DeviceSize::Any, count }];
            request.placement =
                Arc::new(Placement { partitions: vec!["gpu".into()], ..Placement::default() });
        }
    }
    snapshot
}

/// The rule for a job on several nodes, spelled out on the list that `why` shows.
fn job_cause(request: &Request, nodes: &[NodeReport<'_>]) -> WaitCause {
    let are_enough = |least: WaitCause, count: &dyn Fn(&NodeReport<'_>) -> u64| {
        let nodes = Vec::from_iter(nodes.iter().filter(|node| node.cause >= least));
        nodes.len() >= request.needs.nodes as usize
            && nodes.into_iter().map(count).sum::<u64>() >= request.gpu_count()
    };
    if !are_enough(WaitCause::Unavailable, &|node| node.candidate.devices.total()) {
        WaitCause::Impossible
    } else if !are_enough(WaitCause::Gpus, &|node| node.candidate.devices.total()) {
        WaitCause::Unavailable
    } else if are_enough(FRAGMENTED, &|node| node.candidate.devices.idle()) {
        nodes[request.needs.nodes as usize - 1].cause
    } else {
        nodes[0].cause.min(FRAGMENTED)
    }
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn list_of_jobs_and_metrics_agree_with_why(snapshot in snapshots()) {
        let figures = figures(runnable(snapshot));
        let (ledger, explainer) = (&figures.ledger, Explainer::new(&figures.ledger).unwrap());
        let waits = Vec::from_iter(explainer.waits.iter().filter(|wait| wait.wants_gpus()));
        // By node, the cause of the job that is nearest to starting there.
        let mut nearest = BTreeMap::new();
        for (wait, listed) in waits.iter().zip(explainer.causes(&waits)) {
            let why = explainer.explain(wait);
            prop_assert_eq!([listed, why.cause], [job_cause(&wait.job.request, &why.nodes); 2]);
            for node in why.nodes.iter().filter(|node| node.cause > WaitCause::Gpus) {
                let cause = node.cause.min(why.cause.max(FRAGMENTED));
                nearest.entry(&node.node.name).and_modify(|other| *other = cause.max(*other)).or_insert(cause);
            }
        }

        let matcher = ledger.matcher.as_ref().unwrap();
        let routes = waits.iter().map(|wait| matcher.route(wait.job, wait.job.request.placement.partitions.first()));
        let mut of_metrics = BTreeMap::new();
        for (position, cause) in matcher.idle_causes(&Vec::from_iter(routes)) {
            let (name, cause) = (&matcher.inventory.nodes[position].name, WaitCause::Fit(cause));
            of_metrics.entry(name).and_modify(|other| *other = cause.max(*other)).or_insert(cause);
        }
        // The metrics also give a cause to nodes that are too small or closed. It is never `fits`.
        let fits = WaitCause::Fit(Cause::Fits);
        for name in of_metrics.keys().chain(nearest.keys()) {
            let (of_metrics, of_why) = (of_metrics.get(name), nearest.get(name));
            prop_assert!(of_metrics >= of_why && (of_metrics == Some(&fits)) == (of_why == Some(&fits)), "{name}: {of_metrics:?} {of_why:?}");
            let has_every_job = waits.iter().all(|wait| {
                explainer.explain(wait).nodes.iter().all(|node| node.node.name != *name || node.cause > WaitCause::Gpus)
            });
            let takes_any_kind = waits.iter().any(|wait| wait.job.request.gpus.is_empty());
            prop_assert!(of_metrics == of_why || !has_every_job || takes_any_kind, "{name}: {of_metrics:?}, not {of_why:?}");
        }
        let by_cause = &ledger.demand.as_ref().unwrap().idle_wanted_by_cause;
        let alarms = by_cause.iter().any(|(&(_, cause), &count)| cause == Cause::Fits && count > 0);
        prop_assert!(!alarms || explainer.causes(&waits).contains(&fits));
    }

    #[test]
    fn free_lists_the_nodes_on_which_why_finds_room(
        snapshot in snapshots(),
        (gpus, cpus, memory_mib) in (1..4_u32, prop::option::of(1..5_u32), prop::option::of(0..5000_u64)),
        seconds in 1..200_u32,
        (gpu_type, partition) in (select(&["a100", "h100"][..]), select(&["gpu", "short"][..])),
    ) {
        let mut snapshot = runnable(snapshot);
        let request = Request {
            gpus: vec![GpuRequest { gpu_type: Some(gpu_type.into()), size: DeviceSize::Any, count: gpus.into() }],
            needs: NodeNeeds {
                gpus,
                cpus: cpus.unwrap_or(1),
                takes_default_cpus: cpus.is_none(),
                memory: memory_mib.map(Memory::PerNode),
                seconds: Some(seconds),
                ..NodeNeeds::default()
            },
            placement: Arc::new(Placement { partitions: vec![partition.into()], ..Placement::default() }),
            ..Request::default()
        };
        // With a default of no CPU for each GPU, `free` takes a job to need none. No waiting job says so.
        let inventory = Arc::make_mut(snapshot.inventory.as_mut().unwrap());
        inventory.partitions.iter_mut().for_each(|partition| _ = partition.cpus_per_gpu.take_if(|cpus| *cpus == 0));
        let queue = Arc::make_mut(snapshot.queue.as_mut().unwrap());
        queue.time = Some(Timestamp::UNIX_EPOCH);
        queue.pending = vec![Pending { detail: Some(Arc::default()), request: request.into(), ..super::tests::waiting(partition, None, 1, Reason::Resources) }];
        let figures = figures(snapshot);
        let explainer = Explainer::new(&figures.ledger).unwrap();
        let why = explainer.explain(&explainer.waits[0]);
        let with_room = why.nodes.iter().filter(|node| node.cause >= WaitCause::UNKNOWN);

        let mut overview: Overview = serde_json::from_str(&serde_json::to_string(&Overview::new(&figures))?)?;
        let time = Some(Duration::from_secs(seconds.into()));
        let job = Some(Job { gpus: gpus.into(), cpus: cpus.map(u64::from), memory_mib, time });
        let filter = Filter { partitions: vec![partition.into()], types: vec![gpu_type.into()], job, ..Filter::default() };
        // It refuses a type or a partition that no node has.
        let findings = filter.narrow(&mut overview, Timestamp::UNIX_EPOCH).ok();
        let listed = findings.as_ref().and(overview.nodes.as_ref());
        let in_doubt = findings.iter().flat_map(|findings| &findings.causes).filter(|&(_, &cause)| cause == WaitCause::UNKNOWN);
        prop_assert_eq!(
            BTreeSet::from_iter(listed.into_iter().flatten().map(|node| &node.name).chain(in_doubt.map(|(name, _)| name))),
            BTreeSet::from_iter(with_room.map(|node| &node.node.name))
        );
    }
}
