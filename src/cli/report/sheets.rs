//! The columns and rows of the reports.

use std::cmp::{Ordering, Reverse};

use super::figures::{Extra, Figure};
use super::notes;
use super::sheet::FigureColumn::{Percent, Time};
use super::sheet::{FigureColumn, Line, Lines, Measure, Sheet, kind_name};
use crate::history::CapacityBasis;
use crate::ledger::period::{
    ActivityTable, ActivityTimes, Bill, BillRow, Charges, Grouping, Key, Per, Period, Times, Unit,
    Utilization, WaitRow, WaitTable,
};
use crate::model::{Activity, Field, GpuKind, MigProfile, Name, Run};

/// A key's field, and its heading unless it shares a cell.
fn column(key: &Key) -> (&'static str, Option<&'static str>) {
    match key {
        Key::Name(field) => (
            field.word(),
            Some(match field {
                Field::Account => "ACCOUNT",
                Field::User => "USER",
                Field::Partition => "PARTITION",
                Field::Qos => "QOS",
                Field::Reservation => "RESERVATION",
                Field::Outcome => "OUTCOME",
                Field::Cluster => "CLUSTER",
                Field::Department => "DEPARTMENT",
            }),
        ),
        Key::GpuType => ("gpu_type", Some("TYPE")),
        Key::MigProfile => ("mig_profile", None),
        Key::Job => ("job", Some("JOB")),
        Key::Size => ("size", Some("SIZE")),
        Key::Time(Unit::Year) => ("year", Some("YEAR")),
        Key::Time(Unit::Quarter) => ("quarter", Some("QUARTER")),
        Key::Time(Unit::Month) => ("month", Some("MONTH")),
        Key::Time(Unit::Week) => ("week", Some("WEEK")),
        Key::Time(Unit::Day) => ("day", Some("DAY")),
    }
}

/// A table has the type and the profile that follows it in one cell.
fn labels(keys: &[Key], names: &[Name]) -> Vec<String> {
    let label = |(index, name): (usize, &Name)| match keys[index] {
        Key::MigProfile => None,
        _ if name.is_empty() => Some("-".to_owned()),
        Key::GpuType => {
            let mig = names.get(index + 1).and_then(|profile| MigProfile::try_from(profile.clone()).ok());
            Some(kind_name(&GpuKind { gpu_type: name.clone(), mig }))
        }
        _ => Some(name.to_string()),
    };
    names.iter().enumerate().filter_map(label).collect()
}

/// Job 99 goes before job 100, and task 2 before task 10.
fn row_order(keys: &[Key], a: &[Name], b: &[Name]) -> Ordering {
    fn numbers(name: &Name) -> impl Iterator<Item = u64> {
        name.split(['_', '-', '+', '@']).map_while(|part| part.parse().ok())
    }
    match keys.iter().zip(a.iter().zip(b)).find(|(_, (a, b))| a != b) {
        Some((Key::Job | Key::Size, (a, b))) => numbers(a).cmp(numbers(b)).then_with(|| a.cmp(b)),
        _ => a.cmp(b),
    }
}

/// A sheet with these rows in their order, a total, and no columns of figures yet.
fn keyed<T: 'static>(
    title: &'static str,
    grouping: &Grouping,
    period: &Period,
    rows: Vec<T>,
    names: fn(&T) -> &[Name],
    figures: impl Fn(&T) -> Line + 'static,
    total: Line,
) -> Sheet {
    let (keys, own_keys) = (&grouping.keys, grouping.keys.clone());
    let line = move |row: &T| Line {
        labels: labels(&own_keys, names(row)),
        names: names(row).iter().map(Name::to_string).collect(),
        ..figures(row)
    };
    let headings: Vec<_> = keys.iter().filter_map(|key| column(key).1).collect();
    let total = Line {
        labels: (0..headings.len()).map(|column| if column == 0 { "Total" } else { "" }.to_owned()).collect(),
        names: vec![String::new(); keys.len()],
        bar: None,
        ..total
    };
    Sheet {
        headings,
        fields: keys.iter().map(|key| column(key).0).collect(),
        rows: Lines::new(rows, line),
        totals: vec![total],
        ..Sheet::new(title, period, &grouping.zone)
    }
}

