use proptest::prelude::*;

use super::snapshots;
use crate::ledger::{Explainer, Ledger, Overrides, WaitCause};
use crate::model::{Cause, Condition, GpuKind, Sharing, State};
use crate::testing::seeded;

proptest! {
    #![proptest_config(seeded(500))]

    /// Counts are unsigned and tests check for overflow, so one that went negative would panic here.
    #[test]
    fn states_add_up_to_the_inventory(snapshot in snapshots()) {
        let ledger = Ledger::new(snapshot, &Overrides::default());
        let (nodes, supply) = (&ledger.snapshot.inventory.as_ref().unwrap().nodes, ledger.supply.as_ref().unwrap());
        for (node, states) in nodes.iter().zip(&supply.nodes) {
            for (devices, counts) in node.devices.iter().zip(&states.devices) {
                prop_assert_eq!(counts.total(), devices.total);
                prop_assert_eq!(counts[State::Allocated], devices.allocated.min(devices.total));
                prop_assert!(counts[State::Free] == 0 || (node.condition == Condition::Up && node.closed.is_none()));
            }
            for (shares, counts) in node.shares.iter().zip(&states.shares) {
                prop_assert_eq!(counts.map(|counts| counts.total()), shares.allocated.map(|_| shares.total));
            }
            let usable: u64 = states.devices.iter().map(|counts| counts[State::Free] + counts[State::Planned]).sum();
            prop_assert!(usable <= node.cpus_left.filter(|_| ledger.snapshot.inventory.as_ref().unwrap().partitions.iter().all(|partition| partition.cpus_per_gpu != Some(0) && partition.sharing == Sharing::Shared)).unwrap_or(u64::MAX));
        }
        let inventory: u64 = nodes.iter().flat_map(|node| &node.devices).map(|devices| devices.total).sum();
        prop_assert_eq!(supply.cluster.values().map(|counts| counts.total()).sum::<u64>(), inventory);
    }

    #[test]
    fn idle_and_wanted_exceeds_neither_side(snapshot in snapshots()) {
        let ledger = Ledger::new(snapshot, &Overrides::default());
        let Some(demand) = &ledger.demand else { return Ok(()) };
        let runnable = |fits: &dyn Fn(&GpuKind) -> bool| -> u64 {
            demand.devices.iter().filter(|((kind, reason), _)| reason.is_runnable() && fits(kind)).map(|(_, count)| count).sum()
        };
        for (kind, wanted) in &demand.idle_wanted {
            for (state, count) in wanted.iter() {
                let idle = if State::IDLE.contains(&state) { ledger.supply.as_ref().unwrap().cluster[kind][state] } else { 0 };
                prop_assert!(count <= idle);
            }
            let may_use = runnable(&|asked| asked.gpu_type == kind.gpu_type || asked.gpu_type == GpuKind::ANY);
            prop_assert!(wanted.total() <= may_use);
        }
        prop_assert!(demand.idle_wanted.values().map(|wanted| wanted.total()).sum::<u64>() <= runnable(&|_| true));
    }

    #[test]
    fn causes_add_up_to_the_idle_and_wanted_devices(snapshot in snapshots()) {
        let Some(demand) = Ledger::new(snapshot, &Overrides::default()).demand else { return Ok(()) };
        for (kind, wanted) in &demand.idle_wanted {
            let of = |cause| demand.idle_wanted_by_cause[&(kind.clone(), cause)];
            prop_assert_eq!(Cause::ALL.map(of).into_iter().sum::<u64>(), wanted.total());
        }
    }

    #[test]
    fn every_task_is_explained_once_and_by_nodes_that_bear_its_cause_out(snapshot in snapshots()) {
        let ledger = Ledger::new(snapshot, &Overrides::default());
        if let Some(explainer) = Explainer::new(&ledger) {
            let tasks: u64 = explainer.waits.iter().flat_map(|wait| &wait.tasks).map(|tasks| tasks.count()).sum();
            assert_eq!(tasks, ledger.snapshot.queue.iter().flat_map(|queue| &queue.pending).map(|job| job.tasks).sum::<u64>());
            for wait in &explainer.waits {
                let why = explainer.explain(wait);
                let with_room = why.nodes.iter().filter(|node| node.cause == WaitCause::Fit(Cause::Fits)).count();
                assert!(why.cause != WaitCause::Fit(Cause::Fits) || with_room >= wait.job.request.needs.nodes as usize);
                assert!(why.cause != WaitCause::Gpus || why.nodes.iter().all(|node| node.cause <= WaitCause::Gpus));
                for node in &why.nodes {
                    assert!(node.blocking.iter().all(|run| run.hosts.contains(&node.node.name)));
                }
            }
        }
    }

    #[test]
    fn limits_only_move_jobs_from_runnable_to_limit(snapshot in snapshots()) {
        let demand = |snapshot| Ledger::new(snapshot, &Overrides::default()).demand;
        let without = demand(crate::model::Snapshot { limits: None, ..snapshot.clone() });
        let Some((with, without)) = demand(snapshot).zip(without) else { return Ok(()) };
        for (reason, &jobs) in with.jobs.iter().filter(|(reason, _)| reason.is_runnable()) {
            prop_assert!(jobs <= without.jobs[reason]);
        }
        prop_assert!(without.idle_wanted_by_cause.iter().all(|(&(_, cause), &count)| cause != Cause::Fits || count == 0));
    }

    #[test]
    fn partition_has_no_more_free_than_its_nodes(snapshot in snapshots()) {
        let ledger = Ledger::new(snapshot, &Overrides::default());
        let (nodes, supply) = (&ledger.snapshot.inventory.as_ref().unwrap().nodes, ledger.supply.as_ref().unwrap());
        for (position, node) in nodes.iter().enumerate() {
            let free = |states: &crate::ledger::NodeStates| states.devices.iter().map(|counts| counts[State::Free] + counts[State::Planned]).sum::<u64>();
            let best = node.partitions.iter().flatten().map(|name| free(&supply.through(name, position, node))).max();
            prop_assert!(best.is_none_or(|best| best == free(&supply.nodes[position])));
        }
    }

    #[test]
    fn each_cut_of_the_demand_has_the_same_total(snapshot in snapshots()) {
        let Some(demand) = Ledger::new(snapshot, &Overrides::default()).demand else { return Ok(()) };
        let total: u64 = demand.devices.values().sum();
        prop_assert_eq!(demand.by_account.values().sum::<u64>(), total);
        prop_assert_eq!(demand.by_user.values().sum::<u64>(), total);
        let runnable = demand.devices.iter().filter(|((_, reason), _)| reason.is_runnable()).map(|(_, count)| count);
        prop_assert_eq!(demand.runnable_by_size.values().sum::<u64>(), runnable.sum::<u64>());
    }
}
