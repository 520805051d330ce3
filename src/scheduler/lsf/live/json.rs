//! The envelope of LSF's `-json` output, read one record at a time.

use std::io::BufRead;

use crate::scheduler::{BadRecord, RecordCounts};
use crate::source::{Lines, MAX_LINE_BYTES, SourceError};

/// Reads `{"COMMAND":"bjobs","JOBS":1,"RECORDS":[{"JOBID":"7"}]}`, after any "please wait" lines.
///
/// Records are cut out by their braces before they are parsed, so that one with a stray quote or backslash spoils no
/// other, and a long queue is never in memory whole.
pub fn read_records(
    program: &'static str,
    input: &mut dyn BufRead,
    counts: &mut RecordCounts,
    mut take: impl FnMut(&str) -> Result<(), BadRecord>,
) -> Result<(), SourceError> {
    let mut lines = Lines::new(input);
    let mut record = Vec::new();
    let (mut depth, mut has_list, mut has_ended) = (0u64, false, false);
    while let Some(line) = lines.next_line()? {
        let bytes = line.bytes;
        let (mut at, mut record_start) = (0, 0);
        while let Some(found) = memchr::memchr3(b'{', b'}', b'"', &bytes[at..]) {
            at += found + 1;
            match (bytes[at - 1], depth) {
                (b'}' | b'"', 0) => {}
                (b'"', _) => {
                    has_list |= depth == 1 && bytes[at..].starts_with(b"RECORDS\"");
                    at += string_length(&bytes[at..]);
                }
                (b'{', _) => {
                    (depth, has_ended) = (depth + 1, false);
                    record_start = if depth == 2 { at - 1 } else { record_start };
                }
                // A stray brace must not hide later records, so only the last closing brace ends the answer.
                (_, 1) if has_list => has_ended = true,
                (_, 2) => {
                    depth = 1;
                    record.extend(&bytes[record_start..at]);
                    let place = || format!("line {} of {program}", line.number);
                    counts.count(program, place, take(&String::from_utf8_lossy(&record)));
                    record.clear();
                }
                _ => depth -= 1,
            }
        }
        if depth >= 2 {
            record.extend(&bytes[record_start..]);
        }
        if record.len() as u64 > MAX_LINE_BYTES {
            return Err(SourceError::TooLarge {
                what: format!("a record of {program}"),
                limit: MAX_LINE_BYTES,
            });
        }
    }
    match (has_ended, depth) {
        (true, _) => Ok(()),
        (false, 0) => Err(SourceError::NoData),
        (false, _) => Err(SourceError::CutOff { what: program.to_owned() }),
    }
}

/// The length of a string up to and including its closing quote, or else to the end of the line.
fn string_length(bytes: &[u8]) -> usize {
    let mut at = 0;
    while let Some(found) = bytes.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        if bytes[at + found] == b'"' {
            return at + found + 1;
        }
        at += found + 2;
    }
    bytes.len()
}

pub fn parse<'a, T: serde::Deserialize<'a>>(record: &'a str) -> Result<T, BadRecord> {
    serde_json::from_str(record).map_err(|cause| BadRecord::new(format!("cannot read the record: {cause}")))
}
