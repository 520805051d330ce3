//! Writes runs as they come, as a table, JSON lines or CSV.

use std::io::{self, BufWriter, StdoutLock, Write};

use jiff::tz::TimeZone;

use super::record::{Record, RunningRecord};
use crate::cli::output::{Format, csv_text, gpu_list, json_line, share_list, shown, terminal_text};
use crate::model::{Detail, NodeCount, Outcome, Run};

const CSV_HEADER: [&str; 22] = [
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
];

const RUNNING_CSV_HEADER: [&str; 2] = ["hosts", "suspended"];

type Stdout = BufWriter<StdoutLock<'static>>;

pub struct Writer {
    output: Output,
    /// The runs are those of the queue, which have more columns.
    running: bool,
}

enum Output {
    /// Its header waits for the first run, which says whether the scheduler counts slots.
    Table {
        out: Stdout,
        zone: TimeZone,
        has_slots: Option<bool>,
    },
    Json(Stdout),
    Csv {
        out: Box<csv::Writer<StdoutLock<'static>>>,
        has_header: bool,
    },
}

impl Writer {
    pub fn new(format: Format, zone: TimeZone, running: bool) -> Self {
        let buffered = || BufWriter::with_capacity(1 << 16, io::stdout().lock());
        let output = match format {
            Format::Table => Output::Table { out: buffered(), zone, has_slots: None },
            Format::Json => Output::Json(buffered()),
            Format::Csv => Output::Csv {
                out: Box::new(csv::Writer::from_writer(io::stdout().lock())),
                has_header: false,
            },
        };
        Self { output, running }
    }

    pub fn write(&mut self, run: &Run) -> anyhow::Result<()> {
        self.write_header(matches!(run.detail, Detail::Slots { .. }))?;
        match &mut self.output {
            Output::Table { out, zone, has_slots } => {
                let hosts = self.running.then(|| run.hosts.join(","));
                table_line(out, &table_row(run, zone), *has_slots == Some(true), hosts.as_deref())?
            }
            Output::Json(out) => {
                let line = if self.running {
                    json_line(&RunningRecord::from(run))
                } else {
                    json_line(&Record::from(run))
                };
                out.write_all(line?.as_bytes())?;
            }
            Output::Csv { out, .. } => {
                let more = self.running.then(|| [run.hosts.join(" "), run.live.suspended.to_string()]);
                out.write_record(
                    csv_row(run).iter().chain(more.iter().flatten()).map(|cell| csv_text(cell).into_owned()),
                )?
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> anyhow::Result<()> {
        self.write_header(false)?;
        match &mut self.output {
            Output::Table { out, .. } | Output::Json(out) => out.flush()?,
            Output::Csv { out, .. } => out.flush()?,
        }
        Ok(())
    }

    fn write_header(&mut self, with_slots: bool) -> anyhow::Result<()> {
        match &mut self.output {
            Output::Table { out, has_slots: has_slots @ None, .. } => {
                *has_slots = Some(with_slots);
                let header = [
                    "JOB",
                    "USER",
                    "ACCOUNT",
                    "PARTITION",
                    "OUTCOME",
                    "START",
                    "TIME",
                    "SLOTS",
                    "PE",
                    "NODES",
                    "GPUS",
                ];
                table_line(out, &header.map(String::from), with_slots, self.running.then_some("HOSTS"))?;
            }
            Output::Csv { out, has_header: has_header @ false } => {
                *has_header = true;
                out.write_record(
                    CSV_HEADER.iter().chain(RUNNING_CSV_HEADER.iter().filter(|_| self.running)),
                )?;
            }
            _ => {}
        }
        Ok(())
    }
}

/// The widths are fixed, because rows are printed before the widest is known. A long value pushes its row along.
fn table_line(
    out: &mut Stdout,
    cells: &[String; 11],
    with_slots: bool,
    hosts: Option<&str>,
) -> io::Result<()> {
    let [job, user, account, partition, outcome, start, time, slots, pe, nodes, gpus] =
        cells.each_ref().map(|cell| terminal_text(if cell.is_empty() { "-" } else { cell }));
    write!(out, "{job:<12} {user:<10} {account:<10} {partition:<10} {outcome:<13} {start:<16} {time:>9} ")?;
    if with_slots {
        write!(out, "{slots:>5} {pe:<10} ")?;
    }
    match hosts {
        Some(hosts) => writeln!(out, "{nodes:>5}  {gpus:<16} {}", terminal_text(hosts)),
        None => writeln!(out, "{nodes:>5}  {gpus}"),
    }
}

fn table_row(run: &Run, zone: &TimeZone) -> [String; 11] {
    let record = Record::from(run);
    let nodes = match run.node_count {
        NodeCount::Exact(nodes) => nodes.to_string(),
        NodeCount::AtLeast(nodes) => format!(">={nodes}"),
        NodeCount::Unknown => "?".to_owned(),
    };
    [
        run.full_id().into(),
        run.user.to_string(),
        run.account.to_string(),
        run.partition.to_string(),
        run.outcome
            .map_or(if run.live.suspended { "suspended" } else { "running" }, Outcome::word)
            .to_owned(),
        shown(run.start.map(|start| zone.to_datetime(start).strftime("%Y-%m-%d %H:%M"))),
        format!("{}:{:02}:{:02}", run.seconds / 3600, run.seconds / 60 % 60, run.seconds % 60),
        shown(record.slots),
        shown(record.granted_pe.flatten()),
        nodes,
        gpu_list(&run.gpus).chain(share_list(&run.shares)).collect::<Vec<_>>().join(","),
    ]
}

fn csv_row(run: &Run) -> [String; CSV_HEADER.len()] {
    let record = Record::from(run);
    [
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
    ]
}
