//! A response body that is ready to send. It is kept gzipped, as scrapers ask for that and it takes a twentieth
//! of the memory.

use std::io::{self, BufWriter, Read, Write};
use std::sync::OnceLock;

use bytes::Bytes;
use flate2::Compression;
use flate2::bufread::GzDecoder;
use flate2::write::GzEncoder;

const IN_MEMORY: &str = "reading and writing in memory cannot fail";

#[derive(Debug)]
pub struct Document {
    pub content_type: &'static str,
    pub gzip: Bytes,
    plain_length: usize,
    plain: OnceLock<Bytes>,
}

impl Document {
    /// The uncompressed body. It is decompressed on first use, and then shared.
    pub fn plain(&self) -> Bytes {
        let decompress = || {
            let mut plain = vec![0; self.plain_length];
            GzDecoder::new(&self.gzip[..]).read_exact(&mut plain).expect(IN_MEMORY);
            plain.into()
        };
        self.plain.get_or_init(decompress).clone()
    }
}

/// A document that is being written.
pub struct DocumentWriter(BufWriter<GzEncoder<Vec<u8>>>, usize);

impl DocumentWriter {
    pub fn new() -> Self {
        Self(BufWriter::with_capacity(1 << 15, GzEncoder::new(Vec::new(), Compression::fast())), 0)
    }

    pub fn push_str(&mut self, text: &str) {
        self.write_all(text.as_bytes()).expect(IN_MEMORY);
    }

    pub fn finish(self, content_type: &'static str) -> Document {
        let gzip = self.0.into_inner().map_err(Into::into).and_then(GzEncoder::finish).expect(IN_MEMORY);
        Document {
            content_type,
            gzip: gzip.into_boxed_slice().into(),
            plain_length: self.1,
            plain: OnceLock::new(),
        }
    }
}

impl Write for DocumentWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect(|length| self.1 += length)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
