//! One file of a log, plain or compressed, read record by record.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::source::compression::{self, Format};
use crate::source::{LogRecord, RecordReader, SourceError};

const BUFFER_BYTES: usize = 1 << 16;

/// The first 64 bits of a record's SHA-256, in hexadecimal.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Digest(String);

impl Digest {
    pub fn of(record: &[u8]) -> Self {
        let sum = ring::digest::digest(&ring::digest::SHA256, record);
        Self(format!("{:016x}", sum.as_ref()[..8].iter().fold(0, |bits, &byte| bits << 8 | u64::from(byte))))
    }
}

pub struct LogFile {
    pub path: PathBuf,
    pub modified: Timestamp,
    format: Option<Format>,
    /// The digest of the first record, which stays the same however the file is moved, copied or compressed.
    pub identity: Digest,
    /// The record last read.
    pub record: LogRecord,
    file: File,
    reader: RecordReader<Box<dyn BufRead + Send>>,
    /// The record after `record`, if `ahead` says that it has been read.
    next: LogRecord,
    ahead: bool,
}

impl LogFile {
    /// Gives nothing for a file that has no record yet.
    pub fn open(path: &Path) -> Result<Option<Self>, SourceError> {
        // Opening a pipe would wait for a writer, and nothing can be read from one twice.
        if path.metadata().is_ok_and(|file| !file.is_file()) {
            let cause = format!("{} is not a regular file", path.display());
            return Err(SourceError::unusable(
                cause,
                "give the log that the scheduler writes in --accounting.file",
            ));
        }
        let mut log = Self::unread(path).map_err(|cause| SourceError::file(path, cause))?;
        if !log.advance()? {
            return Ok(None);
        }
        log.identity = Digest::of(&log.record.bytes);
        log.jump(0, Some(0))?;
        Ok(Some(log))
    }

    fn unread(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let (format, _) = compression::detect(&file)?;
        Ok(Self {
            path: path.to_owned(),
            modified: modified(&file.metadata()?),
            format,
            identity: Digest(String::new()),
            record: LogRecord::default(),
            reader: RecordReader::resume(text_from(&file, format, 0)?, 0, Some(0)),
            file,
            next: LogRecord::default(),
            ahead: false,
        })
    }

    pub fn is_compressed(&self) -> bool {
        self.format.is_some()
    }

    pub fn jump(&mut self, offset: u64, lines_before: Option<u64>) -> Result<(), SourceError> {
        let text = text_from(&self.file, self.format, offset).map_err(|cause| self.failure(cause))?;
        (self.reader, self.ahead) = (RecordReader::resume(text, offset, lines_before), false);
        Ok(())
    }

    /// Skips to a line about `bytes` before the end, where that is quick and leaves a record to read.
    pub fn approach_end(&mut self, bytes: u64) -> Result<(), SourceError> {
        let length = self.file.metadata().map_err(|cause| self.failure(cause))?.len();
        if self.is_compressed() || length <= bytes {
            return Ok(());
        }
        self.jump(length - bytes, None)?;
        self.reader.skip_line().map_err(|cause| self.failure(cause))?;
        if self.advance()? { self.jump(self.record.offset, None) } else { self.jump(0, Some(0)) }
    }

    /// Reads the next record. At the end of the file, returns false and leaves `record` as it is.
    pub fn advance(&mut self) -> Result<bool, SourceError> {
        if !self.has_more()? {
            return Ok(false);
        }
        std::mem::swap(&mut self.record, &mut self.next);
        self.ahead = false;
        Ok(true)
    }

    pub fn has_more(&mut self) -> Result<bool, SourceError> {
        Ok(self.peek()?.is_some())
    }

    pub fn peek(&mut self) -> Result<Option<&LogRecord>, SourceError> {
        self.ahead = self.ahead || self.read_record().map_err(|cause| self.failure(cause))?;
        Ok(self.ahead.then_some(&self.next))
    }

    /// Reads the record that begins at `offset`, and gives false if there is none.
    pub fn read_at(&mut self, offset: u64, line: Option<u64>) -> Result<bool, SourceError> {
        self.jump(offset, line.map(|line| line.saturating_sub(1)))?;
        self.advance()
    }

    /// Skips records for as long as `other` has them in the same order, and gives whether there were any.
    pub fn skip_records_of(&mut self, other: &mut Self) -> Result<bool, SourceError> {
        let mut has_skipped = false;
        other.jump(0, Some(0))?;
        while self.has_more()? && other.advance()? {
            if other.record.bytes == self.next.bytes {
                has_skipped = self.advance()?;
            }
        }
        Ok(has_skipped)
    }

    /// Reads a record into `next`. A line without a newline is still being written, so it is no record yet.
    fn read_record(&mut self) -> io::Result<bool> {
        Ok(self.reader.read(&mut self.next)? && !self.is_cut_off())
    }

    /// Whether the file ends in the middle of a line.
    pub fn is_cut_off(&self) -> bool {
        self.reader.is_cut_off()
    }

    /// The line number of the record last read.
    /// Lines are counted only on demand, so that a first start need not read gigabytes.
    pub fn line_number(&mut self) -> Result<u64, SourceError> {
        if let Some(line) = self.record.line {
            return Ok(line);
        }
        let offset = self.record.offset;
        self.jump(0, Some(0))?;
        while self.advance()? && self.record.offset < offset {}
        Ok(self.record.line.unwrap_or_default())
    }

    fn failure(&self, cause: io::Error) -> SourceError {
        match cause.downcast() {
            Ok(SourceError::Unusable { cause, remedy }) => {
                SourceError::unusable(format!("{}: {cause}", self.path.display()), remedy)
            }
            Ok(other) => other,
            Err(cause) => SourceError::file(&self.path, cause),
        }
    }
}

fn text_from(file: &File, format: Option<Format>, offset: u64) -> io::Result<Box<dyn BufRead + Send>> {
    let mut file = file.try_clone()?;
    file.seek(SeekFrom::Start(if format.is_some() { 0 } else { offset }))?;
    let Some(format) = format else { return Ok(Box::new(BufReader::with_capacity(BUFFER_BYTES, file))) };
    let mut text = compression::decompress(format, file)?;
    io::copy(&mut text.by_ref().take(offset), &mut io::sink())?;
    Ok(Box::new(text))
}

pub fn modified(file: &std::fs::Metadata) -> Timestamp {
    file.modified().ok().and_then(|time| time.try_into().ok()).unwrap_or_default()
}
