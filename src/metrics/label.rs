//! How a label's value is written. A scrape and `backfill` have to agree, or one name would make two series.

use std::borrow::Cow;

/// Escapes control characters other than newline, which is the only one that the formats escape. Different values stay
/// different, or two series would become one.
pub fn without_controls(value: &str) -> Cow<'_, str> {
    let is_raw = |letter: char| letter.is_control() && letter != '\n';
    let is_plain = value.bytes().all(|byte| matches!(byte, b' '..=b'~') && byte != b'\\');
    if is_plain || !value.contains(is_raw) && !value.contains("\\u{") {
        return value.into();
    }
    let escaped = |letter: char| {
        if is_raw(letter) || letter == '\\' { letter.escape_unicode().to_string() } else { letter.into() }
    };
    value.chars().map(escaped).collect()
}
