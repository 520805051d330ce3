//! How far a log has been read, and one bounded advance from there.

use std::collections::VecDeque;
use std::fmt::Display;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::archives::EndTime;
use super::file::{Digest, LogFile};
use crate::source::SourceError;

pub(super) const STEP_RECORDS: usize = 20_000;
const STEP_BYTES: usize = 32 << 20;

/// How many records a position keeps. The very last ones may be in no file once the log is replaced by a copy.
pub(super) const RECENT_RECORDS: usize = 32;

/// Receives each line, or why it cannot be used, with a function that gives its file and number.
pub type Take<'a> = &'a mut dyn FnMut(Result<&[u8], String>, &mut dyn FnMut() -> String);

/// A position is saved in the state file, so fields may only be added.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct LogPosition {
    /// `None` until a record has been read.
    pub(super) mark: Option<Mark>,
    /// Archives last written by this time count as read, unless `mark` says otherwise.
    pub(super) modified: Option<Timestamp>,
    /// The next record had zero bytes in it, and reading has already paused once for the real bytes to arrive.
    pub(super) waited: bool,
    /// The last records that were read and have an end time, oldest first.
    #[serde(default)]
    pub(super) recent: Vec<(Digest, Timestamp)>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Mark {
    pub first_record: Digest,
    pub last_record: Digest,
    /// Where the last record begins.
    pub offset: u64,
    pub line: Option<u64>,
    /// The file is compressed and has been read to its end, so it need not be decompressed again.
    pub finished: bool,
}

impl Mark {
    /// Whether `file` has the marked record at the marked offset. If so, it now stands just after that record.
    pub fn is_in_place(&self, file: &mut LogFile) -> Result<bool, SourceError> {
        Ok(file.identity == self.first_record
            && file.read_at(self.offset, self.line)?
            && Digest::of(&file.record.bytes) == self.last_record)
    }
}

impl LogPosition {
    /// A position before the log, and before every archive that was written after `time`.
    pub fn before_files_since(time: Timestamp) -> Self {
        Self { modified: Some(time), ..Self::default() }
    }

    pub(super) fn move_to(&mut self, file: &LogFile, at_end: bool) {
        self.modified = Some(file.modified);
        self.mark = Some(Mark {
            first_record: file.identity.clone(),
            last_record: Digest::of(&file.record.bytes),
            offset: file.record.offset,
            line: file.record.line,
            finished: at_end && file.is_compressed(),
        });
    }
}

#[derive(Debug)]
pub struct Step {
    pub position: LogPosition,
    pub more: bool,
    /// The position was lost, so these and later records may have been given before.
    pub may_repeat: bool,
    /// The file last read is gone, and these records may come from any other file.
    pub is_lost: bool,
    /// What went wrong between the records, each with its file.
    pub problems: Vec<(String, String)>,
}

impl From<LogPosition> for Step {
    fn from(position: LogPosition) -> Self {
        Self { position, more: false, may_repeat: false, is_lost: false, problems: Vec::new() }
    }
}

impl Step {
    pub(super) fn report(&mut self, place: impl Display, cause: impl Display) {
        self.problems.push((place.to_string(), cause.to_string()));
    }

    pub(super) fn read(
        &mut self,
        file: &mut LogFile,
        end_time: EndTime,
        take: Take<'_>,
    ) -> Result<(), SourceError> {
        let (mut records, mut bytes, mut last_lines) = (0, 0, VecDeque::new());
        let has_waited = std::mem::take(&mut self.position.waited);
        while let Some(next) = file.peek()? {
            self.more = records >= STEP_RECORDS || bytes >= STEP_BYTES;
            // NFS can show zeros in place of bytes that another machine has yet to flush.
            self.position.waited = next.has_zeros && !has_waited && !self.more;
            if self.more || self.position.waited {
                break;
            }
            file.advance()?;
            records += 1;
            bytes += file.record.bytes.len();
            // Copy the record, as finding its line number may read the file again and overwrite it.
            let line = file.record.content().map(<[u8]>::to_vec);
            let mut number = Ok(0);
            take(line.as_deref().map_err(String::clone), &mut || {
                number = file.line_number();
                format!("{}:{}", file.path.display(), number.as_ref().unwrap_or(&0))
            });
            number?;
            if last_lines.len() == RECENT_RECORDS {
                last_lines.pop_front();
            }
            last_lines.extend(line.ok());
        }
        let recent = &mut self.position.recent;
        recent.extend(last_lines.iter().filter_map(|line| Some((Digest::of(line), end_time(line)?))));
        recent.drain(..recent.len().saturating_sub(RECENT_RECORDS));
        if records > 0 {
            self.position.move_to(file, !self.more && !self.position.waited);
        }
        Ok(())
    }
}
