//! LSF prints local times without a year, or without a date.

use jiff::civil::{Date, Time};
use jiff::{Timestamp, ToSpan, ZonedDateTime};

/// Reads `Dec 28 19:56` or `Apr 12 18:10:00 2026`, a time in the past.
pub fn past_time(text: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    const MONTHS: [&str; 12] =
        ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
    let mut words = text.split_ascii_whitespace();
    let month = words.next().and_then(|word| MONTHS.iter().position(|month| *month == word))? as i8 + 1;
    let (day, time): (i8, Time) = (words.next()?.parse().ok()?, words.next()?.parse().ok()?);
    let in_year = |year| local(Date::new(year, month, day).ok()?, time, now);
    if let Some(year) = words.next().and_then(|word| word.parse().ok()) {
        return in_year(year);
    }
    // The master's clock may be a little ahead.
    let latest = now.timestamp().checked_add(24.hours()).ok()?;
    (now.year() - 4..=now.year() + 1).rev().filter_map(in_year).find(|time| *time <= latest)
}

/// Reads `3/30/21/40-3/31/1/55`, or the present or next turn of `5:18:0-5:20:0` (weekly) or `8:00-22:00` (daily).
pub fn window(text: &str, now: &ZonedDateTime) -> Option<(Timestamp, Timestamp)> {
    let (start, end) = text.split_once('-')?;
    let ends = moments(end, now)?;
    // A reservation that happens once may be listed for a while after its end.
    let grace = if text.contains('/') { 7 * 24 } else { 0 };
    let earliest = now.timestamp().checked_sub(grace.hours()).ok()?;
    let end = *ends.iter().find(|end| **end > earliest).or(ends.last())?;
    Some((moments(start, now)?.into_iter().rfind(|start| *start < end)?, end))
}

/// The moments around now that the text could mean, in order.
fn moments(text: &str, now: &ZonedDateTime) -> Option<Vec<Timestamp>> {
    let numbers: Vec<i16> = text.split(['/', ':']).map(|part| part.parse().ok()).collect::<Option<_>>()?;
    let (date, &[hour, minute]) = numbers.split_last_chunk()?;
    let small = |number: i16| i8::try_from(number).ok();
    let on = |year, month, day| Date::new(year, small(month)?, small(day)?).ok();
    let nearby = (-8..=8).filter_map(|days: i32| now.date().checked_add(days.days()).ok());
    let dates: Vec<Date> = match *date {
        [] => nearby.collect(),
        [weekday] => {
            nearby.filter(|date| i16::from(date.weekday().to_sunday_zero_offset()) == weekday).collect()
        }
        [month, day] => (now.year() - 1..=now.year() + 1).filter_map(|year| on(year, month, day)).collect(),
        [year, month, day] => vec![on(year, month, day)?],
        _ => return None,
    };
    let time = Time::new(small(hour % 24)?, small(minute)?, 0, 0).ok()?;
    dates
        .into_iter()
        .map(|date| local(if hour == 24 { date.tomorrow().ok()? } else { date }, time, now))
        .collect()
}

fn local(date: Date, time: Time, now: &ZonedDateTime) -> Option<Timestamp> {
    now.time_zone().to_timestamp(date.to_datetime(time)).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A Friday.
    fn now() -> ZonedDateTime {
        "2027-01-01T09:00:00+01:00[+01:00]".parse().unwrap()
    }

    #[test]
    fn time_without_a_year_is_the_latest_that_has_been() {
        assert_eq!(past_time("Dec 28 19:56", &now()).unwrap().to_string(), "2026-12-28T18:56:00Z");
        assert_eq!(past_time("Apr  2 18:10:07 2025", &now()).unwrap().to_string(), "2025-04-02T17:10:07Z");
        assert_eq!(past_time("-", &now()), None);
    }

    #[test]
    fn window_is_the_present_or_the_next_one() {
        for (text, expected) in [
            ("12/30/21/0-1/2/1/55", "2026-12-30T20:00:00Z 2027-01-02T00:55:00Z"),
            ("11/12/6/0-11/12/8/0", "2027-11-12T05:00:00Z 2027-11-12T07:00:00Z"),
            ("2029/1/5/6/0-2029/1/5/8/0", "2029-01-05T05:00:00Z 2029-01-05T07:00:00Z"),
            ("8:00-24:00", "2027-01-01T07:00:00Z 2027-01-01T23:00:00Z"),
            ("22:0-6:0", "2027-01-01T21:00:00Z 2027-01-02T05:00:00Z"),
            ("5:6:0-5:8:0", "2027-01-08T05:00:00Z 2027-01-08T07:00:00Z"),
        ] {
            let (start, end) = window(text, &now()).unwrap();
            assert_eq!(format!("{start} {end}"), expected, "{text}");
        }
    }
}
