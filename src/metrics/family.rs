//! How a metric family is declared.

use super::{Collectors, Figures};
use crate::ledger::usage::Waits;
use crate::model::Subject;

pub struct Family {
    /// The name as it is scraped, so a counter's ends in `_total`.
    pub name: &'static str,
    pub kind: Kind,
    pub labels: &'static [&'static str],
    pub help: &'static str,
    pub switch: Switch,
    /// Emits each sample, with its label values in the order of `labels`. Emits none while the figures are unknown.
    pub samples: fn(&Figures, Emit<'_>) -> Option<()>,
}

pub type Emit<'a> = &'a mut dyn FnMut(&[&str], Value<'_>);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Gauge,
    Counter,
    Histogram,
}

/// The collector that a family belongs to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Switch {
    Always,
    Nodes,
    Users,
    Jobs,
}

impl Switch {
    pub fn is_on(self, collectors: Collectors) -> bool {
        match self {
            Self::Always => true,
            Self::Nodes => collectors.nodes,
            Self::Users => collectors.users,
            Self::Jobs => collectors.jobs,
        }
    }
}

pub enum Value<'a> {
    Whole(u64),
    Real(f64),
    Waits(&'a Waits),
}

impl From<u64> for Value<'_> {
    fn from(count: u64) -> Self {
        Self::Whole(count)
    }
}

impl From<&u64> for Value<'_> {
    fn from(count: &u64) -> Self {
        Self::Whole(*count)
    }
}

impl From<jiff::Timestamp> for Value<'_> {
    fn from(time: jiff::Timestamp) -> Self {
        Self::Whole(time.as_second().max(0).unsigned_abs())
    }
}

type Samples = fn(&Figures, Emit<'_>) -> Option<()>;

pub const fn gauge(
    name: &'static str,
    labels: &'static [&'static str],
    help: &'static str,
    samples: Samples,
) -> Family {
    // The catalogue is constant, so a label that `subject` does not list fails the build.
    let mut unchecked = labels;
    while let [label, rest @ ..] = unchecked {
        subject(label);
        unchecked = rest;
    }
    Family { name, kind: Kind::Gauge, labels, help, switch: Switch::Always, samples }
}

pub const fn counter(
    name: &'static str,
    labels: &'static [&'static str],
    help: &'static str,
    samples: Samples,
) -> Family {
    Family { kind: Kind::Counter, ..gauge(name, labels, help, samples) }
}

pub const fn histogram(
    name: &'static str,
    labels: &'static [&'static str],
    help: &'static str,
    samples: Samples,
) -> Family {
    Family { kind: Kind::Histogram, ..gauge(name, labels, help, samples) }
}

impl Family {
    pub const fn only_with(self, switch: Switch) -> Self {
        Self { switch, ..self }
    }

    /// The subjects that the family's labels reveal. The family is withheld where the scheduler hides any of them.
    pub fn reveals(&self) -> impl Iterator<Item = Subject> {
        self.labels.iter().filter_map(|label| subject(label))
    }
}

/// What each label of the catalogue reveals.
const fn subject(label: &str) -> Option<Subject> {
    match label.as_bytes() {
        // A QOS often belongs to one group, and bears its name.
        b"account" | b"qos" => Some(Subject::Accounts),
        // Slurm hides the tree of accounts together with the users.
        b"user" | b"parent" | b"department" => Some(Subject::Users),
        b"job_id" | b"raw_job_id" | b"hold" | b"index" => Some(Subject::Jobs),
        b"reservation" => Some(Subject::Reservations),
        b"node" | b"host" | b"scheduler_state" | b"scheduler_reason" => Some(Subject::Nodes),
        b"partition" => Some(Subject::Partitions),
        b"gpu_type" | b"mig_profile" | b"state" | b"cause" | b"reason" | b"kind" | b"job_size"
        | b"outcome" | b"phase" | b"numbering" | b"source" | b"scheduler" | b"version" | b"gap"
        | b"detail" => None,
        _ => panic!("say in `subject` what this label reveals"),
    }
}
