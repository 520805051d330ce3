//! What the exporter has seen of a site and cannot account for.

use std::fmt;

use super::{GapKind, Name};

#[derive(Debug, Clone, PartialEq)]
pub struct Gap {
    pub gap: GapKind,
    /// A label value, so it is short and never holds text that a user wrote.
    pub detail: Name,
    /// A sentence on what the gap does to the answers.
    pub effect: String,
    /// What an administrator can do about the gap. It may quote the scheduler.
    pub remedy: Option<String>,
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.effect)?;
        self.remedy.iter().try_for_each(|remedy| write!(f, " {remedy}"))
    }
}
