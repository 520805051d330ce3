//! Rows of names and times, written as tables, JSON or CSV. The names of the fields are a public interface.

use std::io::Write;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::Value;

use super::figures::{self, Extra, Figure};
use crate::cli::output::{Format, shown, terminal_text, write_json_line};
use crate::cli::rows;
use crate::cli::table::{self, Column};
use crate::ledger::period::Period;
use crate::model::{Gap, GpuKind, Name};
use crate::view::Item;

/// A table is in minutes if its largest figure is below this many hours.
const FEWEST_HOURS: u64 = 2;
/// A table has no decimals if its largest figure reaches this many hours.
const MOST_HOURS_WITH_DECIMALS: u64 = 10_000;

pub struct Measure {
    pub field: &'static str,
    pub heading: &'static str,
    /// The column's rank in a table, or `None` to leave it out. JSON and CSV always have every measure.
    pub place: Option<u8>,
}

/// A column of figures, by its index among the sheet's measures or extras.
#[derive(Clone, Copy)]
pub enum FigureColumn {
    Time(usize),
    /// The measure as a share of the first.
    Percent(usize),
    Extra(usize),
}

#[derive(Clone, Default)]
pub struct Line {
    /// The first cells of the line in a table.
    pub labels: Vec<String>,
    /// The value of each of the sheet's `fields`; empty for none.
    pub names: Vec<String>,
    /// The time of each of the sheet's measures.
    pub seconds: Vec<Option<u64>>,
    pub extras: Vec<Option<Figure>>,
    /// The value that the line's bar shows. A full bar is the largest value of the sheet, and at least 1.
    pub bar: Option<f64>,
}

/// Lines that are made each time that they are needed, as a bill by job has millions.
pub struct Lines {
    count: usize,
    line: Box<dyn Fn(usize) -> Line>,
}

impl Lines {
    pub fn new<T: 'static>(items: Vec<T>, line: impl Fn(&T) -> Line + 'static) -> Self {
        Self { count: items.len(), line: Box::new(move |index| line(&items[index])) }
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    fn iter(&self) -> impl Iterator<Item = Line> + Clone {
        (0..self.count).map(&self.line)
    }
}

pub struct Sheet {
    pub title: &'static str,
    /// Empty where the files do not name one.
    pub clusters: Vec<Name>,
    pub period: Period,
    pub zone: TimeZone,
    pub headings: Vec<&'static str>,
    pub fields: Vec<&'static str>,
    pub measures: Vec<Measure>,
    pub extras: Vec<Extra>,
    /// The figures of the CSV. A new column goes last, as people's spreadsheets count on the order.
    pub csv_figures: Vec<FigureColumn>,
    pub bar_heading: Option<&'static str>,
    /// Whether the first measure is the whole of which the others are parts.
    pub has_percentages: bool,
    pub capacity_basis: Option<&'static str>,
    /// The time before which records are missing, if that is within the period.
    pub known_since: Option<i64>,
    pub rows: Lines,
    pub totals: Vec<Line>,
    pub notes: Vec<String>,
    pub gaps: Vec<Gap>,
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
    /// Hours have six decimals, from which the exact seconds can be computed.
    fn hours(&self, measure: usize) -> Option<f64> {
        Some((self.seconds[measure]? as f64 / 3600.0 * 1e6).round() / 1e6)
    }

    fn percent(&self, measure: usize) -> Option<f64> {
        let whole = self.seconds[0].filter(|&whole| whole > 0)?;
        Some((self.seconds[measure]? as f64 / whole as f64 * 1e6).round() / 1e4)
    }

    fn table_cells(&self, columns: &[FigureColumn], scale: Scale) -> Vec<String> {
        let Scale { seconds_each, decimals, longest_bar, .. } = scale;
        let figures = columns.iter().map(|column| match *column {
            FigureColumn::Time(index) => self.seconds[index]
                .map_or("?".into(), |seconds| format!("{:.decimals$}", seconds as f64 / seconds_each)),
            FigureColumn::Percent(index) => {
                self.percent(index).map_or("?".into(), |share| format!("{share:.1}%"))
            }
            FigureColumn::Extra(index) => self.extras[index].as_ref().map_or("-".into(), Figure::cell),
        });
        let bar = longest_bar.map(|longest| figures::bar(self.bar.unwrap_or(0.0) / longest));
        self.labels.iter().cloned().chain(figures).chain(bar).collect()
    }
}

