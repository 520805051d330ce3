//! How the reading of a source is going.

use std::time::Duration;

use jiff::Timestamp;

use super::Source;

#[derive(Debug, Clone, PartialEq)]
pub struct Health {
    pub source: Source,
    /// Why it is down, with the remedy; `None` while it is up.
    pub problem: Option<String>,
    /// It is down because the scheduler hides it from this user.
    pub is_hidden: bool,
    pub duration: Option<Duration>,
    pub last_success: Option<Timestamp>,
    pub rejected_records: u64,
}
