//! Many counts that rise and fall over time, kept as their changes.

use super::Period;

const FIRST_MERGE_AT: usize = 1 << 16;

/// One of the counts.
pub type Series = usize;

/// Small, since a month of a busy cluster has millions.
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

    /// Gives the level of each series, and the seconds for which none changes, from one end of `period` to the other.
    pub fn walk(mut self, period: &Period, mut visit: impl FnMut(&[i64], u64)) {
        self.merge();
        let mut levels = vec![0; self.series_count as usize];
        let mut reached = period.start;
        let mut advance = |levels: &[i64], time: i64| {
            let time = time.min(period.end);
            if time > reached {
                visit(levels, time.abs_diff(reached));
                reached = time;
            }
        };
        for change in self.changes {
            advance(&levels, change.time.into());
            levels[change.series as usize] += i64::from(change.amount);
        }
        advance(&levels, period.end);
    }
}