/// How a table shows times and bars.
#[derive(Clone, Copy)]
struct Scale {
    unit: &'static str,
    seconds_each: f64,
    decimals: usize,
    /// `None` for a table without bars.
    longest_bar: Option<f64>,
}

impl Sheet {
    pub fn new(title: &'static str, period: &Period, zone: &TimeZone) -> Self {
        Self {
            title,
            clusters: Vec::new(),
            period: period.clone(),
            zone: zone.clone(),
            headings: Vec::new(),
            fields: Vec::new(),
            measures: Vec::new(),
            extras: Vec::new(),
            csv_figures: Vec::new(),
            bar_heading: None,
            has_percentages: false,
            capacity_basis: None,
            known_since: None,
            rows: Lines::new(Vec::new(), Line::clone),
            totals: Vec::new(),
            notes: Vec::new(),
            gaps: Vec::new(),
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

    pub fn cluster_note(&self) -> String {
        match &self.clusters[..] {
            [] => "Cluster: not named in the records".to_owned(),
            [only] => format!("Cluster: {only}"),
            several => format!("Clusters: {}", several.join(", ")),
        }
    }

    pub fn write(&self, mut out: impl Write, format: Format, width: u16) -> anyhow::Result<()> {
        match format {
            Format::Table => self.write_tables(&mut out, width)?,
            Format::Json => write_json_line(&mut out, self)?,
            Format::Csv => self.write_csv(&mut out)?,
        }
        Ok(out.flush()?)
    }

    fn lines(&self) -> impl Iterator<Item = Line> + Clone {
        self.rows.iter().chain(self.totals.iter().cloned())
    }

    fn scale(&self) -> Scale {
        let largest = self.lines().flat_map(|line| line.seconds).flatten().max();
        let (unit, seconds_each, decimals) = match largest.map_or(0, |seconds| seconds / 3600) {
            ..FEWEST_HOURS => ("minutes", 60.0, 2),
            FEWEST_HOURS..MOST_HOURS_WITH_DECIMALS => ("hours", 3600.0, 2),
            _ => ("hours", 3600.0, 0),
        };
        let longest_bar =
            self.bar_heading.map(|_| self.rows.iter().filter_map(|line| line.bar).fold(1.0, f64::max));
        Scale { unit, seconds_each, decimals, longest_bar }
    }

    fn write_tables(&self, out: &mut impl Write, width: u16) -> anyhow::Result<()> {
        let [since, until] = [self.period.start, self.period.end].map(|time| local_time(time, &self.zone));
        let (scale, measures) = (self.scale(), 0..self.measures.len());
        writeln!(out, "{} in {}, {since} to {until}", self.title, scale.unit)?;
        writeln!(out, "{}\n", terminal_text(&self.cluster_note()))?;
        let times = measures.clone().map(FigureColumn::Time);
        if self.has_percentages && self.rows.iter().any(|line| line.seconds[0].is_some()) {
            self.write_table(out, times, Scale { longest_bar: None, ..scale }, width)?;
            writeln!(out)?;
            self.write_table(out, measures.skip(1).map(FigureColumn::Percent), scale, width)?;
        } else {
            self.write_table(out, times, scale, width)?;
        }
        if !self.notes.is_empty() {
            write!(out, "\n{}", table::paragraphs(&self.notes, width))?;
        }
        Ok(())
    }

    fn write_table(
        &self,
        out: &mut impl Write,
        measures: impl Iterator<Item = FigureColumn>,
        scale: Scale,
        width: u16,
    ) -> anyhow::Result<()> {
        let place_and_heading = |column: &FigureColumn| match *column {
            FigureColumn::Time(index) | FigureColumn::Percent(index) => {
                (self.measures[index].place, self.measures[index].heading)
            }
            FigureColumn::Extra(index) => (self.extras[index].place, self.extras[index].heading),
        };
        let mut figures: Vec<_> = measures.chain((0..self.extras.len()).map(FigureColumn::Extra)).collect();
        figures.retain(|column| place_and_heading(column).0.is_some());
        figures.sort_by_key(|column| place_and_heading(column).0);
        let columns: Vec<_> = (self.headings.iter().map(|heading| Column::Text(heading)))
            .chain(figures.iter().map(|column| match *column {
                FigureColumn::Extra(index) if self.extras[index].is_text => {
                    Column::Text(self.extras[index].heading)
                }
                _ => Column::Number(place_and_heading(column).1),
            }))
            .chain(scale.longest_bar.and(self.bar_heading).map(Column::Text))
            .collect();
        let rows = self.lines().map(|line| line.table_cells(&figures, scale));
        Ok(table::lines(&columns, rows, width).try_for_each(|line| out.write_all(line.as_bytes()))?)
    }

    /// The CSV has no totals, which a spreadsheet would add to the rest.
    fn write_csv(&self, out: impl Write) -> anyhow::Result<()> {
        let names = ["since", "until"].iter().chain(&self.fields).map(|name| name.to_string());
        let figures = self.csv_figures.iter().map(|column| match *column {
            FigureColumn::Time(index) => format!("{}_hours", self.measures[index].field),
            FigureColumn::Percent(index) => format!("{}_percent", self.measures[index].field),
            FigureColumn::Extra(index) => self.extras[index].path.join("_"),
        });
        let mut csv = csv::Writer::from_writer(out);
        csv.write_record(names.chain(figures))?;
        self.rows.iter().try_for_each(|line| rows::write_csv(&mut csv, self.csv_cells(&line)))?;
        Ok(csv.flush()?)
    }

    fn csv_cells(&self, line: &Line) -> Vec<String> {
        let period = [self.period.start, self.period.end].map(|second| timestamp(second).to_string());
        let figures = self.csv_figures.iter().map(|column| match *column {
            FigureColumn::Time(index) => shown(line.hours(index)),
            FigureColumn::Percent(index) => shown(line.percent(index)),
            FigureColumn::Extra(index) => shown(line.extras[index].as_ref().map(Figure::csv)),
        });
        period.into_iter().chain(line.names.iter().cloned()).chain(figures).collect()
    }
}

impl Serialize for Sheet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("cluster", &(!self.clusters.is_empty()).then(|| self.clusters.join(",")))?;
        map.serialize_entry("since", &timestamp(self.period.start))?;
        map.serialize_entry("until", &timestamp(self.period.end))?;
        map.serialize_entry("known_since", &self.known_since.map(timestamp))?;
        if self.has_percentages {
            map.serialize_entry("capacity_basis", &self.capacity_basis)?;
        }
        let row = |line| JsonRow { sheet: self, line };
        map.serialize_entry("rows", &Array(self.rows.iter().map(row)))?;
        map.serialize_entry("totals", &Array(self.totals.iter().cloned().map(row)))?;
        map.serialize_entry("notes", &self.notes)?;
        map.serialize_entry("gaps", &self.gaps)?;
        map.end()
    }
}

struct Array<I>(I);

impl<I: Iterator<Item: Serialize> + Clone> Serialize for Array<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.clone())
    }
}

struct JsonRow<'a> {
    sheet: &'a Sheet,
    line: Line,
}

impl Serialize for JsonRow<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (Self { sheet, line }, count) = (self, self.sheet.measures.len());
        let mut map = serializer.serialize_map(None)?;
        for (field, name) in sheet.fields.iter().zip(&line.names) {
            map.serialize_entry(field, &Some(name).filter(|name| !name.is_empty()))?;
        }
        map.serialize_entry("seconds", &Figures(&sheet.measures, line.seconds.clone()))?;
        map.serialize_entry(
            "hours",
            &Figures(&sheet.measures, (0..count).map(|index| line.hours(index)).collect()),
        )?;
        if sheet.has_percentages {
            let shares = (1..count).map(|index| line.percent(index)).collect();
            map.serialize_entry("percent", &Figures(&sheet.measures[1..], shares))?;
        }
        let mut extras = Value::Null;
        for (extra, figure) in sheet.extras.iter().zip(&line.extras) {
            *extra.path.iter().fold(&mut extras, |object, name| &mut object[name]) =
                figure.as_ref().map(Figure::json).into();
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
