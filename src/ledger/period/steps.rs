//! Many counts that rise and fall over time, kept as their changes.

use std::iter::Peekable;
use std::vec;

use super::interval::Period;

const FIRST_MERGE_AT: usize = 1 << 16;

/// The number that identifies a count.
pub type Series = usize;

/// A change is kept small, since a month of a busy cluster has millions.
#[derive(Clone, Copy)]
struct Change {
    time: u32,
    series: u32,
    amount: i32,
}

#[derive(Default)]
pub struct Steps {
    changes: Vec<Change>,
    series_count: u32,
    merged_length: usize,
}

impl Steps {
    pub fn new_series(&mut self) -> Series {
        self.series_count += 1;
        self.series_count as Series - 1
    }

    pub fn raise(&mut self, series: Series, during: &Period, amount: u64) {
        self.change(series, during, i32::try_from(amount).unwrap_or(i32::MAX));
    }

    pub fn lower(&mut self, series: Series, during: &Period, amount: u64) {
        self.change(series, during, -i32::try_from(amount).unwrap_or(i32::MAX));
    }

    fn change(&mut self, series: Series, during: &Period, amount: i32) {
        if during.is_empty() || amount == 0 {
            return;
        }
        for (time, amount) in [(during.start, amount), (during.end, -amount)] {
            let time = time.clamp(0, u32::MAX.into()) as u32;
            self.changes.push(Change { time, series: series as u32, amount });
        }
        if self.changes.len() >= FIRST_MERGE_AT.max(2 * self.merged_length) {
            self.merge();
        }
    }

    /// Joins the changes of one series in one second, so that memory is bounded however many runs there are.
    fn merge(&mut self) {
        self.changes.sort_unstable_by_key(|change| (change.time, change.series));
        self.changes.dedup_by(|later, kept| {
            let same = (later.time, later.series) == (kept.time, kept.series);
            let sum = kept.amount.checked_add(later.amount).filter(|_| same);
            sum.inspect(|&sum| kept.amount = sum).is_some()
        });
        self.changes.retain(|change| change.amount != 0);
        self.merged_length = self.changes.len();
    }

    /// Gives each series a new number. Those that get the same one are added together.
    pub fn renumber(&mut self, numbers: &[Series]) {
        self.changes.iter_mut().for_each(|change| change.series = numbers[change.series as Series] as u32);
    }

    pub fn walk_from(mut self, start: i64) -> Walk {
        self.merge();
        let levels = vec![0; self.series_count as usize];
        Walk { changes: self.changes.into_iter().peekable(), levels, reached: start }
    }
}

/// Goes through time by the stretches in which no series changes.
pub struct Walk {
    changes: Peekable<vec::IntoIter<Change>>,
    levels: Vec<i64>,
    pub reached: i64,
}

impl Walk {
    /// Gives the seconds of the next stretch before `until`, and tells `changed` the new levels at its start.
    pub fn next_stretch(&mut self, until: i64, mut changed: impl FnMut(Series, u64)) -> Option<u64> {
        let start = Some(self.reached).filter(|&start| start < until)?;
        while let Some(change) = self.changes.next_if(|change| i64::from(change.time) <= start) {
            let series = change.series as Series;
            self.levels[series] += i64::from(change.amount);
            changed(series, self.level(series));
        }
        self.reached = self.changes.peek().map_or(until, |next| until.min(next.time.into()));
        Some(self.reached.abs_diff(start))
    }

    pub fn level(&self, series: Series) -> u64 {
        self.levels[series].max(0).unsigned_abs()
    }
}
