//! Follows a log that grows and rotates.
//!
//! A file is known by its first record, and a place in it by the records last read. Inodes and device
//! numbers play no part: they change when a file is compressed, copied or mounted again, and get reused.

mod archives;
mod file;
mod search;
mod step;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};

pub use archives::{
    Archive, Dated, EndTime, archives, daily_logs, day_of, missing_between, newest_daily_log, oldest_first,
};
use file::LogFile;
use search::Search;
pub use step::{LogPosition, Step, Take};

use super::SourceError;

const TAIL_BYTES: u64 = 1 << 20;

pub struct Follower {
    log: PathBuf,
    end_time: EndTime,
    /// A compressed file kept open where the last step stopped, as finding that place again means decompressing again.
    parked: Option<(LogPosition, LogFile)>,
    /// The last listing of the archives, and their order. Finding that means opening every one.
    sorted: (Vec<Archive>, Vec<Dated>),
}

impl Follower {
    pub fn new(log: PathBuf, end_time: EndTime) -> Self {
        Self { log, end_time, parked: None, sorted: Default::default() }
    }

    pub fn log(&self) -> &Path {
        &self.log
    }

    /// The position after the last whole record.
    pub fn end(&mut self) -> Result<LogPosition, SourceError> {
        let Some(mut file) = self.newest_file()? else { return Ok(LogPosition::default()) };
        file.approach_end(TAIL_BYTES)?;
        let mut step = Step::from(LogPosition::default());
        while file.has_more()? {
            step.read(&mut file, self.end_time, &mut |_, _| ())?;
        }
        Ok(step.position)
    }

    /// The last records, up to about a megabyte.
    pub fn tail(&mut self) -> Result<Vec<u8>, SourceError> {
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
        let (mut step, file) = match self.parked.take().filter(|(position, _)| position == from) {
            Some((position, file)) => (Step::from(position), Some(file)),
            None => self.resume(from)?,
        };
        let Some(mut file) = file else { return Ok(step) };
        step.read(&mut file, self.end_time, take)?;
        let is_archive = file.path != self.log;
        if step.more && file.is_compressed() {
            self.parked = Some((step.position.clone(), file));
        }
        step.more |= is_archive && !step.position.waited;
        Ok(step)
    }

    /// Opens the file that has the next record, positioned just before that record.
    fn resume(&mut self, from: &LogPosition) -> Result<(Step, Option<LogFile>), SourceError> {
        // Most polls need only the log, and open no archive.
        if let Some(mark) = from.mark.as_ref().filter(|mark| !mark.finished)
            && let Ok(Some(mut log)) = LogFile::open(&self.log)
            && mark.is_in_place(&mut log)?
        {
            return Ok((Step::from(from.clone()), Some(log)));
        }
        let end_time = self.end_time;
        self.steadily(|archives, files| {
            let mut search = Search { archives, files, end_time, step: Step::from(from.clone()) };
            search.next_file().map(|file| (search.step, file))
        })
    }

    fn newest_file(&mut self) -> Result<Option<LogFile>, SourceError> {
        if let Ok(Some(log)) = LogFile::open(&self.log) {
            return Ok(Some(log));
        }
        self.steadily(|_, files| files.last().map_or(Ok(None), |newest| LogFile::open(&newest.file.path)))
    }

    /// Gives `look` the archives, and the files that have records, oldest first and with the log.
    /// Does so again if the log was rotated or trimmed meanwhile, as `look` could have missed records.
    fn steadily<T>(
        &mut self,
        look: impl Fn(&[Archive], Vec<&Dated>) -> Result<T, SourceError>,
    ) -> Result<T, SourceError> {
        let mut before = archives(&self.log)?;
        for _ in 0..5 {
            if self.sorted.0 != before || self.sorted.1.iter().any(|dated| dated.identity.is_none()) {
                self.sorted = (before.clone(), oldest_first(&before, self.end_time));
            }
            let log = self.dated_log(&before)?;
            let seen = look(&before, self.sorted.1.iter().chain(&log).collect());
            let after = archives(&self.log)?;
            let identity = |log: Option<Dated>| log.map(|log| log.identity);
            if before == after && identity(log) == identity(self.dated_log(&after)?) {
                return seen;
            }
            (before, self.sorted) = (after, Default::default());
        }
        let cause = format!("the archives of {} keep changing", self.log.display());
        Err(SourceError::unusable(cause, "wait for the rotation to end"))
    }

    fn dated_log(&self, archives: &[Archive]) -> Result<Option<Dated>, SourceError> {
        match self.log.metadata() {
            Ok(file) => Ok(Dated::of(&Archive::of_log(self.log.clone(), &file), self.end_time)),
            // After a rotation, there may be no log until the next job ends.
            Err(cause) if cause.kind() == io::ErrorKind::NotFound && !archives.is_empty() => Ok(None),
            Err(cause) => Err(SourceError::file(&self.log, cause)),
        }
    }
}
