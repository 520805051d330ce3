//! `backfill`: the past from accounting, as files that promtool turns into Prometheus's blocks.

mod blocks;
mod end;
mod folder;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::ensure;
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use jiff::{Timestamp, ToSpan, ZonedDateTime};

use super::dates::{self, When};
use super::flags::Flags;
use super::output::say;
use super::report::by_type::{self, ForType};
use super::report::{self, local_time, notes};
use super::runs::{self, ReadingBar};
use super::{config, demo};
use crate::history::{self, Bounds, CapacityBasis, PeriodRuns};
use crate::ledger::period::{ALWAYS, Capacity, PartitionStates, Period, STEP, TimeSpan, Timeline};
use crate::ledger::usage::AccountLimits;
use crate::metrics::{HISTORY_LABELS, HistorySeries};
use crate::model::{Affects, GpuCount};
use blocks::{BLOCK_HOURS, Blocks};
use folder::Folder;

/// One record with a wrong date must not fill the disk.
const MAX_YEARS: u64 = 10;

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  hpc-gpu-exporter backfill --output history --label job=gpus --label instance=login1:10077
  hpc-gpu-exporter backfill --output history --label job=gpus --since 2025 --until 2026-03-01
  hpc-gpu-exporter backfill --output history --label job=gpus --capacity a100=64 lsb.acct lsb.acct.1.gz
  hpc-gpu-exporter backfill --output history --label job=gpus --label cluster=demo --demo")]
pub struct BackfillArgs {
    /// Accounting files to read in place of the scheduler, plain or compressed; - is standard input
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,

    /// A new or empty folder, or that of a backfill that failed
    #[arg(long, value_name = "DIR")]
    output: PathBuf,

    /// A label that Prometheus adds to this exporter's series: job, instance, cluster (repeatable)
    #[arg(long = "label", value_name = "NAME=VALUE", value_parser = label)]
    labels: Vec<(String, String)>,

    /// The start of the history [default: a year before its end; all of a file]
    #[arg(long, value_name = "DATE")]
    since: Option<When>,

    /// The end of the history, at least three hours ago [default: when the exporter began counting]
    #[arg(long, value_name = "DATE")]
    until: Option<When>,

    /// How many GPUs there were throughout, as in a100=64 [default: from Slurm's events, else unknown]
    #[arg(long, value_name = "[TYPE=]N", value_delimiter = ',', value_parser = by_type::count)]
    capacity: Vec<ForType>,
}

fn label(text: &str) -> Result<(String, String), String> {
    let is_name = |name: &str| {
        name.starts_with(|first: char| !first.is_ascii_digit())
            && !name.starts_with("__")
            && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
    };
    match text.split_once('=').filter(|(name, value)| is_name(name) && !value.is_empty()) {
        Some((name, _)) if HISTORY_LABELS.contains(&name) => {
            Err(format!("the history has a label {name} of its own; give only those that Prometheus adds"))
        }
        Some((name, value)) => Ok((name.to_owned(), value.to_owned())),
        None => Err("write a label's name and its value, as in job=gpus".to_owned()),
    }
}

impl BackfillArgs {
    fn check(&self) -> anyhow::Result<()> {
        folder::leftovers(&self.output)?;
        let count = |wanted: &str| self.labels.iter().filter(|(name, _)| name == wanted).count();
        for (name, _) in &self.labels {
            ensure!(count(name) == 1, "--label has {name} twice; give it once");
        }
        for name in ["job", "instance"].into_iter().filter(|name| count(name) == 0) {
            say(&format!(
                "without --label {name}=…, the history shows only where the dashboards have All for it"
            ));
        }
        Ok(())
    }
}

