//! Durations and memory sizes, as they are typed and shown.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo};

const LONGEST: Duration = Duration::from_secs(366 * 86_400);

/// Reads `30s`, `5m`, `1h30m` or `2d`.
pub fn duration_or_zero(text: &str) -> Result<Duration, String> {
    if text == "0" {
        return Ok(Duration::ZERO);
    }
    long_duration(text)
        .ok()
        .filter(|duration| *duration <= LONGEST)
        .ok_or_else(|| "write a duration of up to a year with its unit, such as 30s, 5m or 2h".to_owned())
}

/// Reads a duration with no upper limit, so the result must never be added to a clock.
pub fn long_duration(text: &str) -> Result<Duration, &'static str> {
    let span = text.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    span.ok()
        .and_then(|duration| Duration::try_from(duration).ok())
        .ok_or("write a duration with its unit, such as 400d")
}

pub fn duration(text: &str) -> Result<Duration, String> {
    Some(duration_or_zero(text)?)
        .filter(|duration| !duration.is_zero())
        .ok_or_else(|| "it has to be above 0".to_owned())
}

/// Reads `512M`, `16G`, `1.5GiB` or `4000`. As in Slurm, units are powers of 1,024 and a bare number is MiB.
pub fn mebibytes(text: &str) -> Result<u64, &'static str> {
    let text = text.to_ascii_uppercase();
    let (number, unit) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(text.len()));
    let factor = match unit {
        "" | "M" | "MB" | "MIB" => Some(1.0),
        "G" | "GB" | "GIB" => Some(1024.0),
        "T" | "TB" | "TIB" => Some(1024.0 * 1024.0),
        _ => None,
    };
    let amount = number.trim().parse::<f64>().ok().filter(|amount| *amount >= 0.0);
    amount
        .zip(factor)
        .map(|(amount, factor)| (amount * factor).ceil() as u64)
        .ok_or("write a size such as 512M or 16G")
}

/// Rounded down, so that what is shown can be asked for.
pub fn show_memory(mebibytes: u64) -> String {
    let is_exact = mebibytes > 0 && mebibytes.is_multiple_of(1024);
    if mebibytes < 10 * 1024 && !is_exact {
        format!("{mebibytes}M")
    } else {
        format!("{}G", mebibytes / 1024)
    }
}

/// `2d`, `1h30m` or `45s`.
pub fn show_duration(seconds: u64) -> String {
    let parts =
        [(seconds / 86_400, 'd'), (seconds / 3600 % 24, 'h'), (seconds / 60 % 60, 'm'), (seconds % 60, 's')];
    let shown = parts.into_iter().filter(|&(count, unit)| count > 0 || seconds == 0 && unit == 's');
    shown.map(|(count, unit)| format!("{count}{unit}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_need_a_unit_and_a_sane_size() {
        assert_eq!(duration("1h30m"), Ok(Duration::from_secs(5400)));
        assert_eq!(duration("250ms"), Ok(Duration::from_millis(250)));
        assert_eq!(duration("2d"), Ok(Duration::from_secs(172_800)));
        for bad in ["30", "0s", "-5s", "9999999h", ""] {
            assert!(duration(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn sizes_are_read_as_mebibytes() {
        assert_eq!(
            ["4000", "16g", "1.5GiB", "1T"].map(mebibytes),
            [Ok(4000), Ok(16_384), Ok(1536), Ok(1 << 20)]
        );
        assert!(["-1G", "G", "5 apples"].iter().all(|bad| mebibytes(bad).is_err()));
    }
}
