//! What one poll serves. The metrics are ready to send. The status page and the API are rendered on first use.

use std::io::{self, Write};
use std::sync::{Arc, OnceLock};

use super::document::{Document, DocumentWriter};
use crate::metrics::{Exposition, Figures};
use crate::view::{Overview, PageOptions, write_page};

pub struct Published {
    pub classic_metrics: Document,
    pub open_metrics: Document,
    figures: Arc<Figures>,
    status_page: OnceLock<Document>,
    api: OnceLock<Document>,
}

impl Published {
    pub fn new(exposition: &Exposition, figures: Arc<Figures>) -> Self {
        let (mut classic, mut open_metrics) = (DocumentWriter::new(), DocumentWriter::new());
        exposition.write(|text| classic.push_str(text), |text| open_metrics.push_str(text));
        Self {
            classic_metrics: classic.finish("text/plain; version=0.0.4; charset=utf-8"),
            open_metrics: open_metrics.finish("application/openmetrics-text; version=1.0.0; charset=utf-8"),
            figures,
            status_page: OnceLock::new(),
            api: OnceLock::new(),
        }
    }

    /// Whether there are node figures to serve.
    pub fn is_ready(&self) -> bool {
        self.figures.ledger.supply.is_some()
    }

    pub fn status_page(&self, options: &PageOptions) -> &Document {
        self.status_page.get_or_init(|| {
            rendered("text/html; charset=utf-8", |out| write_page(&self.figures, options, out))
        })
    }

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
