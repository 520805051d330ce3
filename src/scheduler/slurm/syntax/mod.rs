//! Parsers for Slurm's notations, which are the same in the output of its commands and in its REST replies.

pub mod features;
pub mod gres;
pub mod hostlist;
pub mod ranges;
#[cfg(test)]
mod tests;
pub mod tres;

use crate::model::Name;

/// A value that is set, or `None` for each of Slurm's ways to say that it is not.
pub fn given(value: &str) -> Option<&str> {
    (!matches!(value, "" | "(null)" | "N/A" | "None" | "Unknown" | "None assigned")).then_some(value)
}

/// The items of a list such as `gpu,short`.
pub fn list(value: &str) -> impl Iterator<Item = &str> {
    given(value).into_iter().flat_map(|list| list.split(',')).filter(|item| !item.is_empty())
}

pub fn names(value: &str) -> Vec<Name> {
    list(value).map(Name::from).collect()
}

/// Splits at the commas that are in no brackets.
fn split_outside(text: &str, open: u8, close: u8) -> impl Iterator<Item = &str> {
    let mut inside = false;
    let is_boundary = move |c: char| {
        inside = c == char::from(open) || (inside && c != char::from(close));
        c == ',' && !inside
    };
    text.split(is_boundary).filter(|item| !item.is_empty())
}

/// Reads `4` or `1K`. A number that is too large to hold gives the largest there is.
pub fn count(text: &str) -> Option<u64> {
    let (digits, suffix) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    let power = match suffix.as_bytes() {
        [] => 0,
        [letter] => b"kmgtp".iter().position(|known| known.eq_ignore_ascii_case(letter))? + 1,
        _ => return None,
    };
    (!digits.is_empty()).then(|| digits.parse().unwrap_or(u64::MAX).saturating_mul(1 << (10 * power)))
}

/// Reads `4000`, `4000M` or `62.50G`.
pub fn mebibytes(text: &str) -> Option<u64> {
    let (number, unit) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(text.len()));
    let power = ["K", "M", "G", "T", "P"]
        .iter()
        .position(|&known| known == if unit.is_empty() { "M" } else { unit })?;
    let number = number.parse::<f64>().ok().filter(|&number| number >= 0.0)?;
    Some((number * 1024_f64.powi(power as i32 - 1)) as u64)
}
