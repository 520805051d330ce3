//! How a sample is written. A scrape and `backfill` have to agree, or one name would make two series.
//!
//! Prometheus's client library cannot give a sample a time, and its encoder took a quarter of a poll.

use std::borrow::Cow;

use compact_str::format_compact;

use crate::ledger::usage::{WAIT_BUCKETS, Waits};

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Classic,
    OpenMetrics,
}

/// Writes `name_sum{label="value",`, which the caller ends. `bound` is a bucket's.
pub fn start_series(
    text: &mut String,
    name: [&str; 2],
    labels: &[&str],
    values: &[&str],
    bound: Option<&str>,
) {
    debug_assert_eq!(values.len(), labels.len(), "{name:?}");
    text.push_str(name[0]);
    text.push_str(name[1]);
    text.push('{');
    for (label, value) in labels.iter().zip(values) {
        push_label(text, label, value, without_controls);
    }
    bound.into_iter().for_each(|bound| push_label(text, "le", bound, Cow::from));
}

/// Writes `name="value",`. A value that is not plain ASCII goes through `prepare` before it is quoted.
pub fn push_label<'a>(
    text: &mut String,
    name: &str,
    value: &'a str,
    prepare: impl Fn(&'a str) -> Cow<'a, str>,
) {
    text.push_str(name);
    text.push_str("=\"");
    if value.bytes().all(|byte| matches!(byte, b' '..=b'~') && byte != b'\\' && byte != b'"') {
        text.push_str(value);
    } else {
        text.push_str(&prepare(value).replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"));
    }
    text.push_str("\",");
}

/// Escapes control characters other than newline, which is the only one that the formats escape. Different values stay
/// different, or two series would become one.
fn without_controls(value: &str) -> Cow<'_, str> {
    let is_raw = |letter: char| letter.is_control() && letter != '\n';
    if !value.contains(is_raw) && !value.contains("\\u{") {
        return value.into();
    }
    let escaped = |letter: char| {
        if is_raw(letter) || letter == '\\' { letter.escape_unicode().to_string() } else { letter.into() }
    };
    value.chars().map(escaped).collect()
}

/// Gives `take` the suffix, the bucket's bound and the value of each series of a histogram.
pub fn histogram_series(waits: &Waits, format: Format, mut take: impl FnMut(&str, Option<&str>, u64)) {
    // Prometheus 2 stores a bound as it is spelt, so neither format's spelling may change.
    let decimals = if format == Format::OpenMetrics { ".0" } else { "" };
    let bounds = WAIT_BUCKETS.iter().map(|bound| format_compact!("{bound}{decimals}")).chain(["+Inf".into()]);
    let mut so_far = 0_u64;
    for (bound, runs) in bounds.zip(waits.runs) {
        // A state file can hold any numbers.
        so_far += runs.min(u64::MAX / waits.runs.len() as u64);
        take("_bucket", Some(&bound), so_far);
    }
    take("_sum", None, waits.seconds);
    take("_count", None, so_far);
}
