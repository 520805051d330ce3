//! Records whose fields each end in a separator that users cannot guess, and so may hold any text.

use std::io::BufRead;

use memchr::memmem::Finder;

use crate::source::{Lines, MAX_LINE_BYTES, SourceError};

/// Gives `take` each record's fields, and the whole text that they are in.
pub fn each<const FIELDS: usize>(
    output: &mut dyn BufRead,
    program: &str,
    separator: &str,
    mut take: impl FnMut([&str; FIELDS], &str),
) -> Result<(), SourceError> {
    let finder = Finder::new(separator);
    let mut lines = Lines::new(output);
    let mut record = String::new();
    let mut ends = Vec::with_capacity(FIELDS);
    while let Some(line) = lines.next_line()? {
        let start = record.len();
        record += &String::from_utf8_lossy(line.bytes);
        ends.extend(finder.find_iter(&record.as_bytes()[start..]).map(|end| start + end));
        // No first field has a newline in it.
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
        let start_of = |field: usize| field.checked_sub(1).map_or(0, |before| ends[before] + separator.len());
        take(std::array::from_fn(|field| &record[start_of(field)..ends[field]]), &record);
        record.clear();
        ends.clear();
    }
    if record.is_empty() { Ok(()) } else { Err(SourceError::CutOff { what: program.to_owned() }) }
}