/// `parts` has the months, or other units of time, of `whole`, each by its start.
pub fn states(
    (whole, parts): &(Utilization, Vec<(i64, Utilization)>),
    basis: &CapacityBasis,
    period: &Period,
    grouping: &Grouping,
) -> Sheet {
    // The last measure is there only where some time is in no known state.
    let has_unknown = whole.rows.values().any(|times| times.unknown > Some(0));
    let count = 6 + usize::from(has_unknown);
    let line = |label: String, names: [&str; 3], times: &Times, when: &[Name]| Line {
        labels: [label].into_iter().chain(when.iter().map(Name::to_string)).collect(),
        names: names.into_iter().chain(when.iter().map(Name::as_str)).map(String::from).collect(),
        seconds: [
            times.capacity,
            times.allocated,
            times.unavailable,
            times.powered_down,
            times.idle_wanted,
            times.idle,
            times.unknown,
        ][..count]
            .to_vec(),
        ..Line::default()
    };
    let has_capacity = whole.rows.values().any(|times| times.capacity.is_some());
    let mut rows = Vec::new();
    for kind in whole.rows.keys() {
        let unit = match kind.mig {
            None => "gpu",
            Some(_) if kind.has_unknown_size() => "unknown_size",
            Some(_) => "mig_instance",
        };
        for (start, times) in parts.iter().filter_map(|(start, part)| Some((*start, part.rows.get(kind)?))) {
            let when = grouping.names(&Run::default(), None, start);
            let divisor = if has_capacity { times.capacity } else { Some(1) };
            rows.push(Line {
                bar: times
                    .allocated
                    .zip(divisor)
                    .map(|(allocated, divisor)| allocated as f64 / divisor as f64),
                ..line(kind_name(kind), [&kind.gpu_type, kind.mig_profile(), unit], times, &when)
            });
        }
    }
    let totals = [("All GPUs", "gpu", whole.whole_gpus), ("All MIG slices", "mig_slice", whole.mig_slices)];
    let always = vec![Name::default(); grouping.keys.len()];
    let measures = [
        ("capacity", "CAPACITY"),
        ("allocated", "ALLOCATED"),
        ("unavailable", "UNAVAILABLE"),
        ("powered_down", "POWERED\nDOWN"),
        ("idle_wanted", "IDLE\nWANTED"),
        ("idle", "IDLE"),
        ("unknown", "UNKNOWN"),
    ];
    let mut csv_figures = Vec::from_iter((0..6).map(Time).chain((1..6).map(Percent)));
    if has_unknown {
        csv_figures.extend([Time(6), Percent(6)]);
    }
    let columns = || grouping.keys.iter().map(column);
    Sheet {
        headings: ["TYPE"].into_iter().chain(columns().filter_map(|(_, heading)| heading)).collect(),
        fields: ["gpu_type", "mig_profile", "unit"]
            .into_iter()
            .chain(columns().map(|(field, _)| field))
            .collect(),
        measures: measures[..count]
            .iter()
            .map(|&(field, heading)| Measure { field, heading, place: Some(0) })
            .collect(),
        csv_figures,
        bar_heading: grouping.is_over_time().then_some("ALLOCATED"),
        known_since: whole.outages_since(),
        has_percentages: true,
        capacity_basis: basis.word(),
        rows: Lines::new(rows, Line::clone),
        totals: totals
            .iter()
            .filter_map(|&(label, unit, times)| Some(line(label.into(), ["", "", unit], &times?, &always)))
            .collect(),
        notes: notes::on_states(whole, basis, &grouping.zone),
        ..Sheet::new("GPU time", period, &grouping.zone)
    }
}

