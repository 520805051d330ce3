//! What the exporter has seen of a site and cannot account for.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{GapKind, Name};

#[derive(Debug, Clone, PartialEq, Serialize)]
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

/// A setting of a node or partition that may keep jobs from starting, and that the ledger cannot work out.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Unmodelled {
    /// Becomes a `Gap::detail`.
    pub setting: Name,
    pub touches: Touches,
}

/// The jobs that an `Unmodelled` setting may keep from starting.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Touches {
    AllJobs,
    SeveralNodes,
    /// Jobs that would share a node with running jobs.
    SharedNodes,
    /// Jobs that would have to preempt others.
    Preemption,
}

impl Unmodelled {
    pub fn new(setting: impl Into<Name>, touches: Touches) -> Self {
        Self { setting: setting.into(), touches }
    }
}
