//! Decompresses gzip data, and refuses data that expands implausibly (a decompression bomb).

use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::MultiGzDecoder;

use super::SourceError;

const MAGIC: &[u8] = b"\x1f\x8b";

const BUFFER_BYTES: usize = 1 << 16;

/// Logs shrink about tenfold, and very repetitive ones a few hundredfold. Deflate's own limit is 1,032.
const MAX_EXPANSION: u64 = 900;

/// The expansion is checked for each stretch of this size, so that a normal beginning cannot hide a bomb.
const STRETCH_BYTES: u64 = 32 << 20;

/// The least that a line counts for. Short lines cost work too, and every real record takes some compressed bytes.
const BYTES_FOR_A_LINE: u64 = 256;

/// Whether `stream` is gzipped, and the stream from its beginning. A pipe may give its bytes one at a time.
pub fn detect<R: Read>(mut stream: R) -> io::Result<(bool, impl Read + use<R>)> {
    let mut beginning = Vec::new();
    stream.by_ref().take(MAGIC.len() as u64).read_to_end(&mut beginning)?;
    Ok((beginning == MAGIC, io::Cursor::new(beginning).chain(stream)))
}

pub fn decompress<R: Read>(compressed: R) -> impl BufRead + use<R> {
    let compressed = Counted { reader: BufReader::with_capacity(BUFFER_BYTES, compressed), consumed: 0 };
    BufReader::with_capacity(
        BUFFER_BYTES,
        Guarded { decoder: MultiGzDecoder::new(compressed), decompressed: 0 },
    )
}

/// Names the cause of an error that reading from `decompress` gave, unless it came from the file itself.
pub fn explain(error: io::Error) -> Result<SourceError, io::Error> {
    error.downcast().or_else(|error| match error.kind() {
        io::ErrorKind::UnexpectedEof | io::ErrorKind::InvalidInput | io::ErrorKind::InvalidData => {
            let cause = format!("the gzip data is damaged or cut off ({error})");
            Ok(SourceError::unusable(cause, "restore the file, or go on without it"))
        }
        _ => Err(error),
    })
}

struct Guarded<R> {
    decoder: MultiGzDecoder<Counted<R>>,
    decompressed: u64,
}

impl<R: Read> Read for Guarded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.decoder.read(buffer)?;
        let lines = memchr::memchr_iter(b'\n', &buffer[..length]).count() as u64;
        self.decompressed += (length as u64).max(lines * BYTES_FOR_A_LINE);
        if self.decompressed >= STRETCH_BYTES {
            let consumed = &mut self.decoder.get_mut().consumed;
            if self.decompressed / MAX_EXPANSION > *consumed {
                let cause = format!("it expands over {MAX_EXPANSION}-fold, as no accounting file does");
                let remedy = "check the file, and decompress it first if it is right";
                return Err(io::Error::other(SourceError::unusable(cause, remedy)));
            }
            (self.decompressed, *consumed) = (0, 0);
        }
        Ok(length)
    }
}

struct Counted<R> {
    reader: BufReader<R>,
    consumed: u64,
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.reader.read(buffer).inspect(|length| self.consumed += *length as u64)
    }
}

impl<R: Read> BufRead for Counted<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.reader.fill_buf()
    }

    fn consume(&mut self, length: usize) {
        self.consumed += length as u64;
        self.reader.consume(length);
    }
}
