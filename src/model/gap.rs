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
    OneNode,
    SeveralNodes,
    /// Jobs that would share a node with running jobs.
    SharedNodes,
    /// Jobs that would have to preempt others.
    Preemption,
    /// Jobs whose CPUs must be on the sockets of their GPUs: all if `enforced`, or else by their `Binding`.
    Binding {
        enforced: bool,
    },
    /// Jobs that need more than the CPUs that are set aside for each of their GPUs.
    CpusKeptPerGpu(u64),
    /// A node's further jobs, as one with several CPUs may be given all its free sockets.
    SpreadOverSockets,
    /// Jobs that come near to the CPUs that their partition may use on each socket.
    CpusPerSocket(u64),
}

impl Unmodelled {
    pub fn new(setting: impl Into<Name>, touches: Touches) -> Self {
        Self { setting: setting.into(), touches }
    }

    pub fn gap(&self) -> Gap {
        let effect = match self.touches {
            Touches::AllJobs => "no job is known to fit, and no GPU to be free",
            Touches::OneNode => "no job on one node is known to fit, and no GPU to be free",
            Touches::SeveralNodes => "no job on several nodes is known to fit",
            Touches::SharedNodes => "no job is known to fit on a partly used node",
            Touches::Preemption => "no job is known to start at once by preempting another",
            Touches::Binding { enforced: true } => "no job is known to fit where a socket may lack its CPUs",
            Touches::Binding { enforced: false } => {
                "a job that asks for binding, or counts by GPU or task, is not known to fit where a socket may be full"
            }
            Touches::CpusKeptPerGpu(_) => {
                "a job that needs more CPUs than are set aside for its GPUs is not always known to fit"
            }
            Touches::SpreadOverSockets => "a job with several CPUs may take all the free sockets of its node",
            Touches::CpusPerSocket(_) => "a job that comes near to that limit is not known to fit",
        };
        let effect = format!("With {}, {effect}.", self.setting);
        Gap { gap: GapKind::Setting, detail: self.setting.clone(), effect, remedy: None }
    }
}
