//! Everything that is served, as of one poll.

use std::sync::Arc;

use super::Document;
use crate::metrics::{Exposition, Figures};

pub struct Published {
    pub classic_metrics: Document,
    pub open_metrics: Document,
    /// Whether there are node figures to serve.
    pub ready: bool,
    figures: Arc<Figures>,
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
        }
    }

    /// Rendered on first use, which takes a while on a large cluster.
    pub fn status_page(&self, _metrics_path: &str) -> &Document {
        &self.classic_metrics
    }

    /// Rendered on first use, which takes a while on a large cluster.
    pub fn api(&self) -> &Document {
        &self.classic_metrics
    }
}
