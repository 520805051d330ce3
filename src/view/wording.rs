//! The phrases that the terminal and the page have in common.

use jiff::{SignedDuration, Timestamp, ZonedDateTime};

use super::{Availability, Overview, PartitionView, Row, Unit};
use crate::ledger::ByState;
use crate::model::{Deadline, ReservationKind, Source, State, Subject};
use crate::scheduler::Terms;

/// The totals of whole GPUs and of MIG instances. The two are never added together.
pub fn totals(rows: &[Row]) -> Vec<(&'static str, ByState)> {
    let total = |(unit, name)| {
        let mut states = ByState::default();
        rows.iter()
            .filter(|row| row.availability.item.unit == unit)
            .for_each(|row| states += row.availability.states);
        (states.total() > 0).then_some((name, states))
    };
    [(Unit::Gpu, "GPUs"), (Unit::MigInstance, "MIG instances")].into_iter().filter_map(total).collect()
}

/// A phrase for each state other than `free`, as in `3 allocated` and `1 powered down`.
pub fn the_rest(availability: &Availability) -> impl Iterator<Item = String> + use<> {
    let others = availability.states.iter().filter(|&(state, count)| state != State::Free && count > 0);
    others.map(|(state, count)| format!("{count} {}", state.word().replace('_', " ")))
}

/// The phrases that follow `the_rest` in a partition's row, as in `2 preemptible` and `QOS allows 4 more`.
pub fn remarks(partition: &PartitionView, row: &Row, terms: Terms) -> impl Iterator<Item = String> + use<> {
    let preemptible = row.preemptible.filter(|&count| count > 0).map(|count| format!("{count} preemptible"));
    let allowed = match partition.headroom {
        _ if !row.availability.item.is_device() || row.availability.total == 0 => None,
        _ if partition.forbids_gpus => Some("no GPU".to_owned()),
        Some(0) => Some("no more".to_owned()),
        headroom => headroom.map(|count| format!("{count} more")),
    };
    preemptible.into_iter().chain(allowed.map(|allowed| format!("{} allows {allowed}", terms.limits)))
}

/// A note on what the page and `free` withhold from an anonymous reader. Neither ever names accounts, users or jobs.
pub fn withheld_note<N>(overview: &Overview<N>) -> Option<String> {
    // Do not list reservations that the exporter cannot read, as a password would not show them.
    let reservations =
        (!overview.is_down(Source::Reservations)).then_some((Subject::Reservations, "coming reservations"));
    let shown =
        [(Subject::Nodes, "nodes"), (Subject::Partitions, "partitions")].into_iter().chain(reservations);
    let missed: Vec<_> =
        shown.filter(|(subject, _)| overview.withheld.contains(subject)).map(|(_, name)| name).collect();
    (!missed.is_empty()).then(|| {
        format!("Not shown without a password, as the scheduler may hide them: {}.", missed.join(", "))
    })
}

/// Formats times, leaving out today's date. A weekday always comes with its date, as it could be the last or the next.
pub struct Clock(pub ZonedDateTime);

impl Clock {
    /// `19:27 (maintenance)`.
    pub fn deadline(&self, deadline: &Deadline) -> String {
        let cause = match deadline.kind {
            ReservationKind::Maintenance => "maintenance",
            ReservationKind::Other => "reservation",
        };
        format!("{} ({cause})", self.briefly(deadline.time))
    }

    pub fn briefly(&self, time: Timestamp) -> String {
        let local = time.to_zoned_datetime(self.0.time_zone().clone());
        let format = if local.date() == self.0.date() {
            "%H:%M"
        } else if time.duration_since(self.0.timestamp()).abs() < SignedDuration::from_hours(6 * 24) {
            "%a %-d %b %H:%M"
        } else {
            "%Y-%m-%d %H:%M"
        };
        local.strftime(format).to_string()
    }

    pub fn in_full(&self, time: &Timestamp) -> String {
        time.to_zoned_datetime(self.0.time_zone().clone()).strftime("%Y-%m-%d %H:%M:%S %Z").to_string()
    }
}

/// The time since `time`, as `12 s`, `5 min` or `3 h`. A time from a clock that is ahead gives 0.
pub fn age(time: Timestamp, now: Timestamp) -> String {
    match now.duration_since(time).as_secs().max(0) {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds => format!("{} h", seconds / 3600),
    }
}
