//! Reads each source on a thread of its own, and publishes one immutable whole after each round.

mod counter_store;
mod document;
mod latest_poll;
mod once;
mod published;
mod rounds;
mod source_health;
mod workers;

use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;

pub use document::Document;
pub use latest_poll::LatestPoll;
pub use once::poll_once;
pub use published::Published;
pub use rounds::run;

use crate::ledger::Rules;
use crate::metrics::Collectors;
use crate::scheduler::Cluster;

#[derive(Clone)]
pub struct Settings {
    pub scheduler: &'static str,
    pub cluster: Cluster,
    /// When the answers were recorded, if they come from a capture.
    pub recorded: Option<Timestamp>,
    pub rules: Rules,
    pub collectors: Collectors,
    pub interval: Duration,
    pub timeout: Duration,
    pub max_age: Duration,
    /// `None` keeps the counters in memory.
    pub state_dir: Option<PathBuf>,
    pub accounting: bool,
    /// Where a first start begins to count; otherwise now.
    pub accounting_since: Option<Timestamp>,
    /// How long a new counter series stands at 0.
    pub hold: Duration,
}
