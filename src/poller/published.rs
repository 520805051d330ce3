//! Everything that is served, as of one poll.

use std::io::{self, Write};
use std::sync::{Arc, OnceLock};

use super::document::{Document, DocumentWriter};
use crate::metrics::{Exposition, Figures};
use crate::view::{Overview, PageOptions, write_page};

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
        let (mut classic, mut open_metrics) = (DocumentWriter::new(), DocumentWriter::new());
        exposition.write(&mut classic, &mut open_metrics);
        Self {
            classic_metrics: classic.finish("text/plain; version=0.0.4; charset=utf-8"),
            open_metrics: open_metrics.finish("application/openmetrics-text; version=1.0.0; charset=utf-8"),
            ready: figures.ledger.supply.is_some(),
            figures,
            status_page: OnceLock::new(),
            api: OnceLock::new(),
        }
    }

    pub fn metrics(&self) -> [&Document; 2] {
        [&self.classic_metrics, &self.open_metrics]
    }

    /// Rendered on first use, which takes a while on a large cluster.
    pub fn status_page(&self, options: &PageOptions) -> &Document {
        self.status_page.get_or_init(|| {
            rendered("text/html; charset=utf-8", |out| write_page(&self.figures, options, out))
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

fn rendered(content_type: &'static str, render: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Document {
    let mut writer = DocumentWriter::new();
    render(&mut writer).expect("writing to memory cannot fail");
    writer.finish(content_type)
}
