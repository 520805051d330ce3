//! One catalogue of metric families, and its rendering.

mod counters;
mod demand;
mod exporter;
mod family;
mod history;
mod owners;
mod render;
mod sample;
mod supply;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use jiff::Timestamp;

pub use history::{HISTORY_HEADER, HISTORY_LABELS, HistorySample, HistorySeries};
pub use render::{Exposition, render};

use crate::ledger::Ledger;
use crate::ledger::usage::Usage;
use crate::model::{AccountTree, Gap, Health, Name, Privacy};
use family::Family;

const MAX_DETAIL_CHARS: usize = 100;

/// Everything that the metrics, and the other views, are made from.
#[derive(Debug, Clone, Default)]
pub struct Figures {
    pub scheduler: &'static str,
    /// Only `serve` looks up the cluster's name.
    pub cluster_name: Option<Name>,
    pub ledger: Arc<Ledger>,
    /// `None` until the state has been opened.
    pub usage: Option<Arc<Usage>>,
    pub accounting_start: Option<Timestamp>,
    pub accounting_position: Option<Timestamp>,
    /// Read with the accounting.
    pub accounts: Option<Arc<AccountTree>>,
    pub health: Vec<Health>,
    /// When the figures were published, by this machine's clock.
    pub published: Timestamp,
    /// When the answers were recorded, if they come from a capture.
    pub recorded: Option<Timestamp>,
    /// The gaps that are not in the ledger: those of the sources, the accounting and the web server.
    pub other_gaps: Vec<Gap>,
    /// What the reader of these figures must not learn.
    pub withheld: Privacy,
}

impl Figures {
    /// The time of the figures: when they were published or, for a capture, recorded.
    pub fn now(&self) -> Timestamp {
        self.recorded.unwrap_or(self.published)
    }

    /// Every gap, by kind, as this reader may know it.
    pub fn gaps(&self) -> impl Iterator<Item = Gap> {
        let all =
            self.withheld.gaps().chain(self.ledger.snapshot.gaps.iter().chain(&self.other_gaps).cloned());
        let mut gaps = Vec::from_iter(all.map(|gap| self.withheld.screen(gap)));
        gaps.iter_mut().for_each(|gap| gap.detail = gap.detail.chars().take(MAX_DETAIL_CHARS).collect());
        gaps.sort_by_key(|gap| gap.gap);
        gaps.into_iter()
    }
}

/// Which families are served.
#[derive(Debug, Clone, Copy)]
pub struct Collectors {
    pub nodes: bool,
    pub users: bool,
    pub jobs: bool,
    /// A family with more series than this is left out.
    pub max_series: usize,
}

/// Every family, grouped under the headings of the reference page.
const CATALOGUE: [(&str, &[Family]); 5] = [
    ("Devices", supply::FAMILIES),
    ("Demand", demand::FAMILIES),
    ("Owners", owners::FAMILIES),
    ("GPU time", counters::FAMILIES),
    ("The exporter", exporter::FAMILIES),
];
