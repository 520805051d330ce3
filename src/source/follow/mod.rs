//! Follows a log that grows and rotates.
//!
//! A file is known by its first record, and a place in it by the record last read. Inodes and device
//! numbers play no part: they change when a file is compressed, copied or mounted again, and get reused.

mod archives;
mod file;
mod step;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};

use archives::Archive;
pub use archives::{EndTime, archives, first_times, oldest_first};
use file::{Digest, LogFile};
pub use step::{LogPosition, Step, Take};

use super::SourceError;

const TAIL_BYTES: u64 = 1 << 20;

const CUT_BACK: &str = "the file has lost the record last read, so it is read again for the runs that \
    ended later; rotate the log instead of editing it";
const REPLACED: &str = "the file last read was emptied or removed, so records that were added just before \
    are not counted; keep archives beside the log, plain or compressed";

pub struct Follower {
    log: PathBuf,
    end_time: EndTime,
    /// A compressed file kept open where the last step stopped, as finding that place again means decompressing again.
    parked: Option<(LogPosition, LogFile)>,
}

/// The file that a position is in, and the one written after it.
struct Found {
    marked: Option<LogFile>,
    next: Option<LogFile>,
}

impl Follower {
    pub fn new(log: PathBuf, end_time: EndTime) -> Self {
        Self { log, end_time, parked: None }
    }

    pub fn log(&self) -> &Path {
        &self.log
    }

    /// The position after the last whole record.
    pub fn end(&self) -> Result<LogPosition, SourceError> {
        let Some(mut file) = self.newest_file()? else { return Ok(LogPosition::default()) };
        file.approach_end(TAIL_BYTES)?;
        while file.advance()? {}
        let mut position = LogPosition::default();
        position.move_to(&file, true);
        Ok(position)
    }

    /// The last records, up to about a megabyte.
    pub fn tail(&self) -> Result<Vec<u8>, SourceError> {
        let Some(mut file) = self.newest_file()? else { return Ok(Vec::new()) };
        file.approach_end(TAIL_BYTES)?;
        let (mut lines, mut bytes) = (VecDeque::<Vec<u8>>::new(), 0);
        while file.advance()? {
            while bytes > TAIL_BYTES as usize {
                bytes -= lines.pop_front().map_or(bytes, |line| line.len());
            }
            lines.push_back([&file.record.bytes[..], b"\n"].concat());
            bytes += file.record.bytes.len() + 1;
        }
        Ok(lines.make_contiguous().concat())
    }

    /// Gives `take` a bounded number of the records after `from`, all from one file.
    pub fn read(&mut self, from: &LogPosition, take: Take<'_>) -> Result<Step, SourceError> {
        let mut step = Step::from(from.clone());
        let (mut file, has_newer) = match self.parked.take().filter(|(position, _)| position == from) {
            Some((_, file)) => (file, true),
            None => {
                let Some(file) = self.resume(&mut step)? else { return Ok(step) };
                let is_archive = file.path != self.log;
                (file, is_archive)
            }
        };
        step.read(&mut file, take)?;
        if step.more && file.is_compressed() {
            self.parked = Some((step.position.clone(), file));
        }
        step.more |= has_newer && !step.position.waited;
        Ok(step)
    }

    /// Opens the file that has the next record, positioned just before that record.
    fn resume(&self, step: &mut Step) -> Result<Option<LogFile>, SourceError> {
        let Found { marked, next } = self.steadily(|archives| self.find(&step.position, archives))?;
        let Some(mark) = step.position.mark.clone() else { return Ok(next) };
        let Some(mut file) = marked else {
            // An empty log may be a hiccup of the file system, so the mark is kept until there is a record.
            let Some(mut file) = next else { return Ok(None) };
            if file.find(&mark.last_record)? {
                step.position.move_to(&file, false);
            } else {
                // An old archive looks new once it has been copied or touched.
                step.may_repeat = file.path != self.log;
                step.is_lost = true;
                step.report(self.log.display(), REPLACED);
            }
            return Ok(Some(file));
        };
        if mark.finished && file.is_compressed() {
            return Ok(next);
        }
        file.jump(mark.offset, mark.line.map(|line| line.saturating_sub(1)))?;
        let is_in_place = file.advance()? && Digest::of(&file.record.bytes) == mark.last_record;
        if !is_in_place && !file.find(&mark.last_record)? {
            step.may_repeat = true;
            step.report(file.path.display(), CUT_BACK);
            return Ok(Some(file));
        }
        let has_more = file.has_more()?;
        step.position.move_to(&file, !has_more);
        if has_more {
            return Ok(Some(file));
        }
        if file.is_cut_off() && (next.is_some() || file.is_compressed()) {
            step.report(file.path.display(), "the last line was unfinished when the log was rotated");
        }
        Ok(next)
    }

    /// Finds the file that `position` is in. If there is none, `next` is the oldest file written since the position.
    fn find(&self, position: &LogPosition, archives: &[Archive]) -> Result<Found, SourceError> {
        let (mut newer, mut oldest_unread) = (None, None);
        let mut seen = Vec::new();
        for file in self.newest_first(archives) {
            let file = file?;
            if position.mark.as_ref().is_some_and(|mark| mark.first_record == file.identity) {
                return Ok(Found { marked: Some(file), next: newer.or(oldest_unread) });
            }
            // A log that has been copied and not yet emptied appears twice, so skip the second copy.
            if !seen.contains(&file.identity) {
                seen.push(file.identity.clone());
                if file.path == self.log || Some(file.modified) > position.modified {
                    (newer, oldest_unread) = (None, Some(file));
                } else {
                    newer = Some(file);
                }
            }
        }
        Ok(Found { marked: None, next: oldest_unread })
    }

    fn newest_file(&self) -> Result<Option<LogFile>, SourceError> {
        self.steadily(|archives| self.newest_first(archives).next().transpose())
    }

    /// The log and then its archives, newest first. Files without a record are skipped.
    fn newest_first(&self, archives: &[Archive]) -> impl Iterator<Item = Result<LogFile, SourceError>> {
        let log = match LogFile::open(&self.log) {
            // After a rotation, there may be no log until the next job ends.
            Err(SourceError::File { cause, .. })
                if cause.kind() == io::ErrorKind::NotFound && !archives.is_empty() =>
            {
                Ok(None)
            }
            other => other,
        };
        // Most polls need only the log, and open no archive.
        let sorted = std::iter::once_with(|| oldest_first(archives, self.end_time)).flatten();
        let readable = sorted.rev().filter(|archive| !archive.foreign);
        let files = std::iter::once(log).chain(readable.map(|archive| LogFile::open(&archive.path)));
        files.filter_map(Result::transpose)
    }

    /// Runs `look` on the archives, and again if the log was rotated meanwhile, as it could have missed a file.
    fn steadily<T>(&self, look: impl Fn(&[Archive]) -> Result<T, SourceError>) -> Result<T, SourceError> {
        let mut before = archives(&self.log)?;
        for _ in 0..5 {
            let seen = look(&before);
            let after = archives(&self.log)?;
            if before == after {
                return seen;
            }
            before = after;
        }
        let cause = format!("the archives of {} keep changing", self.log.display());
        Err(SourceError::unusable(cause, "wait for the rotation to end"))
    }
}
