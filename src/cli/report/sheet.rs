//! Rows of names and times, written as tables, JSON or CSV. The names of the fields are a public interface.

use std::io::{self, Write};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::Value;

use super::figures::{self, Extra, Figure};
use crate::cli::output::{Format, csv_text, json_line, say};
use crate::cli::table::{self, Column};
use crate::ledger::period::Period;
use crate::model::GpuKind;
use crate::view::Item;

/// A table whose largest figure is below the first is in minutes, and from the second on in whole hours.
const FEWEST_HOURS: u64 = 2;
const MOST_HOURS_WITH_DECIMALS: u64 = 10_000;

pub struct Measure {
    pub field: &'static str,
    pub heading: &'static str,
    /// Where tables show it, if they do. JSON and CSV always have the same fields.
    pub place: Option<u8>,
}

#[derive(Default)]
pub struct Line {
    /// What a table calls it.
    pub labels: Vec<String>,
    /// The value of each of the sheet's `fields`; empty for none.
    pub names: Vec<String>,
    /// For each measure.
    pub seconds: Vec<Option<u64>>,
    pub extras: Vec<Option<Figure>>,
    /// The longest bar is for the largest of these, or for 1.
    pub bar: Option<f64>,
}

pub struct Sheet {
    pub title: &'static str,
    pub period: Period,
    pub zone: TimeZone,
    pub headings: Vec<&'static str>,
    pub fields: Vec<&'static str>,
    pub measures: Vec<Measure>,
    pub extras: Vec<Extra>,
    pub bar_heading: Option<&'static str>,
    /// Whether the first measure is the whole of which the others are parts.
    pub has_percentages: bool,
    pub capacity_basis: Option<&'static str>,
    /// Records are missing before this, if that is after the period begins.
    pub known_since: Option<i64>,
    pub rows: Vec<Line>,
    pub totals: Vec<Line>,
    pub notes: Vec<String>,
}

pub fn kind_name(kind: &GpuKind) -> String {
    if kind.has_unknown_size() { "unknown size".to_owned() } else { Item::device(kind).to_string() }
}

fn timestamp(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap_or(Timestamp::MAX)
}

pub fn local_time(second: i64, zone: &TimeZone) -> String {
    let format = if second % 60 == 0 { "%Y-%m-%d %H:%M %Z" } else { "%Y-%m-%d %H:%M:%S %Z" };
    timestamp(second).to_zoned_datetime(zone.clone()).strftime(format).to_string()
}

impl Line {
    /// With six decimals, the seconds can be had back.
    fn hours(&self) -> impl Iterator<Item = Option<f64>> {
        self.seconds
            .iter()
            .map(|seconds| seconds.map(|seconds| (seconds as f64 / 3600.0 * 1e6).round() / 1e6))
    }

    /// Of each measure but the first.
    fn percentages(&self) -> impl Iterator<Item = Option<f64>> {
        let whole = self.seconds[0].filter(|&whole| whole > 0);
        self.seconds[1..].iter().map(move |&part| Some((part? as f64 / whole? as f64 * 1e6).round() / 1e4))
    }
}

impl Sheet {
    pub fn new(title: &'static str, period: &Period, zone: &TimeZone) -> Self {
        Self {
            title,
            period: period.clone(),
            zone: zone.clone(),
            headings: Vec::new(),
            fields: Vec::new(),
            measures: Vec::new(),
            extras: Vec::new(),
            bar_heading: None,
            has_percentages: false,
            capacity_basis: None,
            known_since: None,
            rows: Vec::new(),
            totals: Vec::new(),
            notes: Vec::new(),
        }
    }

    pub fn set_horizon(&mut self, horizon: Timestamp) {
        self.known_since = self.known_since.max(Some(horizon.as_second()));
        if self.rows.is_empty() && horizon.as_second() >= self.period.end {
            for total in &mut self.totals {
                total.seconds.fill(None);
                total.extras.fill(None);
            }
        }
    }

    pub fn print(&self, format: Format, width: u16) -> anyhow::Result<()> {
        let mut stdout = io::stdout().lock();
        match format {
            Format::Table => stdout.write_all(self.tables(width).as_bytes())?,
            Format::Json => stdout.write_all(json_line(self)?.as_bytes())?,
            Format::Csv => {
                self.write_csv(&mut stdout)?;
                self.notes.iter().for_each(|note| say(note));
            }
        }
        Ok(stdout.flush()?)
    }

    pub fn tables(&self, width: u16) -> String {
        let (since, until) =
            (local_time(self.period.start, &self.zone), local_time(self.period.end, &self.zone));
        let largest =
            self.totals.iter().chain(&self.rows).flat_map(|line| line.seconds.iter().flatten()).max();
        let (unit, seconds_each, decimals) = match largest.map_or(0, |seconds| seconds / 3600) {
            ..FEWEST_HOURS => ("minutes", 60.0, 2),
            FEWEST_HOURS..MOST_HOURS_WITH_DECIMALS => ("hours", 3600.0, 2),
            _ => ("hours", 3600.0, 0),
        };
        let mut text = format!("{} in {unit}, {since} to {until}\n\n", self.title);
        let shows_percentages =
            self.has_percentages && self.rows.iter().any(|line| line.seconds[0].is_some());
        text += &self.table(&self.measures, !shows_percentages, width, |line| {
            let figure = |seconds: u64| format!("{:.decimals$}", seconds as f64 / seconds_each);
            line.seconds.iter().map(|seconds| seconds.map(figure)).collect()
        });
        if shows_percentages {
            let cells =
                |line: &Line| line.percentages().map(|share| Some(format!("{:.1}%", share?))).collect();
            text += &format!("\n{}", self.table(&self.measures[1..], true, width, cells));
        }
        if !self.notes.is_empty() {
            text += &format!("\n{}", table::paragraphs(&self.notes, width));
        }
        text
    }

