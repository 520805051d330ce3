//! Records whose fields each end in a separator that users cannot guess, and so may hold any text.

use std::io::BufRead;

use super::scan::positions;
use crate::source::{Lines, MAX_LINE_BYTES, SourceError, lossy};

/// Gives `take` each record's fields.
pub fn each<const FIELDS: usize>(
    output: &mut dyn BufRead,
    program: &str,
    separator: &str,
    mut take: impl FnMut([&str; FIELDS]),
) -> Result<(), SourceError> {
    let mut lines = Lines::new(output);
    let mut record = String::new();
    let mut ends = Vec::with_capacity(FIELDS);
    while let Some(line) = lines.next_line()? {
        let start = record.len();
        record += &lossy(line.bytes);
        ends.extend(separators(&record.as_bytes()[start..], separator.as_bytes()).map(|end| start + end));
        // A record's first field never has a newline, so its first line must have a separator.
        if ends.is_empty() || ends.len() > FIELDS {
            return Err(SourceError::unusable(
                format!("line {} from {program} does not have the fields that were asked for", line.number),
                format!("use {program} from Slurm 22.05 or later, with no wrapper that changes its output"),
            ));
        }
        if ends.len() < FIELDS {
            if record.len() as u64 > MAX_LINE_BYTES {
                return Err(SourceError::TooLarge {
                    what: format!("a record from {program}"),
                    limit: MAX_LINE_BYTES,
                });
            }
            record.push('\n');
            continue;
        }
        let (mut fields, mut start) = ([""; FIELDS], 0);
        for (field, &end) in fields.iter_mut().zip(&ends) {
            (*field, start) = (&record[start..end], end + separator.len());
        }
        take(fields);
        record.clear();
        ends.clear();
    }
    if record.is_empty() { Ok(()) } else { Err(SourceError::CutOff { what: program.to_owned() }) }
}

/// Where each separator begins.
fn separators(text: &[u8], separator: &[u8]) -> impl Iterator<Item = usize> {
    let mut free_from = 0;
    positions(text, separator[0]).filter(move |&start| {
        let is_one = start >= free_from && text[start..].starts_with(separator);
        if is_one {
            free_from = start + separator.len();
        }
        is_one
    })
}
