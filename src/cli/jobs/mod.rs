//! `jobs`: finished, running or waiting jobs, with their GPUs and node counts.

mod columns;
mod record;

use std::path::PathBuf;

use anyhow::ensure;
use jiff::SignedDuration;

use super::dates::{self, When};
use super::flags::Flags;
use super::output::{Format, say};
use super::runs::{self, ReadingBar};
use super::{config, why};
use crate::history::{self, KnownNames, Origin, RunFilter, RunTypes};
use crate::ledger::period::ALWAYS;
use crate::model::{Field, Run, Source};
use crate::poller::{Settings, poll_once};
use crate::scheduler::{CONTRADICTION, Context, Selection};
use columns::RunList;

const DEFAULT_PERIOD: SignedDuration = SignedDuration::from_hours(24);

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  hpc-gpu-exporter jobs --since yesterday --account physics
  hpc-gpu-exporter jobs --running
  hpc-gpu-exporter jobs --since 7d --user alice --activity
  hpc-gpu-exporter jobs --pending --user alice
  hpc-gpu-exporter jobs --since 2026-03-01 --until 2026-04-01 --format csv
  hpc-gpu-exporter jobs --all --format json lsb.acct lsb.acct.1.gz")]
pub struct JobsArgs {
    /// Accounting files to read in place of the scheduler, plain or compressed; - is standard input
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,

    /// List the jobs that hold GPUs now, with their nodes
    #[arg(long, conflicts_with_all = ["files", "since", "until"])]
    running: bool,

    /// List the GPU jobs that wait, each with its cause
    #[arg(long, conflicts_with_all = ["files", "since", "until", "running", "all"])]
    pending: bool,

    /// Runs that ended at or after this time [default: 24 hours before --until; all of a file]
    #[arg(long, value_name = "DATE")]
    since: Option<When>,

    /// Runs that ended before this time [default: now]
    #[arg(long, value_name = "DATE")]
    until: Option<When>,

    /// Only the jobs of these users
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    user: Vec<String>,

    /// Only the jobs of these accounts or projects
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    account: Vec<String>,

    /// Add whether each run used its GPUs, and its peak of GPU memory; this reads the steps, which is slow
    #[arg(long, conflicts_with_all = ["running", "pending"])]
    activity: bool,

    /// List jobs without GPUs too
    #[arg(long)]
    all: bool,

    /// json is one object a line
    #[arg(long, default_value = "table")]
    format: Format,
}

pub fn run(args: &JobsArgs, flags: &Flags) -> anyhow::Result<()> {
    let context = Context {
        pending_detail: args.pending,
        keeps_typed_accounts: true,
        reads_samples: args.activity,
        ..flags.context()?.accepting_own_jobs()
    };
    let now = config::now(&context);
    let mut list = RunList::new(args.format, now.time_zone().clone(), args.running, args.activity);
    let (mut since, until) = dates::period(args.since.as_ref(), args.until.as_ref(), &now)?;
    let named = flags.scheduler.as_deref().and_then(|name| flags.drivers.named(name));
    let has_scheduler = args.files.is_empty() || named.is_some_and(|driver| driver.files_need_nodes());
    let settings = has_scheduler.then(|| flags.settings(&context)).transpose()?;
    let typed = [(Field::Account, &args.account[..]), (Field::User, &args.user)];
    let mut owners = RunFilter::new(&typed, KnownNames::new(settings.as_ref(), None))?;
    if let Some(settings) = settings.as_ref().filter(|_| args.pending) {
        let listed = why::list::write(&context, settings, args.format, |owner| owners.admits(owner));
        return finish(&owners, &context, Some(settings)).and(listed);
    }
    let mut wants =
        |run: &Run| owners.admits(run) && (args.all || run.uses_gpus() || run.has_doubtful_time());
    if let Some(settings) = settings.as_ref().filter(|_| args.running) {
        let listed = list_running(&mut wants, settings, list);
        return finish(&owners, &context, Some(settings)).and(listed);
    }
    let files = runs::files(&args.files, flags, &context);
    let origin = match settings.as_ref().filter(|_| args.files.is_empty()) {
        None => Origin::Files(&files),
        Some(settings) => {
            since = since.or(until.unwrap_or(now.timestamp()).checked_sub(DEFAULT_PERIOD).ok());
            Origin::Scheduler(settings, Selection { since, until, overlapping: false })
        }
    };
    let inventory = settings
        .as_ref()
        .and_then(|settings| poll_once(settings, &[Source::Nodes]).ledger.snapshot.inventory.clone());
    let in_period = |run: &Run| {
        run.over_at().is_some_and(|end| {
            since.is_none_or(|since| end >= since) && until.is_none_or(|until| end < until)
        })
    };
    let scheduler = inventory.as_deref().zip(settings.as_ref());
    let types = scheduler.map(|(inventory, settings)| RunTypes::new(inventory, settings.cluster.history()));
    let mut doubts = runs::doubts(ALWAYS, now.time_zone());
    let missing = history::read(origin, types, ReadingBar::beside_rows()?, &mut |run| {
        if !(in_period(&run) && wants(&run)) {
            return Ok(());
        }
        doubts.add(&run);
        list.write(&run)
    })?;
    list.finish()?;
    let doubts = runs::say_doubts(doubts, &ALWAYS);
    if let Some(settings) = settings.as_ref().filter(|_| args.activity) {
        settings.cluster.history().sampling_gaps().iter().for_each(|gap| say(&gap.to_string()));
    }
    missing.notes(now.time_zone()).for_each(|note| say(&note));
    finish(&owners, &context, settings.as_ref()).and(missing.into_result())?;
    // Other doubts come from records that are sound, and their runs have no `gpu_seconds`.
    ensure!(
        doubts.iter().all(|doubt| doubt.gap.detail != CONTRADICTION),
        "some records contradict themselves"
    );
    Ok(())
}

fn finish(owners: &RunFilter<'_>, context: &Context, settings: Option<&Settings>) -> anyhow::Result<()> {
    let own = settings.filter(|_| context.saw_own_jobs_only()).map(runs::own_jobs_note);
    owners.notes().iter().chain(&own).for_each(|note| say(note));
    owners.check()
}

fn list_running(
    wants: &mut dyn FnMut(&Run) -> bool,
    settings: &Settings,
    mut list: RunList,
) -> anyhow::Result<()> {
    let figures = poll_once(settings, &[Source::Nodes, Source::Jobs]);
    runs::require(&figures, &[Source::Nodes, Source::Jobs])?;
    history::running(&figures.ledger, settings.cluster.history(), wants)?
        .try_for_each(|run| list.write(&run))?;
    list.finish()?;
    runs::check_records(&figures)
}
