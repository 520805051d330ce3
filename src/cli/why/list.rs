//! `jobs --pending`: the waiting GPU jobs, each with its request and its cause.

use serde::Serialize;

use super::record::Record;
use super::with_queue;
use crate::cli::output::{Format, gpu_list, share_list, shown};
use crate::cli::rows::{self, Row, RowWriter, TableLayout};
use crate::cli::table::{self, Column};
use crate::cli::{config, units};
use crate::model::Run;
use crate::poller::Settings;
use crate::scheduler::Context;
use crate::view::Clock;

const CSV_HEADER: [&str; 19] = [
    "job_id",
    "tasks",
    "user",
    "account",
    "partitions",
    "qos",
    "reason",
    "scheduler_reason",
    "cause",
    "eligible",
    "expected_start",
    "gpus",
    "shares",
    "nodes",
    "cpus_per_node",
    "memory_per_node_mib",
    "time_limit_seconds",
    "exclusive",
    "waited_seconds",
];

/// The table cuts a job id's list of tasks at the first comma past this length.
const LONG_ID: usize = 12;

const COLUMNS: [Column; 12] = [
    Column::Text("JOB"),
    Column::Text("USER"),
    Column::Text("ACCOUNT"),
    Column::Text("PARTITION"),
    Column::Text("GPUS"),
    Column::Number("NODES"),
    Column::Number("CPUS"),
    Column::Number("MEMORY"),
    Column::Number("TIME"),
    Column::Number("WAITED"),
    Column::Text("CAUSE"),
    Column::Text("START"),
];

/// Prints the waiting GPU jobs that `is_wanted` accepts. It is given a `Run` with only a user and an account.
pub fn write(
    context: &Context,
    settings: &Settings,
    format: Format,
    mut is_wanted: impl FnMut(&Run) -> bool,
) -> anyhow::Result<()> {
    with_queue(settings, |_, explainer| {
        let waits = explainer.waits.iter().filter(|wait| {
            let owner =
                Run { user: wait.job.user.clone(), account: wait.job.account.clone(), ..Run::default() };
            is_wanted(&owner) && wait.wants_gpus()
        });
        let mut waits = Vec::from_iter(waits);
        waits.sort_by_key(|wait| (wait.detail.id.len(), &wait.detail.id));
        let records =
            waits.iter().zip(explainer.causes(&waits)).map(|(wait, cause)| Record::new(wait, cause));
        let clock = &Clock(config::now(context));
        let layout = TableLayout::Fitted { columns: COLUMNS.into(), width: table::width() };
        RowWriter::new(rows::stdout(), format, layout, &CSV_HEADER)?
            .write_all(records.map(|record| PendingRow::new(record, clock)))
    })
}

#[derive(Serialize)]
struct PendingRow<'a> {
    #[serde(flatten)]
    record: Record<'a>,
    /// The time since the job became eligible. `None` if it has not.
    waited_seconds: Option<u64>,
    #[serde(skip)]
    clock: &'a Clock,
}

impl<'a> PendingRow<'a> {
    fn new(record: Record<'a>, clock: &'a Clock) -> Self {
        let waited = record.eligible.map(|eligible| clock.0.timestamp().as_second() - eligible.as_second());
        Self { waited_seconds: waited.and_then(|seconds| seconds.try_into().ok()), record, clock }
    }
}

/// `45s`, `12m`, `3h12m` or `2d3h`.
fn roughly(seconds: u64) -> String {
    let step = match seconds {
        ..60 => 1,
        60..86_400 => 60,
        _ => 3600,
    };
    units::show_duration(seconds - seconds % step)
}

impl Row for PendingRow<'_> {
    fn table_cells(&self) -> Vec<String> {
        let Self { record, clock, .. } = self;
        let cut = record.job_id.match_indices(',').map(|(at, _)| at).find(|&at| at > LONG_ID);
        let cells = [
            cut.map_or(record.job_id.clone(), |at| format!("{},...]", &record.job_id[..at])),
            record.user.to_owned(),
            shown(record.account),
            record.partitions.join(","),
            gpu_list(&record.gpus).chain(share_list(&record.shares)).collect::<Vec<_>>().join(","),
            record.nodes.to_string(),
            record.cpus_per_node.to_string(),
            shown(record.memory_per_node_mib.map(units::show_memory)),
            shown(record.time_limit_seconds.map(|seconds| units::show_duration(seconds.into()))),
            shown(self.waited_seconds.map(roughly)),
            record.cause.to_owned(),
            shown(record.expected_start.map(|time| clock.briefly(time))),
        ];
        cells.map(|cell| if cell.is_empty() { "-".to_owned() } else { cell }).into()
    }

    fn csv_cells(&self) -> Vec<String> {
        let record = &self.record;
        vec![
            record.job_id.clone(),
            record.tasks.to_string(),
            record.user.to_owned(),
            shown(record.account),
            record.partitions.join(" "),
            shown(record.qos),
            record.reason.word().to_owned(),
            record.scheduler_reason.to_owned(),
            record.cause.to_owned(),
            shown(record.eligible),
            shown(record.expected_start),
            gpu_list(&record.gpus).collect::<Vec<_>>().join(" "),
            share_list(&record.shares).collect::<Vec<_>>().join(" "),
            record.nodes.to_string(),
            record.cpus_per_node.to_string(),
            shown(record.memory_per_node_mib),
            shown(record.time_limit_seconds),
            record.exclusive.to_string(),
            shown(self.waited_seconds),
        ]
    }
}
