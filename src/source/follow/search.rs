//! Finds the next record to read once the log has been rotated, copied or trimmed.
//!
//! Each file holds a stretch of all the records that were ever written, and these stretches may overlap.

use super::archives::{Archive, Dated, EndTime, missing_between};
use super::file::{Digest, LogFile};
use super::step::{Mark, Step};
use crate::source::SourceError;

const CUT_BACK: &str = "the file has lost the records last read, so it is read again for the runs that \
    ended later; rotate the log instead of editing it";
const REPLACED: &str = "the file last read was emptied or removed, so records that were added just before \
    are not counted; keep archives beside the log, plain or compressed with gzip, xz, zstd or bzip2";
const FOREIGN: &str = "this format cannot be read, so the runs that only this archive has are not counted; \
    compress archives with gzip, xz, zstd or bzip2";

pub(super) struct Search<'a> {
    pub archives: &'a [Archive],
    /// The files that have records, oldest first. The log is the last, if it has any.
    pub files: Vec<&'a Dated>,
    pub end_time: EndTime,
    pub step: Step,
}

impl<'a> Search<'a> {
    /// Opens the file that has the next record, positioned just before that record.
    pub fn next_file(&mut self) -> Result<Option<LogFile>, SourceError> {
        let Some(mark) = self.step.position.mark.clone() else { return self.enter_oldest_unread() };
        let is_marked = |dated: &&Dated| dated.identity.as_ref() == Some(&mark.first_record);
        if let [only] = Vec::from_iter(self.files.iter().copied().skip_while(|dated| !is_marked(dated)))[..]
            && mark.finished
            && Some(only.file.modified) == self.step.position.modified
        {
            return Ok(None);
        }
        if let Some((index, mut file)) = self.locate(&mark)? {
            self.advance_mark(&mut file, &mark)?;
            return if file.has_more()? { Ok(Some(file)) } else { self.after(index, file, &mark) };
        }
        if let Some(dated) = self.files.iter().copied().rfind(is_marked) {
            self.step.may_repeat = true;
            self.step.report(dated.file.path.display(), CUT_BACK);
            return LogFile::open(&dated.file.path);
        }
        // An empty log may be a hiccup of the file system, so the mark is kept until there is a record.
        let Some(dated) = self.oldest_unread() else { return Ok(None) };
        let read_since = self.step.position.recent.iter().map(|(_, time)| *time).min();
        let is_old = dated.time().zip(read_since).is_some_and(|(time, since)| time < since);
        // An old archive looks new once it has been copied or touched.
        (self.step.may_repeat, self.step.is_lost) = (is_old || !dated.file.is_log, true);
        self.step.report(dated.file.path.display(), REPLACED);
        self.enter_oldest_unread()
    }

    /// The index of the file that has the records last read, and that file positioned after them.
    fn locate(&self, mark: &Mark) -> Result<Option<(usize, LogFile)>, SourceError> {
        let is_marked = |dated: &Dated| dated.identity.as_ref() == Some(&mark.first_record);
        let newest_first = || self.files.iter().enumerate().rev();
        // Copies that were made at different times begin alike, and one may go on where another ends.
        let mut read_to_its_end = None;
        for (index, dated) in newest_first().filter(|(_, dated)| is_marked(dated)) {
            let Some(mut file) = LogFile::open(&dated.file.path)? else { continue };
            if mark.is_in_place(&mut file)? {
                if file.has_more()? {
                    return Ok(Some((index, file)));
                }
                read_to_its_end.get_or_insert((index, file));
            }
        }
        if read_to_its_end.is_some() {
            return Ok(read_to_its_end);
        }
        let is_new = |file: &Archive| file.is_log || Some(file.modified) >= self.step.position.modified;
        for (index, dated) in newest_first().filter(|(_, dated)| is_marked(dated) || is_new(&dated.file)) {
            let Some(mut file) = LogFile::open(&dated.file.path)? else { continue };
            if self.skip_past_recent(&mut file, mark)? {
                return Ok(Some((index, file)));
            }
        }
        // A log that was trimmed more than once has lost records that were copied before it was last read.
        let older = newest_first().filter(|(_, dated)| !is_new(&dated.file));
        let Some((index, dated)) = older.max_by_key(|(_, dated)| dated.file.modified) else {
            return Ok(None);
        };
        let Ok(Some(mut file)) = LogFile::open(&dated.file.path) else { return Ok(None) };
        let has_recent = self.skip_past_recent(&mut file, mark).unwrap_or(false);
        Ok((has_recent && Digest::of(&file.record.bytes) == mark.last_record).then_some((index, file)))
    }

