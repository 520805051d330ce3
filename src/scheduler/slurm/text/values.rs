//! Numbers, times and durations, as the commands print them.

use jiff::Timestamp;

use crate::scheduler::BadRecord;
use crate::scheduler::slurm::syntax::given;

pub fn number(name: &str, text: &str) -> Result<u64, BadRecord> {
    text.parse().map_err(|_| BadRecord::field(name, text))
}

/// Reads seconds since the epoch.
pub fn time(text: &str) -> Result<Option<Timestamp>, BadRecord> {
    let read = |text: &str| Timestamp::from_second(text.parse().ok()?).ok();
    given(text).map(|text| read(text).ok_or_else(|| BadRecord::field("a time", text))).transpose()
}

/// A time as the commands take it. They refuse one in the first days of 1970.
pub fn time_argument(time: Timestamp) -> String {
    format!("uts{}", time.as_second().max(1_000_000))
}

/// Reads `2-06:00:00` or `30:00`, and gives `None` for `UNLIMITED`.
pub fn seconds(text: &str) -> Option<u64> {
    let (days, clock) = text.split_once('-').unwrap_or(("0", text));
    let in_day =
        clock.split(':').try_fold(0_u64, |sum, part| sum.checked_mul(60)?.checked_add(part.parse().ok()?))?;
    days.parse::<u64>().ok()?.checked_mul(86_400)?.checked_add(in_day)
}
