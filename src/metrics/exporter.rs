//! The families about the exporter itself: its sources, its version and its process.

use std::collections::BTreeSet;

use procfs::process::{Process, Stat};
use rustix::process::{Resource, getrlimit};

use super::Figures;
use super::family::{Emit, Family, Value, counter, gauge};
use crate::model::Health;

pub const FAMILIES: &[Family] = &[
    gauge(
        "hpc_gpu_source_up",
        &["source"],
        "1 if the last reading of nodes, jobs, reservations or accounting worked.",
        |figures, emit| by_source(figures, emit, |health| Some(u64::from(health.problem.is_none()).into())),
    ),
    gauge(
        "hpc_gpu_source_duration_seconds",
        &["source"],
        "How long the last reading took.",
        |figures, emit| by_source(figures, emit, |health| Some(Value::Real(health.duration?.as_secs_f64()))),
    ),
    gauge(
        "hpc_gpu_source_last_success_timestamp_seconds",
        &["source"],
        "When a reading last worked.",
        |figures, emit| by_source(figures, emit, |health| Some(health.last_success?.into())),
    ),
    counter(
        "hpc_gpu_source_rejected_records_total",
        &["source"],
        "Records that could not be read. One that stays in the queue counts at every poll.",
        |figures, emit| by_source(figures, emit, |health| Some(health.rejected_records.into())),
    ),
    gauge(
        "hpc_gpu_accounting_start_timestamp_seconds",
        &[],
        "The counters have the runs that ended from this time on.",
        |figures, emit| single(emit, figures.accounting_start?.into()),
    ),
    gauge(
        "hpc_gpu_accounting_position_timestamp_seconds",
        &[],
        "The counters have all runs that ended before this time. It is far back while accounting catches up.",
        |figures, emit| single(emit, figures.accounting_position?.into()),
    ),
    gauge("hpc_gpu_exporter_build_info", &["version"], "1, with the version of the exporter.", |_, emit| {
        emit(&[env!("CARGO_PKG_VERSION")], 1.into());
        Some(())
    }),
    gauge(
        "hpc_gpu_exporter_gap_info",
        &["gap", "detail"],
        "1 for each thing that the exporter cannot account for, or withholds from this reader.",
        |figures, emit| {
            let distinct = BTreeSet::from_iter(figures.gaps().map(|gap| (gap.gap, gap.detail)));
            distinct.iter().for_each(|(gap, detail)| emit(&[gap.word(), detail], 1.into()));
            Some(())
        },
    ),
    gauge(
        "hpc_gpu_scheduler_info",
        &["scheduler", "version"],
        "1, with the scheduler and its version, where that is known.",
        |figures, emit| {
            let version = figures
                .ledger
                .snapshot
                .inventory
                .as_ref()
                .and_then(|inventory| inventory.scheduler_version.as_deref());
            emit(&[figures.scheduler, version.unwrap_or_default()], 1.into());
            Some(())
        },
    ),
    gauge(
        "hpc_gpu_recording_timestamp_seconds",
        &[],
        "When the capture was made. Present only when the figures come from a recording.",
        |figures, emit| single(emit, figures.recorded?.into()),
    ),
    counter(
        "process_cpu_seconds_total",
        &[],
        "CPU time of the exporter, without the commands that it runs.",
        |_, emit| single(emit, stat().map(|stat| Value::Real(seconds(stat.utime + stat.stime)))?),
    ),
    gauge("process_resident_memory_bytes", &[], "Memory that the exporter has in RAM.", |_, emit| {
        single(emit, (stat()?.rss * procfs::page_size()).into())
    }),
    gauge("process_virtual_memory_bytes", &[], "Address space of the exporter.", |_, emit| {
        single(emit, stat()?.vsize.into())
    }),
    gauge("process_open_fds", &[], "Open file descriptors.", |_, emit| {
        single(emit, (Process::myself().ok()?.fd_count().ok()? as u64).into())
    }),
    gauge("process_max_fds", &[], "Limit on open file descriptors.", |_, emit| {
        single(emit, getrlimit(Resource::Nofile).current?.into())
    }),
    gauge("process_start_time_seconds", &[], "When the exporter started.", |_, emit| {
        single(emit, Value::Real(procfs::boot_time_secs().ok()? as f64 + seconds(stat()?.starttime)))
    }),
];

fn by_source(figures: &Figures, emit: Emit<'_>, value: fn(&Health) -> Option<Value<'static>>) -> Option<()> {
    for health in &figures.health {
        if let Some(value) = value(health) {
            emit(&[health.source.word()], value);
        }
    }
    Some(())
}

fn single(emit: Emit<'_>, value: Value<'_>) -> Option<()> {
    emit(&[], value);
    Some(())
}

fn stat() -> Option<Stat> {
    Process::myself().and_then(|process| process.stat()).ok()
}

fn seconds(ticks: u64) -> f64 {
    ticks as f64 / procfs::ticks_per_second() as f64
}
