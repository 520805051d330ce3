//! Decodes users' text files to UTF-8. Windows programs add a byte order mark, and some write UTF-16.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

/// A bundle of all public CAs is a twentieth of this size.
const MAX_FILE_BYTES: u64 = 4 << 20;

/// Reads a file of settings.
pub fn read_small_file(path: &Path) -> io::Result<String> {
    let mut content = Vec::new();
    if File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut content)? as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("it is longer than the limit of {MAX_FILE_BYTES} bytes")));
    }
    Ok(decode_text(&content).into_owned())
}

/// The text of a whole file, without its byte order mark. Invalid bytes become U+FFFD.
pub fn decode_text(bytes: &[u8]) -> Cow<'_, str> {
    UTF_8.decode(bytes).0
}

/// As `decode_text` for a stream, except that invalid UTF-8 is passed on as it is.
pub fn decode_stream(bytes: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}

/// The length of the UTF-8 byte order mark that `line` begins with, or 0.
pub(super) fn bom_length(line: &[u8]) -> usize {
    Encoding::for_bom(line).filter(|&(encoding, _)| encoding == UTF_8).map_or(0, |(_, length)| length)
}
