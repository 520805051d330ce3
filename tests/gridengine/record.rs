//! Accounting records made to order, in the layout of Son of Grid Engine.

use crate::support::{Printed, exporter, run_on};

pub const START: u64 = 1_700_000_000;

#[derive(Clone)]
pub struct Record<'a> {
    pub job: u64,
    pub host: &'a str,
    pub start: u64,
    pub failed: u64,
    pub pe: &'a str,
    pub slots: u64,
    pub category: &'a str,
    pub pe_task: &'a str,
}

/// A serial job that held one GPU for 100 seconds.
pub const SERIAL: Record = Record {
    job: 1,
    host: "gpu01",
    start: START,
    failed: 0,
    pe: "NONE",
    slots: 1,
    category: "-l gpu=1",
    pe_task: "NONE",
};

impl Record<'_> {
    pub fn line(&self) -> String {
        let Self { job, host, start, failed, pe, slots, category, pe_task } = self;
        let (end, usage) = (start + 100, "0:".repeat(17));
        format!(
            "gpu.q:{host}:lab:alice:name:{job}:sge:0:{START}:{start}:{end}:{failed}:0:100:{usage}\
             vision:dept:{pe}:{slots}:0:0.0:0.0:0.0:{category}:0.000000:{pe_task}:2048.000000:0:0\n"
        )
    }
}

/// With no Grid Engine installed.
pub fn jobs_of_text(text: &[u8], flags: &str) -> Printed {
    let mut command = exporter();
    command
        .args("jobs --all --format=json --bin-dir=/nonexistent -".split(' '))
        .args(flags.split_whitespace());
    run_on(command, text)
}

/// The bill by type as CSV, so with its notes on standard error.
pub fn bill(text: &str, flags: &str) -> Printed {
    let mut command = exporter();
    command
        .args(
            "report --by=type --since=2023-11 --until=2023-12 --format=csv --bin-dir=/nonexistent -"
                .split(' '),
        )
        .args(flags.split_whitespace());
    run_on(command, text.as_bytes())
}

pub fn jobs(records: &[Record<'_>], flags: &str) -> Printed {
    jobs_of_text(records.iter().map(Record::line).collect::<String>().as_bytes(), flags)
}