/// Beside devices of unknown size, the time of a size is a lower bound. A bound of 0 says nothing, so it is unknown.
fn sized(seconds: u64, of_unknown_size: u64) -> Option<u64> {
    Some(seconds).filter(|_| seconds > 0 || of_unknown_size == 0)
}

fn by_size([gpu, mig, unknown]: [u64; 3]) -> [Option<u64>; 3] {
    [sized(gpu, unknown), sized(mig, unknown), Some(unknown)]
}

pub fn bill(mut bill: Bill, period: &Period) -> Sheet {
    let keys = &bill.grouping.keys;
    bill.rows
        .sort_unstable_by(|a, b| row_order(keys, &a.names, &b.names).then(a.cost.rule.cmp(&b.cost.rule)));
    let (has_costs, is_by_rule) =
        (bill.costs.is_some(), bill.costs.as_ref().is_some_and(|costs| costs.is_by_rule));
    let rules = || bill.costs.iter().flat_map(|costs| &costs.card.rules);
    // Beside costs, readers take the billing weight for money.
    let shows_billing = !has_costs || rules().any(|rule| rule.per == Per::Billing && rule.has_priced);
    let rule_texts = Vec::from_iter(rules().map(|rule| rule.text.clone()));
    let line = move |charges: &Charges, cents: u64, rule: Option<u32>| {
        let cost = has_costs.then_some(cents);
        let rule = is_by_rule.then(|| rule.map(|index| Figure::Text(rule_texts[index as usize].clone())));
        let Charges { gpu, mig_slice, mig_instance, unknown_size, shard, mps, billing } = *charges;
        Line {
            seconds: vec![
                sized(gpu, unknown_size),
                sized(mig_slice, unknown_size),
                Some(unknown_size),
                Some(shard),
                Some(mps),
                billing,
                sized(mig_instance, unknown_size),
            ],
            extras: cost.map(|cost| Some(Figure::Cents(cost))).into_iter().chain(rule).collect(),
            bar: Some(cost.unwrap_or(gpu) as f64),
            ..Line::default()
        }
    };
    let total =
        line(&bill.total(), bill.rows.iter().map(|row| row.cost.cents()).fold(0, u64::saturating_add), None);
    let row = move |row: &BillRow| line(&row.charges, row.cost.cents(), row.cost.rule);
    let measures = [
        ("gpu", "GPU", 0),
        ("mig_slice", "MIG\nSLICE", 1),
        ("unknown_size", "UNKNOWN", 3),
        ("shard", "SHARD", 4),
        ("mps", "MPS", 5),
        ("billing", "BILLING", 6),
        ("mig_instance", "MIG\nINSTANCE", 2),
    ];
    let measure = |((field, heading, place), total): (_, &Option<u64>)| Measure {
        field,
        heading,
        place: (field == "gpu" || *total > Some(0) && (field != "billing" || shows_billing)).then_some(place),
    };
    let extras = [
        has_costs.then_some(Extra { path: &["cost"], heading: "COST", place: Some(7), is_text: false }),
        is_by_rule.then_some(Extra { path: &["rule"], heading: "RULE", place: Some(8), is_text: true }),
    ];
    let extras = Vec::from_iter(extras.into_iter().flatten());
    Sheet {
        csv_figures: (0..measures.len())
            .map(Time)
            .chain((0..extras.len()).map(FigureColumn::Extra))
            .collect(),
        measures: measures.into_iter().zip(&total.seconds).map(measure).collect(),
        extras,
        bar_heading: bill.grouping.is_over_time().then_some(if has_costs { "COST" } else { "GPU" }),
        notes: notes::on_bill(&bill, shows_billing),
        ..keyed("Use", &bill.grouping, period, bill.rows, |row| &row.names, row, total)
    }
}

