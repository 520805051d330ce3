//! Dates as people type them. One without a zone is local time.

use std::str::FromStr;

use anyhow::{Context, ensure};
use jiff::civil::{Date, DateTime};
use jiff::fmt::strtime;
use jiff::{Span, Timestamp, ToSpan, ZonedDateTime};

const HELP: &str = "write it like 2026-03-01, \"2026-03-01 14:30\", 2026-03-01T14:30:00Z, 2026-03, 2026, \
    \"1 Mar 2026\", today, yesterday, \"last month\", \"last year\" or 7d (for 7 days ago)";

#[derive(Debug, Clone)]
pub enum When {
    Exactly(Timestamp),
    Local(DateTime),
    Ago(Span),
    /// The start of the day, month or year that is this many days, months or years back.
    StartOfDay(i32),
    StartOfMonth(i32),
    StartOfYear(i32),
}

impl FromStr for When {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let lower = text.to_lowercase().replace(['-', '_'], " ");
        let named = match lower.as_str() {
            "now" => Some(Self::Ago(Span::new())),
            "today" | "midnight" => Some(Self::StartOfDay(0)),
            "yesterday" => Some(Self::StartOfDay(1)),
            "tomorrow" => Some(Self::StartOfDay(-1)),
            "this month" => Some(Self::StartOfMonth(0)),
            "last month" => Some(Self::StartOfMonth(1)),
            "this year" => Some(Self::StartOfYear(0)),
            "last year" => Some(Self::StartOfYear(1)),
            _ => None,
        };
        let epoch = || Timestamp::from_second(text.strip_prefix('@')?.parse().ok()?).ok();
        let zoned = || text.parse::<ZonedDateTime>().ok().map(|time| time.timestamp());
        let ago = || text.strip_prefix("now").unwrap_or(text).parse::<Span>().ok().map(Span::abs);
        (named.or_else(|| text.parse().ok().or_else(zoned).or_else(epoch).map(Self::Exactly)))
            .or_else(|| local(text).map(Self::Local))
            .or_else(|| ago().filter(|_| !text.contains('+')).map(Self::Ago))
            .ok_or(HELP)
    }
}

/// Parses a local date. Day-first and month-first dates in digits are refused, because 03/04 would be a guess.
fn local(text: &str) -> Option<DateTime> {
    let date = |format: &str, text: &str| strtime::parse(format, text).and_then(|parts| parts.to_date()).ok();
    let dashed = text.replace('/', "-");
    let first_day = format!("1 {dashed}");
    let in_words = ["%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"]
        .iter()
        .find_map(|format| date(format, &text.replace(',', "")));
    let month = || ["%d %Y-%m", "%d %b %Y", "%d %B %Y"].iter().find_map(|format| date(format, &first_day));
    let year = || Date::new(text.parse().ok()?, 1, 1).ok();
    let unpadded = || strtime::parse("%Y-%m-%d %H:%M", &dashed).and_then(|parts| parts.to_datetime()).ok();
    (dashed.parse().ok().or_else(unpadded))
        .or_else(|| month().or(in_words).or_else(|| date("%Y-%m-%d", &dashed)).or_else(year).map(Date::into))
        .filter(|time: &DateTime| time.year() >= 1970)
}

impl When {
    pub fn resolve(&self, now: &ZonedDateTime) -> anyhow::Result<Timestamp> {
        let time = match self {
            Self::Exactly(time) => return Ok(*time),
            Self::Local(time) => time.to_zoned_datetime(now.time_zone().clone()),
            Self::Ago(span) => now.checked_sub(*span),
            Self::StartOfDay(back) => now.checked_sub(back.days()).and_then(|day| day.start_of_day()),
            Self::StartOfMonth(back) => {
                now.checked_sub(back.months()).and_then(|day| day.first_of_month()?.start_of_day())
            }
            Self::StartOfYear(back) => {
                now.checked_sub(back.years()).and_then(|day| day.first_of_year()?.start_of_day())
            }
        };
        Ok(time.context("the date is out of range")?.timestamp())
    }
}

/// Resolves `--since` and `--until`, and checks their order.
pub fn period(
    since: Option<&When>,
    until: Option<&When>,
    now: &ZonedDateTime,
) -> anyhow::Result<(Option<Timestamp>, Option<Timestamp>)> {
    let since = since.map(|when| when.resolve(now)).transpose()?;
    let until = until.map(|when| when.resolve(now)).transpose()?;
    if let (Some(since), Some(until)) = (since, until) {
        ensure!(
            since < until,
            "--since ({since}) is not before --until ({until}); a date without a time means the start of that day"
        );
    }
    Ok((since, until))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_are_read_as_people_type_them() {
        let now: ZonedDateTime = "2026-03-10T15:00:00+01:00[+01:00]".parse().unwrap();
        for (typed, meant) in [
            ("2026-03-01", "2026-02-28T23:00:00Z"),
            ("2026/3/1", "2026-02-28T23:00:00Z"),
            ("2026-03", "2026-02-28T23:00:00Z"),
            ("1 Mar 2026", "2026-02-28T23:00:00Z"),
            ("March 1, 2026", "2026-02-28T23:00:00Z"),
            ("march 2026", "2026-02-28T23:00:00Z"),
            ("2026-03-01 14:30", "2026-03-01T13:30:00Z"),
            ("2026-3-1 9:05", "2026-03-01T08:05:00Z"),
            ("2026-03-01T14:30:00Z", "2026-03-01T14:30:00Z"),
            ("2026-03-01T14:30:00-05:00", "2026-03-01T19:30:00Z"),
            ("@1772323200", "2026-03-01T00:00:00Z"),
            ("Yesterday", "2026-03-08T23:00:00Z"),
            ("last month", "2026-01-31T23:00:00Z"),
            ("2025", "2024-12-31T23:00:00Z"),
            ("last year", "2024-12-31T23:00:00Z"),
            ("This year", "2025-12-31T23:00:00Z"),
            ("7d", "2026-03-03T14:00:00Z"),
            ("2 hours ago", "2026-03-10T12:00:00Z"),
            ("now-7days", "2026-03-03T14:00:00Z"),
        ] {
            let when: When = typed.parse().unwrap_or_else(|_| panic!("{typed}"));
            assert_eq!(when.resolve(&now).unwrap().to_string(), meant, "{typed}");
        }
    }

    #[test]
    fn ambiguous_and_impossible_dates_are_refused() {
        for typed in ["03/04/2026", "03/04/26", "2026-02-30", "7", "1969", "20260", "now+1d", ""] {
            assert!(typed.parse::<When>().is_err(), "{typed}");
        }
    }
}
