//! What a reader has to know about the figures: what the words mean, and what was assumed.

use jiff::tz::TimeZone;

use super::sheet::{kind_name, local_time};
use crate::history::CapacityBasis;
use crate::ledger::period::{Bill, Utilization, WaitTable};
use crate::model::Field;

const IDLE_WANTED: &str = "Idle wanted is what sreport calls Planned, and once called Reserved: idle while eligible \
    jobs waited for GPUs. It is an upper bound on the live metric, hpc_gpu_idle_wanted_devices.";
const NO_DOWN_TIME: &str = "Down time is not known, so it counts as Idle or Idle wanted.";

pub const ON_ACTIVITY: [&str; 3] = [
    "Each run counts in full under what its highest samples show. Used means that it computed at some time, and says \
    nothing of how much.",
    "Not measured is where a zero may be false: MIG, runs under ten minutes or not yet over, steps without samples, and \
    runs on several nodes of which one has shown none.",
    "A MIG instance counts as one GPU, and shards and MPS as none.",
];

pub fn on_capacity(basis: &CapacityBasis) -> Vec<String> {
    let note = match basis {
        CapacityBasis::Events { has_memberships: true, .. } => {
            "Capacity and down time are from the scheduler's events and maintenance reservations.".to_owned()
        }
        CapacityBasis::Events { has_memberships: false, .. } => {
            "The scheduler has no record of its nodes in this period. \
                Capacity is assumed to be today's nodes."
                .to_owned()
        }
        CapacityBasis::Inventory { .. } => {
            format!("Capacity is assumed to be today's nodes throughout. {NO_DOWN_TIME}")
        }
        CapacityBasis::Declared { with_inventory } => {
            let others = if *with_inventory { ", and today's nodes for other types" } else { "" };
            format!("Capacity is assumed to be what --capacity says{others}. {NO_DOWN_TIME}")
        }
        CapacityBasis::Unknown => {
            "Capacity is not known. Give --capacity, as in a100=64, or take today's nodes by \
                naming the cluster's --scheduler."
                .to_owned()
        }
    };
    [vec![note], on_missing_events(basis)].concat()
}

pub fn on_missing_events(basis: &CapacityBasis) -> Vec<String> {
    match basis {
        CapacityBasis::Events { gaps, .. } => {
            gaps.iter().map(|gap| format!("Some down time may be missing: {gap}.")).collect()
        }
        CapacityBasis::Inventory { events_problem: Some(problem) } => {
            vec![format!("The events cannot be read: {problem}.")]
        }
        _ => Vec::new(),
    }
}

pub fn on_states(utilization: &Utilization, basis: &CapacityBasis, zone: &TimeZone) -> Vec<String> {
    let mut notes = vec![IDLE_WANTED.to_owned()];
    notes.extend(on_capacity(basis));
    if let Some(since) = utilization.recorded_since.map(|since| local_time(since, zone)) {
        notes.push(match utilization.was_purged {
            true => {
                format!(
                    "The events begin at {since}. The nodes of that moment are assumed for the time before."
                )
            }
            false => {
                format!("The events begin at {since}, and no job ran before, so no earlier capacity counts.")
            }
        });
    }
    let purges = [("events", utilization.events_since), ("reservations", utilization.reservations_since)];
    for (records, since) in
        purges.iter().filter_map(|&(records, since)| Some((records, local_time(since?, zone))))
    {
        notes.push(format!(
            "The {records} before {since} were purged, so a GPU that no job held then is Unknown: idle or down."
        ));
    }
    let kinds = || utilization.rows.keys();
    let lacking =
        utilization.rows.iter().filter(|(kind, times)| times.capacity.is_none() && !kind.has_unknown_type());
    let lacking: Vec<_> = lacking.map(|(kind, _)| kind_name(kind)).collect();
    if !lacking.is_empty() && !matches!(basis, CapacityBasis::Unknown) {
        notes.push(format!("No capacity is known for {}; give it with --capacity.", lacking.join(", ")));
    }
    for (kind, seconds) in &utilization.excess {
        let (name, hours) = (kind_name(kind), *seconds as f64 / 3600.0);
        notes.push(format!(
            "Jobs held more {name} than there were, so its capacity is raised by {hours:.2} hours."
        ));
    }
    if kinds().any(|kind| kind.has_unknown_type()) {
        notes.push(
            "The type of the unknown devices was not recorded. The states of a type that they may \
            have been are unknown while jobs held them."
                .to_owned(),
        );
    }
    if kinds().any(|kind| kind.has_unknown_size()) {
        notes.push(
            "Those of unknown size may be whole GPUs or MIG instances, so a total that they may be in is unknown."
                .to_owned(),
        );
    }
    if kinds().any(|kind| kind.mig.is_some() && !kind.has_unknown_size()) {
        notes.push(
            "A MIG type counts instances. The MIG total counts slices, of which a 3g instance has 3."
                .to_owned(),
        );
    }
    if utilization.has_shares {
        notes.push(
            "As in sreport, a GPU that serves only shards or MPS is not Allocated; see --by.".to_owned(),
        );
    }
    notes
}

pub fn on_bill(bill: &Bill, shows_billing: bool) -> Vec<String> {
    let total = bill.total();
    let mut notes = Vec::new();
    if bill.rows.is_empty() {
        notes.push("No job that was asked for held a GPU in this period.".to_owned());
    }
    if total.billing.is_some() && shows_billing {
        notes.push("Billing is Slurm's billing weight times the time, of jobs with GPUs only.".to_owned());
        if bill.runs_without_billing > 0 {
            notes.push(format!("It lacks the runs that have no weight: {}.", bill.runs_without_billing));
        }
    }
    if let Some(costs) = &bill.costs {
        notes.push(
            "Each account's cost for a month is rounded to the cent, and its rows add up to that.".to_owned(),
        );
        if costs.has_unfinished_runs && costs.card.fields().contains(&Field::Outcome) {
            notes.push(
                "Some jobs are not over and have no outcome yet, so their price may still change.".to_owned(),
            );
        }
    }
    notes
}

pub fn on_waits(table: &WaitTable) -> Vec<String> {
    let mut notes = vec![
        "A wait is from eligible to started. A run counts in full where it started, under the type that it got.",
        "Wanted is the mean number of devices that jobs waited for, and Still waiting is the jobs that did so at the \
        end. Both leave out the jobs that a limit or a hold is known to have kept.",
    ];
    if table.total.held[1] > 0 {
        notes.push("MIG counts instances.");
    }
    if !table.rows.values().chain([&table.total]).all(|row| row.waits.is_exact()) {
        notes.push("With so many different waits, a median or P90 may be up to 0.1% too short.");
    }
    notes.into_iter().map(String::from).collect()
}
