//! A response body that is ready to send.

use std::io::Write;

use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;

#[derive(Debug, Clone)]
pub struct Document {
    pub content_type: &'static str,
    /// In pieces, so that documents can share the part that they have in common.
    pub plain: Vec<Bytes>,
    pub gzip: Bytes,
}

impl Document {
    pub fn new(content_type: &'static str, plain: Vec<Bytes>) -> Self {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        let gzip = plain
            .iter()
            .try_for_each(|piece| encoder.write_all(piece))
            .and_then(|()| encoder.finish())
            .expect("writing to memory cannot fail");
        Self { content_type, plain, gzip: gzip.into() }
    }
}
