//! What the rows under one header tell of the window that they were saved for.
//!
//! `sacct -T` cuts Start and End to the window, and leaves the state. So only the first start and the last end of a
//! file can have been cut.

use jiff::Timestamp;
use jiff::civil::Time;
use jiff::tz::TimeZone;

use super::record::{Cut, Flags, Record};

#[derive(Debug, Clone, Copy, Default)]
pub struct Section {
    /// The last moment that the rows tell of.
    pub last: u32,
    /// The earliest End, which is in the window.
    pub first_end: Option<u32>,
    first_start: Option<u32>,
    /// A run that is not over has an End, which only `-T` gives it.
    pub is_truncated: bool,
}

impl Section {
    pub fn add(&mut self, record: &Record) {
        let earliest = |known: Option<u32>, time: u32| Some(known.map_or(time, |known| known.min(time)));
        let submit = if record.is(Flags::HAS_SUBMIT) { record.submit } else { 0 };
        self.last = self.last.max(record.end).max(submit);
        if record.start > 0 {
            self.first_start = earliest(self.first_start, record.start);
        }
        if record.outcome.is_some() {
            self.first_end = earliest(self.first_end, record.end);
        }
    }

    /// Marks the cuts in all of the section's `records`.
    pub fn mark_cuts(&self, records: &mut [Record], zone: &TimeZone) {
        let is_first = |record: &Record| Some(record.start) == self.first_start;
        let is_last = |record: &Record| record.end == self.last;
        let are_several = |is_among: &dyn Fn(&Record) -> bool| {
            let mut among = records.iter().filter(|record| is_among(record));
            among.next().is_some_and(|first| {
                among.any(|other| other.submit != first.submit && other.job != first.job)
            })
        };
        let local = |second: u32| zone.to_datetime(Timestamp::from_second(second.into()).unwrap_or_default());
        let is_midnight = |second: u32| local(second).time() == Time::midnight();

        let begins_month = |second: u32| is_midnight(second) && local(second).day() == 1;

        // Without -T, it is rare for unrelated runs to share the first start or the last end, and rarer at a border.
        let first = self.first_start.unwrap_or(0);
        let share_start = are_several(&|record| is_first(record) && record.is(Flags::WAITED));
        let share_end = are_several(&|record| is_last(record) && record.start > 0);
        let has_inner_run = records.iter().any(|record| record.start > first && record.end < self.last);
        let is_truncated = self.is_truncated || share_start && share_end && has_inner_run;
        let start_is_cut = begins_month(first) || share_start && (is_truncated || is_midnight(first));
        let end_is_cut = is_truncated
            || share_end && (begins_month(self.last) || begins_month(self.last.saturating_add(1)));
        let cut = |is_possible, is_likely| match (is_possible, is_likely) {
            (false, _) => Cut::No,
            (true, false) => Cut::Possible,
            (true, true) => Cut::Likely,
        };
        for record in records {
            record.start_cut = cut(is_first(record), start_is_cut && record.is(Flags::WAITED));
            record.end_cut = cut(is_last(record), end_is_cut);
            if record.is_waiting() {
                record.end = self.last;
            }
        }
    }
}
