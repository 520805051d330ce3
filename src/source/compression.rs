//! Decompresses gzip, xz, zstd and bzip2, and refuses data that expands implausibly (a decompression bomb).
//!
//! The crates that choose a decoder themselves (niffler, deko) stop after the first stream of xz or bzip2, and
//! cannot limit the dictionary of xz.

use std::io::{self, BufRead, BufReader, Read};

use bzip2::bufread::MultiBzDecoder;
use flate2::bufread::MultiGzDecoder;
use liblzma::bufread::XzDecoder;
use liblzma::stream::{CONCATENATED, Stream};

use super::SourceError;

const BUFFER_BYTES: usize = 1 << 16;

/// Twice what `xz -9` needs. The zstd library has the same limit by default.
const MAX_DICTIONARY_BYTES: u64 = 128 << 20;

/// The expansion is checked for each stretch of this size, so that a normal beginning cannot hide a bomb.
const STRETCH_BYTES: u64 = 32 << 20;

/// The least that a line counts for. Short lines cost work too, and every real record takes some compressed bytes.
const BYTES_FOR_A_LINE: u64 = 256;

#[derive(Debug, Clone, Copy)]
pub enum Format {
    Gzip,
    Xz,
    Zstd,
    Bzip2,
}

impl Format {
    fn name(self) -> &'static str {
        match self {
            Self::Gzip => "gzip",
            Self::Xz => "xz",
            Self::Zstd => "zstd",
            Self::Bzip2 => "bzip2",
        }
    }

    /// Logs shrink about tenfold, and those of wide jobs a thousandfold. At most, gzip reaches 1,032 and xz 7,000.
    fn max_expansion(self) -> u64 {
        if matches!(self, Self::Gzip) { 900 } else { 5000 }
    }
}

/// How `stream` is compressed, and the stream from its beginning. A pipe may give its bytes one at a time.
pub fn detect<R: Read>(mut stream: R) -> io::Result<(Option<Format>, impl Read + use<R>)> {
    let mut beginning = Vec::new();
    stream.by_ref().take(4).read_to_end(&mut beginning)?;
    let format = match beginning[..] {
        [0x1f, 0x8b, ..] => Some(Format::Gzip),
        [0xfd, b'7', b'z', b'X'] => Some(Format::Xz),
        // `pzstd` begins with a skippable frame.
        [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => Some(Format::Zstd),
        [b'B', b'Z', b'h', b'1'..=b'9'] => Some(Format::Bzip2),
        _ => None,
    };
    Ok((format, io::Cursor::new(beginning).chain(stream)))
}

/// An error of the data holds a `SourceError`. An error of `compressed` itself is passed on as it is.
pub fn decompress<R: Read>(format: Format, compressed: R) -> io::Result<impl BufRead + use<R>> {
    let reader = BufReader::with_capacity(BUFFER_BYTES, compressed);
    let input = Counted { reader, consumed: 0, has_failed: false };
    let decoder = match format {
        Format::Gzip => Decoder::Gzip(MultiGzDecoder::new(input)),
        Format::Xz => {
            let stream = Stream::new_stream_decoder(MAX_DICTIONARY_BYTES, CONCATENATED)?;
            Decoder::Xz(XzDecoder::new_stream(input, stream))
        }
        Format::Zstd => Decoder::Zstd(zstd::Decoder::with_buffer(input)?),
        Format::Bzip2 => Decoder::Bzip2(MultiBzDecoder::new(input)),
    };
    Ok(BufReader::with_capacity(BUFFER_BYTES, Guarded { format, decoder, decompressed: 0 }))
}

enum Decoder<R> {
    Gzip(MultiGzDecoder<R>),
    Xz(XzDecoder<R>),
    Zstd(zstd::Decoder<'static, R>),
    Bzip2(MultiBzDecoder<R>),
}

struct Guarded<R> {
    format: Format,
    decoder: Decoder<Counted<R>>,
    decompressed: u64,
}

impl<R: Read> Read for Guarded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (read, input) = match &mut self.decoder {
            Decoder::Gzip(decoder) => (decoder.read(buffer), decoder.get_mut()),
            Decoder::Xz(decoder) => (decoder.read(buffer), decoder.get_mut()),
            Decoder::Zstd(decoder) => (decoder.read(buffer), decoder.get_mut()),
            Decoder::Bzip2(decoder) => (decoder.read(buffer), decoder.get_mut()),
        };
        let refusal = |cause, remedy| io::Error::other(SourceError::unusable(cause, remedy));
        let length = match read {
            Err(error) if !input.has_failed => {
                let name = self.format.name();
                let cause =
                    format!("the {name} data is damaged or cut off, or needs too much memory ({error})");
                return Err(refusal(cause, "restore or decompress the file, or go on without it"));
            }
            other => other?,
        };
        let lines = memchr::memchr_iter(b'\n', &buffer[..length]).count() as u64;
        self.decompressed += (length as u64).max(lines * BYTES_FOR_A_LINE);
        if self.decompressed >= STRETCH_BYTES {
            let limit = self.format.max_expansion();
            if self.decompressed / limit > input.consumed {
                let cause = format!("it expands over {limit}-fold, as no accounting file does");
                return Err(refusal(cause, "check the file, and decompress it first if it is right"));
            }
            (self.decompressed, input.consumed) = (0, 0);
        }
        Ok(length)
    }
}

struct Counted<R> {
    reader: BufReader<R>,
    consumed: u64,
    has_failed: bool,
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?.read(buffer).inspect(|length| self.consume(*length))
    }
}

impl<R: Read> BufRead for Counted<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.reader.fill_buf().inspect_err(|_| self.has_failed = true)
    }

    fn consume(&mut self, length: usize) {
        self.consumed += length as u64;
        self.reader.consume(length);
    }
}
