//! Streams runs from accounting files or the scheduler, each once, and notes what is missing.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{bail, ensure};
use jiff::tz::TimeZone;

use super::types::RunTypes;
use crate::ledger::usage::DistinctRuns;
use crate::model::{Gap, Run, Source};
use crate::poller::{Settings, bad_records_gap};
use crate::scheduler::{AccountingFormat, Horizon, RunSink, Selection, log_files};

pub struct Files<'a> {
    pub paths: &'a [PathBuf],
    pub timeout: Duration,
    pub format: AccountingFormat<'a>,
}

pub enum Origin<'a> {
    Files(&'a Files<'a>),
    Scheduler(&'a Settings, Selection),
}

/// Receives what the user should see during a reading.
pub trait Reporter {
    /// A record or a file could not be read.
    fn problem(&mut self, problem: String);
    /// The same advice may come many times.
    fn advice(&mut self, advice: String);
    fn progress(&mut self, done: u64, total: u64);
}

/// What is missing from the runs that were read.
#[must_use]
pub struct Missing {
    bad_records: u64,
    first_problem: Option<String>,
    /// The time before which runs are lost, if that is after the start of the period.
    pub horizon: Option<Horizon>,
}

impl Missing {
    pub fn gaps(&self) -> impl Iterator<Item = Gap> {
        let records = self.first_problem.iter().map(|problem| bad_records_gap(Source::Accounting, problem));
        self.horizon.iter().map(Horizon::gap).chain(records)
    }

    pub fn note(&self, zone: &TimeZone) -> Option<String> {
        let Horizon { time, cause, .. } = self.horizon.as_ref()?;
        let time = time.to_zoned_datetime(zone.clone()).strftime("%Y-%m-%d %H:%M %Z").to_string();
        Some(format!("The runs that ended before {time} are not known, as {cause}."))
    }

    /// Fails if runs are missing. Call it after the output is written, so that a script gets the other runs too.
    pub fn into_result(self) -> anyhow::Result<()> {
        let bad = self.bad_records;
        ensure!(bad == 0, "the output is incomplete, as {bad} of the records or files could not be read");
        match self.horizon.filter(|horizon| horizon.is_certain) {
            Some(Horizon { time, cause, .. }) => bail!(
                "the output is incomplete before {time:.0}, as {cause}; give a later --since, or a file that was saved in time"
            ),
            None => Ok(()),
        }
    }
}

/// Gives each run to `take`, with its types settled.
pub fn read(
    origin: Origin<'_>,
    types: Option<RunTypes<'_>>,
    mut reporter: impl Reporter,
    take: &mut dyn FnMut(Run) -> anyhow::Result<()>,
) -> anyhow::Result<Missing> {
    // A database has each run once.
    let (since, may_repeat) = match &origin {
        Origin::Files(_) => (None, true),
        Origin::Scheduler(settings, selection) => {
            (selection.since, !settings.cluster.history().has_unfinished_runs())
        }
    };
    let mut sink = Sink {
        take,
        distinct: may_repeat.then(DistinctRuns::default),
        horizon: None,
        types,
        reporter: &mut reporter,
        bad_records: 0,
        first_problem: None,
        failure: None,
    };
    match origin {
        Origin::Files(files) => log_files::read_files(files.paths, files.timeout, &files.format, &mut sink),
        Origin::Scheduler(settings, _) if settings.recorded.is_some() => {
            settings.cluster.history().recent_runs(&mut sink)?
        }
        Origin::Scheduler(settings, selection) => settings.cluster.history().runs(&selection, &mut sink)?,
    }
    if let Some(mut distinct) = sink.distinct.take().filter(|_| sink.failure.is_none()) {
        _ = distinct.unfinished().into_iter().try_for_each(|run| sink.run(run));
        if distinct.dropped > 0 {
            sink.advise(format!(
                "dropped {} record(s) of runs that the files list more than once",
                distinct.dropped
            ));
        }
    }
    let horizon = sink.horizon.filter(|horizon| since.is_some_and(|since| since < horizon.time));
    sink.failure.map_or(
        Ok(Missing { bad_records: sink.bad_records, first_problem: sink.first_problem, horizon }),
        Err,
    )
}

struct Sink<'a> {
    take: &'a mut dyn FnMut(Run) -> anyhow::Result<()>,
    distinct: Option<DistinctRuns>,
    horizon: Option<Horizon>,
    types: Option<RunTypes<'a>>,
    reporter: &'a mut dyn Reporter,
    bad_records: u64,
    first_problem: Option<String>,
    failure: Option<anyhow::Error>,
}

impl RunSink for Sink<'_> {
    fn run(&mut self, run: Run) -> ControlFlow<()> {
        let new = if let Some(distinct) = &mut self.distinct { distinct.add(run) } else { Some(run) };
        let Some(mut run) = new else { return ControlFlow::Continue(()) };
        if let Some(types) = &mut self.types {
            types.settle(&mut run);
        }
        self.failure = (self.take)(run).err();
        if self.failure.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn reject(&mut self, problem: String) {
        self.bad_records += 1;
        self.first_problem.get_or_insert_with(|| problem.clone());
        self.reporter.problem(problem);
    }

    fn advise(&mut self, advice: String) {
        self.reporter.advice(advice);
    }

    fn horizon(&mut self, horizon: Horizon) {
        self.horizon = Some(horizon);
    }

    fn progress(&mut self, done: u64, total: u64) {
        self.reporter.progress(done, total);
    }
}
