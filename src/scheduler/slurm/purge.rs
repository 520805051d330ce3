//! How far back slurmdbd keeps records.

use jiff::{Timestamp, ToSpan, ZonedDateTime};

/// Reads `12 months`, `30 days*` or `NONE`. slurmdbd counts back from the start of the month, day or hour.
pub fn horizon(purge_after: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    let (count, unit) = purge_after.split_once(' ')?;
    let (count, now_here) = (i64::from(count.parse::<u16>().ok()?), now.datetime());
    let horizon = match unit.trim_end_matches('*') {
        "months" => now.date().first_of_month().checked_sub(count.months()).ok()?.at(0, 0, 0, 0),
        "days" => now.date().checked_sub(count.days()).ok()?.at(0, 0, 0, 0),
        _ => now.date().at(now_here.hour(), 0, 0, 0).checked_sub(count.hours()).ok()?,
    };
    now.time_zone().to_timestamp(horizon).ok()
}

#[test]
fn horizon_is_counted_from_the_start_of_the_unit() {
    let now = "2026-03-31T14:45:00+01:00[+01:00]".parse().unwrap();
    let found = ["12 months", "30 days*", "2 hours", "NONE"]
        .map(|after| horizon(after, &now).map(|time| time.to_string()));
    let expected =
        [Some("2025-02-28T23:00:00Z"), Some("2026-02-28T23:00:00Z"), Some("2026-03-31T11:00:00Z"), None];
    assert_eq!(found.each_ref().map(Option::as_deref), expected);
}
