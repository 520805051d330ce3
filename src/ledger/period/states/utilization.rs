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
    /// The time before the records begin that no record accounts for.
    pub unknown: Option<u64>,
}

impl Times {
    /// Moves a figure to `unknown`, so that it cannot be mistaken for 0.
    pub(super) fn give_up(&mut self, figure: fn(&mut Self) -> &mut Option<u64>) {
        let seconds = figure(self).take().unwrap_or(0);
        self.unknown = self.unknown.map(|unknown| unknown.saturating_add(seconds));
    }

    /// The states that are known, by their words.
    pub fn states(&self) -> impl Iterator<Item = (&'static str, u64)> + use<> {
        let all = [
            ("allocated", self.allocated),
            ("unavailable", self.unavailable),
            ("powered_down", self.powered_down),
            ("idle_wanted", self.idle_wanted),
            ("idle", self.idle),
        ];
        all.into_iter().filter_map(|(word, seconds)| Some((word, seconds?)))
    }
}

#[derive(Debug, Clone, Default)]
pub struct Utilization {
    pub rows: BTreeMap<GpuKind, Times>,
    /// By row, what was allocated beyond the capacity, which has been raised to hold it.
    pub excess: BTreeMap<GpuKind, u64>,
    /// When the scheduler's record of its nodes begins, if that is after the period does.
    pub recorded_since: Option<i64>,
    /// Older events were purged, so the oldest known capacity stands for that time.
    pub was_purged: bool,
    /// The time before which outages are unknown, if that is within the period.
    pub events_since: Option<i64>,
    pub has_shares: bool,
}

impl Utilization {
    pub fn whole_gpus(&self) -> Option<Times> {
        self.total(|kind| kind.mig.is_none().then_some(1))
    }

    pub fn mig_slices(&self) -> Option<Times> {
        self.total(|kind| kind.slices().filter(|_| !kind.has_unknown_size()).map(u64::from))
    }

    /// The weighted sum of the rows, or `None` if no row has a weight.
    fn total(&self, weight: impl Fn(&GpuKind) -> Option<u64>) -> Option<Times> {
        let mut rows = self.rows.iter().filter_map(|(kind, times)| Some((times, weight(kind)?))).peekable();
        rows.peek()?;
        let sum = |part: fn(&Times) -> Option<u64>| {
            (rows.clone()).try_fold(0_u64, |sum, (times, weight)| {
                Some(sum.saturating_add(part(times)?.saturating_mul(weight)))
            })
        };
        Some(Times {
            capacity: sum(|times| times.capacity),
            allocated: sum(|times| times.allocated),
            unavailable: sum(|times| times.unavailable),
            powered_down: sum(|times| times.powered_down),
            idle_wanted: sum(|times| times.idle_wanted),
            idle: sum(|times| times.idle),
            unknown: sum(|times| times.unknown),
        })
    }
}
