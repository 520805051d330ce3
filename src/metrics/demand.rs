//! The families that count what waiting jobs want.

use std::collections::BTreeMap;

use super::family::{Emit, Family, gauge};
use crate::model::{GpuKind, Name, Reason, State};

pub const FAMILIES: &[Family] = &[
    gauge(
        "hpc_gpu_pending_devices",
        &["gpu_type", "mig_profile", "reason"],
        "Devices that waiting jobs need in order to start.",
        |figures, emit| {
            for ((kind, reason), count) in &figures.ledger.demand.as_ref()?.devices {
                emit(&[&kind.gpu_type, kind.mig_profile(), reason.word()], count.into());
            }
            Some(())
        },
    ),
    gauge(
        "hpc_gpu_pending_jobs",
        &["reason"],
        "Waiting jobs and array tasks that want GPUs or shares of one.",
        |figures, emit| {
            figures
                .ledger
                .demand
                .as_ref()?
                .jobs
                .iter()
                .for_each(|(reason, count)| emit(&[reason.word()], count.into()));
            Some(())
        },
    ),
    gauge(
        "hpc_gpu_pending_shares",
        &["kind", "reason"],
        "Shard or MPS units that waiting jobs need.",
        |figures, emit| {
            for ((kind, reason), count) in &figures.ledger.demand.as_ref()?.shares {
                emit(&[kind.word(), reason.word()], count.into());
            }
            Some(())
        },
    ),
    gauge(
        "hpc_gpu_pending_users",
        &["gpu_type", "mig_profile"],
        "Users with runnable demand. One user can count under several types.",
        |figures, emit| {
            for (kind, count) in &figures.ledger.demand.as_ref()?.runnable_users {
                emit(&[&kind.gpu_type, kind.mig_profile()], count.into());
            }
            Some(())
        },
    ),
    gauge(
        "hpc_gpu_runnable_devices",
        &["gpu_type", "mig_profile", "job_size"],
        "Runnable demand, from jobs of 1, 2-4, 5-8, 9-64 and 65+ devices.",
        |figures, emit| {
            for ((kind, size), count) in &figures.ledger.demand.as_ref()?.runnable_by_size {
                emit(&[&kind.gpu_type, kind.mig_profile(), size.word()], count.into());
            }
            Some(())
        },
    ),
    gauge(
        "hpc_gpu_partition_pending_devices",
        &["partition", "gpu_type", "mig_profile", "reason"],
        "Devices that the waiting jobs of a partition need. A job counts in each partition that it names.",
        |figures, emit| by_name(emit, &figures.ledger.demand.as_ref()?.by_partition),
    ),
    gauge(
        "hpc_gpu_partition_oldest_runnable_timestamp_seconds",
        &["partition"],
        "When the oldest runnable GPU job of a partition became eligible.",
        |figures, emit| {
            figures
                .ledger
                .demand
                .as_ref()?
                .oldest_runnable
                .iter()
                .for_each(|(partition, &time)| emit(&[partition], time.into()));
            Some(())
        },
    ),
    gauge(
        "hpc_gpu_idle_wanted_devices",
        &["gpu_type", "mig_profile", "state"],
        "Free, planned or stranded devices that runnable jobs may use. The next family says why.",
        |figures, emit| {
            for (kind, counts) in &figures.ledger.demand.as_ref()?.idle_wanted {
                for state in State::IDLE {
                    emit(&[&kind.gpu_type, kind.mig_profile(), state.word()], counts[state].into());
                }
            }
            Some(())
        },
    ),
    gauge(
        "hpc_gpu_idle_wanted_cause_devices",
        &["gpu_type", "mig_profile", "cause"],
        "The same devices, by what keeps the waiting jobs off them. Only fits is an alarm about the scheduler.",
        |figures, emit| {
            for ((kind, cause), count) in &figures.ledger.demand.as_ref()?.idle_wanted_by_cause {
                emit(&[&kind.gpu_type, kind.mig_profile(), cause.word()], count.into());
            }
            Some(())
        },
    ),
];

pub fn by_name(emit: Emit<'_>, counts: &BTreeMap<(Name, GpuKind, Reason), u64>) -> Option<()> {
    for ((name, kind, reason), count) in counts {
        emit(&[name, &kind.gpu_type, kind.mig_profile(), reason.word()], count.into());
    }
    Some(())
}
