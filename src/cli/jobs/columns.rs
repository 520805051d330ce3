//! The columns of finished and running jobs.

use jiff::tz::TimeZone;
use serde::{Serialize, Serializer};

use super::record::{ActivityRecord, LongRecord, Record};
use crate::cli::output::{Format, gpu_list, share_list, shown};
use crate::cli::rows::{self, Row, RowWriter, Stdout, TableLayout};
use crate::cli::table::Column::{Number, Text};
use crate::cli::table::FixedColumn;
use crate::model::{Activity, Detail, NodeCount, Outcome, Run};

const CSV_HEADER: [&str; 23] = [
    "job_id",
    "task",
    "user",
    "account",
    "partition",
    "qos",
    "reservation",
    "outcome",
    "submit",
    "eligible",
    "start",
    "end",
    "seconds",
    "nodes",
    "nodes_basis",
    "billing",
    "shares",
    "gpus",
    "gpu_seconds",
    "mig_slice_seconds",
    "slots",
    "granted_pe",
    "hosts",
];

/// Prints runs as they come.
pub struct RunList {
    format: Format,
    columns: Columns,
    /// The header waits for the first run, which says whether the scheduler counts slots.
    rows: Option<RowWriter<Stdout>>,
}

struct Columns {
    zone: TimeZone,
    /// The runs are those of the queue, which may be suspended.
    is_running: bool,
    has_activity: bool,
    has_slots: bool,
}

impl RunList {
    pub fn new(format: Format, zone: TimeZone, is_running: bool, has_activity: bool) -> Self {
        Self { format, columns: Columns { zone, is_running, has_activity, has_slots: false }, rows: None }
    }

    pub fn write(&mut self, run: &Run) -> anyhow::Result<()> {
        let rows = match &mut self.rows {
            Some(rows) => rows,
            None => {
                self.columns.has_slots = matches!(run.detail, Detail::Slots { .. });
                self.rows.insert(self.columns.writer(self.format)?)
            }
        };
        rows.write(&RunRow { run, columns: &self.columns })
    }

    pub fn finish(self) -> anyhow::Result<()> {
        self.rows.map_or_else(|| self.columns.writer(self.format), Ok)?.finish()
    }
}

impl Columns {
    fn writer(&self, format: Format) -> anyhow::Result<RowWriter<Stdout>> {
        let fixed = |column, width| FixedColumn { column, width, gap: 1 };
        let mut table = vec![
            fixed(Text("JOB"), 12),
            fixed(Text("USER"), 10),
            fixed(Text("ACCOUNT"), 10),
            fixed(Text("PARTITION"), 10),
            fixed(Text("OUTCOME"), 13),
            fixed(Text("START"), 16),
            fixed(Number("TIME"), 9),
        ];
        if self.has_slots {
            table.extend([fixed(Number("SLOTS"), 5), fixed(Text("PE"), 10)]);
        }
        table.extend([FixedColumn { column: Number("NODES"), width: 5, gap: 2 }, fixed(Text("GPUS"), 16)]);
        let mut csv_header = CSV_HEADER.to_vec();
        csv_header.extend(self.is_running.then_some("suspended"));
        if self.has_activity {
            table.extend([
                fixed(Text("ACTIVITY"), 12),
                FixedColumn { column: Number("PEAK MIB"), width: 8, gap: 2 },
            ]);
            csv_header.extend(["activity", "peak_gpu_memory_mib"]);
        }
        table.push(fixed(Text("HOSTS"), 0));
        RowWriter::new(rows::stdout(), format, TableLayout::Fixed(table), &csv_header)
    }
}

struct RunRow<'a> {
    run: &'a Run,
    columns: &'a Columns,
}

impl RunRow<'_> {
    fn activity(&self) -> Option<ActivityRecord> {
        self.columns.has_activity.then(|| self.run.into())
    }

    fn activity_cells(&self) -> impl Iterator<Item = String> {
        let cells = |record: ActivityRecord| {
            [shown(record.activity.map(Activity::word)), shown(record.peak_gpu_memory_mib)]
        };
        self.activity().into_iter().flat_map(cells)
    }
}

impl Serialize for RunRow<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let suspended = self.columns.is_running.then_some(self.run.live.suspended);
        LongRecord { record: self.run.into(), suspended, activity: self.activity() }.serialize(serializer)
    }
}

impl Row for RunRow<'_> {
    fn table_cells(&self) -> Vec<String> {
        let Self { run, columns } = self;
        let state = if run.live.suspended { "suspended" } else { "running" };
        let mut cells = vec![
            run.full_id().into(),
            run.user.to_string(),
            run.account.to_string(),
            run.partition.to_string(),
            run.outcome.map_or(state, Outcome::word).to_owned(),
            shown(run.start.map(|start| columns.zone.to_datetime(start).strftime("%Y-%m-%d %H:%M"))),
            format!("{}:{:02}:{:02}", run.seconds / 3600, run.seconds / 60 % 60, run.seconds % 60),
        ];
        if columns.has_slots {
            let record = Record::from(*run);
            cells.extend([shown(record.slots), shown(record.granted_pe.flatten())]);
        }
        cells.push(match run.node_count {
            NodeCount::Exact(nodes) => nodes.to_string(),
            NodeCount::AtLeast(nodes) => format!(">={nodes}"),
            NodeCount::Unknown => "?".to_owned(),
        });
        cells.push(gpu_list(&run.gpus).chain(share_list(&run.shares)).collect::<Vec<_>>().join(","));
        cells.extend(self.activity_cells().chain([run.hosts.join(",")]));
        cells.iter_mut().filter(|cell| cell.is_empty()).for_each(|cell| cell.push('-'));
        cells
    }

    fn csv_cells(&self) -> Vec<String> {
        let (run, record) = (self.run, Record::from(self.run));
        let mut cells = vec![
            record.job_id.to_owned(),
            shown(record.task),
            record.user.to_owned(),
            shown(record.account),
            record.partition.to_owned(),
            shown(record.qos),
            shown(record.reservation),
            shown(record.outcome.map(Outcome::word)),
            shown(record.submit),
            shown(record.eligible),
            shown(record.start),
            shown(record.end),
            record.seconds.to_string(),
            shown(record.nodes),
            record.nodes_basis.to_owned(),
            shown(record.billing),
            share_list(&run.shares).collect::<Vec<_>>().join(" "),
            gpu_list(&run.gpus).collect::<Vec<_>>().join(" "),
            shown(record.gpu_seconds),
            shown(record.mig_slice_seconds),
            shown(record.slots),
            shown(record.granted_pe.flatten()),
            run.hosts.join(" "),
        ];
        cells.extend(self.columns.is_running.then(|| run.live.suspended.to_string()));
        cells.extend(self.activity_cells());
        cells
    }
}
