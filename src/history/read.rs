//! Streams runs from accounting files or the scheduler, each once, and notes what is missing.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{bail, ensure};
use jiff::tz::TimeZone;

use super::types::RunTypes;
use crate::model::{Affects, Doubt, Gap, GapKind, GpuKind, Run, Source};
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
#[derive(Default)]
#[must_use]
pub struct Missing {
    bad_records: u64,
    /// The gap of the first of them.
    records: Option<Gap>,
    assumptions: Vec<Gap>,
    /// The time before which runs are lost, if that is after the start of the period.
    pub horizon: Option<Horizon>,
}

impl Missing {
    pub fn gaps(&self) -> impl Iterator<Item = Gap> {
        self.horizon.iter().map(Horizon::gap).chain(self.records.clone()).chain(self.assumptions.clone())
    }

    /// The horizon, in local time, and the assumptions.
    pub fn notes(&self, zone: &TimeZone) -> impl Iterator<Item = String> {
        let horizon = self.horizon.as_ref().map(|horizon @ Horizon { time, cause, .. }| {
            let time = time.to_zoned_datetime(zone.clone()).strftime("%Y-%m-%d %H:%M %Z").to_string();
            let effect = format!("The runs that ended before {time} are not known, as {cause}.");
            Gap { effect, ..horizon.gap() }
        });
        horizon.into_iter().chain(self.assumptions.clone()).map(|gap| gap.to_string())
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
    let since = if let Origin::Scheduler(_, selection) = &origin { selection.since } else { None };
    let mut sink = Sink {
        take,
        is_from_files: matches!(origin, Origin::Files(_)),
        horizon: None,
        assumptions: Vec::new(),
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
    let horizon = sink.horizon.filter(|horizon| since.is_some_and(|since| since < horizon.time));
    let records = sink.first_problem.map(|problem| {
        let gap = bad_records_gap(Source::Accounting, &problem);
        if sink.is_from_files {
            Gap { remedy: Some(format!("Correct the file. The first is {problem}")), ..gap }
        } else {
            gap
        }
    });
    sink.failure.map_or(
        Ok(Missing { bad_records: sink.bad_records, records, assumptions: sink.assumptions, horizon }),
        Err,
    )
}

struct Sink<'a> {
    take: &'a mut dyn FnMut(Run) -> anyhow::Result<()>,
    is_from_files: bool,
    horizon: Option<Horizon>,
    assumptions: Vec<Gap>,
    types: Option<RunTypes<'a>>,
    reporter: &'a mut dyn Reporter,
    bad_records: u64,
    first_problem: Option<String>,
    failure: Option<anyhow::Error>,
}

impl Sink<'_> {
    /// Gives a doubt to a run whose devices may be whole GPUs or MIG instances.
    fn doubt_sizes(&self, run: &mut Run) {
        static TAKEN_AS_WHOLE: LazyLock<Arc<Doubt>> = LazyLock::new(|| {
            let effect = "GPUs whose type was not recorded are counted as whole GPUs.";
            let remedy = "If the cluster has MIG, name its scheduler with --scheduler, so that its nodes tell the types.";
            Doubt::new(Affects::Nothing, GapKind::UntrackedType, "files", effect, remedy)
        });
        static UNKNOWN: LazyLock<Arc<Doubt>> = LazyLock::new(|| {
            let effect = "Some devices may be whole GPUs or MIG instances, so they count as neither.";
            let remedy = "On Slurm, add every type to AccountingStorageTRES. If a type's name lacks its MIG profile, give --mig-type.";
            Doubt::new(Affects::Size, GapKind::UntrackedType, "size", effect, remedy)
        });
        // Files alone have no nodes to tell the sizes from, and most clusters have no MIG.
        let unrecorded = run.gpus.iter_mut().find(|gpus| gpus.kind == GpuKind::unrecorded());
        if let Some(gpus) = unrecorded.filter(|_| self.is_from_files && self.types.is_none()) {
            gpus.kind = GpuKind::whole(GpuKind::UNKNOWN);
            run.doubts.extend(run.start.map(|_| Arc::clone(&TAKEN_AS_WHOLE)));
        }
        if run.has_unknown_sizes() && run.seconds > 0 {
            run.doubts.push(Arc::clone(&UNKNOWN));
        }
    }
}

impl RunSink for Sink<'_> {
    fn run(&mut self, mut run: Run) -> ControlFlow<()> {
        if let Some(types) = &self.types {
            types.settle(&mut run);
        }
        if run.has_unknown_sizes() && !run.has_doubtful_time() {
            self.doubt_sizes(&mut run);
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

    fn assume(&mut self, assumption: Gap) {
        self.assumptions.push(assumption);
    }

    fn progress(&mut self, done: u64, total: u64) {
        self.reporter.progress(done, total);
    }
}
