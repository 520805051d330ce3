//! Periods of time, and those in which a run waited or held devices.

use std::ops::Range;

use jiff::Timestamp;

use crate::model::{Reason, Run};

/// Seconds since the epoch. The start belongs to it and the end does not, so that periods can be joined.
pub type Period = Range<i64>;

pub const ALWAYS: Period = i64::MIN..i64::MAX;

pub fn overlap(a: &Period, b: &Period) -> Period {
    a.start.max(b.start)..a.end.min(b.end)
}

pub fn length(period: &Period) -> u64 {
    if period.is_empty() { 0 } else { period.end.abs_diff(period.start) }
}

pub fn between(start: Timestamp, end: Option<Timestamp>) -> Period {
    start.as_second()..end.map_or(ALWAYS.end, Timestamp::as_second)
}

/// When the run held its devices. The length is the run's `seconds`, so that reports agree with `jobs`.
pub fn held(run: &Run) -> Option<Period> {
    let start = run.start?.as_second();
    Some(start..start.saturating_add_unsigned(run.seconds))
}

/// When the job was eligible and waited. `None` if something other than a lack of room is known to have kept it.
pub fn waited(run: &Run) -> Option<Period> {
    if run.continuation || matches!(run.wait_reason, Some(Reason::Limit | Reason::Unavailable)) {
        return None;
    }
    // A job that never started and has no eligible time was held, or waited for another.
    let eligible = run.eligible.or(run.start.and(run.submit))?;
    Some(between(eligible, run.start.or(run.end)))
}

/// From the first moment at which a run waited or held devices, to the last that is recorded.
#[derive(Debug, Default)]
pub struct TimeSpan(pub Option<Period>);

impl TimeSpan {
    pub fn add(&mut self, run: &Run) {
        let wait =
            waited(run).map(|wait| wait.start..if wait.end == ALWAYS.end { wait.start } else { wait.end });
        for part in held(run).into_iter().chain(wait) {
            let so_far = self.0.get_or_insert(part.clone());
            *so_far = so_far.start.min(part.start)..so_far.end.max(part.end);
        }
    }
}
