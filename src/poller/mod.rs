//! Reads each source on a thread of its own, and publishes one immutable result after each round.

mod accounting;
mod counter_store;
mod document;
mod gap_log;
mod latest_poll;
mod once;
mod published;
mod rounds;
mod settings;
mod source_health;
mod tasks;
#[cfg(test)]
mod tests;
mod threads;

pub use document::Document;
pub use gap_log::GapLog;
pub use latest_poll::{LatestPoll, Reader, Served};
pub use once::{check_once, poll_once};
pub use published::Published;
pub use settings::Settings;
pub use source_health::bad_records_gap;
pub use threads::run;
