//! Grid Engine's ways of writing amounts, task ranges and times.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use crate::model::{Name, TaskIds};
use crate::scheduler::BadRecord;

/// Task ids are 32-bit numbers.
const MAX_TASKS: u64 = u32::MAX as u64;

/// Reads an amount as users may type it: `2`, `0.5`, `1k`, `8.000G`, `0x10`, `010` (octal) or `TRUE`.
/// What follows the count of an RSMAP, as in `2(gpu0 gpu1)` or `1[affinity=true]`, is left out.
pub fn amount(text: &str) -> Option<f64> {
    let text = text.split(['(', '[']).next()?;
    if let Some(set) = flag(text) {
        return Some(f64::from(set));
    }
    if let Some(digits) = text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        return u32::from_str_radix(digits, 16).ok().map(f64::from);
    }
    let (number, factor) = match text.char_indices().last()? {
        (at, unit) if unit.is_ascii_alphabetic() => {
            let power = "kmgt".find(unit.to_ascii_lowercase())? as i32 + 1;
            (&text[..at], if unit.is_ascii_lowercase() { 1000_f64 } else { 1024_f64 }.powi(power))
        }
        _ => (text, 1.0),
    };
    let octal = number.strip_prefix('0').and_then(|digits| u32::from_str_radix(digits, 8).ok());
    let number = octal.map(f64::from).or_else(|| number.parse().ok())?;
    Some(number * factor).filter(|amount| amount.is_finite())
}

pub fn flag(text: &str) -> Option<bool> {
    [("true", true), ("false", false)]
        .into_iter()
        .find_map(|(word, set)| text.eq_ignore_ascii_case(word).then_some(set))
}

/// Reads `3600` or `1:00:00`, where an empty part is 0. `infinity` gives `None`.
pub fn seconds(time: &str) -> Option<u64> {
    let add = |sum: f64, part: &str| Some(sum * 60.0 + if part.is_empty() { 0.0 } else { amount(part)? });
    time.split(':').try_fold(0.0, add).map(|seconds| seconds as u64)
}

/// The letters of a job's or a queue's state, cut short for a label.
pub fn state(text: &str) -> Name {
    text.chars().filter(char::is_ascii_alphabetic).take(8).collect()
}

pub fn number(name: &str, text: &str) -> Result<u64, BadRecord> {
    text.parse().map_err(|_| BadRecord::field(name, text))
}

/// Reads `7-19:3` or `1,2,5-9:2`.
pub fn tasks(ranges: &str) -> Result<TaskIds, BadRecord> {
    let tasks = TaskIds::parse(ranges).ok_or_else(|| BadRecord::field("the task range", ranges))?;
    if tasks.count() > MAX_TASKS {
        return Err(BadRecord::new(format!("the task range goes past the limit of {MAX_TASKS}")));
    }
    Ok(tasks)
}

/// Reads seconds, milliseconds or microseconds since 1970, told apart by size for dates after 1973. 0 is no time.
pub fn epoch(name: &str, time: u64) -> Result<Option<Timestamp>, BadRecord> {
    let microseconds = match time {
        0 => return Ok(None),
        1..100_000_000_000 => time * 1_000_000,
        100_000_000_000..100_000_000_000_000 => time * 1000,
        _ => time,
    };
    let parsed = i64::try_from(microseconds).ok().and_then(|time| Timestamp::from_microsecond(time).ok());
    parsed.map(Some).ok_or_else(|| BadRecord::field(name, &time.to_string()))
}

/// Reads `2026-12-25T16:52:32.829613`, from a command that was told to print UTC, or an `epoch`.
pub fn time(name: &str, text: &str) -> Result<Option<Timestamp>, BadRecord> {
    if let Ok(time) = text.parse() {
        return epoch(name, time);
    }
    let parsed = text.parse::<DateTime>().ok().and_then(|time| TimeZone::UTC.to_timestamp(time).ok());
    let parsed = parsed.ok_or_else(|| BadRecord::field(name, text))?;
    Ok(Some(parsed).filter(|time| *time > Timestamp::UNIX_EPOCH))
}

/// Rounded to the nearest second, so that many short runs add up to the right total.
pub fn seconds_between(start: Timestamp, end: Timestamp) -> u64 {
    (end.as_microsecond() - start.as_microsecond() + 500_000).max(0).unsigned_abs() / 1_000_000
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_are_read_as_grid_engine_reads_them() {
        for (text, value) in [
            ("3.000000", 3.0),
            ("-1", -1.0),
            ("0.5", 0.5),
            ("TRUE", 1.0),
            ("false", 0.0),
            ("1k", 1000.0),
            ("2.000K", 2048.0),
            ("0x1a", 26.0),
            ("010", 8.0),
            ("09", 9.0),
            ("2(gpu0 gpu1)", 2.0),
            ("1[affinity=true]", 1.0),
        ] {
            assert_eq!(amount(text), Some(value), "{text}");
        }
        for text in ["", "a100", "infinity", "nan", "1e999", "k", "1é"] {
            assert_eq!(amount(text), None, "{text}");
        }
    }

    #[test]
    fn tasks_are_counted_without_being_listed() {
        for (ranges, count) in [("7-19:3", 5), ("1,2,5-10:2", 5), ("1-2147483647:1", 2_147_483_647)] {
            assert_eq!(tasks(ranges).unwrap().count(), count);
        }
    }

    #[test]
    fn impossible_task_ranges_are_refused() {
        for ranges in ["1-99999999999:1", "1-4000000000:1,1-4000000000:1"] {
            assert!(tasks(ranges).unwrap_err().to_string().contains("limit of 4294967295"), "{ranges}");
        }
        for ranges in ["", "5-1:1", "1-5:0", "a", "1-99999999999999999999999:1"] {
            assert!(tasks(ranges).unwrap_err().to_string().contains("task range"), "{ranges}");
        }
    }

    #[test]
    fn every_unit_of_time_gives_the_same_moment() {
        let moment = Ok(Some("2014-10-10T09:21:05Z".parse().unwrap()));
        for text in ["1412932865", "1412932865000", "1412932865000000", "2014-10-10T09:21:05.000000"] {
            assert_eq!(time("time", text), moment, "{text}");
        }
        assert_eq!(time("time", "0"), Ok(None));
    }
}