    /// The first file after `read`, which is at `index` and at its end, that has a record which is new.
    fn after(
        &mut self,
        index: usize,
        mut read: LogFile,
        mark: &Mark,
    ) -> Result<Option<LogFile>, SourceError> {
        let (is_cut_off, mut previous) = (read.is_cut_off(), self.files[index]);
        for (place, dated) in self.files.clone().into_iter().enumerate() {
            // Copies of one file are in any order, so a longer one may come first.
            let is_earlier_copy = place < index && dated.identity.as_ref() == Some(&read.identity);
            if place <= index && !is_earlier_copy {
                continue;
            }
            let Some(mut file) = LogFile::open(&dated.file.path)? else { continue };
            let has_recent = self.skip_past_recent(&mut file, mark)?;
            if is_earlier_copy && !has_recent {
                continue;
            }
            let overlaps = has_recent || file.skip_records_of(&mut read)?;
            if !file.has_more()? {
                self.advance_mark(&mut file, mark)?;
                previous = dated;
                continue;
            }
            if !overlaps {
                if is_cut_off {
                    self.step
                        .report(read.path.display(), "the last line was unfinished when the log was rotated");
                }
                if let Some(missing) = missing_between(&previous.file, &dated.file, self.archives) {
                    self.step
                        .report(missing.display(), "this archive is missing, so its runs are not counted");
                }
                self.report_foreign(&dated.file);
            }
            return Ok(Some(file));
        }
        Ok(None)
    }

    /// Moves the mark to `file`, unless that stands at an earlier record: those between could come again.
    fn advance_mark(&mut self, file: &mut LogFile, mark: &Mark) -> Result<(), SourceError> {
        if Digest::of(&file.record.bytes) == mark.last_record {
            let at_end = !file.has_more()?;
            self.step.position.move_to(file, at_end);
        }
        Ok(())
    }

    /// Moves to just after the last of the recent records that `file` has. If there is none, rewinds and gives false.
    fn skip_past_recent(&self, file: &mut LogFile, mark: &Mark) -> Result<bool, SourceError> {
        let recent = &self.step.position.recent;
        let has_time = |record: &[u8]| (self.end_time)(record).is_some();
        // A recent record among others was written twice, and does not show that those before it were read.
        let (mut follows_recent, mut last) = (true, None);
        while file.advance()? {
            let (record, digest) = (&file.record, Digest::of(&file.record.bytes));
            let is_recent = digest == mark.last_record || recent.iter().any(|(known, _)| *known == digest);
            if is_recent && (follows_recent || recent.len() <= 1 && has_time(&record.bytes)) {
                last = Some((record.offset, record.line));
            }
            follows_recent = is_recent || follows_recent && !has_time(&record.bytes);
        }
        match last {
            Some((offset, line)) => file.read_at(offset, line),
            None => file.jump(0, Some(0)).map(|()| false),
        }
    }

    fn oldest_unread(&self) -> Option<&'a Dated> {
        let is_unread = |file: &Archive| file.is_log || Some(file.modified) > self.step.position.modified;
        self.files.iter().copied().find(|dated| is_unread(&dated.file))
    }

    fn enter_oldest_unread(&mut self) -> Result<Option<LogFile>, SourceError> {
        let Some(dated) = self.oldest_unread() else { return Ok(None) };
        self.report_foreign(&dated.file);
        LogFile::open(&dated.file.path)
    }

    /// Names the archives that cannot be read, and are passed on the way to `next`.
    fn report_foreign(&mut self, next: &Archive) {
        for archive in self.archives.iter().filter(|archive| archive.is_foreign) {
            let is_unread = Some(archive.modified) > self.step.position.modified;
            if is_unread && (next.is_log || archive.modified <= next.modified) {
                self.step.report(archive.path.display(), FOREIGN);
            }
        }
    }
}
