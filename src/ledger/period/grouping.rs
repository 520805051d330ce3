//! The keys that a report's rows go by, and the borders at which its years, months or days cut a run.

use compact_str::format_compact;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use super::interval::{ALWAYS, Period, overlap};
use crate::model::{Field, GpuKind, JobSize, Name, Run};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Key {
    Name(Field),
    GpuType,
    MigProfile,
    Job,
    Size,
    Time(Unit),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    Year,
    Quarter,
    Month,
    /// An ISO 8601 week, which begins on Monday.
    Week,
    Day,
}

impl Unit {
    fn around(self, day: Date, zone: &TimeZone) -> Option<Period> {
        let (first, length) = match self {
            Self::Year => (day.first_of_year(), 1.year()),
            Self::Quarter => (Date::new(day.year(), (day.month() - 1) / 3 * 3 + 1, 1).ok()?, 3.months()),
            Self::Month => (day.first_of_month(), 1.month()),
            Self::Week => (day.checked_sub(day.weekday().to_monday_zero_offset().days()).ok()?, 1.week()),
            Self::Day => (day, 1.day()),
        };
        let midnight = |day: Date| Some(day.to_zoned_datetime(zone.clone()).ok()?.timestamp().as_second());
        Some(midnight(first)?..midnight(first.checked_add(length).ok()?)?)
    }

    fn name(self, day: Date) -> Name {
        match self {
            Self::Year => format_compact!("{:04}", day.year()),
            Self::Quarter => format_compact!("{:04}-Q{}", day.year(), (day.month() + 2) / 3),
            Self::Month => format_compact!("{:04}-{:02}", day.year(), day.month()),
            Self::Week => {
                format_compact!("{:04}-W{:02}", day.iso_week_date().year(), day.iso_week_date().week())
            }
            Self::Day => format_compact!("{day}"),
        }
    }
}

#[derive(Debug, Clone)]
pub struct Grouping {
    pub keys: Vec<Key>,
    pub zone: TimeZone,
}

impl Grouping {
    pub fn months(zone: &TimeZone) -> Self {
        Self { keys: vec![Key::Time(Unit::Month)], zone: zone.clone() }
    }

    fn units(&self) -> impl Iterator<Item = Unit> {
        self.keys.iter().filter_map(|key| if let Key::Time(unit) = key { Some(*unit) } else { None })
    }

    pub fn is_over_time(&self) -> bool {
        self.units().next().is_some()
    }

    fn day(&self, second: i64) -> Date {
        self.zone.to_datetime(Timestamp::from_second(second).unwrap_or(Timestamp::MAX)).date()
    }

    /// The stretch around `second` that no border cuts. It always holds `second`, so that `parts` moves on.
    pub fn span(&self, second: i64) -> Period {
        let span = |unit: Unit| {
            let around = unit.around(self.day(second), &self.zone)?;
            // Where the clock goes back across midnight, the old day returns for a while.
            let next = || unit.around(self.day(around.end), &self.zone);
            Some(around.clone()).filter(|span| span.contains(&second)).or_else(next)
        };
        let spans = self.units().filter_map(span).filter(|span| span.contains(&second));
        spans.fold(ALWAYS, |all, span| overlap(&all, &span))
    }

    pub fn parts(&self, mut period: Period) -> impl Iterator<Item = Period> {
        std::iter::from_fn(move || {
            let part = (!period.is_empty()).then(|| overlap(&period, &self.span(period.start)))?;
            period.start = part.end;
            Some(part)
        })
    }

    /// The value of each key for a run's devices of one kind at a moment. It is empty where there is none.
    pub fn names(&self, run: &Run, kind: Option<&GpuKind>, second: i64) -> Vec<Name> {
        let name = |key: &Key| match key {
            Key::Name(field) => run.name(*field).into(),
            Key::GpuType => kind.map(|kind| kind.gpu_type.clone()).unwrap_or_default(),
            Key::MigProfile => kind.map_or("", GpuKind::mig_profile).into(),
            Key::Job => match run.cluster.as_ref().filter(|_| run.has_other_clusters) {
                Some(cluster) => format_compact!("{}@{cluster}", run.full_id()),
                None => run.full_id(),
            },
            Key::Size => match run.devices() {
                0 => Name::default(),
                devices => JobSize::of(devices / run.tasks()).word().into(),
            },
            Key::Time(unit) => unit.name(self.day(second)),
        };
        self.keys.iter().map(name).collect()
    }
}
