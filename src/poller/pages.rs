//! The status page and the JSON of one poll. Each is rendered on first use, which takes a while on a large cluster.

use std::io::{self, Write};
use std::sync::{Arc, OnceLock};

use super::document::{Document, DocumentWriter};
use crate::metrics::Figures;
use crate::view::{Overview, PageOptions, write_page};

pub struct Pages {
    figures: Arc<Figures>,
    status_page: OnceLock<Document>,
    api: OnceLock<Document>,
}

impl Pages {
    pub fn new(figures: Arc<Figures>) -> Self {
        Self { figures, status_page: OnceLock::new(), api: OnceLock::new() }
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
