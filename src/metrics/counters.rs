//! The families that count GPU time. They are saved, and so outlive a restart.

use super::family::{Emit, Family, Switch, Value, counter, histogram};
use crate::ledger::usage::{Counters, Waits};
use crate::model::{Cause, GpuKind, Name, State};

pub const FAMILIES: &[Family] = &[
    counter(
        "hpc_gpu_device_seconds_total",
        &["gpu_type", "mig_profile", "state"],
        "Time that devices spent in each state, while the exporter could see them.",
        |figures, emit| observed(emit, &figures.usage.as_ref()?.device_milliseconds, State::word),
    ),
    counter(
        "hpc_gpu_idle_wanted_device_seconds_total",
        &["gpu_type", "mig_profile", "state"],
        "Time that devices stood idle and wanted, while the exporter could see them.",
        |figures, emit| observed(emit, &figures.usage.as_ref()?.idle_wanted_milliseconds, State::word),
    ),
    counter(
        "hpc_gpu_idle_wanted_cause_device_seconds_total",
        &["gpu_type", "mig_profile", "cause"],
        "The same time, by what kept the waiting jobs off the devices.",
        |figures, emit| observed(emit, &figures.usage.as_ref()?.idle_wanted_cause_milliseconds, Cause::word),
    ),
    counter(
        "hpc_gpu_account_finished_device_seconds_total",
        &["account", "partition", "gpu_type", "mig_profile"],
        "Device time of the runs of an account, added when each ends.",
        |figures, emit| by_owner(emit, &figures.usage.as_ref()?.account_seconds),
    ),
    counter(
        "hpc_gpu_user_finished_device_seconds_total",
        &["user", "partition", "gpu_type", "mig_profile"],
        "Device time of the runs of a user, added when each ends.",
        |figures, emit| by_owner(emit, &figures.usage.as_ref()?.user_seconds),
    )
    .only_with(Switch::Users),
    counter(
        "hpc_gpu_finished_device_seconds_total",
        &["partition", "gpu_type", "mig_profile", "outcome"],
        "Device time of finished runs, by how they ended.",
        |figures, emit| {
            for ((partition, kind, outcome), seconds) in figures.usage.as_ref()?.outcome_seconds.shown() {
                emit(
                    &[partition, &kind.gpu_type, kind.mig_profile(), outcome.word()],
                    seconds.unwrap_or(&0).into(),
                );
            }
            Some(())
        },
    ),
    counter(
        "hpc_gpu_finished_jobs_total",
        &["partition", "outcome"],
        "Finished runs that used, or had asked for, GPUs or shares of one.",
        |figures, emit| {
            for ((partition, outcome), count) in figures.usage.as_ref()?.finished_jobs.shown() {
                emit(&[partition, outcome.word()], count.unwrap_or(&0).into());
            }
            Some(())
        },
    ),
    histogram(
        "hpc_gpu_job_wait_seconds",
        &["partition", "gpu_type", "mig_profile"],
        "Time from eligible to started, of finished runs. A run counts under each type that it used.",
        |figures, emit| {
            for ((partition, kind), waits) in figures.usage.as_ref()?.waits.shown() {
                emit(
                    &[partition, &kind.gpu_type, kind.mig_profile()],
                    Value::Waits(waits.unwrap_or(&Waits::default())),
                );
            }
            Some(())
        },
    ),
];

fn observed<T: Copy + Ord>(
    emit: Emit<'_>,
    counters: &Counters<(GpuKind, T), u64>,
    word: fn(T) -> &'static str,
) -> Option<()> {
    for ((kind, class), milliseconds) in counters.shown() {
        let seconds = milliseconds.map_or(0.0, |&milliseconds| milliseconds as f64 / 1000.0);
        emit(&[&kind.gpu_type, kind.mig_profile(), word(*class)], Value::Real(seconds));
    }
    Some(())
}

fn by_owner(emit: Emit<'_>, counters: &Counters<(Name, Name, GpuKind), u64>) -> Option<()> {
    for ((owner, partition, kind), seconds) in counters.shown() {
        emit(&[owner, partition, &kind.gpu_type, kind.mig_profile()], seconds.unwrap_or(&0).into());
    }
    Some(())
}
