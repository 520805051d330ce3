//! Streams runs from accounting files or the scheduler, for `jobs` and `report`.

use std::collections::HashSet;
use std::io::{self, IsTerminal, Write};
use std::ops::ControlFlow;
use std::path::PathBuf;

use anyhow::ensure;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::flags::Flags;
use super::output::terminal_text;
use crate::ledger::Types;
use crate::model::{Inventory, Run};
use crate::poller::Settings;
use crate::scheduler::{Context, RunSink, Selection, log_files};

/// Enough to see what is wrong, without burying the output.
const ERRORS_SHOWN: u64 = 100;

pub enum Origin<'a> {
    Files { paths: &'a [PathBuf], flags: &'a Flags, context: &'a Context },
    Scheduler(&'a Settings, Selection),
}

/// How many records could not be read.
#[must_use]
pub struct BadRecords(u64);

impl BadRecords {
    /// To be called after the output is written, so that a billing script gets the rest and still notices.
    pub fn into_result(self) -> anyhow::Result<()> {
        ensure!(
            self.0 == 0,
            "the output is incomplete, as {} of the records or files could not be read",
            self.0
        );
        Ok(())
    }
}

/// Gives each run to `take`, with its types settled from `inventory`. Set `prints_rows` if `take` writes to standard output.
pub fn read(
    origin: Origin<'_>,
    inventory: Option<&Inventory>,
    prints_rows: bool,
    take: &mut dyn FnMut(Run) -> anyhow::Result<()>,
) -> anyhow::Result<BadRecords> {
    // Rows that scroll by on the terminal are progress enough, and a bar would garble them.
    let target = if prints_rows && io::stdout().is_terminal() {
        ProgressDrawTarget::hidden()
    } else {
        ProgressDrawTarget::stderr()
    };
    let style = ProgressStyle::with_template("reading {wide_bar} {percent}%, {eta} left")?;
    let mut sink = Sink {
        take,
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
    sink.failure.map_or(Ok(BadRecords(sink.bad_records)), Err)
}

struct Sink<'a> {
    take: &'a mut dyn FnMut(Run) -> anyhow::Result<()>,
    types: Option<Types<'a>>,
    bar: ProgressBar,
    advised: HashSet<String>,
    bad_records: u64,
    failure: Option<anyhow::Error>,
}

impl Sink<'_> {
    fn say(&self, text: &str) {
        self.bar.suspend(|| _ = writeln!(io::stderr(), "hpc-gpu-exporter: {}", terminal_text(text)));
    }
}

impl RunSink for Sink<'_> {
    fn run(&mut self, mut run: Run) -> ControlFlow<()> {
        if let Some(types) = &self.types {
            run.gpus = types.settle(&run);
        }
        self.failure = (self.take)(run).err();
        if self.failure.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn reject(&mut self, problem: String) {
        self.bad_records += 1;
        if self.bad_records <= ERRORS_SHOWN {
            self.say(&problem);
        }
    }

    fn advise(&mut self, advice: String) {
        if !self.advised.contains(&advice) {
            self.say(&advice);
            self.advised.insert(advice);
        }
    }

    fn progress(&mut self, done: u64, total: u64) {
        self.bar.set_length(total);
        self.bar.set_position(done);
    }
}
