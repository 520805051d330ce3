//! Decodes users' text files to UTF-8. Windows programs add a byte order mark, and some write UTF-16.

use std::borrow::Cow;
use std::io::Read;

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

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