pub fn waits(table: WaitTable, period: &Period) -> Sheet {
    let own_period = period.clone();
    let line = move |row: &WaitRow| {
        let waits = [row.waits.percentile(50), row.waits.percentile(90), row.waits.max];
        let counts = [row.waits.count, row.still_waiting].map(|count| Some(Figure::Count(count)));
        let seconds = row.seconds_within(&own_period) as f64;
        let means = by_size(row.waited).map(|waited| Some(Figure::Mean(waited? as f64 / seconds)));
        Line {
            seconds: by_size(row.held).into(),
            extras: [&counts[..], &waits.map(|wait| wait.map(Figure::Seconds)), &means].concat(),
            bar: waits[1].map(|p90| p90 as f64),
            ..Line::default()
        }
    };
    let (held, waited) = (table.total.held, table.total.waited);
    let measures = [
        Measure { field: "gpu", heading: "GPU\nTIME", place: Some(1) },
        Measure { field: "mig_instance", heading: "MIG\nTIME", place: (held[1] > 0).then_some(1) },
        Measure { field: "unknown_size", heading: "UNKNOWN\nTIME", place: (held[2] > 0).then_some(1) },
    ];
    let extra = |path, heading, place: u8, is_shown: bool| Extra {
        path,
        heading,
        place: is_shown.then_some(place),
        is_text: false,
    };
    let extras = vec![
        extra(&["jobs"], "JOBS", 0, true),
        extra(&["still_waiting"], "STILL\nWAITING", 4, true),
        extra(&["wait_seconds", "median"], "MEDIAN\nWAIT", 2, true),
        extra(&["wait_seconds", "p90"], "P90\nWAIT", 2, true),
        extra(&["wait_seconds", "max"], "LONGEST\nWAIT", 2, true),
        extra(&["mean_waiting", "gpu"], "GPUS\nWANTED", 3, true),
        extra(&["mean_waiting", "mig_instance"], "MIG\nWANTED", 3, waited[1] > 0),
        extra(&["mean_waiting", "unknown_size"], "UNKNOWN\nWANTED", 3, waited[2] > 0),
    ];
    let (notes, total) = (notes::on_waits(&table), line(&table.total));
    let mut rows = Vec::from_iter(table.rows);
    rows.sort_unstable_by(|a, b| row_order(&table.grouping.keys, &a.0, &b.0));
    Sheet {
        csv_figures: (0..measures.len())
            .map(Time)
            .chain((0..extras.len()).map(FigureColumn::Extra))
            .collect(),
        measures: measures.into(),
        extras,
        bar_heading: table.grouping.is_over_time().then_some("P90"),
        notes,
        ..keyed(
            "Waits, and GPU time",
            &table.grouping,
            period,
            rows,
            |row| &row.0,
            move |row| line(&row.1),
            total,
        )
    }
}

/// Within each month, or other unit of time, the rows with the most time in which no use was seen come first.
pub fn activity(table: ActivityTable, period: &Period) -> Sheet {
    let (keys, mut rows) = (&table.grouping.keys, Vec::from_iter(table.rows));
    rows.sort_unstable_by(|a, b| row_order(keys, &a.0, &b.0));
    rows.sort_by_cached_key(|(names, times)| {
        let when = keys.iter().zip(names).filter(|(key, _)| matches!(key, Key::Time(_)));
        (Vec::from_iter(when.map(|(_, name)| name.clone())), Reverse(times[Activity::NoUseSeen as usize]))
    });
    let line = |times: &ActivityTimes| Line { seconds: times.map(Some).into(), ..Line::default() };
    let headings = ["USED", "MEMORY\nONLY", "NO USE\nSEEN", "NOT\nMEASURED"];
    let measure =
        |(activity, heading): (Activity, _)| Measure { field: activity.word(), heading, place: Some(0) };
    let total = line(&table.total);
    Sheet {
        csv_figures: (0..headings.len()).map(Time).collect(),
        measures: Activity::ALL.into_iter().zip(headings).map(measure).collect(),
        notes: notes::ON_ACTIVITY.map(String::from).into(),
        ..keyed(
            "GPU time by activity",
            &table.grouping,
            period,
            rows,
            |row| &row.0,
            move |row| line(&row.1),
            total,
        )
    }
}
