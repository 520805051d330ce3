//! The columns and rows of the two reports.

use jiff::tz::TimeZone;

use super::notes::{self, Basis};
use super::sheet::{Line, Measure, Sheet, kind_name};
use crate::ledger::period::{Bill, Charges, Key, Period, Times, Utilization};
use crate::model::{GpuKind, MigProfile, Name};

pub fn states(utilization: &Utilization, basis: &Basis, period: &Period, zone: &TimeZone) -> Sheet {
    // The last measure is there only where records are missing.
    let count = 6 + usize::from(utilization.rows.values().any(|times| times.unknown > Some(0)));
    let line = |label: String, names: [&str; 3], times: &Times| Line {
        labels: vec![label],
        names: names.map(String::from).into(),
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
    };
    let row = |(kind, times): (&GpuKind, _)| {
        let unit = match kind.mig {
            None => "gpu",
            Some(_) if kind.has_unknown_size() => "unknown_size",
            Some(_) => "mig_instance",
        };
        line(kind_name(kind), [&kind.gpu_type, kind.mig_profile(), unit], times)
    };
    let totals = [
        ("All GPUs", "gpu", utilization.whole_gpus()),
        ("All MIG slices", "mig_slice", utilization.mig_slices()),
    ];

    let measures = [
        ("capacity", "\nCAPACITY"),
        ("allocated", "\nALLOCATED"),
        ("unavailable", "\nUNAVAILABLE"),
        ("powered_down", "POWERED\nDOWN"),
        ("idle_wanted", "IDLE\nWANTED"),
        ("idle", "\nIDLE"),
        ("unknown", "\nUNKNOWN"),
    ];
    Sheet {
        title: "GPU time",
        period: period.clone(),
        zone: zone.clone(),
        headings: vec!["\nTYPE"],
        fields: vec!["gpu_type", "mig_profile", "unit"],
        measures: measures
            .iter()
            .take(count)
            .map(|&(field, heading)| Measure { field, heading, shown: true })
            .collect(),
        known_since: utilization.events_since,
        has_percentages: true,
        capacity_basis: basis.word(),
        rows: utilization.rows.iter().map(row).collect(),
        totals: totals
            .iter()
            .filter_map(|&(label, unit, times)| Some(line(label.into(), ["", "", unit], &times?)))
            .collect(),
        notes: notes::on_states(utilization, basis, zone),
    }
}

pub fn bill(bill: &Bill, period: &Period, zone: &TimeZone) -> Sheet {
    let seconds = |charges: &Charges| {
        let Charges { gpu, mig_slice, unknown_size, shard, mps, billing } = *charges;
        vec![Some(gpu), Some(mig_slice), Some(unknown_size), Some(shard), Some(mps), billing]
    };
    let columns = bill.keys.iter().map(|key| match key {
        Key::Account => ("account", Some("ACCOUNT")),
        Key::User => ("user", Some("USER")),
        Key::Partition => ("partition", Some("PARTITION")),
        Key::Qos => ("qos", Some("QOS")),
        Key::GpuType => ("gpu_type", Some("TYPE")),
        Key::MigProfile => ("mig_profile", None),
    });
    let headings: Vec<_> = columns.clone().filter_map(|(_, heading)| heading).collect();
    let total = Line {
        labels: (0..headings.len()).map(|column| if column == 0 { "Total" } else { "" }.to_owned()).collect(),
        names: vec![String::new(); bill.keys.len()],
        seconds: seconds(&bill.total()),
    };
    let measures = [
        ("gpu", "GPU"),
        ("mig_slice", "MIG SLICE"),
        ("unknown_size", "UNKNOWN"),
        ("shard", "SHARD"),
        ("mps", "MPS"),
        ("billing", "BILLING"),
    ];
    let measure = |((field, heading), total): (_, &Option<u64>)| Measure {
        field,
        heading,
        shown: field == "gpu" || *total > Some(0),
    };
    let row = |(names, charges): (&Vec<Name>, _)| Line {
        labels: labels(&bill.keys, names),
        names: names.iter().map(Name::to_string).collect(),
        seconds: seconds(charges),
    };
    Sheet {
        title: "Use",
        period: period.clone(),
        zone: zone.clone(),
        headings,
        fields: columns.map(|(field, _)| field).collect(),
        measures: measures.into_iter().zip(&total.seconds).map(measure).collect(),
        has_percentages: false,
        capacity_basis: None,
        known_since: None,
        rows: bill.rows.iter().map(row).collect(),
        totals: vec![total],
        notes: notes::on_bill(bill),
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