pub fn run(args: &BackfillArgs, flags: &Flags) -> anyhow::Result<()> {
    args.check()?;
    let context = flags.context()?;
    let now = config::now(&context);
    let (since, until) = dates::period(args.since.as_ref(), args.until.as_ref(), &now)?;
    let mut records = runs::of_period(&args.files, flags, &context, Bounds::default(), true)?;

    // The demo is moved to the present, where a dashboard looks and retention spares it.
    let moves = flags.demo && args.files.is_empty() && until.is_none();
    let shift = if moves {
        Timestamp::now().duration_since(now.timestamp()).as_secs().div_euclid(STEP) * STEP
    } else {
        0
    };
    let until =
        end::choose(until.or(moves.then(|| now.timestamp() - end::HEAD)), flags, records.settings.as_ref())?;
    let reach = match context.backend.replayed() {
        _ if flags.demo || !args.files.is_empty() => None,
        Some(_) => now.checked_sub(1.day()).ok(),
        None => until.to_zoned_datetime(now.time_zone().clone()).checked_sub(1.year()).ok(),
    };
    let since = since.or(reach.map(|start| start.timestamp()));
    ensure!(since < Some(until), "the history ends at {until:.0}, so give a --since before that");
    records.bounds = Bounds { since, until: Some(until) };

    let (capacity, basis) = capacity(&records, &by_type::declared(&args.capacity, &context.type_names), &now);
    let mut period = records.bounds.or(&ALWAYS);
    let mut timeline = Timeline::new(period.clone(), capacity, flags.user_series);
    let mut partitions = partitions(&records, basis, &period, &now).unwrap_or_default();
    let (mut span_of_runs, mut doubts) = (TimeSpan::default(), runs::doubts(period.clone(), now.time_zone()));
    let mut unread = records.read(ReadingBar::new()?, &mut |run| {
        span_of_runs.add(&run);
        doubts.add(&run);
        timeline.add(&run);
        partitions.add(&run);
    })?;
    let limits = AccountLimits { max_accounts: flags.max_accounts, max_series: flags.max_series };
    let labels = timeline.label_accounts(limits, |runs| records.check_accounts(runs))?;
    if labels.is_full {
        say(
            "some accounts are written as \"other\"; to name them all, raise --accounting.max-accounts or --max-series",
        );
    }

    // The history leaves out time without records, which would look like time without jobs.
    unread.missing.notes(now.time_zone()).for_each(|note| say(&note));
    let horizon = unread.missing.horizon.take().map_or(ALWAYS.start, |horizon| horizon.time.as_second());
    let known = span_of_runs.0.unwrap_or(ALWAYS.end..ALWAYS.end);
    period.start = period.start.max(horizon).max(known.start - known.start.rem_euclid(STEP));
    if !args.files.is_empty() {
        say(report::FILES_ONLY);
        // Two more steps, in which the gauges return to 0.
        period.end = period.end.min(known.end.saturating_add(2 * STEP));
    }
    ensure!(
        !period.is_empty(),
        "no job is known to have run or waited in the period, which ends at {until:.0}; check the input and the dates"
    );
    ensure!(
        period.end.abs_diff(period.start) <= MAX_YEARS * 366 * 86400,
        "the history would be over {MAX_YEARS} years long; give a later --since"
    );

    let path = std::path::absolute(&args.output)?;
    let cannot_write = |error: anyhow::Error| match error.is::<io::Error>() {
        true => error.context(format!(
            "cannot write {}; free some space there, or name another folder",
            path.display()
        )),
        false => error,
    };
    let folder = Folder::open(&path).map_err(cannot_write)?;
    let tree =
        records.settings.as_ref().and_then(|settings| settings.cluster.history().account_tree().ok()?);
    let accounts = tree.iter().flat_map(|tree| tree.rows()).filter(|[account, ..]| labels.is_named(account));
    let accounts = accounts.map(|names| names.map(Clone::clone));
    let series = HistorySeries::new(&args.labels, basis, accounts.collect());
    let written = write(timeline, partitions, &series, &period, shift, &folder);
    // Do not leave a disk full.
    let (mut files, bytes) = written.inspect_err(|_| _ = folder.clear()).map_err(cannot_write)?;
    let has_guesses = runs::say_doubts(doubts, &period).iter().any(|doubt| doubt.affects == Affects::GpuTime);
    let result = unread.into_result().and_then(|()| {
        ensure!(
            !has_guesses,
            "the GPU time of some runs is a guess; follow the remedy above, and run this again"
        );
        Ok(())
    });
    if result.is_ok() {
        files.iter_mut().try_for_each(folder::complete)?;
    }
    let [start, end] = [period.start, period.end].map(|second| local_time(second + shift, now.time_zone()));
    say(&format!("wrote {start} to {end} in {} file(s), {}", files.len(), HumanBytes(bytes)));
    if flags.demo {
        say(demo::NOTE);
    }
    if moves {
        say("the demo's history has been moved to the present; give --until to keep its recorded times");
    }
    print_commands(&path, &files, period.start + shift)?;
    result
}

