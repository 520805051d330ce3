//! The metrics of one poll, ready to send.

use super::document::{Document, DocumentWriter};
use crate::metrics::Exposition;

pub struct Published {
    pub classic_metrics: Document,
    pub open_metrics: Document,
    /// Whether there are node figures to serve.
    pub ready: bool,
}

impl Published {
    pub fn new(exposition: Exposition, ready: bool) -> Self {
        let (mut classic, mut open_metrics) = (DocumentWriter::new(), DocumentWriter::new());
        exposition.write(&mut classic, &mut open_metrics);
        Self {
            classic_metrics: classic.finish("text/plain; version=0.0.4; charset=utf-8"),
            open_metrics: open_metrics.finish("application/openmetrics-text; version=1.0.0; charset=utf-8"),
            ready,
        }
    }

    pub fn metrics(&self) -> [&Document; 2] {
        [&self.classic_metrics, &self.open_metrics]
    }
}
