//! The health of one source: whether it can be read, and how the last reads went.

use std::time::Duration;

use jiff::Timestamp;

use super::Source;

#[derive(Debug, Clone, PartialEq)]
pub struct Health {
    pub source: Source,
    /// Why the source is down, with the remedy; `None` while it is up.
    pub problem: Option<String>,
    /// The source is down because the scheduler hides it from this user.
    pub is_hidden: bool,
    pub duration: Option<Duration>,
    pub last_success: Option<Timestamp>,
    pub rejected_records: u64,
}
