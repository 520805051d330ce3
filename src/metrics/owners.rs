//! The families that say who holds, and who waits for, devices.

use std::collections::{BTreeMap, BTreeSet};

use compact_str::ToCompactString;

use super::demand::by_name;
use super::family::{Emit, Family, Switch, gauge};
use crate::ledger::{Ledger, gpu_jobs, holdings};
use crate::model::{Name, Run};

pub const ACCOUNT_LABELS: &[&str] = &["account", "parent", "department"];

pub const FAMILIES: &[Family] = &[
    gauge(
        "hpc_gpu_qos_allocated_devices",
        &["qos", "gpu_type", "mig_profile"],
        "Devices that the running jobs of a QOS hold.",
        |figures, emit| held(emit, &figures.ledger, |run| run.qos.as_ref()),
    ),
    gauge(
        "hpc_gpu_account_allocated_devices",
        &["account", "gpu_type", "mig_profile"],
        "Devices that the running jobs of an account hold.",
        |figures, emit| held(emit, &figures.ledger, |run| Some(&run.account)),
    ),
    gauge(
        "hpc_gpu_account_pending_devices",
        &["account", "gpu_type", "mig_profile", "reason"],
        "Devices that the waiting jobs of an account need.",
        |figures, emit| by_name(emit, &figures.ledger.demand.as_ref()?.by_account),
    ),
    gauge(
        "hpc_gpu_account_info",
        ACCOUNT_LABELS,
        "1 for each of Slurm's accounts, for joins. department is its ancestor just under root.",
        |figures, emit| {
            figures.accounts.as_ref()?.rows().for_each(|names| emit(&names.map(Name::as_str), 1.into()));
            Some(())
        },
    ),
    gauge(
        "hpc_gpu_user_allocated_devices",
        &["user", "gpu_type", "mig_profile"],
        "Devices that the running jobs of a user hold.",
        |figures, emit| held(emit, &figures.ledger, |run| Some(&run.user)),
    )
    .only_with(Switch::Users),
    gauge(
        "hpc_gpu_user_pending_devices",
        &["user", "gpu_type", "mig_profile", "reason"],
        "Devices that the waiting jobs of a user need.",
        |figures, emit| by_name(emit, &figures.ledger.demand.as_ref()?.by_user),
    )
    .only_with(Switch::Users),
    gauge(
        "hpc_gpu_job_devices",
        &["job_id", "user", "account", "gpu_type", "mig_profile"],
        "Devices that a running job holds.",
        |figures, emit| {
            let running = &figures.ledger.snapshot.queue.as_ref()?.running;
            // Keyed, so that a job that the scheduler lists twice cannot repeat a series.
            let jobs: BTreeMap<_, _> = (running.iter().zip(&figures.ledger.allocations.as_ref()?.by_job))
                .map(|(run, held)| ((run.full_id(), &run.user, &run.account), held))
                .collect();
            for ((id, user, account), held) in jobs {
                held.iter().for_each(|gpus| {
                    emit(
                        &[&id, user, account, &gpus.kind.gpu_type, gpus.kind.mig_profile()],
                        gpus.count.into(),
                    )
                });
            }
            Some(())
        },
    )
    .only_with(Switch::Jobs),
    gauge(
        "hpc_gpu_job_node_info",
        &["job_id", "user", "account", "node"],
        "1 for each node of a running GPU job, for joins.",
        |figures, emit| {
            let places: BTreeSet<_> = (figures.ledger.snapshot.queue.as_ref()?.running.iter())
                .filter(|run| run.uses_gpus())
                .flat_map(|run| {
                    run.hosts.iter().map(move |node| (run.full_id(), &run.user, &run.account, node))
                })
                .collect();
            places
                .into_iter()
                .for_each(|(id, user, account, node)| emit(&[&id, user, account, node], 1.into()));
            Some(())
        },
    )
    .only_with(Switch::Jobs),
    gauge(
        "hpc_gpu_job_info",
        &["job_id", "raw_job_id", "partition", "qos"],
        "1 for each running GPU job. raw_job_id is the id that a prolog sees.",
        |figures, emit| {
            for (id, run) in gpu_jobs(&figures.ledger.snapshot.queue.as_ref()?.running) {
                emit(&[&id, &run.live.raw_id, &run.partition, run.qos.as_deref().unwrap_or_default()], 1.into());
            }
            Some(())
        },
    )
    .only_with(Switch::Jobs),
    gauge(
        "hpc_gpu_job_node_devices",
        &["job_id", "user", "account", "node", "hold"],
        "Devices that a job holds on one node, where that is known. hold is running, suspended or shared. A shared device counts for each job.",
        |figures, emit| {
            for job in holdings(&figures.ledger.snapshot.queue.as_ref()?.running) {
                for ((node, hold), held) in job.by_node {
                    emit(&[&job.id, &job.run.user, &job.run.account, node, hold.word()], held.count.into());
                }
            }
            Some(())
        },
    )
    .only_with(Switch::Jobs),
    gauge(
        "hpc_gpu_job_device_info",
        &["job_id", "user", "account", "node", "hold", "numbering", "index"],
        "1 for each device that a job holds, with the scheduler's index, on nodes where every job's are known.",
        |figures, emit| {
            let allocations = figures.ledger.allocations.as_ref()?;
            for job in holdings(&figures.ledger.snapshot.queue.as_ref()?.running) {
                let (id, user, account) = (&job.id, &job.run.user, &job.run.account);
                for ((node, hold), held) in job.by_node {
                    let numbering = allocations.numbering(node).word();
                    for index in held.indices {
                        emit(&[id, user, account, node, hold.word(), numbering, &index.to_compact_string()], 1.into());
                    }
                }
            }
            Some(())
        },
    )
    .only_with(Switch::Jobs),
];

fn held(emit: Emit<'_>, ledger: &Ledger, name: fn(&Run) -> Option<&Name>) -> Option<()> {
    for ((name, kind), count) in
        ledger.allocations.as_ref()?.by(&ledger.snapshot.queue.as_ref()?.running, name)
    {
        emit(&[name, &kind.gpu_type, kind.mig_profile()], count.into());
    }
    Some(())
}
