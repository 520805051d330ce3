//! Splits an accounting file into records, whether it is read whole or followed.

use std::io::{self, BufRead, Read};

use super::text::bom_length;
use super::{MAX_LINE_BYTES, Progress, SourceError};

/// A line that is neither blank nor a comment.
#[derive(Default)]
pub struct LogRecord {
    /// Saved cursors hold a digest of these bytes, so the way in which a line is trimmed must not change.
    pub bytes: Vec<u8>,
    /// Where the line begins in the decompressed text.
    pub offset: u64,
    /// The line's number, from 1. Unknown if the reading began in the middle of the file.
    pub line: Option<u64>,
    pub has_zeros: bool,
    /// The line is over the limit, so `bytes` has only its beginning.
    is_too_long: bool,
}

impl LogRecord {
    /// The line, or the reason why no parser may see it.
    pub fn content(&self) -> Result<&[u8], String> {
        match self.is_too_long {
            true => Err(format!("the line is longer than the limit of {MAX_LINE_BYTES} bytes")),
            false => Ok(&self.bytes),
        }
    }
}

pub struct RecordReader<R> {
    text: R,
    offset: u64,
    lines_read: Option<u64>,
    /// The reading fails where a line, with the zeros before it, goes on for longer than this.
    max_skipped: u64,
    is_cut_off: bool,
}

impl<R: BufRead> RecordReader<R> {
    /// A reader for a stream that might never end its line, such as a pipe.
    pub fn new(text: R, max_skipped: u64) -> Self {
        Self { max_skipped, ..Self::resume(text, 0, Some(0)) }
    }

    /// A reader for a regular file, of which `text` is the part from `offset` on.
    pub fn resume(text: R, offset: u64, lines_before: Option<u64>) -> Self {
        Self { text, offset, lines_read: lines_before, max_skipped: u64::MAX, is_cut_off: false }
    }

    /// Whether the line last read has no end. Nothing is read after such a line.
    pub fn is_cut_off(&self) -> bool {
        self.is_cut_off
    }

    /// Puts the next record into `record`, whose buffer is used again. Gives false at the end.
    pub fn read(&mut self, record: &mut LogRecord) -> io::Result<bool> {
        while !self.is_cut_off {
            Progress::note();
            let (offset, bytes) = (self.offset, &mut record.bytes);
            let zeros = self.skip_zeros()?;
            bytes.clear();
            let length = self.text.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', bytes)? as u64;
            self.offset += length;
            if self.offset == offset {
                break;
            }
            let has_ended = bytes.ends_with(b"\n");
            record.is_too_long = !has_ended && length == MAX_LINE_BYTES;
            self.is_cut_off = if record.is_too_long { !self.skip_line()? } else { !has_ended };
            self.lines_read = self.lines_read.map(|lines| lines.saturating_add(1));

            // Where files have been joined, any line may have a byte order mark.
            bytes.drain(..bom_length(bytes));
            while bytes.pop_if(|byte| matches!(byte, b'\n' | b'\r')).is_some() {}
            if !bytes.trim_ascii().is_empty() && !bytes.starts_with(b"#") {
                record.has_zeros = zeros > 0 || memchr::memchr(0, bytes).is_some();
                (record.offset, record.line) = (offset, self.lines_read);
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Skips the rest of a line, and gives false if the text ends first.
    pub fn skip_line(&mut self) -> io::Result<bool> {
        self.skip_to(|bytes| memchr::memchr(b'\n', bytes).map(|newline| newline + 1))
    }

    /// Skips and counts zero bytes. A writer that keeps its offset after a truncation leaves them before a record.
    fn skip_zeros(&mut self) -> io::Result<u64> {
        let start = self.offset;
        self.skip_to(|bytes| bytes.iter().position(|&byte| byte != 0))?;
        Ok(self.offset - start)
    }

    /// Skips to the place that `find` gives, and gives false if the text ends first.
    fn skip_to(&mut self, find: impl Fn(&[u8]) -> Option<usize>) -> io::Result<bool> {
        let start = self.offset;
        while self.offset - start <= self.max_skipped {
            let buffer = self.text.fill_buf()?;
            let place = find(buffer);
            let length = place.unwrap_or(buffer.len());
            self.text.consume(length);
            self.offset += length as u64;
            if place.is_some() || length == 0 {
                return Ok(place.is_some());
            }
        }
        let line = self.lines_read.unwrap_or_default() + 1;
        let cause = format!("line {line} has no end within {} bytes", self.max_skipped);
        Err(io::Error::other(SourceError::unusable(cause, "check that this is an accounting file")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_have_their_offsets_and_lines_and_lose_their_padding() {
        let mut reader = RecordReader::new(&b"\xef\xbb\xbfa\r\n# b\n\n\0\0c\xff\nd"[..], 100);
        let (mut record, mut seen) = (LogRecord::default(), Vec::new());
        while reader.read(&mut record).unwrap() {
            let flags = (record.has_zeros, reader.is_cut_off());
            seen.push((record.bytes.clone(), record.offset, record.line.unwrap(), flags));
        }
        let expected = [
            (b"a".to_vec(), 0, 1, (false, false)),
            (b"c\xff".to_vec(), 11, 4, (true, false)),
            (b"d".to_vec(), 16, 5, (false, true)),
        ];
        assert_eq!(seen, expected);
    }

    #[test]
    fn endless_line_ends_the_reading() {
        for filler in [b'x', 0] {
            let mut reader = RecordReader::new(io::BufReader::new(io::repeat(filler)), 100_000);
            let error = reader.read(&mut LogRecord::default()).unwrap_err().to_string();
            assert!(error.contains("line 1 has no end within 100000 bytes"), "{error}");
        }
    }
}
