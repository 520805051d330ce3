//! The devices that maintenance takes, as totals that name no reservation and no node.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::totals::Supply;
use crate::ledger::arithmetic::add;
use crate::model::{GpuKind, Node, Reservation, State};

/// How long a cluster is taken to drain before a maintenance. The alerting rules have the same default.
const DRAIN_TIME: SignedDuration = SignedDuration::from_hours(24);

type Totals<'a> = BTreeMap<&'a GpuKind, u64>;

fn zeros(supply: &Supply) -> Totals<'_> {
    supply.cluster.keys().map(|kind| (kind, 0)).collect()
}

pub fn active<'a>(nodes: &'a [Node], supply: &'a Supply) -> Totals<'a> {
    let mut totals = zeros(supply);
    for (node, states) in nodes.iter().zip(&supply.nodes).filter(|(_, states)| states.maintenance) {
        for (devices, counts) in node.devices.iter().zip(&states.devices) {
            add(&mut totals, &devices.kind, counts[State::Unavailable]);
        }
    }
    totals
}

/// The devices whose maintenance starts within `DRAIN_TIME`. One that is always near is left out, as it would mute a
/// cluster's alerts for ever.
pub fn coming<'a>(reservations: &[Reservation], supply: &'a Supply, now: Timestamp) -> Totals<'a> {
    let is_coming = |reservation: &&Reservation| {
        let is_soon = reservation.start.is_some_and(|start| start.duration_since(now) < DRAIN_TIME);
        let is_over = reservation.end.is_some_and(|end| end <= now);
        is_soon && !is_over && !reservation.active && !reservation.is_always_near
    };
    let names: Vec<_> = reservations.iter().filter(is_coming).map(|reservation| &reservation.name).collect();
    let mut totals = zeros(supply);
    for ((_, kind), &count) in supply.by_maintenance.iter().filter(|((name, _), _)| names.contains(&name)) {
        add(&mut totals, kind, count);
    }
    totals
}
