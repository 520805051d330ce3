//! `report`: GPU time within a period, by state or by who used it, and how long jobs waited.

pub mod by_type;
mod figures;
mod gaps;
pub mod notes;
mod sheet;
mod sheets;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{bail, ensure};
use jiff::{SignedDuration, ZonedDateTime};

use super::dates::{self, When};
use super::flags::Flags;
use super::output::{Format, say};
use super::runs::{self, ReadingBar};
use super::{config, demo, rows, table};
use crate::history::{self, Bounds, OwnerFilter};
use crate::ledger::period::{
    ALWAYS, Activity, Bill, Costs, DoubtTotals, Grouping, Key, StateRecorder, Unit, WaitTable,
};
use crate::model::Run;
use by_type::ForType;
use gaps::{Figures, NotedGap};
pub use sheet::local_time;

pub const FILES_ONLY: &str = "Only the jobs in the files count, so any that had not ended may be missing.";
const DEFAULT_PERIOD: SignedDuration = SignedDuration::from_hours(7 * 24);

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  hpc-gpu-exporter report
  hpc-gpu-exporter report --since 2026-03 --until 2026-04
  hpc-gpu-exporter report --since \"last month\" --until \"this month\" --by account,type --format csv
  hpc-gpu-exporter report --since \"last year\" --waits --by type,month
  hpc-gpu-exporter report --since 2026-03 --by account,job --price a100=1.50,h100=4,1g.10gb=0.30
  hpc-gpu-exporter report --capacity a100=64,h100=32 lsb.acct lsb.acct.1.gz")]
#[command(group = clap::ArgGroup::new("of_jobs").args(["by", "waits"]).multiple(true))]
pub struct ReportArgs {
    /// Accounting files to read in place of the scheduler, plain or compressed; - is standard input
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,

    /// The start of the period [default: 7 days before --until; all of a file or a recording]
    #[arg(long, value_name = "DATE")]
    since: Option<When>,

    /// The first moment after the period [default: now; the end of a file]
    #[arg(long, value_name = "DATE")]
    until: Option<When>,

    /// Give the hours that each of these used; month, week or day alone gives the states over time
    #[arg(long, value_name = "KEYS", value_delimiter = ',', ignore_case = true)]
    by: Vec<By>,

    /// Give how long jobs waited [default --by: type]
    #[arg(long)]
    waits: bool,

    /// With --by: what one device costs for an hour, as in a100=1.50,1g.10gb=0.30
    #[arg(long, value_name = "TYPE=PRICE", value_delimiter = ',', value_parser = by_type::price)]
    #[arg(requires = "by", conflicts_with = "waits")]
    price: Vec<ForType>,

    /// With --by or --waits: only the jobs of these accounts or projects
    #[arg(long, value_name = "NAME", value_delimiter = ',', requires = "of_jobs")]
    account: Vec<String>,

    /// With --by or --waits: only the jobs of these users
    #[arg(long, value_name = "NAME", value_delimiter = ',', requires = "of_jobs")]
    user: Vec<String>,

    /// How many GPUs there were, as in a100=64,A100/3g=8, or one number for all whole GPUs [default: from the scheduler]
    #[arg(long, value_name = "[TYPE=]N", value_delimiter = ',', value_parser = by_type::count)]
    capacity: Vec<ForType>,

    /// With csv, the notes go to standard error
    #[arg(long, default_value = "table")]
    format: Format,
}

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
enum By {
    #[value(alias = "project")]
    Account,
    User,
    #[value(alias = "queue")]
    Partition,
    Qos,
    #[value(alias = "gpu_type")]
    Type,
    Job,
    Outcome,
    Reservation,
    Size,
    Month,
    Week,
    Day,
}

impl ReportArgs {
    fn keys(&self) -> Vec<Key> {
        let by = if self.waits && self.by.is_empty() { &[By::Type][..] } else { &self.by };
        let each_once = (0..by.len()).filter(|&index| !by[..index].contains(&by[index]));
        let keys = each_once.flat_map(|index| match by[index] {
            By::Account => &[Key::Account][..],
            By::User => &[Key::User],
            By::Partition => &[Key::Partition],
            By::Qos => &[Key::Qos],
            By::Type => &[Key::GpuType, Key::MigProfile],
            By::Job => &[Key::Job],
            By::Outcome => &[Key::Outcome],
            By::Reservation => &[Key::Reservation],
            By::Size => &[Key::Size],
            By::Month => &[Key::Time(Unit::Month)],
            By::Week => &[Key::Time(Unit::Week)],
            By::Day => &[Key::Time(Unit::Day)],
        });
        keys.copied().collect()
    }

    fn figures(&self) -> Figures {
        let is_about_jobs = self.waits || self.price.len() + self.account.len() + self.user.len() > 0;
        match (is_about_jobs || self.keys().iter().any(|key| !matches!(key, Key::Time(_))), self.waits) {
            (false, _) => Figures::States,
            (true, true) => Figures::Waits,
            (true, false) => {
                Figures::Bill { needs_types: !self.price.is_empty() || self.by.contains(&By::Type) }
            }
        }
    }
}

/// The period of the report, and whether its end was cut to the present.
fn bounds(args: &ReportArgs, now: &ZonedDateTime, is_live: bool) -> anyhow::Result<(Bounds, bool)> {
    let (since, asked_until) = dates::period(args.since.as_ref(), args.until.as_ref(), now)?;
    let now = now.timestamp();
    ensure!(
        since.is_none_or(|since| since.as_second() < now.as_second()),
        "--since is not before the present, {now:.0}; give an earlier date"
    );
    let from_scheduler = args.files.is_empty();
    let until = asked_until.map(|until| until.min(now)).or(from_scheduler.then_some(now));
    let default_since = || until.filter(|_| from_scheduler && is_live)?.checked_sub(DEFAULT_PERIOD).ok();
    Ok((Bounds { since: since.or_else(default_since), until }, asked_until.is_some_and(|until| until > now)))
}

