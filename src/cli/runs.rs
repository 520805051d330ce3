//! Where the commands take runs from, and what they say while and after they read.

use std::collections::HashSet;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::ensure;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use jiff::tz::TimeZone;

use super::flags::Flags;
use super::output::say;
use crate::history::{Bounds, Files, PeriodRuns, Reporter};
use crate::ledger::period::{DoubtTotals, Grouping, Period};
use crate::metrics::Figures;
use crate::model::{Doubt, Source};
use crate::poller::Settings;
use crate::scheduler::{Context, Terms};

/// How many problems are printed: enough to see what is wrong, without burying the output.
const PROBLEMS_SHOWN: u64 = 100;

pub fn own_jobs_note(settings: &Settings) -> String {
    let setting = Terms::of(settings.scheduler).job_privacy;
    format!("Only your own jobs count: {setting} hides those of other users, or may do so.")
}

pub fn files<'a>(paths: &'a [PathBuf], flags: &'a Flags, context: &'a Context) -> Files<'a> {
    Files { paths, timeout: flags.timeout, format: flags.drivers.accounting_format(context) }
}

/// Opens the runs of a period. Files may come from any cluster, so with files a scheduler is asked only if named.
pub fn of_period<'a>(
    paths: &'a [PathBuf],
    flags: &'a Flags,
    context: &'a Context,
    bounds: Bounds,
    counts_waits: bool,
) -> anyhow::Result<PeriodRuns<'a>> {
    let has_scheduler = paths.is_empty() || flags.scheduler.is_some() || context.backend.replayed().is_some();
    let settings = has_scheduler.then(|| flags.settings(context)).transpose()?;
    Ok(PeriodRuns::open(files(paths, flags, context), settings, bounds, counts_waits))
}

/// For a command that has no rows to split runs between.
pub fn doubts(period: Period, zone: &TimeZone) -> DoubtTotals {
    DoubtTotals::new(period, Grouping { keys: Vec::new(), zone: zone.clone() })
}

/// Prints the doubts that touch the period, with their hours, and gives them back.
pub fn say_doubts(totals: DoubtTotals, period: &Period) -> Vec<Arc<Doubt>> {
    totals.within(period).inspect(|total| say(&total.gap().to_string())).map(|total| total.doubt).collect()
}

/// Fails if the poll rejected a record, so that a script notices an incomplete list.
pub fn check_records(figures: &Figures) -> anyhow::Result<()> {
    anyhow::ensure!(
        figures.health.iter().all(|health| health.rejected_records == 0),
        "the output may be incomplete, as some records could not be read"
    );
    Ok(())
}

/// Fails if one of `sources` is down. The cause was already printed, unless the scheduler hides the source.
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

/// Shows the progress and problems of reading on standard error. The bar is cleared when this is dropped.
pub struct ReadingBar {
    bar: ProgressBar,
    advised: HashSet<String>,
    problems: u64,
}

impl ReadingBar {
    pub fn new() -> anyhow::Result<Self> {
        let style = ProgressStyle::with_template("reading {wide_bar} {percent}%, {eta} left")?;
        let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
        Ok(Self { bar, advised: HashSet::new(), problems: 0 })
    }

    /// For commands that print rows while reading. Hides the bar if the rows go to a terminal, as it would garble them.
    pub fn beside_rows() -> anyhow::Result<Self> {
        let reading = Self::new()?;
        if io::stdout().is_terminal() {
            reading.bar.set_draw_target(ProgressDrawTarget::hidden());
        }
        Ok(reading)
    }
}

impl Reporter for ReadingBar {
    fn problem(&mut self, problem: String) {
        self.problems += 1;
        if self.problems <= PROBLEMS_SHOWN {
            self.bar.suspend(|| say(&problem));
        }
    }

    fn advice(&mut self, advice: String) {
        if !self.advised.contains(&advice) {
            self.bar.suspend(|| say(&advice));
            self.advised.insert(advice);
        }
    }

    fn progress(&mut self, done: u64, total: u64) {
        self.bar.set_length(total);
        self.bar.set_position(done);
    }
}
