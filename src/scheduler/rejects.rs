//! Bad records: each is counted and skipped, and the rest stands.

use std::fmt::Display;

const EXAMPLES_KEPT: usize = 5;
const QUOTED_CHARS: usize = 60;

/// Why one record cannot be used.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct BadRecord(String);

impl BadRecord {
    pub fn new(cause: impl Into<String>) -> Self {
        Self(cause.into())
    }

    /// Quotes the beginning of a value, escaped, because users may have typed it.
    pub fn field(name: &str, value: &str) -> Self {
        let beginning: String = value.chars().take(QUOTED_CHARS).collect();
        Self(format!("cannot read {name} from {beginning:?}"))
    }
}

#[derive(Debug, Clone, Default)]
pub struct Rejects {
    pub count: u64,
    /// The first few, so that a broken source cannot flood the log.
    pub examples: Vec<String>,
}

impl Rejects {
    /// `place` says which record it was, such as `job 12` or `lsb.acct:40`.
    pub fn add(&mut self, place: impl Display, cause: impl Display) {
        self.count += 1;
        if self.examples.len() < EXAMPLES_KEPT {
            self.examples.push(format!("{place}: {cause}"));
        }
    }
}