pub fn run(args: &ReportArgs, flags: &Flags) -> anyhow::Result<()> {
    let context = flags.context()?.accepting_own_jobs();
    let now = config::now(&context);
    let (bounds, was_cut_to_now) = bounds(args, &now, context.backend.replayed().is_none())?;
    let is_by_state = args.figures() == Figures::States;
    ensure!(
        is_by_state || args.capacity.is_empty(),
        "--capacity is only for the report by state; leave it out"
    );
    let prices = by_type::prices(&args.price, &context.type_names)?;
    let records = runs::of_period(&args.files, flags, &context, bounds, is_by_state || args.waits)?;
    let zone = now.time_zone();
    let grouping = Grouping { keys: args.keys(), zone: zone.clone() };

    let mut owners = OwnerFilter::new(&args.account, &args.user, records.settings.as_ref())?;
    let mut doubts = DoubtTotals::new(bounds.or(&ALWAYS), grouping.clone());
    let mut clusters = BTreeSet::from_iter(records.cluster_name());
    let mut has_runs = false;
    let mut read = |add: &mut dyn FnMut(&Run)| {
        let mut activity = Activity::default();
        let mut unread = records.read(ReadingBar::new()?, &mut |run| {
            activity.add(run);
            clusters.extend(run.cluster.clone());
            if owners.admits(run) {
                has_runs |= run.uses_gpus();
                doubts.add(run);
                add(run);
            }
        })?;
        if !args.files.is_empty() {
            unread.missing.horizon = bounds.horizon_of_files(&activity, zone);
        }
        anyhow::Ok((bounds.settled(&activity)?, unread))
    };
    let mut events_were_purged = false;
    let lacks_shares = records.gaps.iter().filter(|gap| gaps::hides_priced_shares(gap, &prices));
    let mut noted = Vec::from_iter(lacks_shares.map(|gap| NotedGap { gap: gap.clone(), is_failing: true }));
    let (mut sheet, mut unread) = if is_by_state {
        let (capacity, basis) = history::capacity(
            &records,
            &by_type::declared(&args.capacity, &context.type_names),
            now.timestamp(),
        );
        let mut recorder = StateRecorder::new(bounds.or(&ALWAYS), capacity);
        let (period, unread) = read(&mut |run| recorder.add(run))?;
        let horizon = unread.missing.horizon.as_ref().map(|horizon| horizon.time.as_second());
        let sweep =
            recorder.finish(&period, if context.saw_own_jobs_only() { Some(period.end) } else { horizon });
        let times = sweep.by_time(&period, &grouping);
        events_were_purged = times.0.outages_since().is_some();
        (sheets::states(&times, &basis, &period, &grouping), unread)
    } else if args.waits {
        let mut table = WaitTable::new(bounds.or(&ALWAYS), grouping);
        let (period, unread) = read(&mut |run| table.add(run))?;
        table.finish(&period);
        (sheets::waits(table, &period), unread)
    } else {
        let costs = (!prices.is_empty()).then(|| Costs::new(prices, &grouping));
        let mut bill = Bill::new(bounds.or(&ALWAYS), grouping, costs);
        let (period, unread) = read(&mut |run| bill.add(run))?;
        bill.finish().map_err(|kinds| by_type::lacking_prices(&kinds))?;
        (sheets::bill(bill, &period), unread)
    };
    sheet.clusters = Vec::from_iter(clusters);
    sheet.notes.extend(owners.notes().into_iter().chain(unread.notes(zone)));
    sheet.gaps = gaps::of_site(&records, is_by_state, events_were_purged);
    sheet.gaps.extend(unread.gaps());
    noted.extend(
        doubts
            .within(&sheet.period)
            .filter_map(|total| gaps::of_doubt(&total, args.figures(), &sheet.period)),
    );
    if context.saw_own_jobs_only() {
        // The states show the others' time as unknown, and the row of a user or job is whole.
        let has_whole_rows = args.by.iter().any(|by| matches!(by, By::User | By::Job)) && has_runs;
        let is_failing =
            !(is_by_state || has_whole_rows && args.price.is_empty() || owners.is_for_the_only_user());
        noted.push(NotedGap { gap: gaps::own_jobs_only(), is_failing });
    }
    for NotedGap { gap, .. } in &noted {
        sheet.notes.push(gap.to_string());
        if !sheet.gaps.contains(gap) {
            sheet.gaps.push(gap.clone());
        }
    }
    if let Some(horizon) = &mut unread.missing.horizon {
        sheet.set_horizon(horizon.time);
        // The states show that time as unknown, so they lack nothing.
        horizon.is_certain &= !is_by_state;
    }
    let caveats = [
        (was_cut_to_now, "The period is not over, so it ends at the present."),
        (!args.files.is_empty(), FILES_ONLY),
        (flags.demo, demo::NOTE),
        (
            args.files.is_empty() && flags.replay.is_some(),
            "A recording holds only the jobs of its last hours.",
        ),
    ];
    sheet.notes.extend(caveats.into_iter().filter(|&(applies, _)| applies).map(|(_, note)| note.to_owned()));
    sheet.write(rows::stdout(), args.format, table::width())?;
    if args.format == Format::Csv {
        [sheet.cluster_note()].iter().chain(&sheet.notes).for_each(|note| say(note));
    }
    owners.check().and(unread.into_result())?;
    match noted.iter().find(|noted| noted.is_failing) {
        Some(NotedGap { gap, .. }) => bail!("the figures are not exact. {gap}"),
        None => Ok(()),
    }
}
