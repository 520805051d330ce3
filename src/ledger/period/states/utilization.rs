//! The time that each kind of device spent in each state.

use std::collections::BTreeMap;

use crate::model::GpuKind;

/// Each field is devices times seconds, or `None` if unknown. The known states add up to `capacity`.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Times {
    pub capacity: Option<u64>,
    pub allocated: Option<u64>,
    pub unavailable: Option<u64>,
    pub powered_down: Option<u64>,
    pub idle_wanted: Option<u64>,
    pub idle: Option<u64>,
    /// The time that no other field accounts for.
    pub unknown: Option<u64>,
}

impl Times {
    /// The states, by their words.
    pub fn states(&self) -> [(&'static str, Option<u64>); 5] {
        [
            ("allocated", self.allocated),
            ("unavailable", self.unavailable),
            ("powered_down", self.powered_down),
            ("idle_wanted", self.idle_wanted),
            ("idle", self.idle),
        ]
    }
}

#[derive(Debug, Clone, Default)]
pub struct Utilization {
    pub rows: BTreeMap<GpuKind, Times>,
    /// The totals, each of which is `None` if no row is of its size.
    pub whole_gpus: Option<Times>,
    pub mig_slices: Option<Times>,
    /// By row, what was allocated beyond the capacity, which has been raised to hold it.
    pub excess: BTreeMap<GpuKind, u64>,
    /// When the scheduler's record of its nodes begins, if that is after the period does.
    pub recorded_since: Option<i64>,
    /// Older events were purged, so the oldest known capacity stands for that time.
    pub was_purged: bool,
    /// The time before which the nodes' outages are unknown, if that is within the period.
    pub events_since: Option<i64>,
    /// The same for maintenance.
    pub reservations_since: Option<i64>,
    pub has_shares: bool,
}

impl Utilization {
    pub fn outages_since(&self) -> Option<i64> {
        self.events_since.max(self.reservations_since)
    }
}