    fn table(
        &self,
        measures: &[Measure],
        has_bars: bool,
        width: u16,
        cells: impl Fn(&Line) -> Vec<Option<String>>,
    ) -> String {
        let all = (measures.iter().map(|measure| (measure.place, measure.heading)))
            .chain(self.extras.iter().map(|extra| (extra.place, extra.heading)));
        let mut shown: Vec<_> = all.enumerate().filter(|(_, (place, _))| place.is_some()).collect();
        shown.sort_by_key(|&(_, (place, _))| place);
        let bar_heading = self.bar_heading.filter(|_| has_bars);
        let columns: Vec<_> = (self.headings.iter().map(|heading| Column::Text(heading)))
            .chain(shown.iter().map(|(_, (_, heading))| Column::Number(heading)))
            .chain(bar_heading.map(Column::Text))
            .collect();
        let longest = self.rows.iter().filter_map(|line| line.bar).fold(1.0, f64::max);
        let row = |line: &Line| {
            let times = cells(line).into_iter().map(|cell| cell.unwrap_or_else(|| "?".to_owned()));
            let extras = line.extras.iter().map(|extra| extra.map_or_else(|| "-".to_owned(), Figure::cell));
            let figures: Vec<_> = times.chain(extras).collect();
            (line.labels.iter().chain(shown.iter().map(|&(index, _)| &figures[index])).cloned())
                .chain(bar_heading.map(|_| figures::bar(line.bar.unwrap_or(0.0) / longest)))
                .collect()
        };
        table::render(&columns, self.rows.iter().chain(&self.totals).map(row), width)
    }

    /// It has no totals, which a spreadsheet would add to the rest.
    pub fn write_csv(&self, out: impl Write) -> csv::Result<()> {
        let mut csv = csv::Writer::from_writer(out);
        let parts = if self.has_percentages { &self.measures[1..] } else { &[] };
        let hours = self.measures.iter().map(|measure| format!("{}_hours", measure.field));
        let figures: Vec<_> =
            hours.chain(parts.iter().map(|measure| format!("{}_percent", measure.field))).collect();
        // A column that is added goes after those that people's sheets already count on.
        let mut order: Vec<_> = (0..figures.len()).collect();
        order.sort_by_key(|&column| ["unknown_hours", "unknown_percent"].contains(&figures[column].as_str()));
        let names = ["since", "until"].into_iter().chain(self.fields.iter().copied());
        let header = names.chain(order.iter().map(|&column| figures[column].as_str())).map(String::from);
        csv.write_record(header.chain(self.extras.iter().map(|extra| extra.path.join("_"))))?;
        for line in &self.rows {
            let period = [self.period.start, self.period.end].map(|second| timestamp(second).to_string());
            let names = line.names.iter().map(|name| csv_text(name).into_owned());
            let figures: Vec<_> = line.hours().chain(line.percentages()).collect();
            let figures = order
                .iter()
                .map(|&column| figures[column].map(|figure| figure.to_string()).unwrap_or_default());
            let extras = line.extras.iter().map(|extra| extra.map(Figure::csv).unwrap_or_default());
            csv.write_record(period.into_iter().chain(names).chain(figures).chain(extras))?;
        }
        Ok(csv.flush()?)
    }
}

impl Serialize for Sheet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("since", &timestamp(self.period.start))?;
        map.serialize_entry("until", &timestamp(self.period.end))?;
        map.serialize_entry("known_since", &self.known_since.map(timestamp))?;
        if self.has_percentages {
            map.serialize_entry("capacity_basis", &self.capacity_basis)?;
        }
        for (name, lines) in [("rows", &self.rows), ("totals", &self.totals)] {
            map.serialize_entry(name, &Vec::from_iter(lines.iter().map(|line| JsonLine(self, line))))?;
        }
        map.serialize_entry("notes", &self.notes)?;
        map.end()
    }
}

struct JsonLine<'a>(&'a Sheet, &'a Line);

impl Serialize for JsonLine<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(sheet, line) = self;
        let mut map = serializer.serialize_map(None)?;
        for (field, name) in sheet.fields.iter().zip(&line.names) {
            map.serialize_entry(field, &Some(name).filter(|name| !name.is_empty()))?;
        }
        map.serialize_entry("seconds", &Figures(&sheet.measures, line.seconds.clone()))?;
        map.serialize_entry("hours", &Figures(&sheet.measures, line.hours().collect()))?;
        if sheet.has_percentages {
            map.serialize_entry("percent", &Figures(&sheet.measures[1..], line.percentages().collect()))?;
        }
        let mut extras = Value::Null;
        for (extra, figure) in sheet.extras.iter().zip(&line.extras) {
            *extra.path.iter().fold(&mut extras, |object, name| &mut object[name]) =
                figure.map(Figure::json).into();
        }
        extras
            .as_object()
            .into_iter()
            .flatten()
            .try_for_each(|(name, value)| map.serialize_entry(name, value))?;
        map.end()
    }
}

/// An object with a figure for each measure, in their order.
struct Figures<'a, T>(&'a [Measure], Vec<T>);

impl<T: Serialize> Serialize for Figures<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|measure| measure.field).zip(&self.1))
    }
}
