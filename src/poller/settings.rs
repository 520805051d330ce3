//! What to poll, and how.

use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;

use crate::ledger::{Ledger, Overrides};
use crate::metrics::Collectors;
use crate::model::{Snapshot, Source};
use crate::scheduler::Cluster;
use crate::source::CurrentPoll;

#[derive(Clone)]
pub struct Settings {
    pub scheduler: &'static str,
    pub cluster: Cluster,
    /// When the answers were recorded, if they come from a capture.
    pub recorded: Option<Timestamp>,
    pub poll: CurrentPoll,
    pub overrides: Overrides,
    pub collectors: Collectors,
    /// Some readers do not authenticate, and must not be served what the scheduler hides.
    pub withholds: bool,
    pub interval: Duration,
    pub timeout: Duration,
    pub max_age: Duration,
    /// `None` keeps the counters in memory.
    pub state_dir: Option<PathBuf>,
    pub accounting: bool,
    /// Where a first start begins to count; otherwise now.
    pub accounting_since: Option<Timestamp>,
    pub skip_unreadable: bool,
    pub max_accounts: usize,
    pub forget_after: Duration,
    /// How long a new counter series stands at 0.
    pub hold: Duration,
}

impl Settings {
    /// The ledger of the last good answers of the sources that are still `usable`.
    pub fn ledger(&self, usable: impl Fn(Source) -> bool) -> Ledger {
        let time = self.recorded.unwrap_or_else(Timestamp::now);
        Ledger::new(Snapshot { time, ..self.cluster.snapshot(usable) }, &self.overrides)
    }
}
