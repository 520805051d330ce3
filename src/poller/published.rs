//! Everything that is served, as of one poll.

use std::io::{self, BufWriter, Write};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;

use super::Document;
use crate::metrics::{Exposition, Figures};
use crate::view::{Overview, write_page};

const PIECE_BYTES: usize = 64 << 10;

pub struct Published {
    pub classic_metrics: Document,
    pub open_metrics: Document,
    /// Whether there are node figures to serve.
    pub ready: bool,
    figures: Arc<Figures>,
    status_page: OnceLock<Document>,
    api: OnceLock<Document>,
}

impl Published {
    pub fn new(figures: Arc<Figures>, exposition: Exposition) -> Self {
        Self {
            classic_metrics: Document::new("text/plain; version=0.0.4; charset=utf-8", exposition.classic),
            open_metrics: Document::new(
                "application/openmetrics-text; version=1.0.0; charset=utf-8",
                exposition.open_metrics,
            ),
            ready: figures.ledger.supply.is_some(),
            figures,
            status_page: OnceLock::new(),
            api: OnceLock::new(),
        }
    }

    /// Rendered on first use, which takes a while on a large cluster.
    pub fn status_page(&self, metrics_path: &str) -> &Document {
        self.status_page.get_or_init(|| {
            rendered("text/html; charset=utf-8", |out| write_page(&self.figures, metrics_path, out))
        })
    }

    /// Rendered on first use, which takes a while on a large cluster.
    pub fn api(&self) -> &Document {
        self.api.get_or_init(|| {
            rendered("application/json", |out| {
                serde_json::to_writer(&mut *out, &Overview::new(&self.figures))?;
                out.write_all(b"\n")
            })
        })
    }
}

/// Collects in pieces, as one buffer that grows would need up to twice the memory.
fn rendered(content_type: &'static str, render: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Document {
    let mut pieces = Pieces(Vec::new());
    let mut out = BufWriter::with_capacity(PIECE_BYTES, &mut pieces);
    render(&mut out).and_then(|()| out.flush()).expect("writing to memory cannot fail");
    drop(out);
    Document::new(content_type, pieces.0)
}

struct Pieces(Vec<Bytes>);

impl Write for Pieces {
    fn write(&mut self, piece: &[u8]) -> io::Result<usize> {
        self.0.push(Bytes::copy_from_slice(piece));
        Ok(piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
