//! The lines of a command's output. One that is too long fails the whole answer.

use std::borrow::Cow;
use std::io::{self, BufRead, Read};

use super::SourceError;

/// An LSF job on 100,000 slots writes a line of a few megabytes.
pub const MAX_LINE_BYTES: u64 = 16 << 20;

pub struct Lines<R> {
    reader: R,
    buffer: Vec<u8>,
    number: u64,
}

pub struct Line<'a> {
    /// The line without its ending, be it LF or CRLF.
    pub bytes: &'a [u8],
    /// Counted from 1.
    pub number: u64,
    /// False for a last line that has no newline.
    pub complete: bool,
}

/// The same as `String::from_utf8_lossy`, which is ten times slower on valid text.
pub fn lossy(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

impl<R: BufRead> Lines<R> {
    pub fn new(reader: R) -> Self {
        Self { reader, buffer: Vec::new(), number: 0 }
    }

    pub fn next_line(&mut self) -> io::Result<Option<Line<'_>>> {
        self.buffer.clear();
        let length = self.reader.by_ref().take(MAX_LINE_BYTES + 1).read_until(b'\n', &mut self.buffer)?;
        if length == 0 {
            return Ok(None);
        }
        self.number += 1;
        if length as u64 > MAX_LINE_BYTES {
            let what = format!("line {}", self.number);
            return Err(io::Error::other(SourceError::TooLarge { what, limit: MAX_LINE_BYTES }));
        }
        let ended = self.buffer.strip_suffix(b"\n");
        let bytes = ended.unwrap_or(&self.buffer);
        Ok(Some(Line {
            bytes: bytes.strip_suffix(b"\r").unwrap_or(bytes),
            number: self.number,
            complete: ended.is_some(),
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn last_line_without_a_newline_is_incomplete() {
        let mut lines = Lines::new(&b"a\r\nb"[..]);
        let first = lines.next_line().unwrap().unwrap();
        assert_eq!((first.bytes, first.complete), (&b"a"[..], true));
        let last = lines.next_line().unwrap().unwrap();
        assert_eq!((last.bytes, last.number, last.complete), (&b"b"[..], 2, false));
        assert!(lines.next_line().unwrap().is_none());
    }

    #[test]
    fn endless_line_is_refused() {
        let mut lines = Lines::new(io::BufReader::new(io::repeat(b'x')));
        let error = SourceError::from(lines.next_line().err().unwrap());
        assert!(matches!(error, SourceError::TooLarge { .. }), "{error}");
    }
}
