//! `report`: GPU time within a period, by state, by who used it or by activity, and how long jobs waited.

pub mod by_type;
mod figures;
mod gaps;
pub mod notes;
mod pricing;
mod rate_card;
mod reading;
mod sheet;
mod sheets;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

use anyhow::ensure;
use jiff::{SignedDuration, ZonedDateTime};

use super::dates::{self, When};
use super::flags::Flags;
use super::output::{Format, say};
use super::{config, demo, rows, runs, table};
use crate::history::Bounds;
use crate::ledger::period::{Grouping, Key, RateCard, Unit};
use crate::model::Field;
use crate::scheduler::Context;
use by_type::ForType;
use gaps::Figures;
use reading::Reading;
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
  hpc-gpu-exporter report --since 2026-03 --until 2026-04 --by department,account --rates rates.yml
  hpc-gpu-exporter report --since 30d --activity
  hpc-gpu-exporter report --capacity a100=64,h100=32 lsb.acct lsb.acct.1.gz")]
#[command(group = clap::ArgGroup::new("of_jobs").args(["by", "waits", "activity"]).multiple(true))]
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

    /// Give the hours that each of these used; a unit of time alone gives the states over time
    #[arg(long, value_name = "KEYS", value_delimiter = ',', ignore_case = true)]
    by: Vec<By>,

    /// Give how long jobs waited [default --by: type]
    #[arg(long)]
    waits: bool,

    /// Give the hours of jobs that used their GPUs, and of those that were not seen to [default --by: user]
    #[arg(long, conflicts_with_all = ["waits", "price", "rates"])]
    activity: bool,

    /// With --by: a rate card in YAML, whose first matching rule prices each device
    #[arg(long, value_name = "FILE", requires = "by", conflicts_with_all = ["waits", "price"])]
    rates: Option<PathBuf>,

    /// With --by: what one device costs for an hour, as in a100=1.50,1g.10gb=0.30
    #[arg(long, value_name = "TYPE=PRICE", value_delimiter = ',', value_parser = by_type::price)]
    #[arg(requires = "by", conflicts_with = "waits")]
    price: Vec<ForType>,

    /// With --by, --waits or --activity: only the jobs of these accounts or projects
    #[arg(long, value_name = "NAME", value_delimiter = ',', requires = "of_jobs")]
    account: Vec<String>,

    /// The same for users
    #[arg(long, value_name = "NAME", value_delimiter = ',', requires = "of_jobs")]
    user: Vec<String>,

    /// The same for partitions or queues
    #[arg(long, alias = "queue", value_name = "NAME", value_delimiter = ',', requires = "of_jobs")]
    partition: Vec<String>,

    /// The same for QOS
    #[arg(long, value_name = "NAME", value_delimiter = ',', requires = "of_jobs")]
    qos: Vec<String>,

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
    Department,
    Cluster,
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
    Year,
    Quarter,
    Month,
    Week,
    Day,
}

impl ReportArgs {
    fn keys(&self) -> Vec<Key> {
        let by = match &self.by[..] {
            [] if self.waits => &[By::Type],
            [] if self.activity => &[By::User],
            by => by,
        };
        let each_once = (0..by.len()).filter(|&index| !by[..index].contains(&by[index]));
        let keys = each_once.flat_map(|index| match by[index] {
            By::Account => &[Key::Name(Field::Account)][..],
            By::Department => &[Key::Name(Field::Department)],
            By::Cluster => &[Key::Name(Field::Cluster)],
            By::User => &[Key::Name(Field::User)],
            By::Partition => &[Key::Name(Field::Partition)],
            By::Qos => &[Key::Name(Field::Qos)],
            By::Type => &[Key::GpuType, Key::MigProfile],
            By::Job => &[Key::Job],
            By::Outcome => &[Key::Name(Field::Outcome)],
            By::Reservation => &[Key::Name(Field::Reservation)],
            By::Size => &[Key::Size],
            By::Year => &[Key::Time(Unit::Year)],
            By::Quarter => &[Key::Time(Unit::Quarter)],
            By::Month => &[Key::Time(Unit::Month)],
            By::Week => &[Key::Time(Unit::Week)],
            By::Day => &[Key::Time(Unit::Day)],
        });
        keys.copied().collect()
    }

    fn filters(&self) -> [(Field, &[String]); 4] {
        [
            (Field::Account, &self.account),
            (Field::User, &self.user),
            (Field::Partition, &self.partition),
            (Field::Qos, &self.qos),
        ]
    }

    fn figures(&self, card: Option<&RateCard>) -> Figures {
        let has_filter = self.filters().iter().any(|(_, names)| !names.is_empty());
        let has_only_times = self.keys().iter().all(|key| matches!(key, Key::Time(_)));
        let needs_types = self.by.contains(&By::Type)
            || card.is_some_and(|card| card.rules.iter().any(|rule| !rule.kinds.is_empty()));
        if self.waits {
            Figures::Waits
        } else if self.activity {
            Figures::Activity { needs_types }
        } else if has_only_times && !has_filter && card.is_none() {
            Figures::States
        } else {
            Figures::Bill { needs_types }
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
    let context = Context {
        reads_samples: args.activity,
        reads_departments: args.by.contains(&By::Department),
        ..flags.context()?.accepting_own_jobs()
    };
    let now = config::now(&context);
    let (bounds, was_cut_to_now) = bounds(args, &now, context.backend.replayed().is_none())?;
    let card = pricing::read(args.rates.as_deref(), &args.price, &context.type_names, &now)?;
    let figures = args.figures(card.as_ref());
    ensure!(
        figures == Figures::States || args.capacity.is_empty(),
        "--capacity is only for the report by state; leave it out"
    );
    let counts_waits = matches!(figures, Figures::States | Figures::Waits);
    let records = runs::of_period(&args.files, flags, &context, bounds, counts_waits)?;
    let grouping = Grouping { keys: args.keys(), zone: now.time_zone().clone() };
    let mut reading = Reading::new(&records, &context, figures, grouping, &args.filters())?;
    let mut sheet = match figures {
        Figures::States => reading.states(&by_type::declared(&args.capacity, &context.type_names))?,
        Figures::Waits => reading.waits()?,
        Figures::Activity { .. } => reading.activity()?,
        Figures::Bill { .. } => reading.bill(card)?,
    };
    let verdict = reading.finish(&mut sheet);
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
    verdict
}
