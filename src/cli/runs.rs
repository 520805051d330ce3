//! Streams runs from accounting files or the scheduler, for `jobs` and `report`.

use std::collections::HashSet;
use std::io::{self, IsTerminal};
use std::ops::ControlFlow;
use std::path::PathBuf;

use anyhow::{bail, ensure};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use jiff::tz::TimeZone;

use super::flags::Flags;
use super::output::say;
use crate::ledger::Types;
use crate::ledger::usage::DistinctRuns;
use crate::metrics::Figures;
use crate::model::{Inventory, Run, Source};
use crate::poller::Settings;
use crate::scheduler::{Context, Horizon, RunSink, Selection, log_files};

/// Enough to see what is wrong, without burying the output.
const ERRORS_SHOWN: u64 = 100;

pub enum Origin<'a> {
    Files { paths: &'a [PathBuf], flags: &'a Flags, context: &'a Context },
    Scheduler(&'a Settings, Selection),
}

pub const OWN_JOBS_ONLY: &str =
    "Only your own jobs count: PrivateData hides those of other users, or may do so.";

/// What is missing from the runs that were read.
#[must_use]
pub struct Missing {
    bad_records: u64,
    /// Only if it is after the start of the period.
    pub horizon: Option<Horizon>,
}

impl Missing {
    pub fn note(&self, zone: &TimeZone) -> Option<String> {
        let Horizon { time, cause, .. } = self.horizon.as_ref()?;
        let time = time.to_zoned_datetime(zone.clone()).strftime("%Y-%m-%d %H:%M %Z").to_string();
        Some(format!("The runs that ended before {time} are not known, as {cause}."))
    }

    /// To be called after the output is written, so that a billing script gets the rest and still notices.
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

/// For the commands that list what one poll found.
pub fn check_records(figures: &Figures) -> anyhow::Result<()> {
    anyhow::ensure!(
        figures.health.iter().all(|health| health.rejected_records == 0),
        "the output may be incomplete, as some records could not be read"
    );
    Ok(())
}

/// Fails if one of `sources` is down. Unless the scheduler hides it, the cause has been printed.
pub fn require(figures: &Figures, sources: &[Source]) -> anyhow::Result<()> {
    for health in figures.health.iter().filter(|health| sources.contains(&health.source)) {
        let source = health.source.word();
        ensure!(
            !health.is_hidden,
            "the scheduler hides the {source} from you; only an administrator can change that"
        );
        ensure!(health.problem.is_none(), "the {source} could not be read");
    }
    Ok(())
}

/// Gives each run to `take`, with its types settled from `inventory`. Set `prints_rows` if `take` writes to standard output.
pub fn read(
    origin: Origin<'_>,
    inventory: Option<&Inventory>,
    prints_rows: bool,
    take: &mut dyn FnMut(Run) -> anyhow::Result<()>,
) -> anyhow::Result<Missing> {
    // Rows that scroll by on the terminal are progress enough, and a bar would garble them.
    let target = if prints_rows && io::stdout().is_terminal() {
        ProgressDrawTarget::hidden()
    } else {
        ProgressDrawTarget::stderr()
    };
    let style = ProgressStyle::with_template("reading {wide_bar} {percent}%, {eta} left")?;
    // A database has each run once.
    let (since, may_repeat) = match &origin {
        Origin::Files { .. } => (None, true),
        Origin::Scheduler(settings, selection) => {
            (selection.since, !settings.cluster.history().has_unfinished_runs())
        }
    };
    let mut sink = Sink {
        take,
        distinct: may_repeat.then(DistinctRuns::default),
        horizon: None,
        types: inventory.map(Types::new),
        bar: ProgressBar::with_draw_target(None, target).with_style(style),
        advised: HashSet::new(),
        bad_records: 0,
        failure: None,
    };
    let read = match origin {
        Origin::Files { paths, flags, context } => {
            log_files::read_files(paths, flags.timeout, &flags.drivers.accounting_format(context), &mut sink);
            Ok(())
        }
        Origin::Scheduler(settings, _) if settings.recorded.is_some() => {
            settings.cluster.history().recent_runs(&mut sink)
        }
        Origin::Scheduler(settings, selection) => settings.cluster.history().runs(&selection, &mut sink),
    };
    sink.bar.finish_and_clear();
    read?;
    if let Some(mut distinct) = sink.distinct.take().filter(|_| sink.failure.is_none()) {
        _ = distinct.unfinished().into_iter().try_for_each(|run| sink.run(run));
        if distinct.dropped > 0 {
            say(&format!(
                "dropped {} record(s) of runs that the files list more than once",
                distinct.dropped
            ));
        }
    }
    let horizon = sink.horizon.filter(|horizon| since.is_some_and(|since| since < horizon.time));
    sink.failure.map_or(Ok(Missing { bad_records: sink.bad_records, horizon }), Err)
}

struct Sink<'a> {
    take: &'a mut dyn FnMut(Run) -> anyhow::Result<()>,
    distinct: Option<DistinctRuns>,
    horizon: Option<Horizon>,
    types: Option<Types<'a>>,
    bar: ProgressBar,
    advised: HashSet<String>,
    bad_records: u64,
    failure: Option<anyhow::Error>,
}

impl RunSink for Sink<'_> {
    fn run(&mut self, run: Run) -> ControlFlow<()> {
        let new = if let Some(distinct) = &mut self.distinct { distinct.add(run) } else { Some(run) };
        let Some(mut run) = new else { return ControlFlow::Continue(()) };
        if let Some(types) = &self.types {
            run.gpus = types.settle(&run);
        }
        self.failure = (self.take)(run).err();
        if self.failure.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn reject(&mut self, problem: String) {
        self.bad_records += 1;
        if self.bad_records <= ERRORS_SHOWN {
            self.bar.suspend(|| say(&problem));
        }
    }

    fn advise(&mut self, advice: String) {
        if !self.advised.contains(&advice) {
            self.bar.suspend(|| say(&advice));
            self.advised.insert(advice);
        }
    }

    fn horizon(&mut self, horizon: Horizon) {
        self.horizon = Some(horizon);
    }

    fn progress(&mut self, done: u64, total: u64) {
        self.bar.set_length(total);
        self.bar.set_position(done);
    }
}