/// Today's nodes are not the capacity of last year, so without a record or the user's word it is unknown.
fn capacity(
    records: &PeriodRuns<'_>,
    declared: &[GpuCount],
    now: &ZonedDateTime,
) -> (Capacity, &'static str) {
    let (capacity, basis) = history::capacity(records, declared, now.timestamp());
    notes::on_missing_events(&basis).iter().for_each(|problem| say(problem));
    match (&basis, basis.word()) {
        (CapacityBasis::Events { has_memberships: true, .. }, Some(word)) => (capacity, word),
        (CapacityBasis::Declared { .. }, Some(word)) => {
            notes::on_capacity(&basis).iter().for_each(|note| say(note));
            (capacity, word)
        }
        _ => {
            say(
                "the past capacity is not known, so allocated is the only state written; give --capacity if it has not changed",
            );
            (Capacity::constant(None, &[]), "unknown")
        }
    }
}

/// Only the scheduler's events tell what the nodes of a partition could do. Those up to `now` show which have changed.
fn partitions(
    records: &PeriodRuns<'_>,
    basis: &str,
    period: &Period,
    now: &ZonedDateTime,
) -> Option<PartitionStates> {
    let settings = records.settings.as_ref().filter(|_| basis == "events")?;
    let since = records.bounds.since.unwrap_or(Timestamp::UNIX_EPOCH);
    let history = (settings.cluster.history().capacity(since, now.timestamp()))
        .inspect_err(|error| say(&format!("the partitions are left out: {error}")));
    Some(PartitionStates::new(records.inventory()?, &history.ok()??, period))
}

fn write(
    timeline: Timeline,
    partitions: PartitionStates,
    series: &HistorySeries,
    period: &Period,
    shift: i64,
    folder: &Folder,
) -> anyhow::Result<(Vec<PathBuf>, u64)> {
    let style = ProgressStyle::with_template("writing {wide_bar} {percent}%, {msg} so far, {eta} left")?;
    let bar = ProgressBar::new(period.end.abs_diff(period.start)).with_style(style).with_message("0 B");
    let mut blocks = Blocks::new(folder);
    let mut partitions_at = partitions.replay(period);
    let written = timeline.replay(period, |point| {
        bar.set_position(point.time.abs_diff(period.start));
        if point.time % 86400 == 0 {
            bar.set_message(HumanBytes(blocks.bytes).to_string());
        }
        let mut result = blocks.move_to(point.time + shift);
        let partitions = if point.has_gauges { partitions_at(point.time) } else { Vec::new() };
        series.samples(point, &partitions, &mut |sample| {
            if result.is_ok() {
                result = blocks.write(&sample);
            }
        });
        result
    });
    bar.finish_and_clear();
    written.and_then(|()| blocks.close_before(i64::MAX))?;
    blocks.files.sort();
    Ok((blocks.files, blocks.bytes))
}

/// The commands that touch the server are comments, since the retention has to be raised before them.
fn print_commands(folder: &Path, files: &[PathBuf], start: i64) -> io::Result<()> {
    let days = (Timestamp::now().as_second() - start) / 86400 + 1;
    say(&format!(
        "Prometheus deletes blocks beyond its retention, 15 days by default. Before you load these, set \
        --storage.tsdb.retention.time to more than {days}d, and check any --storage.tsdb.retention.size"
    ));
    let quoted = |path: &Path| format!("'{}'", path.display().to_string().replace('\'', r"'\''"));
    let blocks = quoted(&folder.join("blocks"));
    let mut stdout = io::stdout().lock();
    for file in files {
        let create = "promtool tsdb create-blocks-from openmetrics";
        writeln!(stdout, "{create} --max-block-duration={BLOCK_HOURS}h {} {blocks}", quoted(file))?;
    }
    let blocks = blocks.replace('\n', "\n# ");
    writeln!(
        stdout,
        "# Once the retention is more than {days}d, and with DATA set to Prometheus's --storage.tsdb.path:\n\
        # chown -R --reference=\"${{DATA:?}}\" {blocks} && mv {blocks}/* \"$DATA\""
    )
}
